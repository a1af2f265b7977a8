package shadow

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

func (b *bench) acquireTen(need Need) (handles []*Handle) {
	for i := range 10 {
		h := b.pool.Acquire(kube.Scope{Version: "v1", Resource: fmt.Sprint("things", i)}, need)
		b.Cleanup(h.Release)
		handles = append(handles, h)
	}
	return handles
}

func TestTenIdleScopesMakeFewRequests(t *testing.T) {
	for size, perMinute := range map[int]int{2: 16, maxCompared + 1: 28} {
		onBench(t, func(b *bench) {
			for i := range size {
				b.put(fmt.Sprint("o", i))
			}
			b.acquireTen(Need{Audit: 30 * time.Second})
			b.pass(time.Minute)
			b.count()
			b.pass(20 * time.Minute)
			requests, total := b.count(), 0
			for _, n := range requests {
				total += n
			}
			if total > 20*perMinute || requests["get"] < 30 {
				b.Errorf("%d objects: %v in 20 minutes", size, requests)
			}
		})
	}
}

// An idle scope is verified less often, which must not let a held-up event pass for a new one any longer.
func TestAHoldUpOfAnIdleWatchHidesForHalfTheLimitAtMost(t *testing.T) {
	for heldFor := 5 * time.Second; heldFor < time.Minute; heldFor += 7 * time.Second {
		bothSizes(t, func(b *bench) {
			var seen recorder
			h := b.start(Need{Follower: &seen})
			for listed := h.Trust().Verified; h.Trust().Verified.Equal(listed); {
				b.pass(time.Second)
			}
			b.set(func() { b.deafBefore = time.Now() })
			b.put("o0")
			written := time.Now()
			b.pass(heldFor)
			b.set(func() { b.deafBefore = time.Time{} })
			b.pass(5 * time.Second)
			h.Do(func() {
				c := seen.changes[0]
				if hidden := c.Seen.Add(-max(c.Slack, c.MaybeLateBy)).Sub(written); hidden > 30*time.Second {
					b.Errorf("held up for %v, of which %v is hidden", heldFor, hidden)
				}
			})
		})
	}
}

func TestAListFindsWhatASmallScopesWatchNeverSent(t *testing.T) {
	onBench(t, func(b *bench) {
		b.put("a", "b")
		h := b.start(Need{})
		b.set(func() { b.writes = b.writes[1:] })
		b.pass(time.Minute)
		b.expectCurrent(h)
		if _, _, repairs := state(h); repairs != 1 || b.count()["get"] > 0 {
			b.Errorf("%d repairs", repairs)
		}
	})
}

func TestListsTakeTurnsAndHeedRetryAfter(t *testing.T) {
	onBench(t, func(b *bench) {
		b.listDuration, b.refuse = 300*time.Millisecond, http.StatusTooManyRequests
		handles := b.acquireTen(Need{})
		b.pass(7 * time.Second)
		if lists := b.count()["list"]; lists != 10 {
			b.Errorf("%d lists for ten scopes, before the server's Retry-After has passed", lists)
		}
		b.set(func() { b.refuse = 0 })
		b.pass(5 * time.Second)
		for _, h := range handles {
			b.expectCurrent(h)
		}
		b.set(func() {
			if b.atOnce > listsAtOnce {
				b.Errorf("%d lists at once", b.atOnce)
			}
		})
	})
}

func TestRefusalsNameTheirCause(t *testing.T) {
	onBench(t, func(b *bench) {
		h := b.start(Need{})
		expect := func(after time.Duration, cause view.Cause, detail string) {
			b.Helper()
			b.pass(after)
			if trust := h.Trust(); trust.Fault != cause || !strings.Contains(trust.Detail, detail) {
				b.Errorf("got %+v, want %s and %q", trust, cause, detail)
			}
		}
		b.set(func() { b.refuse, b.starting = http.StatusForbidden, true })
		expect(time.Second, view.CauseReferenceBlind, "starting")
		b.set(func() { b.starting = false })
		expect(time.Minute, view.CauseReferenceForbidden, "403")
		b.set(func() { b.refuse = http.StatusUnauthorized })
		expect(time.Minute, view.CauseReferenceUnauthorized, "401")
		b.set(func() { b.down = true })
		expect(time.Minute, view.CauseReferenceBlind, "refused")
		b.set(func() { b.down, b.refuse = false, http.StatusForbidden })
		for waited := 0; waited < 12 && strings.Contains(h.Trust().Detail, "refused"); waited++ {
			b.pass(time.Second) // until its next try
		}
		expect(0, view.CauseReferenceBlind, "starting")
		expect(time.Minute, view.CauseReferenceForbidden, "403")
	})
}
