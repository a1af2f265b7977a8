package hook

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"
)

const (
	// maxPendingChanges bounds what is kept of one object. Later changes merge into the last.
	maxPendingChanges = 16
	// A handler that adds a key with a longer delay than this is setting a timer. The event does not wait for it.
	maxEnqueueDelay = 5 * time.Second
	// afterBackoff stands for the delay of a key that is added through the queue's rate limiter.
	afterBackoff time.Duration = -1
)

// work follows each change from the handler that enqueues it to the end of its reconciles.
type work struct {
	reporter  *reporter
	hasQueues atomic.Bool
	calls     handlerCalls

	// mu guards the fields below, and every progress, pendingChange, queueState, feed and item.
	mu       sync.Mutex
	queues   []*queueState
	nextScan time.Duration
	scans    uint64
}

// progress is the reconciled stage of one handler. Its table takes each change, in order, once all
// the keys that the handler enqueued for it have been reconciled.
type progress struct {
	view    *view
	pending map[objectKey][]*pendingChange
	handled *table  // what the handler has been told
	feeds   []*feed // one for each queue that the handler has added to
	found   findings
}

// pendingChange is a change that has yet to reach the reconciled stage. It is called dropped if it needs no
// reconcile, as when a predicate filters it out.
type pendingChange struct {
	change   // at is when it was enqueued
	progress *progress
	// waits counts the keys whose reconciles it waits for, plus one until the handler has returned.
	waits int
	// shortLived marks the changes of an object that came and went behind a long backlog.
	shortLived bool
}

// queueState is what is known of one hooked queue.
type queueState struct {
	work *work
	// hasWorkers is false in a replica that stands by, which may fill its queue and never read it.
	hasWorkers atomic.Bool
	shutDown   bool
	items      map[any]*item
	// feeds are weak, since a queue can outlive any number of informers.
	feeds []weak.Pointer[feed]
	names keyNames
	// firstKey is the first key that was reconciled, and hasSeveralKeys is true once another was.
	firstKey       any
	hasSeveralKeys bool

	failures  map[any]*failure
	successes uint64
	// wholeSince is since when the controller has failed as a whole, and doubtSince since when it may have.
	// Each is 0 while that is not the case.
	wholeSince, doubtSince time.Duration
}

// item is a key that is being reconciled, or that changes wait for.
type item struct {
	waiting       changeSet // these need a reconcile that has yet to begin
	covered       changeSet // these are served by the reconcile that is running
	tried         changeSet // these have had a reconcile that failed
	running       bool
	startedAt     time.Duration
	fromFirstList bool
}

func (it *item) isIdle() bool { return !it.running && it.waiting.isEmpty() && it.tried.isEmpty() }

func (w *work) newQueue() *queueState {
	q := &queueState{work: w, items: map[any]*item{}, failures: map[any]*failure{}}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queues = append(w.queues, q)
	w.hasQueues.Store(true)
	return q
}

// enqueued makes the handler's event wait for the key. It must come before the real queue has the
// key, or else the reconcile could begin first.
func (q *queueState) enqueued(h *handler, key any, delay time.Duration) {
	if !h.event.isChange || delay > maxEnqueueDelay {
		return
	}
	if h.pending == nil && !h.event.gone && h.view.table.holds(h.event.identity) {
		return // a relist passes unchanged objects again
	}
	p := q.work.progressOf(h)
	q.work.mu.Lock()
	defer q.work.mu.Unlock()
	if q.shutDown {
		return
	}
	p.feedTo(q).note(h.event, key)
	if h.pending == nil {
		h.pending = p.push(h.event, q.work.reporter.clock())
		h.pending.dropped = false
		h.pending.waits++
	}
	it := q.item(key)
	it.fromFirstList = h.event.inFirstList
	changes := &it.waiting
	if delay == afterBackoff && q.failures[key] != nil && !it.running {
		changes = &it.tried // it waits only because the key's earlier failures have made the backoff long
	}
	if changes.add(h.pending) {
		h.pending.waits++
	}
}

// progressOf starts the reconciled stage at the handler's first enqueue. Its earlier events needed no reconcile.
func (w *work) progressOf(h *handler) *progress {
	p := h.view.reconciled.Load()
	if p == nil {
		p = &progress{
			view:    w.reporter.newView(stageReconciled, h.view.table.clone()),
			pending: map[objectKey][]*pendingChange{},
			handled: h.view.table,
		}
		h.view.reconciled.Store(p)
	}
	return p
}

func (w *work) handlerReturned(h *handler, e event) {
	p := h.view.reconciled.Load()
	now := w.reporter.clock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if e.gone && len(p.pending) > maxBacklog && !p.view.table.has(e.key) {
		for _, c := range p.pending[e.key] {
			c.shortLived = true
		}
	}
	switch {
	case h.pending != nil:
		p.handled.markEnqueued(e.key)
		h.pending.release(now)
		h.pending = nil
	case len(p.pending[e.key]) > 0:
		// This change needs no reconcile, but must not pass an earlier one that still waits for its own.
		last := p.push(e, now)
		last.dropped = last.dropped || e.gone
	default:
		p.view.table.append(change{identity: e.identity, gone: e.gone, dropped: true, at: now})
	}
}

// push adds an event to the object's pending changes. It counts as dropped until the caller says otherwise.
func (p *progress) push(e event, now time.Duration) *pendingChange {
	changes := p.pending[e.key]
	if len(changes) == maxPendingChanges {
		last := changes[len(changes)-1]
		last.identity = e.identity
		last.gone = e.gone
		last.shortLived = last.shortLived && e.gone
		return last
	}
	c := &pendingChange{change: change{identity: e.identity, gone: e.gone, dropped: true, at: now}, progress: p}
	p.pending[e.key] = append(changes, c)
	return c
}

// release ends one wait, and moves the object's changes that wait for nothing more to the table.
func (c *pendingChange) release(now time.Duration) {
	c.waits--
	if c.waits > 0 {
		return
	}
	p := c.progress
	changes := p.pending[c.key]
	for len(changes) > 0 && changes[0].waits == 0 {
		done := changes[0].change
		done.at = now
		p.view.table.append(done)
		changes = changes[1:]
	}
	if len(changes) == 0 {
		delete(p.pending, c.key)
	} else {
		p.pending[c.key] = changes
	}
}

func (q *queueState) item(key any) *item {
	it := q.items[key]
	if it == nil {
		it = &item{}
		q.items[key] = it
	}
	return it
}

// began says that a reconcile of the key is about to run.
func (q *queueState) began(key any) {
	now := q.work.reporter.clock()
	q.work.mu.Lock()
	defer q.work.mu.Unlock()
	if q.shutDown {
		return
	}
	if q.firstKey == nil {
		q.firstKey = key
	}
	q.hasSeveralKeys = q.hasSeveralKeys || key != q.firstKey
	it := q.item(key)
	it.running = true
	it.startedAt = now
	it.covered = union(it.covered, it.waiting)
	it.waiting = changeSet{}
}

// ended says that the reconcile of the key has returned.
func (q *queueState) ended(key any, succeeded bool) {
	now := q.work.reporter.clock()
	q.work.mu.Lock()
	defer q.work.mu.Unlock()
	it := q.items[key]
	if it == nil {
		return
	}
	it.running = false
	q.noteOutcome(key, it, succeeded, now)
	it.tried = union(it.tried, it.covered)
	it.covered = changeSet{}
	if succeeded {
		for c := range it.tried.all {
			c.release(now)
		}
		it.tried = changeSet{}
	}
	if it.isIdle() {
		delete(q.items, key)
	}
}

// stop releases every waiting change. A controller that was shut down is not expected to reconcile anything.
func (q *queueState) stop() {
	w := q.work
	now := w.reporter.clock()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, it := range q.items {
		releaseDropped(union(it.tried, union(it.covered, it.waiting)), now)
	}
	q.items = nil
	q.failures = nil
	q.shutDown = true
	w.queues = slices.DeleteFunc(w.queues, func(other *queueState) bool { return other == q })
}
