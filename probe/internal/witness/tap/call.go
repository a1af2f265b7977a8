package tap

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// ending says who ended a call.
type ending int

const (
	byServer ending = iota // or by the tap's healing
	byNetwork
	byClient
)

func endingOf(client context.Context) ending {
	if client.Err() != nil {
		return byClient
	}
	return byNetwork
}

// call is one list or watch, shared by the goroutine that forwards it and the one that observes it.
type call struct {
	request
	began  time.Time
	queue  *queue
	cancel context.CancelFunc

	// Set by traffic.
	sequence uint64
	process  int

	answered chan struct{}
	reply    reply

	// received is set once the server has sent everything. The client can then be about to act on it.
	received atomic.Bool
	// expired asks the forwarding half to end the watch with 410.
	expired atomic.Bool
	// dismissed is set by the server's WebSocket close frame. Whatever the client does next is its answer.
	dismissed atomic.Bool

	finishOnce sync.Once
	ended      chan struct{}
	endedAt    time.Time
	endedBy    ending

	// observed is closed once the tracker has taken in all of the call. whole is then true if a watch
	// stopped where another event can follow.
	observed chan struct{}
	whole    bool
}

func newCall(req request, budget *budget, cancel context.CancelFunc) *call {
	return &call{
		request: req, began: time.Now(), queue: newQueue(budget), cancel: cancel,
		answered: make(chan struct{}), ended: make(chan struct{}), observed: make(chan struct{}),
	}
}

func (c *call) answer(r reply) {
	if r.websocket {
		r.contentType = socketContentType(c.accept)
	}
	c.reply = r
	close(c.answered)
}

// finish tells the observer that no more bytes will come.
func (c *call) finish(by ending) {
	c.finishOnce.Do(func() {
		c.received.Store(true)
		if c.dismissed.Load() {
			by = byServer
		}
		c.endedAt, c.endedBy = time.Now(), by
		close(c.ended)
		c.queue.close()
	})
}

// end is finish, and also lets go of the request to the API server.
func (c *call) end(by ending) {
	c.finish(by)
	c.cancel()
}

func (c *call) expire() {
	c.expired.Store(true)
	c.cancel()
}

// outlasts waits until the call is d old, and reports whether it was still open then.
func (c *call) outlasts(d time.Duration) bool {
	return !c.endsWithin(time.Until(c.began.Add(d))) || c.endedAt.Sub(c.began) >= d
}

func (c *call) endsWithin(d time.Duration) bool {
	select {
	case <-c.ended:
		return true
	case <-time.After(d):
		return false
	}
}
