package tap

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxQueued caps the bytes that wait for all of a tap's parsers together.
	maxQueued     = 32 << 20
	chunkOverhead = 64
)

var errOverflow = errors.New("the traffic came faster than it could be read")

// budget counts queued bytes.
type budget struct{ atomic.Int64 }

type chunk struct {
	data []byte
	at   time.Time
}

func (c chunk) cost() int64 { return int64(cap(c.data)) + chunkOverhead }

// queue carries forwarded bytes to a parser. Its writer never waits: beyond the budget the queue
// drops everything, and the parser gets errOverflow.
type queue struct {
	budget *budget
	wake   chan struct{}

	mu     sync.Mutex
	chunks []chunk
	err    error // for the reader, after the chunks
	// current is the chunk that the reader is at. Its time is zero while the reader waits.
	current chunk

	// Only the reader uses the rest.
	unread []byte
	// at is when the bytes last read were forwarded.
	at time.Time
	// ring, if set, is called by Read once it has given out all that was forwarded before alarm.
	ring  func()
	alarm time.Time
}

func newQueue(b *budget) *queue { return &queue{budget: b, wake: make(chan struct{}, 1)} }

func (q *queue) clone(p []byte) []byte {
	if len(p) > chunkSize/2 && len(p) <= chunkSize {
		return append(copyBuffers{}.Get()[:0], p...)
	}
	return slices.Clone(p)
}

func (q *queue) push(data []byte, at time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err != nil {
		return
	}
	c := chunk{data, at}
	q.chunks = append(q.chunks, c)
	if q.budget.Add(c.cost()) > maxQueued {
		q.drop(errOverflow)
	}
	q.signal()
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err == nil {
		q.err = io.EOF
	}
	q.signal()
}

// abandon is how the reader says that it will read no more.
func (q *queue) abandon() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.drop(io.ErrClosedPipe)
	q.current = chunk{}
}

func (q *queue) drop(reason error) {
	for _, c := range q.chunks {
		q.budget.Add(-c.cost())
	}
	q.chunks, q.err = nil, reason
}

func (q *queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// backlog is how long the oldest bytes that are not fully dealt with have waited.
func (q *queue) backlog(now time.Time) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case !q.current.at.IsZero():
		return now.Sub(q.current.at)
	case len(q.chunks) > 0:
		return now.Sub(q.chunks[0].at)
	default:
		return 0
	}
}

func (q *queue) pop() (chunk, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	copyBuffers{}.Put(q.current.data)
	if q.current = (chunk{}); len(q.chunks) == 0 {
		return q.current, q.err
	}
	q.current, q.chunks[0] = q.chunks[0], chunk{}
	q.chunks = q.chunks[1:]
	q.budget.Add(-q.current.cost())
	return q.current, nil
}

func (q *queue) Read(p []byte) (int, error) {
	for len(q.unread) == 0 {
		next, err := q.pop()
		if err != nil {
			return 0, err
		}
		if next.data == nil {
			q.wait()
			continue
		}
		if next.at.After(q.alarm) {
			q.ringOnce()
		}
		q.unread, q.at = next.data, next.at
	}
	n := copy(p, q.unread)
	q.unread = q.unread[n:]
	return n, nil
}

func (q *queue) wait() {
	if q.ring == nil {
		<-q.wake
		return
	}
	if !time.Now().Before(q.alarm) {
		q.ringOnce()
		return
	}
	timer := time.NewTimer(time.Until(q.alarm))
	defer timer.Stop()
	select {
	case <-q.wake:
	case <-timer.C:
	}
}

func (q *queue) ringOnce() {
	if ring := q.ring; ring != nil {
		q.ring = nil
		ring()
	}
}
