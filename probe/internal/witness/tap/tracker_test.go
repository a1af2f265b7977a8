package tap

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

func run(t *testing.T, cases map[string]func(*bench)) {
	t.Helper()
	for name, play := range cases {
		t.Run(name, func(t *testing.T) { onBench(t, spec.Tap{}, play) })
	}
}

func TestWhatAnInformerHolds(t *testing.T) {
	run(t, map[string]func(*bench){
		"pages, then events, across watches": func(b *bench) {
			b.page("limit=1", "5", "next", "a@1")
			b.page("limit=1&continue=next", "5", "", "b@2")
			b.after(0, "")
			b.watch("5").send(event("DELETED", "a@6"), event("MODIFIED", "b@7")).end()
			b.watch("7").send(event("ADDED", "c@8"))
			b.after(time.Hour, "[b@7 c@8]")
			b.count("relists", &b.sink.relists, 0)
		},
		"a relist after 410": func(b *bench) {
			b.informer().send(expiry).drop()
			b.list("", "9", "b@9")
			b.watch("9")
			b.after(0, "[b@9]")
			b.count("relists", &b.sink.relists, 1)
			if !slices.Equal(b.sink.errors, []view.WatchError{view.ErrExpired}) {
				b.t.Errorf("errors: %v", b.sink.errors)
			}
		},
		"an uncached list cures nothing": func(b *bench) {
			w := b.informer()
			b.list("", "5", "other@2")
			time.Sleep(time.Second)
			w.end()
			b.watch("5")
			b.after(0, "[a@1] list_beside_watch?")
		},
		"nor does it after a watch was refused": func(b *bench) {
			w := b.informer()
			b.list("", "5", "other@2")
			time.Sleep(2 * maxBacklog)
			w.end()
			b.get("watch=true&resourceVersion=5", http.StatusTooManyRequests).end()
			time.Sleep(time.Second)
			b.watch("5")
			b.after(settle, "[a@1] list_beside_watch?")
		},
		"a watch whose client has left unseen is resumed": func(b *bench) {
			b.informer()
			b.tracker.mu.Lock()
			b.tracker.progressOf = func(c *call) progress {
				p := readEverything
				p.closed = c.sequence == 2
				return p
			}
			b.tracker.mu.Unlock()
			b.watch("5").send(event("ADDED", "b@6"))
			b.after(settle, "[a@1 b@6]")
		},
		"a streaming list": func(b *bench) {
			b.get(streamingList, http.StatusOK).send(event("ADDED", "a@1"), initialEnd, event("ADDED", "b@6"))
			b.after(settle, "[a@1 b@6]")
		},
		"a streaming relist counts sooner, unless the last was dropped": func(b *bench) {
			b.informer().send(expiry).drop()
			w := b.get(streamingList, http.StatusOK).send(event("ADDED", "b@2"), initialEnd)
			b.after(resettle, "[b@2]")
			w.drop()
			b.get(streamingList, http.StatusOK).send(event("ADDED", "c@3"), initialEnd)
			b.after(resettle, "[b@2]")
			b.after(settle, "[c@3]")
		},
		"a streaming relist that expires at once": func(b *bench) {
			b.informer().send(expiry).drop()
			b.get(streamingList, http.StatusOK).send(event("ADDED", "b@2"), initialEnd, event("ADDED", "c@6"), expiry).drop()
			b.after(0, "[b@2 c@6]")
		},
		"a first streaming list that an error follows": func(b *bench) {
			b.get(streamingList, http.StatusOK).send(event("ADDED", "a@1"), initialEnd, `{"type":"ERROR","object":{"code":500}}`).drop()
			b.after(0, "[a@1] watch_failing")
		},
		"a streaming relist that expires before its end": func(b *bench) {
			b.lastingInformer().send(expiry).drop()
			b.get(streamingList, http.StatusOK).send(event("ADDED", "b@2"), expiry).drop()
			b.after(0, "[a@1]")
		},
		"a first watch from no version that is only an error": func(b *bench) {
			b.watch("").send(expiry).drop()
			b.after(settle, "")
		},
		"a watch from no version": func(b *bench) {
			w := b.watch("").send(event("ADDED", "b@3"), event("ADDED", "a@1"))
			b.after(settle, "[a@1 b@3]")
			w.end()
			b.watch("0").send(event("ADDED", "b@4"))
			b.after(settle, "[a@1 b@4]") // it was never told that a is gone
		},
		"a watch with no list": func(b *bench) {
			b.watch("5").send(event("ADDED", "a@6"))
			b.after(0, "[a@6] resumed")
		},
		"a first page alone is not the contents": func(b *bench) {
			b.page("limit=1", "5", "next", "a@1")
			b.watch("5")
			b.after(0, "[a@1] scopes_differ?")
		},
		"a list that we no longer have is not blamed on old contents": func(b *bench) {
			b.informer().send(expiry).drop()
			b.list("", "9", "b@9")
			time.Sleep(2 * listingTTL)
			b.watch("9")
			b.after(0, "[] resumed")
		},
		"a client that is always slow to watch is known the second time": func(b *bench) {
			for _, want := range []string{"[] resumed", "[b@9]"} {
				b.list("", "9", "b@9")
				time.Sleep(2 * listingTTL)
				w := b.watch("9")
				b.after(0, want)
				w.send(expiry).drop()
			}
		},
		"a watch from the last item's version": func(b *bench) {
			b.list("", "9", "a@1", "b@3")
			b.watch("3").send(event("ADDED", "c@10"))
			b.after(0, "[a@1 b@3 c@10]")
		},
		"a client that skips ahead keeps what it had": func(b *bench) {
			b.informer().send(expiry).drop()
			b.watch("20")
			b.after(0, "[a@1]")
		},
		"two informers of one scope": func(b *bench) {
			first, second := b.informer(), b.informer()
			first.send(event("ADDED", "first@6")).end()
			second.send(event("ADDED", "second@7")).end()
			b.watch("6").send(event("ADDED", "x@8"))
			b.after(testLimit/2, "[a@1 first@6 x@8]; [a@1 second@7] watch_not_reopened stopped")
		},
	})
}

func TestOverlappingWatchesShareASetback(t *testing.T) {
	// relistTwice takes a cache from version 9 to first, and opens a second watch beside its own.
	relistTwice := func(first, second string, between time.Duration, want int) func(*bench) {
		return func(b *bench) {
			b.informer().send(event("DELETED", "a@9"), expiry).drop()
			b.list("", first, "a@1")
			b.watch(first)
			time.Sleep(between)
			b.list("", second, "a@1")
			b.watch(second)
			time.Sleep(settle)
			b.count("regressions", &b.sink.regressions, want)
		}
	}
	run(t, map[string]func(*bench){
		"both lists are old":        relistTwice("5", "5", time.Second, 2),
		"the second is less old":    relistTwice("5", "7", time.Second, 2),
		"the second has caught up":  relistTwice("5", "9", time.Second, 1),
		"the second is much later":  relistTwice("5", "5", time.Minute, 1),
		"no cache was ever further": relistTwice("9", "7", time.Second, 0),
	})
}

func TestInformersThatStop(t *testing.T) {
	run(t, map[string]func(*bench){
		"ended by the server": func(b *bench) {
			b.informer().end()
			b.connection(http.StateClosed)
			b.after(24*time.Hour, "[a@1] watch_not_reopened stopped")
		},
		"an outage, after which only a Lease is read": func(b *bench) {
			b.reflector().end()
			b.connection(http.StateHijacked)
			b.after(time.Minute, "[a@1] watch_not_reopened stopped")
			b.connection(http.StateActive)
			b.after(time.Hour, "[a@1] watch_not_reopened stopped informer_closed?")
		},
		"an outage, after which it tries once and backs off": func(b *bench) {
			b.reflector().end()
			b.reconnectAfter(time.Second)
			b.get(reflectorWatch+"5", http.StatusBadGateway).end()
			b.after(time.Minute, "[a@1] watch_not_reopened stopped")
		},
		"an outage, in which it tries once and then exits": func(b *bench) {
			b.reflector().end()
			b.reconnectAfter(time.Second)
			b.get(reflectorWatch+"5", http.StatusBadGateway).end()
			b.reconnectAfter(time.Millisecond)
			b.after(time.Minute, "[a@1] watch_not_reopened stopped informer_closed?")
		},
		"an outage, after which only a plain list fails": func(b *bench) {
			b.reflector().end()
			b.reconnectAfter(time.Second)
			b.get("", http.StatusBadGateway).end()
			b.after(time.Minute, "[a@1] watch_not_reopened stopped informer_closed?")
		},
		"an outage, after which many informers resume slowly": func(b *bench) {
			const informers = 2 * maxClosed
			var watches []*exchange
			for range informers {
				watches = append(watches, b.reflector())
			}
			for _, w := range watches {
				w.end()
			}
			b.reconnectAfter(time.Minute)
			time.Sleep(time.Minute)
			for range informers {
				b.get(reflectorWatch+"5", http.StatusOK)
			}
			b.after(settle, strings.Join(slices.Repeat([]string{"[a@1]"}, informers), "; "))
		},
		"a long outage, in a subject that stops informers": func(b *bench) {
			b.sink.do(func() { b.sink.stops = true })
			b.reflector().end()
			b.reconnectAfter(2 * retention)
			time.Sleep(time.Minute)
			b.get(reflectorWatch+"5", http.StatusOK)
			b.after(settle, "[a@1]")
		},
		"ended by the server, in a subject that stops informers": func(b *bench) {
			b.sink.do(func() { b.sink.stops = true })
			b.informer().end()
			b.after(testLimit/2, "[a@1] watch_not_reopened hidden stopped")
		},
		"closed by the client just after its process started": func(b *bench) {
			b.informer().drop()
			b.after(2*retention, "[a@1] watch_not_reopened stopped informer_closed?")
		},
		"closed by the client at once": func(b *bench) {
			b.startUp()
			b.informer().drop()
			b.after(testLimit/2, "[a@1] watch_not_reopened hidden stopped")
			b.after(retention, "")
		},
		"closed by the client, and named": func(b *bench) {
			b.sink.do(func() { b.sink.named = true })
			b.lastingInformer().drop()
			b.after(time.Minute, "[a@1] watch_not_reopened stopped")
			b.connection(http.StateClosed) // idle for too long, which is no exit
			b.after(time.Hour, "[a@1] watch_not_reopened stopped")
		},
		"the process exits and starts again": func(b *bench) {
			b.sink.do(func() { b.sink.named = true })
			b.lastingInformer().drop()
			b.connection(http.StateClosed)
			b.after(time.Hour, "[a@1] witness_down blind stopped")
			b.connection(http.StateActive)
			b.list(firstList, "9", "b@9")
			b.watch("9")
			b.after(0, "[b@9]")
			b.count("starts", &b.sink.starts, 2)
			b.count("relists", &b.sink.relists, 0)
		},
		"the process restarts between two watches": func(b *bench) {
			b.http2 = true
			b.informer().send(expiry).end()
			b.connection(http.StateClosed, http.StateActive)
			b.informer().end()
			b.count("starts", &b.sink.starts, 2)
			time.Sleep(2 * idleHold) // this time the connection was merely idle
			b.connection(http.StateClosed, http.StateActive)
			b.informer()
			b.count("starts", &b.sink.starts, 2)
		},
		"a client that reconnects has not restarted": func(b *bench) {
			b.informer().drop()
			b.connection(http.StateClosed)
			time.Sleep(3 * time.Second)
			b.connection(http.StateActive)
			b.watch("5")
			b.after(0, "[a@1]")
			b.count("starts", &b.sink.starts, 1)
		},
		"its definition is deleted": func(b *bench) {
			b.informer().end()
			for wait := time.Second; wait < time.Minute; wait *= 2 {
				b.get(firstList, http.StatusNotFound).end()
				b.after(wait, "[a@1] watch_failing")
			}
			b.after(longestBackoff, "")
		},
		"its definition is deleted, and it never asks again": func(b *bench) {
			b.informer().end()
			b.sink.do(func() { b.sink.unserved = true })
			b.after(testLimit/2, "")
		},
		"a wait for one name": func(b *bench) {
			const one = "watch=1&resourceVersion=5&fieldSelector=metadata.name%3Da"
			w := b.get(one, http.StatusOK)
			b.after(time.Second, "")
			w.end()
			w = b.get(one, http.StatusOK).send(event("MODIFIED", "a@6"))
			b.after(singleNameAge, "[a@6] presumed")
			w.end()
			b.after(testLimit/2, "")
		},
	})
}

func TestInformersThatNeverSync(t *testing.T) {
	repeat := func(try func()) {
		for range persistent {
			try()
			time.Sleep(time.Second)
		}
	}
	run(t, map[string]func(*bench){
		"lists repeat": func(b *bench) {
			repeat(func() { b.list(firstList, "5", "a@1") })
			b.after(0, "unsynced never_synced")
			b.informer()
			b.after(time.Hour, "[a@1]")
		},
		"streaming lists are dropped": func(b *bench) {
			repeat(func() { b.get(streamingList, http.StatusOK).send(event("ADDED", "a@1"), initialEnd).drop() })
			b.after(0, "unsynced never_synced")
		},
		"beside one that works": func(b *bench) {
			b.informer()
			repeat(func() { b.list(firstList, "5", "a@1") })
			b.after(0, "[a@1]; unsynced never_synced")
		},
		"the first list hangs": func(b *bench) {
			b.get(streamingList, http.StatusOK).send(event("ADDED", "a@1"))
			b.after(time.Hour, "unsynced never_synced")
		},
		"lists are forbidden, until the client gives up": func(b *bench) {
			repeat(func() { b.get("", http.StatusForbidden).end() })
			b.after(0, "unsynced forbidden")
			b.after(longestBackoff, "")
		},
		"only watches are forbidden": func(b *bench) {
			repeat(func() {
				b.get("watch=1&resourceVersion=5", http.StatusForbidden).end()
				b.list(firstList, "5", "a@1")
			})
			b.after(0, "unsynced forbidden")
		},
		"only watches are forbidden, and later lists name a version": func(b *bench) {
			b.list(firstList, "5", "a@1")
			repeat(func() {
				b.get("watch=1&resourceVersion=5", http.StatusForbidden).end()
				b.list("resourceVersion=5", "5", "a@1")
			})
			b.after(0, "unsynced forbidden")
		},
		"lists name a version that the tap never saw it reach": func(b *bench) {
			repeat(func() { b.get("resourceVersion=5", http.StatusForbidden).end() })
			b.after(0, "[] resumed forbidden")
		},
		"streaming lists are dropped half way": func(b *bench) {
			repeat(func() { b.get(streamingList, http.StatusOK).send(event("ADDED", "a@1")).drop() })
			b.after(0, "unsynced never_synced")
		},
		"waits for one name are no informer": func(b *bench) {
			const one = "&fieldSelector=metadata.name%3Da"
			repeat(func() {
				b.list(firstList+one, "5", "a@1")
				b.get("watch=1&resourceVersion=5"+one, http.StatusOK).drop()
			})
			b.after(0, "")
		},
		"one failure is no informer": func(b *bench) {
			b.get(firstList, http.StatusForbidden).end()
			b.after(time.Second, "")
		},
		"a poller has a view only if named": func(b *bench) {
			repeat(func() { b.list("", "5", "a@1") })
			b.after(0, "")
			b.count("unwatched", &b.sink.unwatched, 1)
			b.sink.do(func() { b.sink.named = true })
			b.after(0, "unsynced listed_not_watched?")
			b.after(time.Minute, "")
			b.count("unwatched", &b.sink.unwatched, 0)
		},
		"uncached lists of a watched resource": func(b *bench) {
			b.sink.do(func() { b.sink.named = true })
			b.informer()
			repeat(func() { b.list("labelSelector=x", "5") })
			b.after(0, "[a@1] list_beside_watch?")
		},
	})
}

func TestWhatCannotBeReadPassesAndIsUnknown(t *testing.T) {
	run(t, map[string]func(*bench){
		"cbor": func(b *bench) {
			b.header.Set("Content-Type", "application/cbor")
			b.list(firstList, "5", "a@1")
			w := b.watch("5").send("\xd9\xd9\xf7")
			b.after(0, "[] resumed unreadable blind")
			if got := w.end(); got != "\xd9\xd9\xf7" {
				b.t.Errorf("the client got %q", got)
			}
		},
		"a shard": func(b *bench) {
			b.get(streamingList+"&shardSelector=x", http.StatusOK).send(event("ADDED", "a@1"), initialEnd)
			b.after(0, "[] resumed unreadable blind")
		},
		"a bad frame, until the next list": func(b *bench) {
			b.informer().send(`{"type":"STRANGE"}`, event("ADDED", "b@6")).end()
			w := b.watch("6")
			b.after(time.Second, "[a@1] unreadable blind")
			w.end()
			b.informer()
			b.after(0, "[a@1]")
		},
		"a slow ledger": func(b *bench) {
			b.sink.stuck = make(chan struct{})
			w := b.informer().send(event("ADDED", "b@6"), event("ADDED", "c@7"))
			b.after(maxBacklog, "[a@1] unreadable blind")
			close(b.sink.stuck)
			b.after(0, "[a@1 b@6 c@7]")
			w.end()
		},
		"a stuck ledger": func(b *bench) {
			b.sink.stuck = make(chan struct{})
			flood := strings.Repeat(" ", maxQueued)
			w := b.informer().send(event("ADDED", "b@6"), flood, event("ADDED", "c@7"))
			if queued := b.tracker.traffic.budget.Load(); queued != 0 {
				b.t.Errorf("%d bytes are still queued", queued)
			}
			close(b.sink.stuck)
			b.after(time.Hour, "[a@1 b@6] unreadable blind")
			if got := w.end(); !strings.HasSuffix(got, flood+event("ADDED", "c@7")) {
				b.t.Error("the client did not get everything")
			}
		},
	})
}

func TestListsThatNoWatchFollowsAreBoundedAndForgotten(t *testing.T) {
	onBench(t, spec.Tap{}, func(b *bench) {
		scopes := func() int {
			b.tracker.mu.Lock()
			defer b.tracker.mu.Unlock()
			return len(b.tracker.scopes)
		}
		for n := range maxIdleScopes + 50 {
			b.list(fmt.Sprintf("labelSelector=n%d", n), "5", "a@1")
		}
		if got := scopes(); got > maxIdleScopes {
			t.Errorf("%d scopes are remembered", got)
		}
		time.Sleep(reviewInterval)
		b.tracker.review(time.Now().Add(2 * listingMemory))
		if got := scopes(); got != 0 {
			t.Errorf("%d scopes are left", got)
		}
	})
}
