package proxy

import (
	"math"

	"golang.org/x/net/http2"
)

// interrupt ends a stream on both sides, and gives the client the observer's last bytes.
func (r *frameRelay) interrupt(s *stream) {
	defer recoverAndLog(r.options.Log, func() { r.conn.reset() })
	// With the lock, the hooks have heard exactly what the client was sent.
	r.client.Lock()
	open := r.stream(s.id) != nil
	r.client.Unlock()
	if !open {
		return
	}
	go r.server.send(func() error { return r.server.WriteRSTStream(s.id, http2.ErrCodeCancel) })
	s.end(ByServer)
	last := s.lastBytes()

	defer r.closeIfDrained()
	r.client.send(func() error {
		if r.take(s.id) == nil {
			return nil
		}
		if !s.answered {
			return r.client.WriteRSTStream(s.id, http2.ErrCodeCancel)
		}
		window := r.streamWindow.Load() + s.Acknowledged() - s.spent
		if int64(len(last)) > min(window, leastFrameSize) {
			last = nil
		}
		r.ownBytes.Add(int64(len(last)))
		return r.client.WriteData(s.id, true, last)
	})
}

// retire asks the client to use another connection for further requests. It does not wait.
func (r *frameRelay) retire() {
	if r.retired.Swap(true) {
		return
	}
	go r.client.send(func() error {
		if !r.mayRetire {
			return nil
		}
		r.mayRetire = false
		r.conn.lost.Store(true)
		return r.client.WriteGoAway(math.MaxInt32, http2.ErrCodeNo, nil)
	})
}

// drain is retire, and also closes the connection once it is idle.
func (r *frameRelay) drain() {
	r.draining.Store(true)
	r.retire()
	r.closeIfDrained()
}

func (r *frameRelay) closeIfDrained() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draining.Load() && len(r.streams) == 0 {
		r.conn.lost.Store(true)
		_ = r.conn.Close()
	}
}
