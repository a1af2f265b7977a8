package ledger

import (
	"strconv"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// droppedWhenBehind makes a cache that lacks an update from second 1, and loses the object at second 10
// in a list that is ahead of the reference.
func droppedWhenBehind(s *scene) *Cache {
	c := s.cache(5)
	s.update("a", 11, 1)
	c.Replace(NewTable(), "12", at(10))
	return c
}

func TestDroppingAnOutdatedObjectKeepsItsAge(t *testing.T) {
	s := newScene()
	c := droppedWhenBehind(s)
	s.expect(t, c.Evidence, 10.5, view.Fresh, "")
	s.expect(t, c.Evidence, 11.5, view.Unknown, view.CauseAgeUnknown)
	s.ref.Advance("12")
	c.Overrule(at(11))
	s.expect(t, c.Evidence, 12, view.Stale, view.CauseEventLost)
}

func TestEarlyDeletionOfAnOutdatedObjectIsNotBlamed(t *testing.T) {
	s := newScene()
	c := droppedWhenBehind(s)
	s.expect(t, c.Evidence, 12, view.Unknown, view.CauseAgeUnknown)
	s.ref.Event("a", State{}, "12", Stamp{Seen: at(12)})
	s.expect(t, c.Evidence, 12, view.Fresh, "")
	s.expect(t, c.Evidence, 60, view.Fresh, "")
}

func TestAbsenceThatWasRightEndsTheOldAge(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	s.update("a", 11, 1)
	c.Replace(NewTable(), "14", at(10))
	s.ref.Event("a", State{}, "12", Stamp{Seen: at(11)})
	s.ref.Event("a", State{Version: "13", UID: 2}, "13", Stamp{Seen: at(12)})
	s.expect(t, c.Evidence, 13, view.Fresh, "")
}

func TestUpdateOfADroppedObjectDoesNotRestartItsClock(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	c.Put("a", State{}, "5", 0, at(1))
	s.update("a", 11, 3)
	s.expect(t, c.Evidence, 10.5, view.Unknown, view.CauseAgeUnknown)
	s.expect(t, c.Evidence, 11.5, view.Stale, view.CauseEventLost)
}

func TestDeletionThatTheReferenceMissedEndsTheOldAge(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	s.update("a", 11, 1)
	s.list(13, 8, map[string]State{"a": {Version: "13", UID: 2}})
	c.Put("a", State{}, "12", 0, at(9))
	s.expect(t, c.Evidence, 12, view.Unknown, view.CauseAgeUnknown)
}

// A store that loses updates and drops objects is never dated later than it went wrong, unless a lead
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
				w.cache.Overrule(w.now)
			}
			if held == want {
				wrongSince = time.Time{}
			} else if wrongSince.IsZero() {
				wrongSince = w.now
			}
			e := w.evidence()
			dated := e.Oldest.Equal(wrongSince) ||
				e.Oldest.IsZero() && (e.Lead.Equal(wrongSince) || !e.Earliest.IsZero() && !e.Earliest.After(wrongSince))
			if !dated {
				t.Fatalf("seed %d, step %d: wrong since %v, but oldest %v, earliest %v, lead %v", seed, step, wrongSince, e.Oldest, e.Earliest, e.Lead)
			}
		}
	}
}
