// Package tap is an HTTPS pass-through between a subject and the API server. It learns the
// subject's informers from the lists and watches that pass, and reports what each was delivered.
//
// Package proxy forwards the traffic. Its hooks (proxy.go) take only locks that are never held across
// other work, and copy each list and watch into a bounded queue. The observing half (observe, tracker,
// conditions) reads from there, and may fall behind.
package tap

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

const (
	reviewInterval = 250 * time.Millisecond
	caPollInterval = time.Minute
	drainTimeout   = 2 * time.Second
)

// Tap is a running pass-through.
type Tap struct {
	address            string
	server             *proxy.Server
	files              *files
	tracker            *tracker
	certificateClients *certificateClients
	stop               context.CancelFunc
	workers            sync.WaitGroup
}

// listenFunc is net.Listen or a stand-in for it. Nil means net.Listen.
type listenFunc = func(network, address string) (net.Listener, error)

func start(cfg spec.Tap, cluster *rest.Config, listen listenFunc, to caches.Sink, log *slog.Logger, observers ...proxy.Observer) (*Tap, error) {
	address, err := loopback(cfg.ListenAddress)
	if err != nil {
		return nil, err
	}
	up, err := proxy.NewUpstream(cluster)
	if err != nil {
		return nil, err
	}
	if target, err := loopback(up.Host()); err == nil && target == address {
		return nil, fmt.Errorf("the tap would forward to itself at %s: point only the controller at the tap, "+
			"and stalewatch at the API server", address)
	}
	if listen == nil {
		listen = net.Listen
	}
	// Listening comes first, so that a second instance fails before it touches the first one's files.
	listener, err := listen("tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("start the tap: %w", err)
	}
	restarted := hasRun(cfg)
	files, err := openFiles(cfg, address.Addr(), up, log)
	if err != nil {
		_ = listener.Close()
		return nil, err
	}

	ctx, stop := context.WithCancel(context.Background())
	t := &Tap{address: listener.Addr().String(), files: files, certificateClients: newCertificateClients(log), stop: stop}
	t.tracker = newTracker(cfg, to, func() { t.server.Renew() }, log)
	t.tracker.restarted = restarted
	t.tracker.saver.restore()
	t.tracker.review(time.Now())
	t.server = proxy.Serve(listener, proxy.Options{
		Upstream:    up,
		Certificate: files.certificate,
		Observers:   append([]proxy.Observer{t.tracker.observe, t.certificateClients.observe}, observers...),
		ConnState:   t.tracker.traffic.connectionChanged,
		Log:         log,

		MaxConnections: func() int { return int(to.MemoryLimit() / connectionBytes) },
	})
	t.workers.Go(func() { every(ctx, reviewInterval, t.tracker.review) })
	t.workers.Go(func() { t.tracker.saver.run(ctx) })
	t.workers.Go(func() { every(ctx, caPollInterval, func(time.Time) { files.refresh() }) })
	log.Info("The tap is listening", "address", t.address)
	return t, nil
}

// reconfigure applies every setting but the address, and cuts nothing.
func (t *Tap) reconfigure(cfg spec.Tap) error {
	if err := t.files.move(cfg); err != nil {
		return err
	}
	t.tracker.mu.Lock()
	defer t.tracker.mu.Unlock()
	t.tracker.cfg = cfg
	return nil
}

// Close ends the watches, gives other requests a moment to finish, and closes the tap's caches.
func (t *Tap) Close() {
	t.stop()
	t.workers.Wait()
	t.server.Renew() // first, so that no watch is reopened on a connection that is about to close
	for _, c := range t.tracker.traffic.close() {
		if c.watch {
			c.end(byServer)
		}
	}
	t.server.Close(drainTimeout)
	t.tracker.close()
}

func every(ctx context.Context, interval time.Duration, do func(now time.Time)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			do(time.Now())
		}
	}
}

// loopback resolves no name but localhost, so that no DNS answer can move the tap off loopback.
func loopback(address string) (netip.AddrPort, error) {
	literal := address
	if host, port, _ := net.SplitHostPort(address); host == "localhost" {
		literal = "127.0.0.1:" + port
	}
	parsed, err := netip.ParseAddrPort(literal)
	if err != nil || !parsed.Addr().IsLoopback() {
		return parsed, fmt.Errorf("the tap carries the controller's credentials, so it listens on loopback only: "+
			"%q is not a loopback address with a port, like 127.0.0.1:9977", address)
	}
	return parsed, nil
}
