package shadow

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// bothSizes runs a test on a small scope and on a large one.
func bothSizes(t *testing.T, test func(*bench)) {
	for _, size := range []int{2, 120} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			onBench(t, func(b *bench) {
				for i := range size {
					b.put(fmt.Sprint("o", i))
				}
				test(b)
			})
		})
	}
}

func TestAQuietScopeStaysVerified(t *testing.T) {
	for _, limit := range []time.Duration{10 * time.Second, 20 * time.Second, time.Minute, 5 * time.Minute} {
		bothSizes(t, func(b *bench) {
			h := b.start(Need{Limit: limit})
			for range 600 {
				b.pass(time.Second)
				if !isUp(h) {
					b.Fatalf("limit %v: %+v", limit, h.Trust())
				}
			}
			if requests := b.count(); requests["list"] > 0 || requests["get"] > 0 {
				b.Errorf("requests: %v", requests)
			}
		})
	}
}

func TestADeafWatchIsReopenedAndItsChangesCountAsLate(t *testing.T) {
	bothSizes(t, func(b *bench) {
		var seen recorder
		h := b.start(Need{Follower: &seen})
		b.set(func() { b.deafBefore = time.Now() })
		b.put("o0")
		written := time.Now()
		b.pass(time.Minute)
		b.expectCurrent(h)
		h.Do(func() {
			if c := seen.changes[0]; c.Seen.Add(-c.Slack).After(written) {
				b.Errorf("a change of %v counts as younger: %+v", written, c)
			}
		})
		if requests := b.count(); requests["list"] > 0 {
			b.Errorf("requests: %v", requests)
		}
	})
}

// Whatever goes wrong, the reference has every write from before the time that it calls verified.
func TestVerifiedIsNeverLaterThanAMissingWrite(t *testing.T) {
	for seed := range uint64(6) {
		bothSizes(t, func(b *bench) {
			random := rand.New(rand.NewPCG(seed, 0))
			h := b.start(Need{Limit: time.Duration(10+50*(seed%2)) * time.Second})
			written := map[string]time.Time{}
			for step := range 300 {
				switch fault := random.IntN(40); fault {
				case 0, 1:
					b.set(func() { b.deafBefore = time.Now().Add(time.Duration(fault) * 20 * time.Second) })
				case 2:
					b.set(func() { b.down = true })
				case 3:
					b.set(func() { b.refuse = http.StatusTooManyRequests })
				case 4, 5, 6, 7:
					b.set(func() { b.down, b.refuse = false, 0 })
				case 8, 9:
					name := fmt.Sprint("new", step)
					b.put(name)
					written[name] = time.Now()
				}
				b.pass(time.Second)
				verified := h.Trust().Verified
				for name, at := range written {
					if at.Before(verified) && !h.stateOf(name).Exists() {
						b.Fatalf("seed %d: %s was written at %v, and is missing at a verification of %v", seed, name, at, verified)
					}
				}
			}
			b.set(func() { b.down, b.refuse, b.deafBefore = false, 0, time.Now() })
			b.pass(2 * time.Minute)
			b.expectCurrent(h)
		})
	}
}

func TestAWatchCacheThatIsBehindBlindsTheReference(t *testing.T) {
	for _, noStreaming := range []bool{false, true} {
		bothSizes(t, func(b *bench) {
			b.noStreaming = noStreaming
			h := b.start(Need{})
			b.put("o0")
			b.pass(time.Minute)
			b.set(func() { b.stuckAt = b.revision })
			b.put("o1")
			b.pass(90 * time.Second)
			if trust := h.Trust(); !b.matches(h) && (trust.Fault != view.CauseReferenceBlind || !strings.Contains(trust.Detail, "behind")) {
				b.Errorf("trust: %+v", trust)
			}
			b.set(func() { b.stuckAt = 0 })
			b.pass(time.Minute)
			b.expectCurrent(h)
		})
	}
}

// Without consistent lists from the cache, a bookmark reaches storage's version only by chance.
func TestACacheThatMovesOnlyWithItsResourceIsNotBehind(t *testing.T) {
	bothSizes(t, func(b *bench) {
		b.noStreaming, b.lazyCache = true, true
		h := b.start(Need{})
		b.write(write{name: "outside the scope", lost: true, deleted: true})
		time.Sleep(time.Minute)
		b.pass(3 * time.Minute)
		b.expectCurrent(h)
	})
}

func TestAnOutageIsResumedAndOnlyALongOneRelisted(t *testing.T) {
	for outage, want := range map[time.Duration]uint64{3 * time.Second: 0, 2 * time.Minute: 1} {
		bothSizes(t, func(b *bench) {
			var seen recorder
			h := b.start(Need{Follower: &seen})
			b.set(func() { b.down = true })
			b.put("brief")
			b.write(write{name: "brief", deleted: true})
			b.pass(outage)
			b.set(func() { b.down = false })
			b.pass(20 * time.Second)
			b.expectCurrent(h)
			_, relists, _ := state(h)
			h.Do(func() {
				// A relist may come before the replay, and cannot show what came and went.
				if relists != want || (relists == 0 && len(seen.changes) != 2) {
					b.Errorf("%d relists after %v, and changes %+v", relists, outage, seen.changes)
				}
			})
		})
	}
}

func TestARestoreIsFound(t *testing.T) {
	for name, c := range map[string]struct {
		outage time.Duration
		writes int
	}{
		"storage is behind us":                {3 * time.Second, 0},
		"storage passed us in a short outage": {3 * time.Second, 500},
		"storage passed us in a long outage":  {time.Minute, 500},
	} {
		t.Run(name, func(t *testing.T) {
			bothSizes(t, func(b *bench) {
				h := b.start(Need{Audit: time.Hour})
				backup := b.revision
				b.pass(100 * time.Second)
				b.put("lost")
				b.pass(time.Second)
				b.set(func() { b.down = true })
				b.restore(backup)
				b.put("o0")
				b.set(func() { b.revision += c.writes })
				b.pass(c.outage)
				b.set(func() { b.down = false })
				b.pass(20 * time.Second)
				b.expectCurrent(h)
			})
		})
	}
}
