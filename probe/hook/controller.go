package hook

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/workqueue"
)

// reconciler has the shape of controller-runtime's TypedReconciler, which its controllers share.
type reconciler[Request comparable, Result any] interface {
	Reconcile(context.Context, Request) (Result, error)
}

// priorityQueue has the shape of controller-runtime's PriorityQueue.
type priorityQueue[AddOpts any, T comparable] interface {
	workqueue.TypedRateLimitingInterface[T]
	AddWithOpts(options AddOpts, keys ...T)
	GetWithPriority() (key T, priority int, shutdown bool)
}

type newQueueFunc[T comparable] = func(string, workqueue.TypedRateLimiter[T]) workqueue.TypedRateLimitingInterface[T]

// hookController wraps the Do and NewQueue fields of controller-runtime's controller. Its options
// would not do: a queue cannot tell an error from Result.Requeue, and a queue of ours would have to
// copy every default of the one that it replaced.
func hookController[AddOpts any, Request comparable, Result any](w *work, controller reconciler[Request, Result]) error {
	unknown := fmt.Errorf("%T is not a controller of a known controller-runtime release", controller)
	v := reflect.Indirect(reflect.ValueOf(controller))
	if v.Kind() != reflect.Struct {
		return unknown
	}
	observer := &reconcileObserver[Request, Result]{}
	lock := field[sync.Mutex](v, "mu")
	newQueue := field[newQueueFunc[Request]](v, "NewQueue")
	do := ownField(v, "Do")
	queue := ownField(v, "Queue")
	canWrapReconciler := do.CanSet() && reflect.TypeOf(observer).AssignableTo(do.Type())
	if lock == nil || newQueue == nil || !canWrapReconciler || !queue.IsValid() {
		return unknown
	}

	started := errors.New("it has already started; call Controller before starting the manager")
	// A controller that is starting holds its lock until its caches have synced.
	if !lock.TryLock() {
		return started
	}
	defer lock.Unlock()
	if reflect.TypeOf(do.Interface()) == reflect.TypeOf(observer) {
		return nil
	}
	if !queue.IsZero() {
		return started
	}
	next, ok := do.Interface().(reconciler[Request, Result])
	if !ok {
		return unknown
	}
	observer.next = next
	do.Set(reflect.ValueOf(observer))
	makeQueue := *newQueue
	*newQueue = func(name string, limiter workqueue.TypedRateLimiter[Request]) workqueue.TypedRateLimitingInterface[Request] {
		wrapped, state := observeQueue[AddOpts](w, makeQueue(name, limiter))
		observer.state.Store(state)
		return wrapped
	}
	return nil
}

// observeQueue returns a priority queue exactly if it was given one. Otherwise controller-runtime
// would drop the priorities without a word.
func observeQueue[AddOpts any, T comparable](w *work, queue workqueue.TypedRateLimitingInterface[T]) (workqueue.TypedRateLimitingInterface[T], *queueState) {
	if priorities, ok := queue.(priorityQueue[AddOpts, T]); ok {
		state := w.newQueue()
		return &priorityObserver[AddOpts, T]{enqueueObserver[T]{queue, state}, priorities}, state
	}
	if _, hasPriorities := queue.(interface{ GetWithPriority() (T, int, bool) }); hasPriorities {
		utilruntime.HandleError(errors.New("stalewatch hook: this controller will not be reported: write hook.Controller[priorityqueue.AddOpts]"))
		return queue, nil
	}
	state := w.newQueue()
	return &enqueueObserver[T]{queue, state}, state
}

type priorityObserver[AddOpts any, T comparable] struct {
	enqueueObserver[T]
	next priorityQueue[AddOpts, T]
}

func (q *priorityObserver[AddOpts, T]) AddWithOpts(options AddOpts, keys ...T) {
	if h := q.state.work.calls.current(); h != nil {
		delay := delayOf(options)
		for _, key := range keys {
			q.state.enqueued(h, key, delay)
		}
	}
	q.next.AddWithOpts(options, keys...)
}

func (q *priorityObserver[AddOpts, T]) GetWithPriority() (key T, priority int, shutdown bool) {
	q.state.hasWorkers.Store(true)
	return q.next.GetWithPriority()
}

// delayOf reads the fields RateLimited and After of priorityqueue.AddOpts.
func delayOf[AddOpts any](options AddOpts) time.Duration {
	v := reflect.ValueOf(&options).Elem()
	if limited := field[bool](v, "RateLimited"); limited != nil && *limited {
		return afterBackoff
	}
	if after := field[time.Duration](v, "After"); after != nil {
		return max(*after, 0)
	}
	return 0
}

type reconcileObserver[Request comparable, Result any] struct {
	next  reconciler[Request, Result]
	state atomic.Pointer[queueState] // nil until the controller has made its queue
}

func (r *reconcileObserver[Request, Result]) Reconcile(ctx context.Context, request Request) (Result, error) {
	state := r.state.Load()
	if state == nil {
		return r.next.Reconcile(ctx, request)
	}
	key := any(request)
	succeeded := false // and so it stays in a panic
	state.began(key)
	defer func() { state.ended(key, succeeded) }()
	result, err := r.next.Reconcile(ctx, request)
	succeeded = err == nil
	return result, err
}
