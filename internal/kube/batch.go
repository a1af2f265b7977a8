package kube

import (
	"bufio"
	"net"
	"runtime"
	"time"
)

const (
	// Waking up costs several times what one event does. So a busy connection is read only every
	// batchTime, which dates its events up to that much late.
	batchTime = 10 * time.Millisecond
	// A connection turns busy after a period with busyReads reads, and stays so while there are
	// stillBusyReads. The period is longer than a burst that the shadow would take for a backlog.
	period         = 300 * time.Millisecond
	busyReads      = 60
	stillBusyReads = 20
	// A read that fills batchSize has more behind it, as in a list, and is not followed by a pause.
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
	conn    net.Conn
	busy    bool
	drained bool
	// reads counts those since periodBegan.
	reads       int
	periodBegan time.Time
}

func (r *pausingReader) Read(p []byte) (int, error) {
	if r.busy && r.drained {
		time.Sleep(batchTime)
	}
	// HTTP/2 buffers what it reads until each stream's reader takes it. When thousands of watches get an event
	// at once, those readers must run between two reads, or all of the events would be in memory together.
	if !r.drained {
		runtime.Gosched()
	}
	n, err := r.conn.Read(p)
	r.drained = n < len(p)
	r.reads++
	if elapsed := time.Since(r.periodBegan); elapsed >= period {
		enough := r.reads >= busyReads || r.busy && r.reads >= stillBusyReads
		r.busy = enough && elapsed < 2*period
		r.reads = 0
		r.periodBegan = time.Now()
	}
	return n, err
}
