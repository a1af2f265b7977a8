package relay

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
)

// copyBuffer is what the proxy reads at a time, and what each open HTTP/1 response holds.
const copyBuffer = 16 << 10

func newHTTP1Proxy(options Options, errorLog *log.Logger) http.Handler {
	return &httputil.ReverseProxy{
		// ReverseProxy drops these, expecting to replace them. The relay changes nothing.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.In.Header[name]; ok {
					r.Out.Header[name] = values
				}
			}
		},
		Transport:  Transport(pairedTransport{options.Upstream}, options.Log, options.Observers...),
		BufferPool: &bufferPool{sync.Pool{New: func() any { return new([copyBuffer]byte) }}},
		ErrorLog:   errorLog,
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, _ error) {
			if r.Context().Err() == nil {
				r.Context().Value(connKey{}).(*Conn).reset()
			}
			panic(http.ErrAbortHandler) // net/http's way to give no answer
		},
	}
}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte  { return p.pool.Get().(*[copyBuffer]byte)[:] }
func (p *bufferPool) Put(b []byte) { p.pool.Put((*[copyBuffer]byte)(b)) }

// pairedTransport sends a request over the connection that is paired with the client's.
type pairedTransport struct{ upstream *Upstream }

func (t pairedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	target := *t.upstream.base
	target.Scheme = "http" // the connection has its TLS already
	target.Path = strings.TrimSuffix(target.Path, "/") + r.URL.Path
	target.RawPath = t.upstream.pathPrefix() + r.URL.EscapedPath()
	target.RawQuery = r.URL.RawQuery
	out := *r
	out.URL = &target
	out.Host = ""
	return r.Context().Value(connKey{}).(*Conn).http1.RoundTrip(&out)
}

// Transport lets observers hear the requests that pass through next.
func Transport(next http.RoundTripper, log *slog.Logger, observers ...Observer) http.RoundTripper {
	return &observedTransport{next, log, observers}
}

type observedTransport struct {
	next      http.RoundTripper
	log       *slog.Logger
	observers []Observer
}

func (t *observedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(r.Context())
	x := &Exchange{Request: r, log: t.log, interrupt: cancel}
	x.Conn, _ = ctx.Value(connKey{}).(*Conn)
	x.begin(t.observers)
	out := r.WithContext(ctx)
	if r.Body != nil && r.Body != http.NoBody {
		out.Body = requestBody{r.Body, x}
	}
	resp, err := t.next.RoundTrip(out)
	if err != nil {
		x.end(endingOf(r.Context()))
		cancel()
		return nil, err
	}
	x.response(resp.StatusCode, resp.Header)
	b := &responseBody{source: resp.Body, exchange: x, client: r.Context(), cancel: cancel, left: resp.ContentLength}
	resp.Body = b
	if conn, upgraded := b.source.(io.ReadWriteCloser); upgraded {
		context.AfterFunc(ctx, func() { conn.Close() }) // the transport no longer does
		resp.Body = &upgradedBody{responseBody: b, conn: conn}
	}
	return resp, nil
}

func endingOf(client context.Context) Ending {
	if client.Err() != nil {
		return ByClient
	}
	return ByNetwork
}

type requestBody struct {
	io.ReadCloser
	exchange *Exchange
}

func (b requestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.exchange.requestBody(p[:n])
	}
	return n, err
}

// responseBody passes a response on. The proxy reads again only after it has written what it read
// before, so the hooks get each piece at the next Read: forward first, observe afterwards.
type responseBody struct {
	source   io.ReadCloser
	exchange *Exchange
	client   context.Context
	cancel   context.CancelFunc
	left     int64 // of a Content-Length; negative without one
	// closedBy is who first asked to close a WebSocket. What the other side then does is its answer.
	closedBy atomic.Pointer[Ending]

	unheard []byte // a copy of the last piece, since the buffer is the caller's
	err     error  // held back until the piece that came with it is forwarded
	ended   bool
	last    []byte
}

func (b *responseBody) Read(p []byte) (int, error) {
	if len(b.unheard) > 0 {
		b.exchange.responseBody(b.unheard)
		b.unheard = b.unheard[:0]
	}
	if b.err == nil && !b.exchange.interrupted() {
		var n int
		n, b.err = b.source.Read(p)
		b.left -= int64(n)
		if b.err != nil || b.left == 0 {
			b.exchange.received()
		}
		if errors.Is(b.err, io.EOF) && b.client.Err() != nil {
			// The client left first, and the server answered that by ending the body in good order.
			b.err = b.client.Err()
		}
		if n > 0 || b.err == nil {
			b.unheard = append(b.unheard, p[:n]...)
			return n, nil
		}
	}
	if !b.ended {
		b.ended = true
		b.finish()
	}
	if len(b.last) == 0 {
		return 0, b.err
	}
	n := copy(p, b.last)
	b.last = b.last[n:]
	return n, nil
}

func (b *responseBody) finish() {
	x := b.exchange
	if x.interrupted() {
		b.end(ByServer)
		b.last = x.lastBytes()
		b.err = io.EOF
		return
	}
	if errors.Is(b.err, io.EOF) {
		b.end(ByServer)
		return
	}
	by := endingOf(b.client)
	if by == ByNetwork && x.Conn != nil {
		x.Conn.lost.Store(true)
	}
	b.end(by)
}

func (b *responseBody) end(by Ending) {
	if first := b.closedBy.Load(); first != nil {
		by = *first
	}
	b.exchange.end(by)
}

// Close before the end of the response means that the proxy could not write to the client.
func (b *responseBody) Close() error {
	b.end(ByClient)
	defer b.cancel()
	return b.source.Close()
}

// upgradedBody is a connection to which the client can write too.
type upgradedBody struct {
	*responseBody
	conn io.Writer
}

// closeFrame is the first byte of a WebSocket's close frame.
const closeFrame = 0x88

func (b *upgradedBody) Read(p []byte) (int, error) {
	n, err := b.responseBody.Read(p)
	const size = 4 // with a status and no reason, as the API server sends it
	if n >= size && p[n-size] == closeFrame && p[n-size+1] == 2 {
		b.closedBy.CompareAndSwap(nil, new(ByServer))
	}
	return n, err
}

func (b *upgradedBody) Write(p []byte) (int, error) {
	if len(p) > 0 && p[0] == closeFrame {
		b.closedBy.CompareAndSwap(nil, new(ByClient))
	}
	return b.conn.Write(p)
}

// CloseWrite is how the proxy says that the client closed its end.
func (b *upgradedBody) CloseWrite() error {
	b.end(ByClient)
	if conn, ok := b.conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return http.ErrNotSupported
}
