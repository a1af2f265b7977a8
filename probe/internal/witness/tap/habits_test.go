package tap

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
)

const reflectorWatch = "watch=true&allowWatchBookmarks=true&timeoutSeconds=400&resourceVersion="

// reflector is informer, in client-go's manner.
func (b *bench) reflector() *exchange {
	b.t.Helper()
	b.list(firstList, "5", "a@1")
	return b.get(reflectorWatch+"5", http.StatusOK)
}

// lastingInformer is informer, once it has lasted too long to be a wait.
func (b *bench) lastingInformer() *exchange {
	b.t.Helper()
	w := b.informer()
	time.Sleep(testLimit)
	return w
}

// bare watches from no version, and is sent a@1.
func (b *bench) bare() *exchange {
	b.t.Helper()
	w := b.watch("").send(event("ADDED", "a@1"))
	b.after(testLimit, "[a@1]")
	return w
}

func (b *bench) tell(habits spec.Habits) {
	b.tracker.mu.Lock()
	defer b.tracker.mu.Unlock()
	b.tracker.cfg.Habits = habits
}

func TestBareWatches(t *testing.T) {
	again := func(b *bench) { b.watch("").send(event("ADDED", "b@7")) }
	run(t, map[string]func(*bench){
		"an error removes nothing": func(b *bench) {
			b.bare().send(expiry).drop()
			again(b)
			b.after(settle, "[a@1 b@7]")
		},
		"the client clears its cache": func(b *bench) {
			b.tell(spec.Habits{BareWatches: spec.BareWatchesClear})
			b.bare().end()
			again(b)
			b.after(settle, "[b@7]")
		},
		"the client reconnects, or restarts": func(b *bench) {
			b.bare().drop()
			b.connection(http.StateClosed)
			time.Sleep(testLimit)
			b.connection(http.StateActive)
			again(b)
			b.after(settle, "[a@1 b@7] watch_restarted?")
		},
		"the next process watches something else": func(b *bench) {
			b.bare().drop()
			b.connection(http.StateClosed)
			time.Sleep(testLimit)
			b.connection(http.StateActive)
			b.list("labelSelector=x", "9")
			b.after(retention, "")
		},
		"the client lists before each": func(b *bench) {
			b.bare().end()
			b.list("", "7", "b@7")
			again(b)
			b.after(settle, "[a@1 b@7] watch_restarted?")
		},
		"the client starts each from a list": func(b *bench) {
			b.tell(spec.Habits{PlainLists: spec.PlainListsStart})
			b.bare().end()
			b.list("", "7", "b@7")
			again(b)
			b.after(settle, "[b@7]")
		},
		"the client works through a list before the first": func(b *bench) {
			b.list("", "5", "a@1")
			time.Sleep(4 * bareWatchGap)
			again(b)
			b.after(settle, "[a@1 b@7] watch_restarted?")
		},
		"an error may end the process": func(b *bench) {
			b.bare().send(expiry).drop()
			b.connection(http.StateClosed)
			time.Sleep(2 * restartGap)
			b.connection(http.StateActive)
			again(b)
			b.after(settle, "[a@1 b@7] watch_restarted?")
		},
		"the client closes one with a deletion unread": func(b *bench) {
			w := b.bare()
			resume := b.stopReading(0)
			w.send(event("DELETED", "a@6"))
			b.after(2*stuckAfter, "[] stuck")
			w.drop()
			again(b)
			resume()
			b.count("take-backs", &b.sink.takeBacks, 1)
		},
		"waits that come and go": func(b *bench) {
			w := b.watch("").send(event("ADDED", "a@1"))
			b.after(settle, "[a@1]")
			w.drop()
			time.Sleep(testLimit)
			again(b)
			b.after(settle, "[b@7]")
		},
	})
}

func TestListsBesideAWatch(t *testing.T) {
	run(t, map[string]func(*bench){
		"leave client-go's informer as it is": func(b *bench) {
			b.tell(spec.Habits{PlainLists: spec.PlainListsRefill})
			b.reflector()
			b.list("", "9", "b@9")
			b.after(0, "[a@1]")
		},
		"refill another, if the user says so": func(b *bench) {
			b.tell(spec.Habits{PlainLists: spec.PlainListsRefill})
			b.informer()
			b.list("", "9", "b@9")
			b.after(0, "[b@9]")
		},
		"leave a doubt until the next relist": func(b *bench) {
			w := b.informer()
			b.list("", "9", "b@9")
			b.after(10*time.Minute, "[a@1] list_beside_watch?")
			w.end()
			b.informer()
			b.after(0, "[a@1]")
		},
		"name their doubt at once, since a write may follow before the next review": func(b *bench) {
			b.informer()
			b.list("labelSelector=a%3Db", "9", "b@9")
			b.now("[a@1] list_beside_watch?")
		},
		"count for nothing in another's name, or for one name": func(b *bench) {
			b.informer()
			b.list("fieldSelector=metadata.name%3Db", "9", "b@9")
			b.impersonate = "tenant"
			b.list("", "9", "b@9")
			b.after(0, "[a@1]")
		},
	})
}

func TestListsAndWatchesOfDifferentScopes(t *testing.T) {
	run(t, map[string]func(*bench){
		"two watches go on from one list": func(b *bench) {
			b.list("", "5", "a@1")
			b.watch("5&labelSelector=x").send(event("ADDED", "x@6"))
			b.watch("5&labelSelector=y")
			b.after(0, "[a@1 x@6] scopes_differ?; [a@1] scopes_differ?")
		},
		"the list only gave a version": func(b *bench) {
			b.tell(spec.Habits{PlainLists: spec.PlainListsRead})
			b.page("limit=1", "5", "next", "a@1")
			b.watch("5")
			b.after(0, "[] presumed")
		},
		"client-go resumes at the version of an uncached list": func(b *bench) {
			b.list("labelSelector=x", "5", "a@1")
			b.get(reflectorWatch+"5", http.StatusOK)
			b.after(0, "[] resumed")
		},
	})
}

func TestInformersThatTheClientCloses(t *testing.T) {
	run(t, map[string]func(*bench){
		"are in doubt": func(b *bench) {
			b.reflector().drop()
			b.after(10*time.Minute, "[a@1] watch_not_reopened stopped informer_closed?")
		},
		"are left out if it stops them on purpose, named or not": func(b *bench) {
			b.sink.do(func() { b.sink.named = true })
			b.sink.do(func() { b.sink.stops = true })
			b.reflector().drop()
			b.after(10*time.Minute, "")
		},
		"are kept only in small numbers": func(b *bench) {
			for n := range 3 * maxClosed {
				selector := "&labelSelector=" + string(rune('a'+n))
				b.list(firstList+selector, "5")
				b.get(reflectorWatch+"5"+selector, http.StatusOK).drop()
			}
			time.Sleep(time.Minute)
			b.sink.do(func() {
				if kept := len(b.sink.caches); kept != maxClosed {
					b.t.Errorf("%d are kept", kept)
				}
			})
		},
	})
}

func TestRequestsInAnothersName(t *testing.T) {
	run(t, map[string]func(*bench){
		"that are refused make no view, and are no errors": func(b *bench) {
			b.impersonate = "tenant"
			b.sink.do(func() { b.sink.named = true })
			for range 10 {
				b.get("", http.StatusForbidden).end()
				b.after(time.Second, "")
			}
			b.sink.do(func() {
				if len(b.sink.errors) > 0 {
					b.t.Errorf("errors: %v", b.sink.errors)
				}
			})
		},
		"that fill a cache are judged": func(b *bench) {
			b.impersonate = "tenant"
			b.reflector().send(event("ADDED", "b@6"))
			b.after(0, "[a@1 b@6]")
		},
	})
}

func TestASlowPollerIsNoticed(t *testing.T) {
	onBench(t, spec.Tap{}, func(b *bench) {
		for range persistent {
			b.list("", "5", "a@1")
			b.after(5*time.Minute-time.Second, "")
			b.list("", "5", "a@1")
			time.Sleep(time.Second)
		}
		b.count("unwatched", &b.sink.unwatched, 1)
	})
}

// stopReading makes the client read only this much of each reply, until the function is called.
func (b *bench) stopReading(body int64) (resume func()) {
	var resumed atomic.Bool
	b.tracker.mu.Lock()
	defer b.tracker.mu.Unlock()
	b.tracker.progressOf = func(*call) progress {
		if resumed.Load() {
			return readEverything
		}
		return progress{socket: 1, body: body}
	}
	return func() { resumed.Store(true) }
}

func TestAClientThatDoesNotRead(t *testing.T) {
	run(t, map[string]func(*bench){
		"is stuck from its first unread event": func(b *bench) {
			first := event("ADDED", "b@6")
			resume := b.stopReading(int64(len(first)))
			w := b.informer().send(first)
			b.after(time.Minute, "[a@1 b@6]")
			w.send(event("DELETED", "a@7"))
			b.after(stuckAfter, "[b@6] stuck")
			resume()
			b.after(0, "[b@6]")
		},
		"has not got a streaming list": func(b *bench) {
			resume := b.stopReading(0)
			b.get(streamingList, http.StatusOK).send(event("ADDED", "a@1"), initialEnd)
			b.after(testLimit, "unsynced never_synced")
			resume()
			b.after(reviewInterval, "[a@1]")
		},
	})
}
