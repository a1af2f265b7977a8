package hook

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"k8s.io/client-go/tools/cache"
)

const (
	indexName = "stalewatch.io/hook"
	// maxHandlers bounds the tables kept for one informer. With more handlers, handled is unknown.
	maxHandlers = 16
)

// scope is what an informer asks the API server for.
type scope struct{ path, labelSelector, fieldSelector string }

// view is a store or a handler, as the sidecar knows it.
type view struct {
	id    uint64
	stage string
	table *table // nil for the view that stands for the handlers beyond maxHandlers
	// calls is odd while a handler is inside a call.
	calls atomic.Uint64
	// synced is set once the view has had the whole first list.
	synced atomic.Bool
	// reconciled is nil until a handler adds to a hooked queue.
	reconciled atomic.Pointer[progress]
	// servesReads is true of a handler that a client adds only to keep its reads consistent.
	servesReads bool
}

// storeToken is reachable only through the store's index function, so it lives as long as the store.
type storeToken struct{ table *storeTable }

// tracker holds what is known of one informer.
type tracker struct {
	reporter *reporter
	store    *storeTable
	token    weak.Pointer[storeToken]
	start    sync.Once
	cached   *view
	// reads is nil until someone has been given the store through the hook.
	reads atomic.Pointer[reads]
	// startedBy is the cached read that made the informer, if one did.
	startedBy frame
	// hookedBy is the function that hooked it, and started is true from its first request.
	hookedBy frame
	started  atomic.Bool
	// reflector is the goroutine that lists and watches.
	reflector atomic.Uint64

	// refreshing guards the sweep's timing, and is the only lock held while calling client-go.
	refreshing        sync.Mutex
	sweptAt, sweepGap time.Duration

	mu sync.Mutex
	// informer and handlers are let go when the informer stops, so that its store can be collected.
	informer  cache.SharedIndexInformer
	handlers  map[registration]*view
	listeners listeners
	adding    int     // counts the handlers that are being added, and are not yet in the map
	removed   int     // counts removals, so that one can be noticed between two looks
	views     []*view // the store's comes first
	excess    *view
	done      <-chan struct{}
	scope     scope
	unscoped  bool   // a request was answered, and never passed the transport
	mixed     bool   // its requests do not add up to one scope
	untracked string // any other reason why its contents cannot be set against the cluster's
	replaced  bool
	lists     int
	listedAt  time.Duration
	first     string // the version of the first list
	failing   *int   // the code of the last failure, until a watch opens
	unsent    counts
}

// counts are the occurrences that the sidecar has not been told of.
type counts struct {
	relists  int
	failures map[int]int // by code
}

func newTracker(r *reporter) *tracker {
	t := &tracker{reporter: r, store: newStoreTable(r.clock), handlers: map[registration]*view{}}
	t.cached = r.newView(stageCached, t.store.table)
	t.views = []*view{t.cached}
	t.hookedBy = responsible(slices.DeleteFunc(captureStack(0).frames(), frame.isOurs))
	r.unstarted.add(t)
	return t
}

func (t *tracker) startCountingReads() *reads {
	if t.reads.Load() == nil {
		t.reads.CompareAndSwap(nil, &reads{store: t.store, off: &t.reporter.readsOff})
	}
	return t.reads.Load()
}

// indexers returns the index through which the store reports to us. It indexes nothing.
func (t *tracker) indexers() cache.Indexers {
	token := &storeToken{t.store}
	t.token = weak.Make(token)
	return cache.Indexers{indexName: func(obj any) ([]string, error) {
		token.table.touch(obj)
		return nil, nil
	}}
}

func (t *tracker) addHandler(h cache.ResourceEventHandler, add func(cache.ResourceEventHandler) (registration, error)) (registration, error) {
	t.mu.Lock()
	full := len(t.views) > maxHandlers
	t.adding++
	t.mu.Unlock()
	var v *view
	if !full {
		v = t.reporter.newView(stageHandled, newTable(t.reporter.clock))
		v.servesReads = servesReads(h)
		h = &handler{next: h, view: v, work: t.reporter.work}
	}
	handle, err := add(h)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.adding--
	if err != nil || t.informer == nil {
		return handle, err
	}
	if full {
		if t.excess == nil {
			t.excess = t.reporter.newView(stageHandled, nil)
		}
		t.handlers[handle] = t.excess
		return handle, nil
	}
	v.table.listed(t.first, true)
	t.handlers[handle] = v
	t.views = append(t.views, v)
	return handle, nil
}

func (t *tracker) removeHandler(handle registration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	removed := t.handlers[handle]
	delete(t.handlers, handle)
	t.removed++
	t.views = slices.DeleteFunc(t.views, func(v *view) bool { return v == removed })
	if t.informer != nil && len(t.handlers) < len(t.views) {
		t.excess = nil
	}
}

// bypassingHandlers counts the informer's handlers that were not added through the hook.
func (t *tracker) bypassingHandlers() (path string, count int) {
	t.mu.Lock()
	listeners := t.listeners
	removedBefore := t.removed
	t.mu.Unlock()
	all := listeners.count()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.informer == nil {
		return "", 0
	}
	return t.scope.path, all - len(t.handlers) - t.adding - (t.removed - removedBefore)
}

func (t *tracker) isRunning() bool {
	t.mu.Lock()
	informer := t.informer
	t.mu.Unlock()
	return informer != nil && !informer.IsStopped()
}

// begin marks the context of a list or watch. An informer that never makes one is never handed to
// the reporter, and so is not kept alive by it.
func (t *tracker) begin(ctx context.Context) context.Context {
	t.start.Do(func() {
		t.mu.Lock()
		t.done = ctx.Done()
		t.mu.Unlock()
		// A reflector watches on its own goroutine, and lists on a child of that.
		g := currentGoroutine()
		if g.outermost(isReflectorLoop) >= 0 {
			t.reflector.Store(g.id)
		} else {
			t.reflector.Store(g.parent)
		}
		t.started.Store(true)
		t.reporter.add(t)
	})
	return context.WithValue(ctx, trackerKey{}, t)
}

func (t *tracker) requested(s scope, sharded bool) {
	t.mu.Lock()
	first := t.scope == scope{}
	if first {
		t.scope = s
	}
	t.mixed = t.mixed || t.scope != s || sharded
	t.mu.Unlock()
	if !first {
		return
	}
	for _, other := range t.reporter.list() {
		if other != t {
			other.succeededBy(s)
		}
	}
}

// succeededBy is called for each other informer that starts. If this one was told to stop and the new one has
// the same scope, the new one replaces it.
func (t *tracker) succeededBy(s scope) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.done:
		t.replaced = t.replaced || t.scope == s
	default:
	}
}

func (t *tracker) markUntracked(reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.untracked = reason
}

// during makes one list or watch call, in such a way that the transport can trace it to this informer.
func (t *tracker) during(ctx context.Context, call func(context.Context)) {
	t.mu.Lock()
	scopeKnown := t.scope != scope{}
	t.mu.Unlock()
	if !scopeKnown {
		leave := t.reporter.firstCalls.enter(t)
		defer leave()
	}
	call(t.begin(ctx))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unscoped = t.scope == scope{}
}

func (t *tracker) listed(version string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lists++
	t.listedAt = t.reporter.clock()
	if t.lists == 1 {
		t.first = version
	} else {
		t.unsent.relists++
	}
	for _, v := range t.views {
		v.table.listed(version, t.lists == 1)
		if p := v.reconciled.Load(); p != nil {
			p.view.table.listed(version, t.lists == 1)
		}
	}
}

func (t *tracker) watching() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failing = nil
}

func (t *tracker) failed(code int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unsent.failures == nil {
		t.unsent.failures = map[int]int{}
	}
	t.unsent.failures[code]++
	if code != http.StatusGone {
		t.failing = &code
	}
}
