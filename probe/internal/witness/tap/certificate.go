package tap

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
)

const (
	keyFile         = "tap.key"
	temporaryPrefix = ".tap-"
	lifetime        = 10 * 365 * 24 * time.Hour // longer than any pod's
)

var errNoDir = errors.New("the tap needs a directory for ca.crt: set --tap.dir")

// loadCertificate returns the serving certificate followed by its CA. A running subject goes on
// trusting the CA that it read at its start, so both are kept across our restarts.
func loadCertificate(cfg spec.Tap, ip netip.Addr, log *slog.Logger) (tls.Certificate, error) {
	if cfg.Dir == "" {
		return tls.Certificate{}, errNoDir
	}
	path := keyPath(cfg)
	saved, err := os.ReadFile(path)
	switch {
	case err == nil:
		kept, err := tls.X509KeyPair(saved, saved)
		if err == nil && len(kept.Certificate) == 2 && kept.Leaf.VerifyHostname(ip.String()) == nil &&
			time.Until(kept.Leaf.NotAfter) > 0 {
			return kept, nil
		}
		log.Warn("The tap's saved certificate is damaged, expired or for another address, and is replaced: "+
			"restart the controller, so that it reads the new ca.crt", "path", path)
	case !errors.Is(err, fs.ErrNotExist):
		return tls.Certificate{}, fmt.Errorf("read the tap's key: %w", err)
	case hasRun(cfg):
		log.Warn("The tap's saved certificate is missing, and is replaced: "+
			"restart the controller, so that it reads the new ca.crt", "path", path)
	}
	issued, err := issue(ip)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("make the tap's certificate: %w", err)
	}
	switch err := saveKey(cfg, issued); {
	case takesNoWrites(err):
		// To refuse to start would cut the controller off now, where this does so only after a restart.
		log.Warn("The tap goes on without a saved key, and tries again each minute. "+
			"If it restarts before then, the controller must restart too", "err", err)
	case err != nil:
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(issued, issued)
}

// hasRun reports whether a tap has left its key or its ca.crt here.
func hasRun(cfg spec.Tap) bool {
	_, keyErr := os.Lstat(keyPath(cfg))
	_, bundleErr := os.Lstat(filepath.Join(cfg.Dir, "ca.crt"))
	return keyErr == nil || bundleErr == nil
}

func keyPath(cfg spec.Tap) string { return filepath.Join(cmp.Or(cfg.StateDir, cfg.Dir), keyFile) }

func saveKey(cfg spec.Tap, content []byte) error {
	dirMode := fs.FileMode(0o700)
	if cfg.StateDir == "" {
		dirMode = 0o755 // the subject reads ca.crt from the same directory
	}
	err := os.MkdirAll(filepath.Dir(keyPath(cfg)), dirMode)
	if err == nil {
		err = writeIfChanged(keyPath(cfg), content, 0o600)
	}
	if err != nil {
		return fmt.Errorf("save the tap's key: %w", err)
	}
	return nil
}

// issue makes a CA, signs one certificate for loopback with it, and forgets the CA's key. The
// subject trusts that CA for every host, and this way nobody can use it for another.
func issue(ip netip.Addr) ([]byte, error) {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caErr, err); err != nil {
		return nil, err
	}
	from := time.Now().Add(-24 * time.Hour)
	ca := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "stalewatch tap CA"},
		NotBefore: from, NotAfter: from.Add(lifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		// Python verifies strictly, and wants the leaf to name its issuer's key.
		SubjectKeyId: []byte(rand.Text()[:20]),
	}
	leaf := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "stalewatch tap"},
		NotBefore: ca.NotBefore, NotAfter: ca.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{"localhost"},
		IPAddresses: slices.CompactFunc([]net.IP{net.IPv4(127, 0, 0, 1), ip.AsSlice(), net.IPv6loopback}, net.IP.Equal),
	}
	caDER, caErr := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	leafDER, leafErr := x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	return keyFileOf(leafDER, caDER, keyDER), errors.Join(caErr, leafErr, err)
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// publish fills the directory that the subject reads. ca.crt also holds the cluster's CA, for
// clients that ignore the service host variables and so bypass the tap.
func publish(cfg spec.Tap, certificate tls.Certificate, clusterCA []byte) error {
	if err := os.MkdirAll(cfg.Dir, 0o755); err != nil {
		return fmt.Errorf("make the tap's directory: %w", err)
	}
	if cfg.ServiceAccountDir != "" {
		for _, name := range accountEntries(cfg.ServiceAccountDir) {
			if err := link(filepath.Join(cfg.ServiceAccountDir, name), filepath.Join(cfg.Dir, name)); err != nil {
				return fmt.Errorf("link the service account's %s into the tap's directory: %w", name, err)
			}
		}
	}
	ours := certificatePEM(certificate.Certificate[1])
	bundle := slices.Concat(ours, bytes.ReplaceAll(clusterCA, ours, nil))
	if err := writeIfChanged(filepath.Join(cfg.Dir, "ca.crt"), bundle, 0o644); err != nil {
		return fmt.Errorf("write the tap's ca.crt: %w", err)
	}
	return nil
}

// link replaces a link, and refuses to replace a file, which could be a real token.
func link(target, path string) error {
	if current, err := os.Readlink(path); err == nil {
		if current == target {
			return nil
		}
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return os.Symlink(target, path)
}

// writeIfChanged needs no space for a file that is as it should be.
func writeIfChanged(path string, content []byte, mode fs.FileMode) error {
	if current, err := os.ReadFile(path); err == nil && bytes.Equal(current, content) {
		return nil
	}
	return writeAtomically(path, content, mode)
}

func writeAtomically(path string, content []byte, mode fs.FileMode) error {
	file, err := os.CreateTemp(filepath.Dir(path), temporaryPrefix+"*")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if mode != 0o600 { // as it was made
		err = errors.Join(err, file.Chmod(mode))
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

// removeTemporaryFiles clears away what a kill in the middle of writeAtomically has left.
func removeTemporaryFiles(dir string) {
	entries, _ := os.ReadDir(dir) // a folder that cannot be read has nothing that we could remove
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), temporaryPrefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// takesNoWrites reports whether an error comes from a volume that is full or read-only.
func takesNoWrites(err error) bool {
	return slices.ContainsFunc([]error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS}, func(cause error) bool {
		return errors.Is(err, cause)
	})
}
