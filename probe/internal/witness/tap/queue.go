package tap

import (
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

const (
	// maxQueued caps the bytes that wait for all of a tap's parsers together. A queue with less than
	// longQueue is not the cause, and may go a quarter beyond it.
	maxQueued = 16 << 20
	longQueue = 128 << 10
	// From yieldAt, a long queue slows its own stream to yieldRate bytes a second, so that its parser can
	// catch up. A parser that is stuck thus costs that stream less than a second, once.
	yieldAt   = 4 << 20
	yieldRate = 16 << 20

	// Most of a busy stream comes in full HTTP/2 frames or TLS records, which have one of these sizes.
	smallChunk, largeChunk = 16 << 10, 32 << 10
	chunkOverhead          = 96

	// Waking a parser costs more than parsing an event. One that was woken busyWakes times, each within
	// batchTime of the last, looks for more only every batchTime.
	busyWakes = 16
	batchTime = 20 * time.Millisecond
)

var (
	smallChunks = sync.Pool{New: func() any { return new([smallChunk]byte) }}
	largeChunks = sync.Pool{New: func() any { return new([largeChunk]byte) }}
)

// budget counts queued bytes.
type budget struct{ atomic.Int64 }

type chunk struct {
	data []byte
	proxy.Sent
}

func (c chunk) cost() int64 { return int64(cap(c.data)) + chunkOverhead }

// queue carries forwarded bytes to a parser. Beyond the budget it drops everything, and the parser
// gets informer.ErrOverflow.
type queue struct {
	budget *budget
	wake   chan struct{}
	// slow puts the rest of the stream off, without waiting.
	slow func(time.Duration)

	mu     sync.Mutex
	chunks []chunk
	queued int64
	last   proxy.Sent
	// batching is true while the reader will look again without being woken.
	batching bool
	err      error // for the reader, after the chunks
	// current is the chunk that the reader is at. Its time is zero while the reader waits.
	current chunk

	// Only the reader uses the rest.
	unread []byte
	// sent says when the bytes last read were forwarded, and how far they reach.
	sent proxy.Sent
	// wakes counts the reader's last wake-ups that followed each other quickly.
	wakes int
	woken time.Time
	// onAlarm, if set, is called by Read once it has given out all that was forwarded before alarm.
	onAlarm func()
	alarm   time.Time
}

func newQueue(b *budget, slow func(time.Duration)) *queue {
	return &queue{budget: b, slow: slow, wake: make(chan struct{}, 1)}
}

func clone(p []byte) []byte {
	switch {
	case len(p) > largeChunk, len(p) <= smallChunk/2:
		return slices.Clone(p)
	case len(p) > smallChunk:
		return append(largeChunks.Get().(*[largeChunk]byte)[:0], p...)
	default:
		return append(smallChunks.Get().(*[smallChunk]byte)[:0], p...)
	}
}

func recycle(data []byte) {
	switch cap(data) {
	case smallChunk:
		smallChunks.Put((*[smallChunk]byte)(data[:smallChunk]))
	case largeChunk:
		largeChunks.Put((*[largeChunk]byte)(data[:largeChunk]))
	}
}

func (q *queue) push(p []byte, sent proxy.Sent) {
	crowded, long := q.add(p, sent)
	if crowded && long {
		q.slow(time.Duration(len(p)) * time.Second / yieldRate)
	}
	if crowded {
		runtime.Gosched() // the parsers may only lack a processor
	}
}

// add reports whether much waits in all queues together, and whether this one is long.
func (q *queue) add(p []byte, sent proxy.Sent) (crowded, long bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.last = sent
	if q.err != nil {
		return false, false
	}
	c := chunk{clone(p), sent}
	q.chunks = append(q.chunks, c)
	q.queued += c.cost()
	total := q.budget.Add(c.cost())
	crowded, long = total > yieldAt, q.queued > longQueue
	if (long && total > maxQueued) || total > maxQueued+maxQueued/4 {
		q.drop(informer.ErrOverflow)
	}
	if crowded || long || !q.batching || q.err != nil {
		q.signal()
	}
	return crowded, long
}

// latest is the last piece that was forwarded, parsed or not.
func (q *queue) latest() proxy.Sent {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.last
}

// fail gives the reader an error in place of what is queued.
func (q *queue) fail(reason error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.drop(reason)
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
	q.budget.Add(-q.queued)
	q.queued = 0
	q.chunks = nil
	q.err = reason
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
	case !q.current.At.IsZero():
		return now.Sub(q.current.At)
	case len(q.chunks) > 0:
		return now.Sub(q.chunks[0].At)
	default:
		return 0
	}
}

func (q *queue) pop() (chunk, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	recycle(q.current.data)
	q.current = chunk{}
	if len(q.chunks) == 0 {
		q.batching = q.wakes >= busyWakes
		return q.current, q.err
	}
	q.current = q.chunks[0]
	q.chunks[0] = chunk{}
	q.queued -= q.current.cost()
	q.chunks = q.chunks[1:]
	q.budget.Add(-q.current.cost())
	return q.current, nil
}

func (q *queue) Read(p []byte) (int, error) {
	for len(q.unread) == 0 {
		q.unread = nil // even an empty slice would keep its chunk in memory while we wait
		next, err := q.pop()
		if err != nil {
			return 0, err
		}
		if next.data == nil {
			q.wait()
			continue
		}
		if next.At.After(q.alarm) {
			q.fireAlarm()
		}
		q.unread = next.data
		q.sent = next.Sent
	}
	n := copy(p, q.unread)
	q.unread = q.unread[n:]
	return n, nil
}

func (q *queue) wait() {
	if q.onAlarm != nil && !time.Now().Before(q.alarm) {
		q.fireAlarm()
		return
	}
	var timeout <-chan time.Time
	switch {
	case q.wakes >= busyWakes:
		timeout = time.After(batchTime)
	case q.onAlarm != nil:
		timeout = time.After(time.Until(q.alarm))
	}
	select {
	case <-q.wake:
	case <-timeout:
	}
	q.countWake()
}

func (q *queue) countWake() {
	now := time.Now()
	batched := q.wakes >= busyWakes && q.latest().At.After(q.woken)
	if batched || now.Sub(q.woken) < batchTime {
		q.wakes++
	} else {
		q.wakes = 0
	}
	q.woken = now
}

func (q *queue) fireAlarm() {
	if onAlarm := q.onAlarm; onAlarm != nil {
		q.onAlarm = nil
		onAlarm()
	}
}
