package tap

import (
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/relay"
)

// certificateClients notices clients that authenticate with a certificate. TLS ends at the tap, so the API
// server never sees it.
type certificateClients struct {
	log                     *slog.Logger
	warnAnonymous, warnUser rate.Sometimes
	// anonymous is true from a request that had only a certificate, until every connection that made one
	// is closed and another request has had a token.
	anonymous atomic.Bool

	mu   sync.Mutex
	open map[net.Conn]bool
}

func newCertificateClients(log *slog.Logger) *certificateClients {
	return &certificateClients{
		log: log, open: map[net.Conn]bool{},
		warnAnonymous: rate.Sometimes{Interval: time.Minute}, warnUser: rate.Sometimes{First: 1},
	}
}

// observe is a relay.Observer.
func (c *certificateClients) observe(x *relay.Exchange) *relay.Hooks {
	hasCertificate := x.Conn != nil && x.Conn.HasCertificate()
	hasToken := x.Request.Header.Get("Authorization") != ""
	switch {
	case hasCertificate && !hasToken:
		c.noteAnonymous(x.Conn)
	case hasCertificate:
		c.warnUser.Do(func() {
			c.log.Warn("The controller has both a client certificate and a token. A certificate cannot pass the tap, so the token's user applies")
		})
	}
	if hasToken && c.anonymous.Load() {
		c.mu.Lock()
		c.anonymous.Store(len(c.open) > 0)
		c.mu.Unlock()
	}
	return nil
}

func (c *certificateClients) noteAnonymous(conn net.Conn) {
	c.mu.Lock()
	c.open[conn] = true
	c.anonymous.Store(true)
	c.mu.Unlock()
	c.warnAnonymous.Do(func() {
		c.log.Error("The controller authenticates with a client certificate, which cannot pass the tap, so its requests are anonymous: " +
			"give it a token, or turn the tap off")
	})
}

func (c *certificateClients) connectionChanged(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.open, conn)
	}
}

func (c *certificateClients) gaps() []view.Gap {
	if !c.anonymous.Load() {
		return nil
	}
	return []view.Gap{{Cause: view.CauseClientCertificate, Witness: view.WitnessTap}}
}
