package tap

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// acrossRestart plays before on one tap, and after on the next.
func acrossRestart(t *testing.T, before, after func(*bench)) {
	t.Helper()
	cfg := spec.Tap{Dir: t.TempDir(), RelistResumed: true}
	onBench(t, cfg, before)
	onBench(t, cfg, after)
}

func (b *bench) staysOpen(w *exchange) {
	b.t.Helper()
	time.Sleep(10 * time.Minute)
	if got := w.end(); got != "" {
		b.t.Errorf("the client got %q", got)
	}
}

func (b *bench) awaits410(w *exchange) {
	b.t.Helper()
	select {
	case got := <-w.received:
		if !endsWith410(got) {
			b.t.Fatalf("the client got %q", got)
		}
	case <-time.After(relistSpread + time.Second):
		b.t.Fatal("the watch is still open")
	}
}

func TestAfterARestart(t *testing.T) {
	informer := func(b *bench) { b.informer().send(event("ADDED", "b@6")) }
	large := func(b *bench) {
		w := b.informer()
		for n := range maxSavedObjects {
			w.send(event("ADDED", "n"+strconv.Itoa(n)+"@6"))
		}
	}
	for name, tc := range map[string]struct{ before, after func(*bench) }{
		"a watch from the saved version is known at once": {informer, func(b *bench) {
			w := b.watch("6")
			b.after(0, "[a@1 b@6]")
			b.staysOpen(w)
		}},
		"a watch from a later one relists": {informer, func(b *bench) {
			w := b.watch("8")
			b.after(0, "[] resumed")
			b.awaits410(w)
			b.informer()
			b.after(10*time.Minute, "[a@1]")
		}},
		"a cache that was too large to save relists": {large, func(b *bench) { b.awaits410(b.watch("6")) }},
		"a client that will not list gets two 410s, and no more": {informer, func(b *bench) {
			b.awaits410(b.watch("8"))
			b.awaits410(b.watch("8"))
			b.staysOpen(b.watch("8"))
		}},
		"a client that has never listed gets none": {
			func(b *bench) { b.bare() },
			func(b *bench) { b.staysOpen(b.watch("8")) },
		},
		"a bare watch may still hold what it held": {
			func(b *bench) { b.bare() },
			func(b *bench) {
				b.watch("").send(event("ADDED", "b@7"))
				b.after(settle, "[a@1 b@7] watch_restarted?")
			},
		},
		"a client that does not come back is in doubt": {informer, func(b *bench) {
			b.after(10*time.Minute, "[a@1 b@6] watch_not_reopened stopped informer_closed?")
		}},
		"an informer that had died is not forgotten": {
			func(b *bench) {
				b.reflector().end()
				time.Sleep(testLimit)
			},
			func(b *bench) { b.after(2*retention, "[a@1] watch_not_reopened stopped informer_closed?") },
		},
		"client-go that does not come back may have been stopped": {
			func(b *bench) { b.reflector() },
			func(b *bench) {
				b.after(time.Minute, "[a@1] watch_not_reopened stopped resumed_without_list?") // it may be backing off
				b.after(2*retention, "[a@1] watch_not_reopened stopped informer_closed?")
			},
		},
		"client-go that does not come back has exited, if another of its informers starts from nothing": {
			func(b *bench) {
				b.reflector()
				b.resource = "secrets"
				b.reflector()
			},
			func(b *bench) {
				b.reflector()
				b.after(retention+time.Minute, "[a@1]")
			},
		},
	} {
		t.Run(name, func(t *testing.T) { acrossRestart(t, tc.before, tc.after) })
	}
}

func TestAFirstStartMakesOnlyClientGoRelist(t *testing.T) {
	onBench(t, spec.Tap{RelistResumed: true}, func(b *bench) {
		other := b.watch("3&labelSelector=x")
		b.awaits410(b.get(reflectorWatch+"3", http.StatusOK))
		b.staysOpen(other)
	})
}

func TestSidecarsThatRestartTogetherSpreadTheirRelists(t *testing.T) {
	const sidecars, span = 50, 3 * time.Second
	var waits []time.Duration
	for range sidecars {
		onBench(t, spec.Tap{RelistResumed: true}, func(b *bench) {
			began := time.Now()
			b.awaits410(b.get(reflectorWatch+"3", http.StatusOK))
			waits = append(waits, time.Since(began))
		})
	}
	slices.Sort(waits)
	// Five are expected in a span, and half of them once in a billion runs.
	for n := range sidecars / 2 {
		if waits[n+sidecars/2]-waits[n] < span {
			t.Fatalf("half of them relist within %s: %v", span, waits)
		}
	}
}

func TestDamagedSavedCachesAreIgnored(t *testing.T) {
	dir := t.TempDir()
	saved := filepath.Join(dir, "caches")
	if err := os.Mkdir(saved, 0o700); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"empty": "", "cut": `{"format":1,"scope":{"Res`, "newer": `{"format":2,"scope":{"Resource":"nodes"}}`,
		"huge": strings.Repeat(" ", maxSavedFile) + `{"format":1,"scope":{"Resource":"nodes"}}`,
	} {
		if err := os.WriteFile(filepath.Join(saved, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	onBench(t, spec.Tap{Dir: dir}, func(b *bench) { b.after(0, "") })
	if left, _ := os.ReadDir(saved); len(left) > 0 {
		t.Errorf("%d files are left", len(left))
	}
}

func TestNoUnknownOutlastsItsCause(t *testing.T) {
	for name, play := range map[string]func(*bench){
		"a parser that fell behind": func(b *bench) {
			b.sink.stuck = make(chan struct{})
			w := b.informer().send(event("ADDED", "b@6"), strings.Repeat(" ", 2*maxQueued))
			close(b.sink.stuck)
			<-w.received
			b.awaits410(b.watch("6"))
			b.informer()
			b.after(0, "[a@1]")
		},
		"over the cap on scopes": func(b *bench) {
			b.sink.do(func() { b.sink.full = true })
			w := b.informer()
			b.after(10*time.Minute, "")
			b.count("refused", &b.sink.refused, 1)
			b.sink.do(func() { b.sink.full = false })
			b.awaits410(w)
			b.informer()
			b.after(0, "[a@1]")
		},
		"a refused wait that has ended": func(b *bench) {
			b.sink.do(func() { b.sink.full = true })
			w := b.watch("5&fieldSelector=metadata.name%3Da")
			b.after(singleNameAge, "")
			b.count("refused", &b.sink.refused, 1)
			w.drop()
			b.after(testLimit, "")
			b.count("refused", &b.sink.refused, 0)
		},
	} {
		t.Run(name, func(t *testing.T) { onBench(t, spec.Tap{RelistResumed: true}, play) })
	}
}

func TestSavedCachesMoveWithAReload(t *testing.T) {
	before, after := t.TempDir(), t.TempDir()
	onBench(t, spec.Tap{Dir: before}, func(b *bench) {
		b.informer()
		b.tracker.saver.save(true)
		b.tracker.mu.Lock()
		b.tracker.cfg.StateDir = after
		b.tracker.mu.Unlock()
	})
	for dir, want := range map[string]int{before: 0, after: 1} {
		if files, _ := filepath.Glob(filepath.Join(dir, "caches", "*")); len(files) != want {
			t.Errorf("want %d files, got %q", want, files)
		}
	}
}
