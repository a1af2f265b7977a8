package hook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	goruntime "runtime"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Views are numbered as they are made, so the first informer's store is 1.
const store = 1

type versions = map[string]string

func expire(w *watch.FakeWatcher) { w.Error(&apierrors.NewResourceExpired("too old").ErrStatus) }

func TestOffWithoutTheVariable(t *testing.T) {
	t.Setenv(socketVariable, "")
	if processReporter() != nil {
		t.Fatalf("run the tests without %s", socketVariable)
	}
	plain := cache.NewSharedIndexInformer(&cache.ListWatch{}, &object{}, 0, cache.Indexers{})
	_, wrapped := NewInformer(&cache.ListWatch{}, &object{}, 0, nil).(*hookedInformer)
	if wrapped || Attach(plain) != plain || len(plain.GetIndexer().GetIndexers()) > 0 || Transport(nowhere{}) != (nowhere{}) {
		t.Error("something was wrapped")
	}
	queue := newPlainQueue()
	defer queue.ShutDown()
	controller := newFakeController(t, nil)
	failure := errors.New("from Build")
	if Controller[fakeAddOpts](controller, nil) != nil || !errors.Is(Controller[fakeAddOpts](controller, failure), failure) {
		t.Error("Controller changed the error")
	}
	if _, same := controller.Do.(reconcileFunc); !same || Queue(queue) != queue {
		t.Error("a controller or a queue was wrapped")
	}
}

func TestCachedFollowsTheStoreAndNotTheEvents(t *testing.T) {
	t.Parallel()
	b, s := newBench(t), newSource("3", newObject("a", "1"), newObject("b", "2"))
	informer := b.informer(s)
	addHandler(t, informer, func() {})
	run(t, informer)
	w := <-s.watches
	b.untilHolds(store, versions{"ns/a": "1", "ns/b": "2"})
	if got := b.views[store].opened; got.Path != "/api/v1/namespaces/ns/configmaps" || got.LabelSelector != "app=x" || got.Stage != "cached" {
		t.Errorf("opened as %+v", got)
	}

	held, _, _ := informer.GetStore().GetByKey("ns/a")
	w.Modify(newObject("b", "4"))
	w.Delete(newObject("a", "5"))
	b.untilHolds(store, versions{"ns/b": "4"})
	b.untilHolds(2, versions{"ns/b": "4"})

	if err := errors.Join(informer.GetStore().Add(held), informer.GetStore().Delete(newObject("b", "4"))); err != nil {
		t.Fatal(err)
	}
	b.untilHolds(store, versions{"ns/a": "1"})
	b.untilHolds(2, versions{"ns/b": "4"})

	// Replace calls no index function for what it drops.
	if err := informer.GetStore().Replace(nil, "6"); err != nil {
		t.Fatal(err)
	}
	b.untilHolds(store, versions{})
}

func TestEachHandlerIsFollowedApart(t *testing.T) {
	t.Parallel()
	b, s := newBench(t), newSource("1", newObject("a", "1"))
	informer, gate := b.informer(s), make(chan struct{}, 1)
	const quick, slow, late = 2, 3, 4
	addHandler(t, informer, func() {})
	gate <- struct{}{}
	addHandler(t, informer, func() { <-gate })
	run(t, informer)
	b.untilHolds(slow, versions{"ns/a": "1"})

	(<-s.watches).Modify(newObject("a", "2"))
	b.untilHolds(quick, versions{"ns/a": "2"})
	b.until("a blocked handler", func() bool { return b.views[slow].state.Blocked })
	if !b.holds(store, versions{"ns/a": "2"}) || !b.holds(slow, versions{"ns/a": "1"}) || b.views[quick].state.Blocked {
		t.Errorf("store %+v, quick %+v, slow %+v", b.views[store], b.views[quick], b.views[slow])
	}
	close(gate)
	b.untilHolds(slow, versions{"ns/a": "2"})
	b.until("a released handler", func() bool { return !b.views[slow].state.Blocked })

	handle := addHandler(t, informer, func() {})
	b.untilHolds(late, versions{"ns/a": "2"})
	if err := informer.RemoveEventHandler(handle); err != nil {
		t.Fatal(err)
	}
	b.until("the removed handler's view to close", func() bool { return b.views[late] == nil })
}

func TestTooManyHandlersAreUnknown(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	informer := b.informer(newSource("1"))
	var last registration
	for range maxHandlers + 1 {
		last = addHandler(t, informer, func() {})
	}
	run(t, informer)
	const excess = maxHandlers + 2
	b.until("an untracked view", func() bool { return b.views[excess] != nil && b.views[excess].state.Untracked == "handlers" })
	if err := informer.RemoveEventHandler(last); err != nil {
		t.Fatal(err)
	}
	b.until("it to close", func() bool { return len(b.views) == maxHandlers+1 })
}

func TestRelistsAndFailures(t *testing.T) {
	t.Parallel()
	b, s := newBench(t), newSource("20", newObject("a", "10"), newObject("b", "20"))
	informer := b.informer(s)
	addHandler(t, informer, func() {})
	run(t, informer)
	b.untilHolds(store, versions{"ns/a": "10", "ns/b": "20"})

	s.set("", apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")))
	expire(<-s.watches)
	b.until("a refusal", func() bool { f := b.views[store].state.Failing; return f != nil && *f == http.StatusForbidden })

	s.set("9", nil, newObject("a", "9")) // an older list
	b.untilHolds(store, versions{"ns/a": "9"})
	b.untilHolds(2, versions{"ns/a": "9"})
	b.until("recovery", func() bool { return b.views[store].state.Failing == nil })
	if v := b.views[store]; v.relists != 1 || v.failures[410] != 1 || v.failures[403] < 1 || v.snapshots != 2 || v.version != "9" {
		t.Errorf("got %+v", v)
	}
}

func TestFailureCode(t *testing.T) {
	decoding := apierrors.NewClientErrorReporter(500, "GET", "ClientWatchDecoding").AsObject(errors.New("bad"))
	for want, err := range map[int]error{
		429:            fmt.Errorf("list: %w", apierrors.NewTooManyRequests("", 1)),
		codeNoAnswer:   &url.Error{Op: "Get", Err: errors.New("refused")},
		codeUnreadable: apierrors.FromObject(decoding),
	} {
		if got := failureCode(err); got != want {
			t.Errorf("%v: got %d, want %d", err, got, want)
		}
	}
}

func TestStreamingListCountsAtItsLastBookmark(t *testing.T) {
	b, s := newBench(t), newSource("")
	tracker := newTracker(b.reporter)
	streaming := true
	w, err := newListWatch(s.listWatch(), tracker).WatchWithContext(context.Background(), metav1.ListOptions{SendInitialEvents: &streaming})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Stop()
	upstream, end := <-s.watches, newObject("", "8")
	end.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	for _, bookmark := range []*object{newObject("", "7"), end} {
		upstream.Action(watch.Bookmark, bookmark)
		if got := <-w.ResultChan(); got.Object != bookmark {
			t.Fatalf("forwarded %+v", got)
		}
	}
	if tracker.lists != 1 || tracker.first != "8" {
		t.Errorf("%d lists, the first at %q", tracker.lists, tracker.first)
	}
}

func TestStoppedInformer(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) (*bench, cache.Store, func()) {
		b := newBench(t)
		informer := b.informer(newSource("1", newObject("a", "1")))
		addHandler(t, informer, func() {})
		stop := run(t, informer)
		b.untilHolds(2, versions{"ns/a": "1"})
		return b, informer.GetStore(), func() {
			stop()
			b.until("it to stop", func() bool { return b.views[store].state.Stopped && b.views[2].state.Stopped })
		}
	}
	t.Run("stays while its store can be read, and no longer", func(t *testing.T) {
		b, held, stop := start(t)
		run(t, b.informer(newSource("1"))) // one that runs beside it replaces nothing
		b.untilHolds(3, versions{})
		stop()
		goruntime.GC()
		b.untilHolds(store, versions{"ns/a": "1"})
		goruntime.KeepAlive(held)
		b.until("it to be discarded", func() bool {
			goruntime.GC()
			return len(b.views) == 1
		})
	})
	t.Run("is replaced by a later one of the same scope", func(t *testing.T) {
		b, held, stop := start(t)
		stop()
		other := newSource("1")
		other.url = "/api/v1/namespaces/ns/configmaps"
		run(t, b.informer(other))
		b.untilHolds(3, versions{})
		b.untilHolds(store, versions{"ns/a": "1"})
		run(t, b.informer(newSource("1")))
		b.until("it to be replaced", func() bool { return b.views[store] == nil && b.views[2] == nil })
		goruntime.KeepAlive(held)
	})
}

func TestScopeThatCannotBeKnown(t *testing.T) {
	t.Parallel()
	b, bypassing := newBench(t), newSource("1")
	bypassing.url = ""
	run(t, b.informer(bypassing))
	b.until("an unscoped informer", func() bool { return b.unscoped == 1 && len(b.views) == 0 })

	informer := b.informer(newSource("1"))
	run(t, informer)
	b.untilHolds(2, versions{})
	request(informer.(*hookedInformer).tracker.begin(context.Background()), "/api/v1/secrets")
	b.until("a mixed scope", func() bool { return b.views[2].state.Untracked == "scope" })
}

func TestAttach(t *testing.T) {
	t.Parallel()
	type embedding struct{ cache.SharedIndexInformer }
	b, s := newBench(t), newSource("1", newObject("a", "1"))
	plain := cache.NewSharedIndexInformer(s.listWatch(), &object{}, 0, cache.Indexers{})
	if _, err := b.attach(&embedding{plain}); err != nil {
		t.Fatal(err)
	}
	run(t, plain) // as a factory does
	b.untilHolds(store, versions{"ns/a": "1"})
	again, err := b.attach(plain)
	if err != nil {
		t.Fatal(err)
	}
	addHandler(t, again, func() {})
	b.untilHolds(2, versions{"ns/a": "1"})

	started := cache.NewSharedIndexInformer(newSource("1").listWatch(), &object{}, 0, cache.Indexers{})
	run(t, started)
	eventually(t, "a sync", started.HasSynced)
	for want, informer := range map[string]cache.SharedIndexInformer{
		"already started": started,
		"nil Indexers":    cache.NewSharedIndexInformer(s.listWatch(), &object{}, 0, nil),
		"known client-go": embedding{},
	} {
		if _, err := b.attach(informer); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAttachLeavesASharedMapOfIndexersAlone(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	shared := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
	for range 2 {
		if _, err := b.attach(cache.NewSharedIndexInformer(newSource("1").listWatch(), &object{}, 0, shared)); err != nil {
			t.Fatal(err)
		}
	}
	if len(shared) != 1 {
		t.Errorf("the caller's map has %d indexers", len(shared))
	}
}

// The race detector fails this test if the hook reads what the store has given out.
func TestCachedObjectsAreNotRead(t *testing.T) {
	t.Parallel()
	b, s := newBench(t), newSource("1", newObject("a", "1"))
	informer := b.informer(s)
	run(t, informer)
	b.untilHolds(store, versions{"ns/a": "1"})
	held, _, _ := informer.GetStore().GetByKey("ns/a")
	mutated := make(chan struct{})
	go func() {
		defer close(mutated)
		o := held.(*object)
		o.Labels, o.ResourceVersion, o.UID = map[string]string{"a": "b"}, "99", "other"
	}()
	b.session.end()
	b.until("a second snapshot", func() bool { return b.views[store].snapshots == 2 })
	<-mutated
	b.untilHolds(store, versions{"ns/a": "1"})
}

func TestAnInformerThatIsReadAndNeverStarted(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	forgotten, unused := b.informer(newSource("1")), b.informer(newSource("1"))
	unused.GetIndexer()
	forgotten.GetIndexer().List()
	if got := b.search.list(); len(got) != 1 || got[0].Kind != unseenUnstarted || got[0].Count != 1 {
		t.Errorf("found %+v", got)
	}
	run(t, forgotten)
	eventually(t, "it to start", func() bool { return len(b.search.list()) == 0 })
	goruntime.KeepAlive(unused)
}

func TestAListerWatcherThatFiltersIsNotJudged(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	lw := newSource("1").listWatch().(pagedOnly)
	lw.WatchFuncWithContext = func(context.Context, metav1.ListOptions) (watch.Interface, error) {
		return watch.Filter(watch.NewFake(), func(e watch.Event) (watch.Event, bool) { return e, false }), nil
	}
	run(t, b.newInformer(lw, &object{}, 0, nil))
	b.until("it to be untracked", func() bool { return b.views[store] != nil && b.views[store].state.Untracked == untrackedFiltered })
}
