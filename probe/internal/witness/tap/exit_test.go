package tap

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// heals reports whether a stale informer gets a 410 within the longest wait between two heals.
func (b *bench) heals() bool {
	w := b.informer()
	b.turnStale()
	select {
	case got := <-w.received:
		b.sink.do(func() { b.sink.staleSince = time.Time{} })
		return endsWith410(got)
	case <-time.After(2 * longestHealWait):
		return false
	}
}

func TestAnExitAfterAHealStopsHealing(t *testing.T) {
	exitAfter := func(d time.Duration) func(*bench) {
		return func(b *bench) {
			w := b.informer()
			time.Sleep(d)
			w.drop()
			b.connection(http.StateClosed)
			time.Sleep(time.Minute)
			b.connection(http.StateActive)
		}
	}
	for name, tc := range map[string]struct {
		play  func(*bench)
		stops bool
	}{
		"some seconds later": {exitAfter(5 * time.Second), true},
		"before its next watch, with a quick restart": {func(b *bench) {
			b.list(firstList, "9")
			b.connection(http.StateClosed, http.StateActive)
		}, true},
		"much later": {exitAfter(2 * exitAfterWindow), false},
		"an outage is no exit": {func(b *bench) {
			b.informer().end()
			b.reconnectAfter(time.Minute)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := spec.Tap{Dir: t.TempDir(), HealAfter: healAfter}
			expect := func(b *bench) {
				if healed, finding := b.heals(), b.tracker.exitFinding(); healed == tc.stops || (finding.Total() == 1) != tc.stops {
					t.Errorf("healed: %t; finding: %+v", healed, finding)
				}
			}
			onBench(t, cfg, func(b *bench) {
				b.http2 = true
				if !b.heals() {
					t.Fatal("there was no first heal")
				}
				tc.play(b)
				expect(b)
			})
			onBench(t, cfg, expect)
		})
	}
}

func TestAnExitAfterTheRelistThatFollowsOurRestartCountsToo(t *testing.T) {
	onBench(t, spec.Tap{RelistResumed: true}, func(b *bench) {
		b.http2 = true
		b.awaits410(b.get(reflectorWatch+"3", http.StatusOK))
		b.list(firstList, "9")
		b.connection(http.StateClosed)
		time.Sleep(time.Minute)
		if finding := b.tracker.exitFinding(); finding.Total() != 1 || !strings.HasSuffix(finding.Examples[0].Note, "nodes") {
			t.Errorf("finding: %+v", finding)
		}
	})
}

func TestTheTapLingersWhileTheSubjectMayNeedIt(t *testing.T) {
	const bound = time.Minute
	for name, tc := range map[string]struct {
		http2 bool
		play  func(*bench, *exchange)
		want  time.Duration
	}{
		"an HTTP/2 client exits": {true, func(b *bench, w *exchange) {
			w.drop()
			time.Sleep(10 * time.Second)
			b.connection(http.StateClosed)
		}, 10 * time.Second},
		"an HTTP/1 client makes its last request on a new connection": {false, func(b *bench, w *exchange) {
			w.drop()
			b.connection(http.StateClosed)
			time.Sleep(3 * time.Second)
			b.connection(http.StateActive, http.StateClosed)
		}, 3*time.Second + lingerQuiet},
		"a client runs on": {true, func(*bench, *exchange) {}, bound},
	} {
		t.Run(name, func(t *testing.T) {
			onBench(t, spec.Tap{}, func(b *bench) {
				b.http2 = tc.http2
				w := b.informer()
				ctx, cancel := context.WithTimeout(b.running, bound)
				defer cancel()
				began := time.Now()
				go tc.play(b, w)
				b.tracker.linger(ctx)
				if took := time.Since(began).Round(time.Second); took != tc.want {
					t.Errorf("it lingered for %s, want %s", took, tc.want)
				}
			})
		})
	}
}
