package tap

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
)

const reflectorWatch = "watch=true&allowWatchBookmarks=true&timeoutSeconds=400&resourceVersion="

// reflector is informer, with client-go's options.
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

// startUp makes a process's first request, and waits until its informers would all have started.
func (b *bench) startUp() {
	b.list("fieldSelector=metadata.name%3Dsettings", "1")
	time.Sleep(startupTime)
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
			b.after(retention, "[a@1] informer_stopped stopped informer_closed?") // the old process can list too
			b.list("labelSelector=x", "9")
			b.watch("9&labelSelector=x")
			b.after(retention, "[]")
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
		"a client that had stopped watching may have been restarted": func(b *bench) {
			b.bare().end()
			time.Sleep(testLimit)
			b.connection(http.StateClosed, http.StateActive)
			again(b)
			b.after(settle, "[a@1 b@7] watch_restarted?")
		},
		"a client that pauses on an open connection has not": func(b *bench) {
			b.bare().end()
			time.Sleep(testLimit)
			again(b)
			b.after(settle, "[a@1 b@7]")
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
			b.startUp()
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
		"are left out if another has just taken their place": func(b *bench) {
			old := b.reflector()
			time.Sleep(time.Minute)
			b.reflector()
			time.Sleep(time.Second)
			old.drop()
			b.after(10*time.Minute, "[a@1]")
		},
		"are in doubt beside one that ran all along": func(b *bench) {
			first := b.reflector()
			b.reflector()
			time.Sleep(testLimit)
			first.drop()
			b.after(10*time.Minute, "[a@1] watch_not_reopened stopped informer_closed?; [a@1]")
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

func TestARefusedListIsAnInformersOnlyInTheStyleOfTheOthers(t *testing.T) {
	const paged = "limit=500"
	refuse := func(informerList, refusedList, want string) func(*bench) {
		return func(b *bench) {
			b.list(informerList, "5", "a@1")
			b.get(reflectorWatch+"5", http.StatusOK)
			time.Sleep(time.Second)
			b.resource = "secrets"
			for range 2 * persistent {
				b.get(refusedList, http.StatusForbidden).end()
				time.Sleep(time.Second)
			}
			b.after(0, want)
			b.sink.do(func() {
				if counted := len(b.sink.errors) > 0; counted != strings.Contains(want, "forbidden") {
					b.t.Errorf("errors: %v", b.sink.errors)
				}
			})
		}
	}
	run(t, map[string]func(*bench){
		"a plain list beside paged informers":   refuse(paged, "", "[a@1]"),
		"a list of one beside paged informers":  refuse(paged, "limit=1", "[a@1]"),
		"a paged list beside client-go":         refuse(firstList, paged, "[a@1]"),
		"a paged list beside paged informers":   refuse(paged, paged, "[a@1]; unsynced forbidden"),
		"a plain list beside plain informers":   refuse("", "", "[a@1]; unsynced forbidden"),
		"client-go's list beside any informers": refuse(paged, firstList, "[a@1]; unsynced forbidden"),
	})
}

func TestAWatchOfOneNameInANamedResource(t *testing.T) {
	const one = "5&fieldSelector=metadata.name%3Da"
	play := func(end func(*bench, *exchange), want string) func(*bench) {
		return func(b *bench) {
			b.sink.do(func() { b.sink.named = true })
			w := b.watch(one)
			time.Sleep(2 * singleNameAge)
			end(b, w)
			b.after(2*retention, want)
		}
	}
	const inDoubt = "[] watch_not_reopened stopped presumed informer_closed?"
	run(t, map[string]func(*bench){
		"is in doubt once closed":          play(func(_ *bench, w *exchange) { w.drop() }, inDoubt),
		"is in doubt if it is not renewed": play(func(_ *bench, w *exchange) { w.end() }, inDoubt),
		"goes on if it is opened again": play(func(b *bench, w *exchange) {
			w.drop()
			time.Sleep(time.Minute)
			b.watch(one)
		}, "[] presumed"),
		"is left out if the subject stops informers": play(func(b *bench, w *exchange) {
			b.sink.do(func() { b.sink.stops = true })
			w.drop()
		}, ""),
	})
}

func TestTheBoundOnClosedInformersKeepsOneWithObjectsAtRisk(t *testing.T) {
	onBench(t, spec.Tap{}, func(b *bench) {
		for n := range 3 * maxClosed {
			selector := "&labelSelector=" + string(rune('a'+n))
			b.list(firstList+selector, "5")
			w := b.get(reflectorWatch+"5"+selector, http.StatusOK)
			if n == 0 {
				w.send(event("ADDED", "wrong@6"))
			}
			w.drop()
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)
		if kept := b.sink.String(); !strings.Contains(kept, "wrong@6") {
			t.Errorf("the caches are %q", kept)
		}
	})
}

func TestAWatchThatEndsAtItsOwnTimeout(t *testing.T) {
	const dead = "[a@1] watch_not_reopened stopped"
	play := func(named bool, watches int, lasts time.Duration, want string) func(*bench) {
		return func(b *bench) {
			b.sink.do(func() { b.sink.named = named })
			b.list("", "5", "a@1")
			for range watches {
				w := b.watch("5&timeoutSeconds=30")
				time.Sleep(lasts)
				w.end()
			}
			b.after(time.Minute, want)
		}
	}
	run(t, map[string]func(*bench){
		"may have been a one-off":           play(false, 1, 30*time.Second, dead+" informer_closed?"),
		"was none if it had been renewed":   play(false, 2, 30*time.Second, dead),
		"was none if its resource is named": play(true, 1, 30*time.Second, dead),
		"differs from one that ends sooner": play(false, 1, 20*time.Second, dead),
	})
}

func TestStaleInformersAreHealedInAFixedOrder(t *testing.T) {
	onBench(t, spec.Tap{HealAfter: healAfter}, func(b *bench) {
		var watches []*exchange
		for n := range 10 {
			selector := "&labelSelector=" + string(rune('a'+n))
			b.list(firstList+selector, "5")
			watches = append(watches, b.watch("5"+selector))
		}
		b.turnStale()
		var last time.Time
		for n, w := range watches {
			<-w.received
			if !time.Now().After(last) {
				t.Fatalf("watch %d was healed before its turn", n)
			}
			last = time.Now()
		}
	})
}
