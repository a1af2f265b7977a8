package controlplane

import (
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Keys are the files that secure a control plane. Several may share them.
type Keys struct {
	// CertFile and KeyFile are valid for 127.0.0.1 and localhost under CAFile.
	CAFile, CertFile, KeyFile string
	// SigningKeyFile signs service account tokens.
	SigningKeyFile string
}

// WriteKeys makes new keys in a folder. The certificate is also valid for moreIPs.
func WriteKeys(dir string, moreIPs []net.IP) (Keys, error) {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", moreIPs, []string{"localhost"})
	if err != nil {
		return Keys{}, err
	}
	_, ca := pem.Decode(chain) // the leaf comes first
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return Keys{}, err
	}
	keys := Keys{
		CAFile:         filepath.Join(dir, "ca.crt"),
		CertFile:       filepath.Join(dir, "tls.crt"),
		KeyFile:        filepath.Join(dir, "tls.key"),
		SigningKeyFile: filepath.Join(dir, "sa.key"),
	}
	return keys, errors.Join(
		os.WriteFile(keys.CAFile, ca, 0o600),
		os.WriteFile(keys.CertFile, chain, 0o600),
		os.WriteFile(keys.KeyFile, key, 0o600),
		os.WriteFile(keys.SigningKeyFile, signingKey, 0o600),
	)
}
