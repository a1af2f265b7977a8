package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// readBuffer holds one TLS record.
	readBuffer = 16 << 10
	// lingerTime is how long a client may go on sending after the server has closed. Closing a socket with
	// unread bytes resets it, and a client that is still writing would then miss the server's answer.
	lingerTime = 500 * time.Millisecond
	// chunkPatience is how long an interrupted response has to finish the chunk that it is in.
	chunkPatience = 100 * time.Millisecond
	// closeFrame is the first byte of a WebSocket's close frame.
	closeFrame = 0x88
)

// http1Relay passes the bytes of an HTTP/1 connection on, in both directions at once. It changes only a
// request's address, and parses messages only to tell the observers. Interim and early answers, trailers
// and keep-alive are thus a matter between the client and the server.
type http1Relay struct {
	conn     *Conn
	client   *tls.Conn
	requests *bufio.Reader
	options  *Options
	// clientWillClose is true once a request has said that it is the connection's last.
	clientWillClose atomic.Bool

	mu sync.Mutex
	// server is nil while it is being replaced, and once the connection is closing.
	server net.Conn
	// current is the exchange whose response has not passed yet. A pipelined request waits for it.
	current *http1Exchange
	// retired says that the next request is to use a new connection to the server.
	retired           bool
	draining, closing bool
}

// http1Exchange is an exchange on an HTTP/1 connection.
type http1Exchange struct {
	*Exchange
	// settled is closed by settle, once it is known what the client's next bytes are: another request,
	// or if upgraded is true, part of another protocol.
	settled  chan struct{}
	settle   func()
	upgraded atomic.Bool
	// closedBy is who first asked to close a WebSocket. What the other side then does is its answer.
	closedBy atomic.Pointer[Ending]
}

// endBy tells the hooks of the end. Only the first call counts.
func (x *http1Exchange) endBy(by Ending) {
	if first := x.closedBy.Load(); first != nil {
		by = *first
	}
	x.end(by)
}

func newHTTP1Relay(conn *Conn, client *tls.Conn, server net.Conn, options *Options) *http1Relay {
	return &http1Relay{conn: conn, client: client, requests: bufio.NewReaderSize(client, readBuffer), server: server, options: options}
}

// run relays requests, and returns once the client's connection is closed.
func (r *http1Relay) run() {
	defer r.closeBoth()
	defer recoverAndLog(r.options.Log, r.conn.reset)
	go r.relayResponses(r.server)
	var last *http1Exchange
	for {
		// This read also notices a client that goes away while it waits for a response.
		_, err := r.requests.Peek(1)
		if err == nil && last != nil {
			<-last.settled
		}
		if last != nil && last.upgraded.Load() {
			r.relayUpgraded(last)
			return
		}
		if err != nil {
			return
		}
		last = r.relayRequest()
		if last == nil {
			return
		}
	}
}

// relayRequest returns nil if no further request can follow.
func (r *http1Relay) relayRequest() *http1Exchange {
	head, err := readHead(r.requests)
	if err != nil && !errors.Is(err, errLongHead) {
		return nil
	}
	r.options.ConnState(r.conn, http.StateActive)
	request, parseErr := http.ReadRequest(headReader(head))
	if err != nil || parseErr != nil {
		// It is for the server to refuse this, after which it closes the connection.
		r.sendRequest(nil, head, &bodyScanner{next: malformed})
		return nil
	}
	body := newBodyScanner(request.Body, request.TransferEncoding, request.ContentLength)
	request.Body = nil
	r.clientWillClose.Store(request.Close)

	x := &http1Exchange{Exchange: &Exchange{Request: request, Conn: r.conn, log: r.options.Log}, settled: make(chan struct{})}
	x.settle = sync.OnceFunc(func() { close(x.settled) })
	x.interrupt = func() { r.interrupt(x) }
	x.begin(r.options.Observers)
	if !r.sendRequest(x, readdress(head, request, r.options.Upstream), body) {
		x.endBy(r.ending())
		return nil
	}
	return x
}

// sendRequest reports whether it has read the whole request. x is nil for one that could not be parsed.
func (r *http1Relay) sendRequest(x *http1Exchange, head []byte, body *bodyScanner) bool {
	server := r.serverFor(x)
	if server == nil {
		_, _ = io.Copy(io.Discard, r.requests) // for lingerTime at most
		return false
	}
	// Failures to write are left to relayResponses, which first has to pass on what the server sent
	// before it went. That can be an early answer to this request.
	if body.ended() || r.requests.Buffered() == 0 {
		_, _ = server.Write(head)
		head = nil
	}
	for !body.ended() {
		p, err := buffered(r.requests)
		if err != nil {
			return false
		}
		length, content := body.scan(p, false)
		for _, part := range content {
			x.requestBody(part)
		}
		_, _ = server.Write(joined(head, p[:length]))
		head = nil
		_, _ = r.requests.Discard(length) // they are buffered
	}
	return true
}

// joined puts a head before the first bytes of its body, so that a short message takes one write.
func joined(head, body []byte) []byte {
	if len(head) == 0 {
		return body
	}
	return append(head, body...)
}

// serverFor makes x the current exchange, and returns the connection to send its request on. It returns nil
// if the client's connection is closing.
func (r *http1Relay) serverFor(x *http1Exchange) net.Conn {
	r.mu.Lock()
	server, renew := r.server, r.retired && !r.closing
	r.current = x
	if renew {
		r.server = nil
		r.retired = false
	}
	r.mu.Unlock()
	if !renew {
		return server
	}

	go server.Close() // it can wait for a server that has stopped reading
	server, _, err := r.options.Upstream.dial(context.Background(), nil)
	if err != nil {
		r.conn.reset()
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.server = server
	go r.relayResponses(server)
	return server
}

// relayUpgraded passes on what the client sends in another protocol.
func (r *http1Relay) relayUpgraded(x *http1Exchange) {
	r.mu.Lock()
	server := r.server
	r.mu.Unlock()
	for server != nil {
		p, err := buffered(r.requests)
		if errors.Is(err, io.EOF) {
			// It may have closed only its own half, as exec does when its input ends.
			x.endBy(ByClient)
			closeWrite(server)
			<-r.conn.closed
		}
		if err != nil {
			return
		}
		if p[0] == closeFrame {
			x.closedBy.CompareAndSwap(nil, new(ByClient))
		}
		_, _ = server.Write(p)
		_, _ = r.requests.Discard(len(p)) // they are buffered
	}
	_, _ = io.Copy(io.Discard, r.requests) // for lingerTime at most
}

// closeWrite says that we will send no more, in TLS and in TCP.
func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // if it fails, the connection is closed already
	}
}

// ending says whom to blame for the end of the client's connection.
func (r *http1Relay) ending() Ending {
	if r.conn.lost.Load() {
		return ByNetwork
	}
	return ByClient
}

// takeAll marks the relay as closing, and hands what is still open to the caller. r.mu is held.
func (r *http1Relay) takeAll() (server net.Conn, x *http1Exchange) {
	server, x = r.server, r.current
	r.server, r.current = nil, nil
	r.closing = true
	return server, x
}

// closeBoth is called when the client's connection has ended.
func (r *http1Relay) closeBoth() {
	r.mu.Lock()
	server, x := r.takeAll()
	r.mu.Unlock()
	if x != nil {
		x.endBy(r.ending())
		x.settle()
	}
	_ = r.conn.Close()
	if server != nil {
		go server.Close() // it can wait for a server that has stopped reading
	}
}

// serverEnded passes the end of the server's connection on to the client, unless it has been replaced.
func (r *http1Relay) serverEnded(server net.Conn, err error) {
	r.mu.Lock()
	if r.server != server {
		r.mu.Unlock()
		return
	}
	_, x := r.takeAll()
	r.mu.Unlock()
	if x != nil || !r.clientWillClose.Load() {
		r.conn.lost.Store(true)
	}
	if x != nil {
		x.endBy(ByNetwork)
		x.settle()
	}
	go server.Close()
	if errors.Is(err, syscall.ECONNRESET) {
		r.conn.reset()
		return
	}
	closeWrite(r.client)
	closeWrite(r.conn.Conn)
	time.AfterFunc(lingerTime, func() { _ = r.conn.Close() })
}

// interrupt wakes relayResponses, which then finds that the exchange is interrupted.
func (r *http1Relay) interrupt(x *http1Exchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == x && r.server != nil {
		_ = r.server.SetReadDeadline(time.Now().Add(chunkPatience)) // if it fails, so does the read
	}
}

// retire has further requests use a new connection to the server. The client keeps its own, since HTTP/1 has
// no way to close an idle connection that cannot cross a request.
func (r *http1Relay) retire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.retired = true
}

// drain closes the connection once it is idle.
func (r *http1Relay) drain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.draining = true
	r.closeIfDrained()
}

// closeIfDrained needs r.mu.
func (r *http1Relay) closeIfDrained() {
	if r.draining && r.current == nil {
		r.conn.lost.Store(true)
		_ = r.conn.Close()
	}
}
