package webhook

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// clockSkew is how far an API server's clock may be behind ours.
const clockSkew = 10 * time.Minute

// newKeyPair returns a certificate and its key as PEM. It is its own trust anchor, so no key that
// can sign other certificates exists.
func newKeyPair(host string, now time.Time, lifetime time.Duration) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "stalewatch webhook"},
		DNSNames:              []string{host},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := keyutil.MarshalPrivateKeyToPEM(key)
	return append(certificatePEM(certificate), private...), err
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// usableKeyPair returns nil for one that is damaged, expired or for another host.
func usableKeyPair(text []byte, host string, now time.Time) *tls.Certificate {
	pair, err := tls.X509KeyPair(text, text)
	if err != nil || pair.Leaf.VerifyHostname(host) != nil || !now.Before(pair.Leaf.NotAfter) {
		return nil
	}
	return &pair
}

// isDue reports whether two thirds of a certificate's life have passed.
func isDue(pair *tls.Certificate, now time.Time) bool {
	life := pair.Leaf.NotAfter.Sub(pair.Leaf.NotBefore) - clockSkew
	return pair.Leaf.NotAfter.Sub(now) < life/3
}
