package web

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// At each of these limits a newcomer wins over whoever lingers. Turning the newcomer away would let a few
// idle or slow callers lock out Prometheus and the kubelet.
const (
	maxConnections = 64
	// sendBuffer caps what the kernel holds for a caller that does not read.
	sendBuffer = 128 << 10
	// maxInFlight caps the concurrent requests for pages that cost memory to render.
	maxInFlight = 10
	// maxTimeWhileOthersWait is how long one of those may take while others wait.
	maxTimeWhileOthersWait = time.Second
)

// connections closes the connection that has been quiet for longest, when there is one too many.
type connections struct {
	mu sync.Mutex
	// Each list is in the order of the last change of state.
	idle, busy []net.Conn
}

func (c *connections) changed(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // closing TLS waits for the caller
	}
	if tcp, ok := conn.(*net.TCPConn); ok && state == http.StateNew {
		_ = tcp.SetWriteBuffer(sendBuffer) // if it fails, so does the first read
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	isThis := func(other net.Conn) bool { return other == conn }
	c.idle = slices.DeleteFunc(c.idle, isThis)
	c.busy = slices.DeleteFunc(c.busy, isThis)
	switch state {
	case http.StateNew:
		c.closeOldestIfFull()
		c.idle = append(c.idle, conn)
	case http.StateIdle:
		c.idle = append(c.idle, conn)
	case http.StateActive:
		c.busy = append(c.busy, conn)
	}
}

func (c *connections) closeOldestIfFull() {
	if len(c.idle)+len(c.busy) < maxConnections {
		return
	}
	longer := &c.idle
	if len(c.busy) > len(c.idle) {
		longer = &c.busy
	}
	(*longer)[0].Close()
	*longer = slices.Delete(*longer, 0, 1)
}

// limitInFlight serves maxInFlight requests at once, and cuts slow ones while others wait.
func limitInFlight(next http.Handler) http.Handler {
	slots := make(chan struct{}, maxInFlight)
	var waiting atomic.Int32
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		waiting.Add(1)
		select {
		case slots <- struct{}{}:
			waiting.Add(-1)
			defer func() { <-slots }()
		case <-r.Context().Done():
			waiting.Add(-1)
			return
		}
		served := make(chan struct{})
		var watching sync.WaitGroup
		watching.Go(func() { cutIfInTheWay(w, served, &waiting) })
		defer watching.Wait()
		defer close(served)
		next.ServeHTTP(w, r)
	})
}

func cutIfInTheWay(w http.ResponseWriter, served <-chan struct{}, waiting *atomic.Int32) {
	for {
		select {
		case <-served:
			return
		case <-time.After(maxTimeWhileOthersWait):
		}
		if waiting.Load() > 0 {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now()) // if it fails, the connection is closed already
			return
		}
	}
}
