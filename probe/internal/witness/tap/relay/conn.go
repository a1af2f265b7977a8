package relay

import (
	"net"
	"sync/atomic"
)

// Conn is a client's connection, below TLS. Observers may look at its addresses and its socket, and
// must not read, write or close it.
type Conn struct {
	*net.TCPConn
	written atomic.Int64
}

// Written is the number of bytes that the socket has taken from us. It lags while a write is blocked.
func (c *Conn) Written() int64 { return c.written.Load() }

func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.TCPConn.Write(p)
	c.written.Add(int64(n))
	return n, err
}
