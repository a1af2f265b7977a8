package tap

import (
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

func (s *fakeSink) MemoryLimit() int64                  { return s.memoryLimit.Load() }
func (s *fakeSink) AdmitList(kube.Scope, int, int) bool { return !s.shed.Load() }
func (s *fakeSink) Shed(kube.Scope) bool                { return s.shed.Load() }
func (c *fakeCache) Shed() bool                         { return c.sink.shed.Load() }

func TestAShedInformerIsMadeToRelistOnlyOnceThereIsRoom(t *testing.T) {
	for _, shedBeforeItsList := range []bool{false, true} {
		onBench(t, spec.Tap{RelistResumed: true}, func(b *bench) {
			b.sink.shed.Store(shedBeforeItsList)
			w := b.informer()
			b.sink.shed.Store(true)
			time.Sleep(time.Hour)
			if len(w.received) > 0 {
				t.Fatalf("the watch was ended with %q", <-w.received)
			}
			b.sink.shed.Store(false)
			if got := <-w.received; !endsWith410(got) {
				t.Fatalf("the client got %q", got)
			}
			b.informer()
			b.after(0, "[a@1]")
		})
	}
}

func TestAViewReturnsAfterAPanic(t *testing.T) {
	onBench(t, spec.Tap{RelistResumed: true}, func(b *bench) {
		w := b.informer()
		b.sink.panics = true
		w.send(event("ADDED", "b@6"))
		b.after(0, "[a@1] unreadable blind")
		<-w.received
		b.awaits410(b.watch("6"))
		b.informer()
		b.after(0, "[a@1]")
	})
}

func TestAPanicInAParserBlindsOnlyItsView(t *testing.T) {
	onBench(t, spec.Tap{}, func(b *bench) {
		w := b.informer()
		b.sink.panics = true
		sent := event("ADDED", "b@6") + event("ADDED", "c@7")
		w.send(sent)
		b.after(time.Second, "[a@1] unreadable blind")
		if got := w.end(); got != sent {
			t.Errorf("the client got %q", got)
		}
	})
}

func TestAWatchThatPassesUnreadIsCountedAndKeepsItsViewFromBeingFresh(t *testing.T) {
	onBench(t, spec.Tap{}, func(b *bench) {
		expect := func(dropped, observations int) {
			t.Helper()
			report := witness.Report{Observations: []judge.Observation{{ID: view.ID{Resource: view.Resource{Name: "nodes"}}}}}
			b.tracker.traffic.unobserved.addTo(&report)
			last := report.Observations[len(report.Observations)-1]
			if report.ScopesDropped != dropped || len(report.Observations) != observations || last.Facts.OverCap != (observations > 1) {
				t.Errorf("%d scopes dropped, and the observations %+v", report.ScopesDropped, report.Observations)
			}
		}
		b.informer()
		long := b.watch("5&labelSelector=" + strings.Repeat("a", maxURL))
		expect(1, 1)
		long.drop()
		b.sink.memoryLimit.Store(callBytes)
		beyond := b.watch("5&labelSelector=a")
		expect(1, 2)
		if got := beyond.send(event("ADDED", "b@6")).end(); got != event("ADDED", "b@6") {
			t.Errorf("the client got %q", got)
		}
		expect(0, 1)
	})
}
