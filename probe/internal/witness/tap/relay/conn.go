package relay

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stalewatch/stalewatch/internal/rawtcp"
)

// sendBuffer caps what the kernel holds for a client that does not read. It counts against our
// container's memory, and loopback needs little.
const sendBuffer = 128 << 10

// Conn is a client's connection, below TLS. Observers may look at its addresses and its socket, and
// must not read, write or close it.
type Conn struct {
	net.Conn
	// raw is the same socket, for reading and writing.
	raw     net.Conn
	written atomic.Int64
	release func()
	// lost is set if the connection ends because of the server or the network.
	lost atomic.Bool

	// server is the connection that was made for this one, until frames or http1 takes it.
	server atomic.Pointer[net.Conn]
	frames atomic.Pointer[frameRelay]
	http1  *http.Transport
}

type connKey struct{}

func connOf(c net.Conn) *Conn { return c.(*tls.Conn).NetConn().(*Conn) }

// Written is the number of bytes that the socket has taken from us. It lags while a write is blocked.
func (c *Conn) Written() int64 { return c.written.Load() }

func (c *Conn) Read(p []byte) (int, error) { return c.raw.Read(p) }

func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.raw.Write(p)
	c.written.Add(int64(n))
	return n, err
}

// Close also makes room for another connection.
func (c *Conn) Close() error {
	c.release()
	return c.Conn.Close()
}

// reset tells the client that the server could not be reached. client-go then resumes its watches, as
// after a refusal. After an answer such as 502 it would list everything again.
func (c *Conn) reset() {
	c.lost.Store(true)
	if tcp, ok := c.Conn.(interface{ SetLinger(seconds int) error }); ok {
		_ = tcp.SetLinger(0) // if it fails, the connection is closed already
	}
	_ = c.Close()
}

func (c *Conn) pair(server net.Conn, upstream *Upstream) {
	c.server.Store(&server)
	c.http1 = &http.Transport{
		DisableCompression: true, // the client's own Accept-Encoding passes
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			if first := c.takeServer(); first != nil {
				return first, nil
			}
			next, _, err := upstream.dial(ctx, nil)
			return next, err
		},
	}
}

func (c *Conn) takeServer() net.Conn {
	if server := c.server.Swap(nil); server != nil {
		return *server
	}
	return nil
}

func (c *Conn) unpair() {
	if unused := c.takeServer(); unused != nil {
		unused.Close()
	}
	if c.http1 != nil {
		c.http1.CloseIdleConnections()
	}
}

// listener gives out a bounded number of Conns. netutil.LimitListener would hide their sockets.
type listener struct {
	net.Listener
	turns  chan struct{}
	closed context.Context
	close  context.CancelFunc
	log    *slog.Logger
	warn   rate.Sometimes
}

func newListener(tcp net.Listener, limit int, log *slog.Logger) *listener {
	if limit == 0 {
		limit = 1 << 30
	}
	closed, markClosed := context.WithCancel(context.Background())
	return &listener{
		Listener: tcp, turns: make(chan struct{}, limit), closed: closed, close: markClosed,
		log: log, warn: rate.Sometimes{Interval: time.Minute},
	}
}

func (l *listener) Accept() (net.Conn, error) {
	if len(l.turns) == cap(l.turns) {
		l.warn.Do(func() {
			l.log.Warn("The tap has no room for more connections, so new ones wait: raise the memory limit", "connections", cap(l.turns))
		})
	}
	select {
	case l.turns <- struct{}{}:
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
	release := sync.OnceFunc(func() { <-l.turns })
	conn, err := l.Listener.Accept()
	if err != nil {
		release()
		return nil, err
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetWriteBuffer(sendBuffer) // if it fails, so does the first read
	}
	return &Conn{Conn: conn, raw: rawtcp.Wrap(conn), release: release}, nil
}

func (l *listener) Close() error {
	l.close()
	return l.Listener.Close()
}
