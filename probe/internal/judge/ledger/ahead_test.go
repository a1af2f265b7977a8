package ledger

import (
	"strconv"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// A store that loses updates and drops objects is never dated later than it went wrong, unless a claim to be ahead
// stands for the rest, and never blamed from earlier.
func TestDroppedObjectsMatchModel(t *testing.T) {
	for seed := range uint64(300) {
		w := newWorld(seed, versionStyles()["small"])
		const key = "a"
		var want, held State
		var wrongSince time.Time
		for step := range 60 {
			w.now = w.now.Add(time.Second)
			switch n := w.rand.IntN(8); {
			case n < 3:
				want = State{Version: strconv.Itoa(100 + step), UID: 1}
				w.ref.Event(key, want, want.Version, Stamp{Seen: w.now})
			case !want.Exists():
			case n == 3:
				held = want
				w.cache.Put(key, held, held.Version, 1, w.now)
			case n == 4:
				held = State{}
				w.cache.Put(key, held, want.Version, 0, w.now)
			case n == 5:
				held = State{}
				w.cache.Replace(NewTable(), strconv.Itoa(100+step-w.rand.IntN(4)), w.now)
			default:
				w.cache.RejectAheadClaims(w.now, 0)
			}
			if held == want {
				wrongSince = time.Time{}
			} else if wrongSince.IsZero() {
				wrongSince = w.now
			}
			e := w.evidence()
			dated := e.Oldest.Equal(wrongSince) ||
				e.Oldest.IsZero() && (e.AheadSince.Equal(wrongSince) || !e.Earliest.IsZero() && !e.Earliest.After(wrongSince))
			if !dated {
				t.Fatalf("seed %d, step %d: wrong since %v, but oldest %v, earliest %v, ahead since %v", seed, step, wrongSince, e.Oldest, e.Earliest, e.AheadSince)
			}
		}
	}
}

func TestAStaleCacheStaysSoWhenItDropsTheOverdueObject(t *testing.T) {
	drop := func() (s *storage, c *Cache, since time.Time) {
		s = newStorage()
		s.write("a", false)
		c = s.cache()
		s.write("a", false)
		since = s.now
		s.now = s.now.Add(time.Minute)
		c.Put("a", State{}, s.head(), 0, s.now)
		return s, c, since
	}
	oldest := func(s *storage, c *Cache, q Query) time.Time {
		q.Now = s.now
		return c.Evidence(q).Oldest
	}
	s, c, since := drop()
	if got := oldest(s, c, Query{WasStale: true}); !got.Equal(since) {
		t.Errorf("it is behind since %v, want %v", got, since)
	}
	blind := Query{WasStale: true, Reference: Trust{Fault: view.CauseReferenceBlind}}
	if !oldest(s, c, Query{}).IsZero() || !oldest(s, c, blind).IsZero() {
		t.Error("what may be an early deletion is blamed, with no stale verdict to keep or no reference to tell")
	}
	s.write("a", true)
	if !oldest(s, c, Query{WasStale: true}).IsZero() {
		t.Error("it is still behind, though the object is gone")
	}
}
