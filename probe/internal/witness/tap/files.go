package tap

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

// files keeps the tap's key and the subject's ca.crt up to date.
type files struct {
	certificate tls.Certificate
	upstream    *proxy.Upstream
	log         *slog.Logger

	mu  sync.Mutex
	cfg spec.Tap
}

func openFiles(cfg spec.Tap, ip netip.Addr, upstream *proxy.Upstream, log *slog.Logger) (*files, error) {
	certificate, err := loadCertificate(cfg, ip, log)
	if err != nil {
		return nil, err
	}
	f := &files{certificate: certificate, upstream: upstream, log: log, cfg: cfg}
	return f, f.publish(cfg)
}

// publish fails only if the subject could not use the tap. A full or read-only directory that is
// intact must not keep the subject cut off.
func (f *files) publish(cfg spec.Tap) error {
	err := publish(cfg, f.certificate, f.upstream.CA())
	if err == nil {
		return nil
	}
	bundle, _ := os.ReadFile(filepath.Join(cfg.Dir, "ca.crt")) // one that cannot be read is not intact
	if !bytes.Contains(bundle, certificatePEM(f.certificate.Certificate[1])) {
		return err
	}
	f.log.Warn("The tap cannot update its directory, and goes on with the files that are there", "err", err)
	return nil
}

// refresh follows a rotation of the cluster's CA, and writes what could not be written before.
func (f *files) refresh() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.upstream.ReloadCA(); err != nil {
		f.log.Warn("The tap keeps the cluster's previous CA", "err", err)
	}
	if err := f.publish(f.cfg); err != nil {
		f.log.Warn("The tap cannot update its directory", "err", err)
	}
	if err := f.saveKey(f.cfg); err != nil {
		f.log.Warn("The tap cannot save its key", "err", err)
	}
}

// saveKey writes nothing if the file is as it should be.
func (f *files) saveKey(cfg spec.Tap) error {
	key, err := x509.MarshalPKCS8PrivateKey(f.certificate.PrivateKey)
	if err != nil {
		return err
	}
	return saveKey(cfg, keyFileOf(f.certificate.Certificate[0], f.certificate.Certificate[1], key))
}

// move puts the same certificate in the directories of new settings.
func (f *files) move(cfg spec.Tap) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if cfg.Dir == "" {
		return errNoDir
	}
	if keyPath(cfg) != keyPath(f.cfg) {
		if err := f.saveKey(cfg); err != nil {
			return err
		}
		// It may lie where the subject can read it.
		if err := os.Remove(keyPath(f.cfg)); err != nil {
			f.log.Warn("The tap could not remove its key from the previous directory", "err", err)
		}
	}
	f.cfg = cfg
	return f.publish(cfg)
}

func keyFileOf(leaf, ca, key []byte) []byte {
	return slices.Concat(certificatePEM(leaf), certificatePEM(ca), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}
