package shadow

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/memory"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

func TestSmallScopesThatDoNotFitAreUnknownAndSilentUntilTheyDo(t *testing.T) {
	onBench(t, func(b *bench) {
		var usedMiB atomic.Int64
		b.pool.Memory = memory.NewBudget(slog.New(slog.DiscardHandler))
		b.pool.Memory.Simulate(func() int64 { return usedMiB.Load() << 20 })
		b.pool.Memory.SetLimit(16 << 20)
		b.Cleanup(pace.Go(b.pool.Memory.Run))
		b.put("a")
		usedMiB.Store(6)
		var handles []*Handle
		for i := range 120 {
			h := b.pool.Acquire(kube.Scope{Version: "v1", Resource: fmt.Sprint("things", i)}, Need{})
			b.Cleanup(h.Release)
			handles = append(handles, h)
		}
		expect := func(current int) {
			b.Helper()
			for _, h := range handles[:current] {
				b.expectCurrent(h)
			}
			for _, h := range handles[current:] {
				if trust := h.Trust(); trust.Fault != view.CauseMemoryLimit {
					b.Fatalf("a scope with no room has %+v", trust)
				}
			}
		}
		b.pass(5 * time.Second)
		expect(100)
		if lists := b.count()["list"]; lists != 100 {
			b.Errorf("%d lists", lists)
		}
		usedMiB.Store(1)
		b.pass(20 * time.Second)
		expect(120)

		usedMiB.Store(100)
		b.pass(10 * time.Second)
		b.put("b")
		b.pass(time.Second)
		expect(100)
		usedMiB.Store(1)
		b.pass(40 * time.Second)
		expect(120)
	})
}

func TestALargeEventGetsThroughHoweverCrowdedTheBuffersAre(t *testing.T) {
	onBench(t, func(b *bench) {
		b.pool.largeEvents.Limit = 0
		b.put("a")
		var seen recorder
		h := b.start(Need{Follower: &seen})
		b.write(write{name: "a", padding: 200_000})
		b.write(write{name: "b", padding: 200_000})
		b.put("c")
		b.pass(5 * time.Second)
		b.expectCurrent(h)
		_, relists, _ := state(h)
		h.Do(func() {
			// An event that had to wait must not pass for a new one.
			if relists > 0 || len(seen.changes) != 3 || seen.changes[0].Slack == 0 {
				b.Errorf("%d relists, and the changes %+v", relists, seen.changes)
			}
		})
	})
}
