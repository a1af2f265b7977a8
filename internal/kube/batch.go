package kube

import (
	"bufio"
	"net"
	"time"
)

const (
	// Waking up costs several times what one event does. So a connection on which small pieces have
	// kept coming for busyAfter is read only every batchTime, which dates its events up to that much late.
	batchTime = 10 * time.Millisecond
	busyAfter = 300 * time.Millisecond
	// busyGap is the longest wait for a piece that keeps a connection busy.
	busyGap = batchTime / 2
	// A read that fills batchSize has more behind it, as in a list, and is never followed by a pause.
	batchSize = 32 << 10
)

// batchingConn reads a busy connection in batches.
type batchingConn struct {
	net.Conn
	buffered *bufio.Reader
}

func newBatchingConn(conn net.Conn) net.Conn {
	return &batchingConn{Conn: conn, buffered: bufio.NewReaderSize(&pausingReader{conn: conn}, batchSize)}
}

func (c *batchingConn) Read(p []byte) (int, error) { return c.buffered.Read(p) }

type pausingReader struct {
	conn      net.Conn
	busySince time.Time
	pause     bool
}

func (r *pausingReader) Read(p []byte) (int, error) {
	if r.pause {
		time.Sleep(batchTime)
	}
	began := time.Now()
	n, err := r.conn.Read(p)
	now := time.Now()
	// In a list, large pieces start the count again, so that the odd small one costs no pause.
	if r.busySince.IsZero() || now.Sub(began) > busyGap || n >= batchSize/2 && !r.pause {
		r.busySince = now
	}
	r.pause = n < len(p) && now.Sub(r.busySince) > busyAfter
	return n, err
}
