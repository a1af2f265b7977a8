package judge

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

const limit = 10 * time.Second

func epoch() time.Time { return time.Unix(1_700_000_000, 0) }

func at(seconds float64) time.Time { return epoch().Add(time.Duration(seconds * float64(time.Second))) }

func object(version int) ledger.State { return ledger.State{Version: strconv.Itoa(version), UID: 1} }

// scene is a reference that has listed the object "a" at version 5, at time 0 and version 10.
type scene struct {
	ref  *ledger.Reference
	lags []view.Lag
}

func newScene() *scene {
	s := &scene{ref: ledger.NewReference()}
	s.list(10, 0, map[string]ledger.State{"a": object(5)})
	return s
}

func (s *scene) lag(lag view.Lag) { s.lags = append(s.lags, lag) }

func (s *scene) list(version int, seconds float64, objects map[string]ledger.State) {
	stamp := ledger.Stamp{Seen: at(seconds), Slack: ledger.AgeUnknown}
	s.ref.BeginList()
	for key, state := range objects {
		s.ref.Item(key, state, stamp)
	}
	s.ref.EndList(strconv.Itoa(version), stamp)
}

func (s *scene) update(key string, version int, seconds float64) {
	s.ref.Event(key, object(version), strconv.Itoa(version), ledger.Stamp{Seen: at(seconds)})
}

// cache makes a cache that has listed "a" at the given version.
func (s *scene) cache(version int) *ledger.Cache {
	c, table := ledger.NewCache(s.lag), ledger.NewTable()
	table.Put("a", object(version), 100)
	s.ref.Follow(c, at(0))
	c.Replace(table, "10", at(0))
	return c
}

// ruling judges with a reference that was just verified and a difference that was just confirmed.
func (s *scene) ruling(evidence func(ledger.Query) ledger.Evidence, seconds float64) Ruling {
	now := at(seconds)
	q := ledger.Query{Now: now, Grace: time.Second, Reference: ledger.Trust{Verified: now, Head: s.ref.Position(), Limit: limit}}
	o := Observation{Grace: q.Grace, Limit: limit, Evidence: evidence(q), Reference: q.Reference}
	return Decide(&Case{Observation: o, Round: Round{Now: now}, Confirmed: now})
}

func (s *scene) expect(t *testing.T, evidence func(ledger.Query) ledger.Evidence, seconds float64, verdict view.Verdict, cause view.Cause) {
	t.Helper()
	if got := s.ruling(evidence, seconds); got.Verdict != verdict || got.Cause != cause {
		t.Fatalf("at %v s: %+v, want %s (%s)", seconds, got, verdict, cause)
	}
}

func TestHotObjectReadsItsDelay(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	for i := range 1000 {
		now := float64(i) / 10
		s.update("a", 11+i, now)
		if i >= 20 {
			c.Put("a", object(11+i-20), strconv.Itoa(11+i-20), 0, at(now))
		}
		if e := c.Evidence(ledger.Query{Now: at(now)}); e.Age() > 2*time.Second {
			t.Fatalf("staleness %v at %v s", e.Age(), now)
		}
	}
	off := func(l view.Lag) bool { return (l.Duration - 2*time.Second).Abs() > time.Millisecond }
	if len(s.lags) != 980 || slices.ContainsFunc(s.lags, off) {
		t.Fatalf("%d lags, want 980 of 2 s: %v", len(s.lags), s.lags[:3])
	}
}

func TestWitnessAheadIsNoLagUntilItStays(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	c.Put("a", object(11), "11", 0, at(1))
	s.expect(t, c.Evidence, 2, view.Fresh, "")
	s.expect(t, c.Evidence, 30, view.Unknown, view.CauseReferenceBehind)
	s.update("a", 11, 31)
	s.expect(t, c.Evidence, 31, view.Fresh, "")
	if want := []view.Lag{{Count: 1}}; !slices.Equal(s.lags, want) {
		t.Fatalf("lags %v, want %v", s.lags, want)
	}
}

func TestDifferenceAtStartHasUnknownAge(t *testing.T) {
	s := newScene()
	c := s.cache(4)
	s.expect(t, c.Evidence, 1, view.Unknown, view.CauseAgeUnknown)
	again := ledger.NewTable()
	again.Put("a", object(4), 0)
	c.Replace(again, "10", at(9))
	s.expect(t, c.Evidence, 11, view.Stale, view.CauseEventLost)
}

func TestPossibleLatenessEndsFreshnessEarlyAndBlamesNoSooner(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	s.ref.Event("a", object(11), "11", ledger.Stamp{Seen: at(5), MaybeLateBy: 3 * time.Second})
	s.expect(t, c.Evidence, 12, view.Fresh, "")
	s.expect(t, c.Evidence, 13, view.Unknown, view.CauseAgeUnknown)
	s.expect(t, c.Evidence, 16, view.Stale, view.CauseWatchSilent)
	c.Put("a", object(11), "11", 0, at(17))
	if want := []view.Lag{{Duration: 12 * time.Second, Count: 1}}; !slices.Equal(s.lags, want) {
		t.Fatalf("lags %v, want %v", s.lags, want)
	}
}

func TestCausesOfStaleness(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	s.update("a", 11, 1)
	s.update("b", 12, 2)
	s.update("c", 13, 3)
	s.expect(t, c.Evidence, 11, view.Fresh, "")
	s.expect(t, c.Evidence, 12, view.Stale, view.CauseWatchSilent)
	c.Put("a", object(11), "11", 0, at(15))
	s.expect(t, c.Evidence, 15, view.Stale, view.CauseLagging)
	c.Put("c", object(13), "13", 0, at(16))
	s.expect(t, c.Evidence, 16, view.Stale, view.CauseEventLost)
}

func TestUnsyncedCacheLacksEverything(t *testing.T) {
	s := newScene()
	c := ledger.NewCache(s.lag)
	s.ref.Follow(c, at(0))
	s.expect(t, c.Evidence, 5, view.Unknown, view.CauseStarting)
	s.expect(t, c.Evidence, 11, view.Stale, view.CauseNeverSynced)
}

func TestResumedCacheIsNeverFresh(t *testing.T) {
	s := newScene()
	c := ledger.NewCache(s.lag)
	c.Resume("12", at(0))
	s.ref.Follow(c, at(0))
	s.update("a", 12, 0) // the subject had this before we were there
	s.expect(t, c.Evidence, 20, view.Unknown, view.CauseResumed)
	s.update("a", 13, 21)
	s.expect(t, c.Evidence, 32, view.Stale, view.CauseWatchSilent)
}

func TestPositionBeyondStorageIsStale(t *testing.T) {
	s := newScene()
	c := ledger.NewCache(s.lag)
	s.ref.Follow(c, at(0))
	c.Resume("500", at(0))
	s.expect(t, c.Evidence, 1, view.Unknown, view.CauseResumed)
	s.expect(t, c.Evidence, 1.5, view.Unknown, view.CauseResumed)
	s.expect(t, c.Evidence, 2, view.Unknown, view.CauseResumed)
	s.expect(t, c.Evidence, 13, view.Stale, view.CauseVersionRegression)
}

func TestRestoreMakesNewerObjectsWrong(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	s.update("a", 20, 1)
	c.Put("a", object(20), "20", 0, at(1))
	s.list(10, 2, map[string]ledger.State{"a": object(5)})
	if e := c.Evidence(ledger.Query{Now: at(20)}); e.Divergent[view.Outdated] != 1 || !e.AheadSince.IsZero() {
		t.Fatalf("%+v", e)
	}
	if !c.Replace(ledger.NewTable(), "10", at(21)) {
		t.Fatal("a list from before the cache's position is a regression")
	}
}

func TestAbandonedListLeavesNoMarks(t *testing.T) {
	s := newScene()
	s.ref.BeginList()
	s.ref.Item("b", object(11), ledger.Stamp{})
	s.list(12, 1, map[string]ledger.State{"c": object(12)})
	if got := s.ref.Objects(); got.Len() != 1 || got.Get("c") != object(12) {
		t.Fatalf("%d objects are left", got.Len())
	}
}

func TestOutageGivesTheSubjectTime(t *testing.T) {
	c := &Case{Round: Round{Now: at(100)}, Confirmed: at(100), Observation: Observation{
		Reference: ledger.Trust{Verified: at(100), Recovered: at(95), Limit: limit},
		Evidence:  ledger.Evidence{AsOf: at(100), Oldest: at(0)}, Limit: limit,
	}}
	if got := Decide(c); got.Cause != view.CauseRecovering {
		t.Fatalf("%+v", got)
	}
}

func TestWatermarkIgnoresBookmarksAndOurOwnDelay(t *testing.T) {
	s := newScene()
	w := ledger.NewWatermark(s.lag)
	s.ref.Follow(w, at(0))
	s.ref.Advance("900")
	w.Read("5", at(50))
	s.expect(t, w.Evidence, 50, view.Fresh, "")
	s.update("a", 901, 51)
	w.Read("5", at(60))
	s.expect(t, w.Evidence, 65, view.Fresh, "") // 9 s old when last read
	s.expect(t, w.Evidence, 71, view.Unknown, view.CauseWitnessDown)
	w.Read("5", at(72))
	s.expect(t, w.Evidence, 72, view.Stale, view.CauseWatchSilent)
	w.Read("901", at(74))
	if want := []view.Lag{{Duration: 22 * time.Second, Count: 1}}; !slices.Equal(s.lags, want) {
		t.Fatalf("lags %v, want %v", s.lags, want)
	}
}

func TestWatermarkAfterRestore(t *testing.T) {
	s := newScene()
	w := ledger.NewWatermark(s.lag)
	s.ref.Follow(w, at(0))
	read := func(level string, seconds float64, verdict view.Verdict, cause view.Cause) {
		t.Helper()
		w.Read(level, at(seconds))
		s.expect(t, w.Evidence, seconds, verdict, cause)
	}
	s.update("a", 500, 0)
	read("500", 1, view.Fresh, "")
	read("500", 1.5, view.Fresh, "")
	s.list(10, 2, map[string]ledger.State{"a": object(5)})
	read("500", 3, view.Unknown, view.CauseAgeUnknown)
	read("500", 14, view.Stale, view.CauseVersionRegression)
	read("10", 15, view.Fresh, "")
}

func TestOlderListIsNamedAsTheCause(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	c.Replace(ledger.NewTable(), "4", at(1))
	s.expect(t, c.Evidence, 12, view.Stale, view.CauseVersionRegression)
}

// droppedWhenBehind makes a cache that lacks an update from second 1, and loses the object at second 10
// in a list that is ahead of the reference.
func droppedWhenBehind(s *scene) *ledger.Cache {
	c := s.cache(5)
	s.update("a", 11, 1)
	c.Replace(ledger.NewTable(), "12", at(10))
	return c
}

func TestDroppingAnOutdatedObjectKeepsItsAge(t *testing.T) {
	s := newScene()
	c := droppedWhenBehind(s)
	s.expect(t, c.Evidence, 10.5, view.Fresh, "")
	s.expect(t, c.Evidence, 11.5, view.Unknown, view.CauseAgeUnknown)
	s.ref.Advance("12")
	c.RejectAheadClaims(at(11), 0)
	s.expect(t, c.Evidence, 12, view.Stale, view.CauseEventLost)
}

func TestADroppedObjectGetsNoSecondGracePeriod(t *testing.T) {
	const grace = 5 * time.Second
	for name, test := range map[string]struct {
		changedAt float64 // 0 if the cache lacked nothing
		want      bool
	}{
		"behind for longer than the grace period": {1, true},
		"behind for less":                         {9, false},
		"up to date":                              {0, false},
	} {
		s := newScene()
		c := s.cache(5)
		if test.changedAt > 0 {
			s.update("a", 11, test.changedAt)
		}
		c.Put("b", object(12), "12", 0, at(9)) // an older claim to be ahead must not be read in its place
		c.Put("a", ledger.State{}, "", 0, at(10))
		now := at(10.5)
		o := Observation{Grace: grace, Limit: limit, Evidence: c.Evidence(ledger.Query{Now: now})}
		reads := new(Checker).shouldRead(&Case{Observation: o, Round: Round{Now: now}, Confirmed: now})
		if reads != test.want || reads && o.Evidence.LongestAhead.Key != "a" {
			t.Errorf("%s: a read of %q is due: %t", name, o.Evidence.LongestAhead.Key, reads)
		}
		c.RejectAheadClaims(now, grace)
		if e := c.Evidence(ledger.Query{Now: now}); e.Oldest.Equal(at(1)) != test.want {
			t.Errorf("%s: after the read, it is behind since %v", name, e.Oldest)
		}
	}
}

func TestEarlyDeletionOfAnOutdatedObjectIsNotBlamed(t *testing.T) {
	s := newScene()
	c := droppedWhenBehind(s)
	s.expect(t, c.Evidence, 12, view.Unknown, view.CauseAgeUnknown)
	s.ref.Event("a", ledger.State{}, "12", ledger.Stamp{Seen: at(12)})
	s.expect(t, c.Evidence, 12, view.Fresh, "")
	s.expect(t, c.Evidence, 60, view.Fresh, "")
}

func TestAbsenceThatWasRightEndsTheOldAge(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	s.update("a", 11, 1)
	c.Replace(ledger.NewTable(), "14", at(10))
	s.ref.Event("a", ledger.State{}, "12", ledger.Stamp{Seen: at(11)})
	s.ref.Event("a", ledger.State{Version: "13", UID: 2}, "13", ledger.Stamp{Seen: at(12)})
	s.expect(t, c.Evidence, 13, view.Fresh, "")
}

func TestUpdateOfADroppedObjectDoesNotRestartItsClock(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	c.Put("a", ledger.State{}, "5", 0, at(1))
	s.update("a", 11, 3)
	s.expect(t, c.Evidence, 10.5, view.Unknown, view.CauseAgeUnknown)
	s.expect(t, c.Evidence, 11.5, view.Stale, view.CauseEventLost)
}

func TestDeletionThatTheReferenceMissedEndsTheOldAge(t *testing.T) {
	s := newScene()
	c := s.cache(5)
	s.update("a", 11, 1)
	s.list(13, 8, map[string]ledger.State{"a": {Version: "13", UID: 2}})
	c.Put("a", ledger.State{}, "12", 0, at(9))
	s.expect(t, c.Evidence, 12, view.Unknown, view.CauseAgeUnknown)
}
