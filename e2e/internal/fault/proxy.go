// Package fault is a TLS proxy in front of an API server that breaks traffic the ways real networks,
// load balancers and watch caches do. Credentials and upgrades pass through. A fault hits the requests
// that its Match selects, until the function that it returns lifts it.
package fault

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Proxy is a running fault proxy. It serves the cluster's own certificate.
type Proxy struct {
	URL string

	t       rig.T
	caFile  string
	forward *httputil.ReverseProxy

	mu      sync.Mutex
	rules   []*rule
	changed chan struct{} // closed and replaced when a rule is lifted
	open    map[*exchange]struct{}
	seen    []Request
}

// exchange is one request in flight.
type exchange struct {
	Request
	conn   *conn
	cancel context.CancelFunc
	// end takes the status with which to end a watch; 0 ends it with none.
	end chan int
}

type (
	connKey     struct{}
	exchangeKey struct{}
)

// Start starts a proxy that speaks HTTP/2 and HTTP/1.1, and ends with t.
func Start(t rig.T, c *cluster.Cluster) *Proxy {
	t.Helper()
	return start(t, c, true)
}

// StartHTTP1 starts a proxy that speaks only HTTP/1.1, so that clients have no pings to save them.
func StartHTTP1(t rig.T, c *cluster.Cluster) *Proxy {
	t.Helper()
	return start(t, c, false)
}

func start(t rig.T, c *cluster.Cluster, http2 bool) *Proxy {
	t.Helper()
	upstream, err := url.Parse(c.Admin.Server)
	rig.Check(t, err)
	trust, err := rest.TLSConfigFor(c.Admin.Config())
	rig.Check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)

	quiet := log.New(io.Discard, "", 0) // broken connections are the purpose here
	transport := newTransport(trust)
	p := &Proxy{
		URL: "https://" + listener.Addr().String(), t: t, caFile: c.Admin.CAFile,
		changed: make(chan struct{}), open: map[*exchange]struct{}{},
	}
	p.forward = &httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(upstream) },
		ModifyResponse: p.interceptWatch,
		Transport:      transport,
		FlushInterval:  -1,
		ErrorLog:       quiet,
	}
	server := &http.Server{
		Handler:           p,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{c.Certificate(t)}},
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          quiet,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c.(*tls.Conn).NetConn())
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(http2)
	go func() { _ = server.ServeTLS(faultListener{listener}, "", "") }() // returns on Close
	t.Cleanup(func() {
		_ = server.Close()
		for _, x := range p.matching(Match{}) {
			x.cancel() // Close leaves upgraded connections alone
		}
		transport.plain.CloseIdleConnections()
	})
	return p
}

// For returns the same identity, through the proxy.
func (p *Proxy) For(a cluster.Access) cluster.Access { return a.Via(p.URL, p.caFile) }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	x := &exchange{Request: describe(r), conn: ctx.Value(connKey{}).(*conn), cancel: cancel, end: make(chan int, 1)}
	p.mu.Lock()
	p.open[x] = struct{}{}
	p.seen = append(p.seen, x.Request)
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.open, x)
	}()

	effect, changed := p.effectOn(x)
	for ; effect.hang; effect, changed = p.effectOn(x) {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
	r = r.Clone(context.WithValue(ctx, exchangeKey{}, x))
	query := r.URL.Query()
	switch {
	case effect.refuse != 0:
		refuse(w, effect.refuse)
		return
	case effect.listAt != "" && query.Get("sendInitialEvents") == "true":
		refuse(w, http.StatusUnprocessableEntity) // as a server without streaming lists does
		return
	case effect.listAt != "" && x.Verb == "list" && query.Get("continue") == "":
		query.Set("resourceVersion", effect.listAt)
		query.Set("resourceVersionMatch", "Exact")
		r.URL.RawQuery = query.Encode()
	case x.Verb == "watch":
		r.Header.Del("Accept-Encoding") // frames must stay readable
	}
	p.forward.ServeHTTP(w, r)
}

// Requests returns the matching requests that have arrived so far.
func (p *Proxy) Requests(m Match) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.seen), func(r Request) bool { return !m.matches(r) })
}

// Watches counts the matching watches that are open.
func (p *Proxy) Watches(m Match) int {
	m.Verb = "watch"
	return len(p.matching(m))
}

// AwaitWatch waits until a matching watch is open.
func (p *Proxy) AwaitWatch(t rig.T, m Match) {
	t.Helper()
	rig.Eventually(t, "a watch through the proxy", func() error {
		if p.Watches(m) == 0 {
			return errors.New("none is open")
		}
		return nil
	})
}

func (p *Proxy) matching(m Match) []*exchange {
	p.mu.Lock()
	defer p.mu.Unlock()
	var found []*exchange
	for x := range p.open {
		if m.matches(x.Request) {
			found = append(found, x)
		}
	}
	return found
}

// transport sends upgrades over HTTP/1.1, which alone can carry them.
type transport struct{ plain, upgrades *http.Transport }

func newTransport(trust *tls.Config) transport {
	return transport{
		plain:    &http.Transport{TLSClientConfig: trust.Clone(), DisableCompression: true, ForceAttemptHTTP2: true},
		upgrades: &http.Transport{TLSClientConfig: trust.Clone(), DisableCompression: true, DisableKeepAlives: true},
	}
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get("Upgrade") != "" {
		return t.upgrades.RoundTrip(r)
	}
	return t.plain.RoundTrip(r)
}
