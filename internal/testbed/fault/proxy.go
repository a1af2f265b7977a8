// Package fault is a TLS proxy in front of an API server that breaks traffic the ways real networks,
// load balancers and watch caches do. Credentials and upgrades pass through. A fault hits the requests
// that its Match selects, until the function that it returns lifts it.
package fault

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"
)

// Options configures a proxy.
type Options struct {
	// Upstream is the API server's URL, and Trust verifies it.
	Upstream string
	Trust    *tls.Config
	// Certificate is what the proxy serves.
	Certificate tls.Certificate
	// OnlyHTTP1 turns HTTP/2 off, so that clients have no pings to save them.
	OnlyHTTP1 bool
	// WrapTransport, if set, sees each request that is forwarded, and its answer.
	WrapTransport func(http.RoundTripper) http.RoundTripper
}

// Proxy is a running fault proxy.
type Proxy struct {
	URL string

	server    *http.Server
	transport transport
	forward   *httputil.ReverseProxy

	mu      sync.Mutex
	rules   []*rule
	changed chan struct{} // closed and replaced when a rule is lifted
	open    map[*exchange]struct{}
	seen    []Request
	// halfOpen keeps the garbage collector from closing the connections that Blackhole left.
	halfOpen []*exchange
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

// Start starts a proxy on loopback. The caller must Close it.
func Start(o Options) (*Proxy, error) {
	upstream, err := url.Parse(o.Upstream)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}

	quiet := log.New(io.Discard, "", 0) // broken connections are the purpose here
	p := &Proxy{
		URL: "https://" + listener.Addr().String(), transport: newTransport(o.Trust),
		changed: make(chan struct{}), open: map[*exchange]struct{}{},
	}
	p.forward = &httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(upstream) },
		ModifyResponse: p.interceptWatch,
		Transport:      p.transport,
		FlushInterval:  -1,
		ErrorLog:       quiet,
	}
	if o.WrapTransport != nil {
		p.forward.Transport = o.WrapTransport(p.transport)
	}
	p.server = &http.Server{
		Handler:           p,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{o.Certificate}},
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          quiet,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c.(*tls.Conn).NetConn())
		},
	}
	p.server.Protocols.SetHTTP1(true)
	p.server.Protocols.SetHTTP2(!o.OnlyHTTP1)
	go func() { _ = p.server.ServeTLS(faultListener{listener}, "", "") }() // returns on Close
	return p, nil
}

// Close ends the proxy and all its connections.
func (p *Proxy) Close() {
	_ = p.server.Close()
	for _, x := range p.matching(Match{}) {
		x.cancel() // the server leaves upgraded connections alone
	}
	p.transport.plain.CloseIdleConnections()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, x := range p.halfOpen {
		x.conn.Conn.Close()
	}
}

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
