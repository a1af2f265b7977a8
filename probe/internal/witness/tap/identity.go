package tap

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

// certificateClients notices clients that authenticate with a certificate. TLS ends at the tap, so the API
// server never sees it.
type certificateClients struct {
	log                     *slog.Logger
	warnAnonymous, warnUser rate.Sometimes
	// lastAnonymous is when a request last had only a certificate, and tokenSince whether one has had a token since.
	lastAnonymous atomic.Pointer[time.Time]
	tokenSince    atomic.Bool
}

func newCertificateClients(log *slog.Logger) *certificateClients {
	return &certificateClients{log: log, warnAnonymous: rate.Sometimes{Interval: time.Minute}, warnUser: rate.Sometimes{First: 1}}
}

// observe is a proxy.Observer.
func (c *certificateClients) observe(x *proxy.Exchange) *proxy.Hooks {
	hasCertificate := x.Conn != nil && x.Conn.HasCertificate()
	hasToken := x.Request.Header.Get("Authorization") != ""
	c.note(hasCertificate, hasToken, time.Now())
	return nil
}

func (c *certificateClients) note(hasCertificate, hasToken bool, now time.Time) {
	if hasToken {
		c.tokenSince.Store(true)
	}
	switch {
	case hasCertificate && hasToken:
		c.warnUser.Do(func() {
			c.log.Warn("The controller has both a client certificate and a token. A certificate cannot pass the tap, so the token's user applies")
		})
	case hasCertificate:
		c.tokenSince.Store(false)
		c.lastAnonymous.Store(new(now))
		c.warnAnonymous.Do(func() {
			c.log.Error("The controller authenticates with a client certificate, which cannot pass the tap, so its requests are anonymous: " +
				"give it a token, or turn the tap off")
		})
	}
}

// gaps has one until the subject uses a token, and any client that still had a certificate would have tried again.
func (c *certificateClients) gaps(now time.Time) []view.Gap {
	last := c.lastAnonymous.Load()
	if last == nil || c.tokenSince.Load() && now.Sub(*last) > informer.LongestBackoff {
		return nil
	}
	return []view.Gap{{Cause: view.CauseClientCertificate, Witness: view.WitnessTap}}
}
