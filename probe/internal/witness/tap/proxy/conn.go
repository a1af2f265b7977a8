package proxy

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"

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
	// lost is set if the connection ends because of the server or the network.
	lost           atomic.Bool
	hasCertificate atomic.Bool

	closeOnce sync.Once
	closed    chan struct{}
	endOnce   sync.Once
	connState func(net.Conn, http.ConnState)

	// server is the connection that was made for this one during its handshake.
	server net.Conn
}

func newConn(socket net.Conn, connState func(net.Conn, http.ConnState)) *Conn {
	if tcp, ok := socket.(*net.TCPConn); ok {
		_ = tcp.SetWriteBuffer(sendBuffer) // if it fails, so does the first read
	}
	return &Conn{Conn: socket, raw: rawtcp.Wrap(socket), closed: make(chan struct{}), connState: connState}
}

// HasCertificate reports whether the client showed a certificate, which the relay cannot pass on.
func (c *Conn) HasCertificate() bool { return c.hasCertificate.Load() }

// Written is the number of bytes that the socket has taken from us. It lags while a write is blocked.
func (c *Conn) Written() int64 { return c.written.Load() }

func (c *Conn) Read(p []byte) (int, error) { return c.raw.Read(p) }

func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.raw.Write(p)
	c.written.Add(int64(n))
	return n, err
}

// Close closes the socket.
func (c *Conn) Close() error {
	c.closeOnce.Do(func() { close(c.closed) })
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

// reportEnd tells Options.ConnState that the connection will carry no more requests. Only the first call counts.
func (c *Conn) reportEnd(state http.ConnState) {
	if c.lost.Load() {
		state = http.StateHijacked
	}
	c.endOnce.Do(func() { c.connState(c, state) })
}
