package tap

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

const (
	byServer  = proxy.ByServer // or by the tap's healing
	byNetwork = proxy.ByNetwork
	byClient  = proxy.ByClient
)

// call is one list or watch, shared by the goroutine that forwards it and the one that observes it.
type call struct {
	request
	began    time.Time
	queue    *queue
	exchange *proxy.Exchange

	// Set by traffic.
	sequence uint64
	process  int
	// sentBefore is the latest version that the scope's informers had been sent when it began.
	sentBefore string

	answerOnce sync.Once
	answered   chan struct{}
	reply      reply

	// received is set once the server has sent everything. The client can then be about to act on it.
	received atomic.Bool
	// expired asks the forwarding half to end the watch with 410.
	expired atomic.Bool
	// interrupted is set if the tap has ended the call, with a 410 or without.
	interrupted atomic.Bool

	finishOnce sync.Once
	ended      chan struct{}
	endedAt    time.Time
	endedBy    proxy.Ending

	// observed is closed once the tracker has taken in all of the call. whole is then true if a watch
	// stopped where another event can follow.
	observed chan struct{}
	whole    bool
	// socket is set by the observer for a WebSocket.
	socket *socketReader
}

func newCall(req request, budget *budget, exchange *proxy.Exchange) *call {
	return &call{
		request: req, began: time.Now(), queue: newQueue(budget, exchange.Slow), exchange: exchange,
		answered: make(chan struct{}), ended: make(chan struct{}), observed: make(chan struct{}),
	}
}

func (c *call) answer(r reply) {
	if r.websocket {
		r.contentType = socketContentType(c.accept)
	}
	c.answerOnce.Do(func() {
		c.reply = r
		close(c.answered)
	})
}

// finish tells the observer that no more bytes will come.
func (c *call) finish(by proxy.Ending) {
	c.finishOnce.Do(func() {
		c.answer(reply{})
		c.received.Store(true)
		if by == proxy.ByPanic {
			c.queue.fail(wire.ErrPanic)
		}
		c.endedAt = time.Now()
		c.endedBy = by
		close(c.ended)
		c.queue.close()
	})
}

// end is finish, and also lets go of the request to the API server.
func (c *call) end(by proxy.Ending) {
	c.interrupted.Store(true)
	c.exchange.Interrupt(func() []byte { return nil })
	c.finish(by)
}

func (c *call) expire() {
	c.expired.Store(true)
	c.interrupted.Store(true)
	c.exchange.Interrupt(func() []byte {
		last := goneEvent(c)
		if c.reply.gzip && last != nil {
			return wire.GzipMember(last)
		}
		return last
	})
}

// content undoes the reply's transport encodings.
func (c *call) content() (io.Reader, error) {
	switch {
	case c.sharded:
		return nil, errSharded
	case c.reply.websocket:
		c.socket = newSocketReader(c.queue, c.reply.contentType)
		return c.socket, nil
	case c.reply.gzip:
		return wire.NewGzipReader(c.queue), nil
	default:
		return c.queue, nil
	}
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
