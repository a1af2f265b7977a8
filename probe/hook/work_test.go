package hook

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

func newPlainQueue() workqueue.TypedRateLimitingInterface[string] {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](0, 0))
}

// newDirectHandler is a hooked handler that the test calls as an informer would.
func newDirectHandler(r *reporter, onEvent func()) *handler {
	return &handler{
		view: r.newView(stageHandled, newTable(r.clock)), work: r.work,
		next: cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { onEvent() }, UpdateFunc: func(_, _ any) { onEvent() }, DeleteFunc: func(any) { onEvent() },
		},
	}
}

// reconciledVersion is "" for an object that has not reached the stage.
func reconciledVersion(h *handler, name string) string {
	t := h.view.table
	if p := h.view.reconciled.Load(); p != nil {
		t = p.view.table
	}
	if r := t.records[t.slot(objectKey{"ns", name})]; r != nil {
		return r.version
	}
	return ""
}

// The model keeps every change for ever, with the keys that it still waits for.
func TestReconciledAgreesWithAModel(t *testing.T) {
	t.Parallel()
	type modelChange struct {
		version string // empty for a deletion
		waits   map[string]bool
	}
	keys := []string{"k0", "k1", "k2"}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newReporter(time.Now())
		queue := r.work.newQueue()
		var enqueue []string
		h := newDirectHandler(r, func() {
			for _, key := range enqueue {
				queue.enqueued(r.work.calls.current(), key, 0)
			}
		})
		history := map[string][]*modelChange{}
		covered := map[string][]*modelChange{} // by running key
		merged := map[string]bool{}

		finish := func(key string, succeeded bool) {
			queue.ended(key, succeeded)
			for _, c := range covered[key] {
				if succeeded {
					delete(c.waits, key)
				}
			}
			delete(covered, key)
		}
		begin := func(key string) {
			queue.began(key)
			covered[key] = []*modelChange{}
			for _, changes := range history {
				covered[key] = append(covered[key], changes...)
			}
		}
		compare := func(exact bool) {
			for name, changes := range history {
				reached := []string{""}
				for _, c := range changes {
					if len(c.waits) > 0 {
						break
					}
					reached = append(reached, c.version)
				}
				merged[name] = merged[name] || len(changes)-len(reached)+1 > maxPendingChanges
				// Merging may hold a change back, and may never let one through early.
				if exact || !merged[name] {
					reached = reached[len(reached)-1:]
				}
				if got := reconciledVersion(h, name); !slices.Contains(reached, got) {
					t.Fatalf("seed %d: %s is at %q, want one of %q", seed, name, got, reached)
				}
			}
		}

		for step := 1; step <= 300; step++ {
			key := keys[random.IntN(len(keys))]
			switch {
			case random.IntN(2) == 0:
				name := "o" + strconv.Itoa(random.IntN(2))
				c := &modelChange{version: strconv.Itoa(step), waits: map[string]bool{}}
				enqueue = nil
				for range random.IntN(3) {
					key := keys[random.IntN(len(keys))]
					enqueue = append(enqueue, key)
					c.waits[key] = true
				}
				if random.IntN(8) == 0 {
					h.OnDelete(newObject(name, c.version))
					c.version = ""
				} else {
					h.OnAdd(newObject(name, c.version), false)
				}
				history[name] = append(history[name], c)
			case covered[key] == nil:
				begin(key)
			default:
				finish(key, random.Uint64N(10) > seed%10)
			}
			compare(false)
		}
		for _, key := range keys {
			finish(key, false)
			begin(key)
			finish(key, true)
		}
		compare(true)
		if len(queue.items) > 0 || len(h.view.reconciled.Load().pending) > 0 {
			t.Fatalf("seed %d: something is still kept", seed)
		}
	}
}

func TestAKeyThatAlwaysFailsKeepsLittle(t *testing.T) {
	r := newReporter(time.Now())
	queue := newWorkQueue(r.work, newPlainQueue())
	defer queue.ShutDown()
	h := newDirectHandler(r, func() { queue.Add("key") })
	for version := range 1000 {
		h.OnAdd(newObject("a", strconv.Itoa(version)), false)
		key, _ := queue.Get()
		queue.AddRateLimited(key)
		queue.Done(key)
	}
	if kept := len(slices.Collect(queue.state.items["key"].tried.all)); kept != maxPendingChanges || reconciledVersion(h, "a") != "" {
		t.Errorf("%d changes are kept, and version %q is reconciled", kept, reconciledVersion(h, "a"))
	}
}

func TestObjectsThatComeAndGoBehindAStuckKeyDoNotPileUp(t *testing.T) {
	r := newReporter(time.Now())
	queue := newWorkQueue(r.work, newPlainQueue())
	defer queue.ShutDown()
	h := newDirectHandler(r, func() { queue.Add("owner") })
	for n := range 2 * maxBacklog {
		child := newObject(strconv.Itoa(n), "1")
		h.OnAdd(child, false)
		h.OnDelete(child)
	}
	r.work.scan(time.Minute)
	p := h.view.reconciled.Load()
	if kept := len(p.pending); kept != maxBacklog || p.found.stuck != stuckStarved {
		t.Errorf("%d objects are kept, and the stage is %q", kept, p.found.stuck)
	}
}

func TestABrokenObjectThatIsDeletedOwesOnlyWhatWasEnqueued(t *testing.T) {
	for _, enqueuesDeletions := range []bool{false, true} {
		r := newReporter(time.Now())
		queue := r.work.newQueue()
		enqueues := true
		h := newDirectHandler(r, func() {
			if enqueues {
				queue.enqueued(r.work.calls.current(), "a", 0)
			}
		})
		for _, version := range []string{"1", "2"} {
			h.OnAdd(newObject("a", version), false)
			queue.began("a")
			queue.ended("a", version == "1")
		}
		enqueues = enqueuesDeletions
		h.OnDelete(newObject("a", "3"))
		r.work.scan(time.Minute)
		if waited := reconciledVersion(h, "a") != ""; waited != enqueuesDeletions || waited != (len(queue.items) > 0) {
			t.Errorf("enqueued: %t; waited: %t, with %d keys", enqueuesDeletions, waited, len(queue.items))
		}
	}
}

func TestAHandlerGoesOnAfterAPanic(t *testing.T) {
	r := newReporter(time.Now())
	queue := newWorkQueue(r.work, newPlainQueue())
	defer queue.ShutDown()
	panics := true
	h := newDirectHandler(r, func() {
		queue.Add("key")
		if panics {
			panic("a bug")
		}
	})
	func() {
		defer func() { panics = recover() == nil }()
		h.OnAdd(newObject("a", "1"), false)
	}()
	h.OnAdd(newObject("b", "2"), false)
	queue.Get()
	queue.Done("key")
	if got := reconciledVersion(h, "b"); got != "2" || h.view.calls.Load()%2 != 0 {
		t.Errorf("version %q is reconciled, after %d entries and exits", got, h.view.calls.Load())
	}
}

func TestEachGoroutineFindsItsOwnHandler(t *testing.T) {
	t.Parallel()
	const handlers = 200 // so that some stacks outgrow the first buffer
	var calls handlerCalls
	var inside, done sync.WaitGroup
	inside.Add(handlers)
	done.Add(handlers)
	release := make(chan struct{})
	for range handlers {
		go func() {
			defer done.Done()
			h := &handler{}
			calls.run(h, func() {
				inside.Done()
				<-release
				if calls.current() != h {
					t.Error("a handler found another")
				}
			})
		}()
	}
	inside.Wait()
	if calls.current() != nil {
		t.Error("a goroutine outside all handlers found one")
	}
	close(release)
	done.Wait()
}

func TestOutcomeOfAWorkQueueAttempt(t *testing.T) {
	type queue = workqueue.TypedRateLimitingInterface[string]
	succeed := func(q queue) { q.Forget("a") }
	fail := func(q queue) { q.AddRateLimited("a") }
	ask := func(then func(queue)) func(queue) {
		return func(q queue) {
			q.NumRequeues("a")
			then(q)
		}
	}
	for name, tc := range map[string]struct {
		attempts   []func(queue)
		reconciled bool
	}{
		"Forget":                       {[]func(queue){succeed}, true},
		"Done alone":                   {[]func(queue){func(queue) {}}, true},
		"AddAfter":                     {[]func(queue){func(q queue) { q.AddAfter("a", time.Hour) }}, true},
		"AddRateLimited":               {[]func(queue){fail}, false},
		"a retry that succeeds":        {[]func(queue){ask(fail), succeed}, true},
		"dropped after its retries":    {[]func(queue){ask(fail), ask(fail), ask(succeed)}, false},
		"an error that is not retried": {[]func(queue){succeed, ask(succeed)}, false},
		"a worker that always asks":    {[]func(queue){ask(succeed), ask(fail), ask(succeed)}, true},
		"except for one key":           {[]func(queue){succeed, ask(succeed), ask(succeed)}, true},
		"which shows only afterwards":  {[]func(queue){ask(fail), ask(succeed), ask(succeed)}, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReporter(time.Now())
			q := newWorkQueue(r.work, newPlainQueue())
			defer q.ShutDown()
			h := newDirectHandler(r, func() { q.Add("a") })
			var version string
			for i, attempt := range tc.attempts {
				version = strconv.Itoa(i + 1)
				h.OnAdd(newObject("a", version), false)
				q.Get()
				attempt(q)
				q.Done("a")
			}
			if got := reconciledVersion(h, "a"); (got == version) != tc.reconciled {
				t.Errorf("version %q is reconciled", got)
			}
		})
	}
}

func TestWhatOwesNoReconcile(t *testing.T) {
	r := newReporter(time.Now())
	q := newWorkQueue(r.work, newPlainQueue())
	enqueue := func() { q.Add("a") }
	h := newDirectHandler(r, func() { enqueue() })
	first := newObject("a", "1")
	h.OnAdd(first, true)
	q.Get()
	q.Done("a")

	h.OnUpdate(first, first)               // a resync
	h.OnUpdate(first, newObject("a", "1")) // a relist
	enqueue = func() { q.AddAfter("a", time.Hour) }
	h.OnUpdate(first, newObject("a", "2"))
	enqueue = func() {
		added := make(chan struct{})
		go func() {
			q.Add("by someone else")
			close(added)
		}()
		<-added
	}
	h.OnUpdate(first, newObject("a", "3"))
	if got := reconciledVersion(h, "a"); got != "3" {
		t.Errorf("version %q is reconciled, want 3", got)
	}

	enqueue = func() { q.AddAfter("a", time.Second) }
	h.OnUpdate(first, newObject("a", "4"))
	if got := reconciledVersion(h, "a"); got != "3" {
		t.Errorf("a short delay let version %q through", got)
	}
	q.ShutDown()
	h.OnUpdate(first, newObject("a", "5"))
	if got := reconciledVersion(h, "a"); got != "5" {
		t.Errorf("after ShutDown version %q is reconciled, want 5", got)
	}
}

func TestReconciledIsReportedWithItsCause(t *testing.T) {
	t.Parallel()
	const handled, reconciled = 2, 3
	b, s := newBench(t), newSource("1", newObject("a", "1"))
	b.session.wants.Reconciled = true
	q := newWorkQueue(b.work, newPlainQueue())
	informer := b.informer(s)
	addHandler(t, informer, func() { q.Add("owner") })
	run(t, informer)
	w := <-s.watches
	b.untilHolds(handled, versions{"ns/a": "1"})
	if b.views[reconciled] != nil {
		t.Fatal("a queue that has no worker is reported")
	}
	stuck := func(want string) {
		t.Helper()
		b.until("the cause "+want, func() bool { return b.views[reconciled] != nil && b.views[reconciled].state.Stuck == want })
	}

	q.Get()
	stuck(stuckHanging)
	w.Modify(newObject("a", "2"))
	b.untilHolds(handled, versions{"ns/a": "2"})
	q.Done("owner") // it began before the second change
	b.untilHolds(reconciled, versions{"ns/a": "1"})
	stuck(stuckStarved)

	q.Get()
	q.AddRateLimited("owner")
	q.Done("owner")
	b.untilHolds(reconciled, versions{"ns/a": "2"})
	stuck("")
	b.until("a failing key", func() bool { return b.views[reconciled].work.Failed == 1 })

	q.Get()
	q.Done("owner")
	b.until("no failing key", func() bool { return b.views[reconciled].work.Failed == 0 })
	q.ShutDown()
	b.until("the view to close", func() bool { return b.views[reconciled] == nil })
}

// fakeController has the fields of controller-runtime's, which the end-to-end tests use itself.
type fakeController struct {
	Do       reconciler[string, int]
	NewQueue newQueueFunc[string]
	Queue    workqueue.TypedRateLimitingInterface[string]
	mu       sync.Mutex
}

func (c *fakeController) Reconcile(ctx context.Context, key string) (result int, err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("panic: %v", recovered)
		}
	}()
	return c.Do.Reconcile(ctx, key)
}

func (c *fakeController) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Queue = c.NewQueue("", nil)
}

type reconcileFunc func() error

func (f reconcileFunc) Reconcile(context.Context, string) (int, error) { return 7, f() }

type fakeAddOpts struct {
	After    time.Duration
	Priority int
}

type fakePriorityQueue struct {
	workqueue.TypedRateLimitingInterface[string]
	last fakeAddOpts
}

func (q *fakePriorityQueue) AddWithOpts(options fakeAddOpts, _ ...string) { q.last = options }
func (q *fakePriorityQueue) GetWithPriority() (string, int, bool)         { return "a", q.last.Priority, false }

func newFakeController(t testing.TB, reconcile reconcileFunc) *fakeController {
	queue := &fakePriorityQueue{TypedRateLimitingInterface: newPlainQueue()}
	t.Cleanup(queue.ShutDown)
	return &fakeController{
		Do: reconcile,
		NewQueue: func(string, workqueue.TypedRateLimiter[string]) workqueue.TypedRateLimitingInterface[string] {
			return queue
		},
	}
}

func TestController(t *testing.T) {
	r := newReporter(time.Now())
	var outcome func() error
	c := newFakeController(t, func() error { return outcome() })
	for range 2 {
		if err := hookController[fakeAddOpts](r.work, reconciler[string, int](c)); err != nil {
			t.Fatal(err)
		}
	}
	c.start()
	queue := c.Queue.(priorityQueue[fakeAddOpts, string])
	options := fakeAddOpts{After: time.Hour}
	h := newDirectHandler(r, func() { queue.AddWithOpts(options, "a") })
	h.OnAdd(newObject("a", "1"), false)
	options = fakeAddOpts{Priority: -100}
	h.OnAdd(newObject("a", "2"), false)
	if _, priority, _ := queue.GetWithPriority(); priority != -100 || len(r.work.queues) != 1 {
		t.Errorf("priority %d, %d queues", priority, len(r.work.queues))
	}

	for _, outcome = range []func() error{func() error { return errors.New("no") }, func() error { panic("no") }} {
		if _, err := c.Reconcile(t.Context(), "a"); err == nil || reconciledVersion(h, "a") != "1" {
			t.Errorf("error %v, version %q", err, reconciledVersion(h, "a"))
		}
	}
	outcome = func() error { return nil }
	if result, err := c.Reconcile(t.Context(), "a"); result != 7 || err != nil || reconciledVersion(h, "a") != "2" {
		t.Errorf("result %d, error %v, version %q", result, err, reconciledVersion(h, "a"))
	}
}

func TestControllerThatCannotBeHookedIsLeftAlone(t *testing.T) {
	r := newReporter(time.Now())
	started := newFakeController(t, nil)
	started.start()
	for name, c := range map[string]reconciler[string, int]{
		"started": started, "a reconciler": reconcileFunc(nil), "nil": nil, "a nil pointer": (*fakeController)(nil), "empty": &fakeController{},
	} {
		if hookController[fakeAddOpts](r.work, c) == nil {
			t.Errorf("%s was hooked", name)
		}
	}

	wrongOptions := newFakeController(t, nil)
	if err := hookController[int](r.work, reconciler[string, int](wrongOptions)); err != nil {
		t.Fatal(err)
	}
	wrongOptions.start()
	if _, kept := wrongOptions.Queue.(*fakePriorityQueue); !kept {
		t.Error("the queue lost its priorities")
	}
}
