package hook

import (
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// enqueueObserver notes which changes are added to a queue, and when it starts and stops.
type enqueueObserver[T comparable] struct {
	workqueue.TypedRateLimitingInterface[T]
	state *queueState
}

func (q *enqueueObserver[T]) note(key T, delay time.Duration) (fromHandler bool) {
	h := q.state.work.calls.current()
	if h != nil {
		q.state.enqueued(h, key, delay)
	}
	return h != nil
}

func (q *enqueueObserver[T]) Add(key T) {
	q.note(key, 0)
	q.TypedRateLimitingInterface.Add(key)
}

func (q *enqueueObserver[T]) AddAfter(key T, delay time.Duration) {
	q.note(key, max(delay, 0))
	q.TypedRateLimitingInterface.AddAfter(key, delay)
}

func (q *enqueueObserver[T]) AddRateLimited(key T) {
	q.note(key, afterBackoff)
	q.TypedRateLimitingInterface.AddRateLimited(key)
}

func (q *enqueueObserver[T]) Get() (key T, shutdown bool) {
	q.state.hasWorkers.Store(true)
	return q.TypedRateLimitingInterface.Get()
}

func (q *enqueueObserver[T]) ShutDown() {
	q.state.stop()
	q.TypedRateLimitingInterface.ShutDown()
}

func (q *enqueueObserver[T]) ShutDownWithDrain() {
	q.TypedRateLimitingInterface.ShutDownWithDrain()
	q.state.stop()
}

// workQueue is a client-go queue. It sees no error, so it reads each outcome from what the worker
// does between Get and Done.
type workQueue[T comparable] struct {
	enqueueObserver[T]

	mu       sync.Mutex
	attempts map[T]attempt
	// Most workers call NumRequeues only after an error, but some call it for every key. alwaysAsks is set
	// once that is known. askedBalance goes up for each success with such a call, and down for each without.
	alwaysAsks   bool
	askedBalance int
	// abandoned has the keys that were taken for abandoned before alwaysAsks was set.
	abandoned map[T]struct{}
}

// attempt is what a worker has done with a key since Get.
type attempt struct {
	retried  bool // it called AddRateLimited
	asked    bool // it called NumRequeues
	requeues int  // the answer
}

// maxAbandoned bounds workQueue.abandoned, which matters only during a controller's first reconciles.
const maxAbandoned = 1024

func newWorkQueue[T comparable](w *work, queue workqueue.TypedRateLimitingInterface[T]) *workQueue[T] {
	return &workQueue[T]{
		enqueueObserver: enqueueObserver[T]{queue, w.newQueue()},
		attempts:        map[T]attempt{},
		abandoned:       map[T]struct{}{},
	}
}

func (q *workQueue[T]) Get() (key T, shutdown bool) {
	key, shutdown = q.enqueueObserver.Get()
	if shutdown {
		return key, true
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.attempts[key] = attempt{}
	delete(q.abandoned, key)
	q.state.began(key)
	return key, false
}

func (q *workQueue[T]) AddRateLimited(key T) {
	if fromHandler := q.note(key, afterBackoff); !fromHandler {
		q.update(key, func(a attempt) attempt {
			a.retried = true
			return a
		})
	}
	q.TypedRateLimitingInterface.AddRateLimited(key)
}

func (q *workQueue[T]) NumRequeues(key T) int {
	requeues := q.TypedRateLimitingInterface.NumRequeues(key)
	q.update(key, func(a attempt) attempt {
		a.asked = true
		a.requeues = requeues
		return a
	})
	return requeues
}

func (q *workQueue[T]) update(key T, edit func(attempt) attempt) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if a, running := q.attempts[key]; running {
		q.attempts[key] = edit(a)
	}
}

func (q *workQueue[T]) Done(key T) {
	q.finish(key)
	q.TypedRateLimitingInterface.Done(key)
}

func (q *workQueue[T]) finish(key T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	a, running := q.attempts[key]
	if !running {
		return
	}
	delete(q.attempts, key)
	askedOnly := a.asked && !a.retried
	switch {
	case askedOnly && a.requeues == 0:
		q.askedBalance++
	case !a.asked && !a.retried:
		q.askedBalance--
	}
	if q.askedBalance > 0 && !q.alwaysAsks {
		q.alwaysAsks = true
		for other := range q.abandoned {
			q.state.began(other)
			q.state.ended(other, true)
		}
		clear(q.abandoned)
	}
	// The usual worker retries an error while NumRequeues is below a limit, and then drops the key.
	gaveUp := askedOnly && !q.alwaysAsks
	if gaveUp && len(q.abandoned) < maxAbandoned {
		q.abandoned[key] = struct{}{}
	}
	q.state.ended(key, !a.retried && !gaveUp)
}
