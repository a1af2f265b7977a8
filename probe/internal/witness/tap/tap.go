// Package tap is an HTTPS pass-through between a subject and the API server. It learns the
// subject's informers from the lists and watches that pass, and reports what each was delivered.
//
// Two halves keep observation from slowing the traffic. The forwarding half (upstream, body,
// traffic) copies bytes and takes only locks that are never held across other work. The observing
// half (observe, tracker, conditions) reads those bytes from a bounded queue, and may fall behind.
package tap

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/mirror"
)

const (
	reviewInterval = 250 * time.Millisecond
	caPollInterval = time.Minute
	drainTimeout   = 2 * time.Second
)

// Tap is a running pass-through.
type Tap struct {
	server   *http.Server
	upstream *upstream
	tracker  *tracker
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

func start(cfg spec.Tap, cluster *rest.Config, to sink, log *slog.Logger) (*Tap, error) {
	address, err := loopback(cfg.ListenAddress)
	if err != nil {
		return nil, err
	}
	up, err := newUpstream(cluster)
	if err != nil {
		return nil, err
	}
	if target, err := loopback(up.base.Host); err == nil && target == address {
		return nil, fmt.Errorf("the tap would forward to itself at %s: point only the controller at the tap, "+
			"and stalewatch at the API server", address)
	}
	// Listening comes first, so that a second instance fails before it touches the first one's files.
	listener, err := net.Listen("tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("start the tap: %w", err)
	}
	certificate, err := loadCertificate(cfg, address.Addr(), log)
	if err == nil {
		err = publish(cfg, certificate, up.ca)
	}
	if err != nil {
		listener.Close()
		return nil, err
	}

	ctx, stop := context.WithCancel(context.Background())
	t := &Tap{upstream: up, stop: stop, tracker: newTracker(cfg, to, up.renew, log)}
	t.server = &http.Server{
		Addr:      listener.Addr().String(),
		Handler:   newProxy(&observingTransport{ctx, up, t.tracker}, log),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12},
		// Watches and upgrades last for hours, so reads and writes have no deadline of ours.
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       10 * time.Minute,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 1000},
		ConnState:         t.tracker.traffic.connectionChanged,
		ErrorLog:          sparseLog(log),
	}
	t.tracker.review(time.Now())
	t.workers.Go(func() {
		if err := t.server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			log.Error("The tap stopped serving", "err", err)
		}
	})
	t.workers.Go(func() { every(ctx, reviewInterval, t.tracker.review) })
	t.workers.Go(func() {
		every(ctx, caPollInterval, func(time.Time) {
			changed, err := up.reloadCA()
			if changed {
				err = publish(cfg, certificate, up.ca)
			}
			if err != nil {
				log.Warn("The tap keeps the cluster's previous CA", "err", err)
			}
		})
	})
	log.Info("The tap is listening", "address", t.server.Addr)
	return t, nil
}

// Close ends the watches, gives other requests a moment to finish, and closes the tap's caches.
func (t *Tap) Close() {
	t.stop()
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if t.server.Shutdown(ctx) != nil {
		_ = t.server.Close() // it can only fail on the listener, which is closed already
	}
	t.workers.Wait()
	t.tracker.close()
	t.upstream.closeIdle()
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

// sink and cache are what the tap uses of package mirror.
type sink interface {
	SetUp(up bool, detail string)
	SetStarted(time.Time)
	Named(kube.Scope) bool
	StopsInformers() bool
	Limits(kube.Scope) spec.Limits
	WatchError(kube.Scope, view.WatchError)
	Relist(kube.Scope)
	Heal(kube.Scope)
	open(kube.Scope) (cache, error)
}

type cache interface {
	Replace(contents *ledger.Table, version string, at time.Time)
	Resume(version string, at time.Time)
	Put(key string, s ledger.State, size int, at time.Time)
	Delete(key, version string, at time.Time)
	Progress(version string, at time.Time)
	SetCondition(mirror.Condition)
	StaleSince() (onset time.Time, confirmed bool)
	Unserved() bool
	Close()
}

type mirrorSink struct{ *mirror.Set }

func (s mirrorSink) open(scope kube.Scope) (cache, error) { return s.Open(scope, view.StageDelivered) }
