package caches

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// Gap is what the subject holds and lacks of one object, with the limits that apply to it.
type Gap struct {
	ledger.Gap
	Grace time.Duration
	// ExcusedUntil ends the time that the subject has to catch up after an outage.
	ExcusedUntil time.Time
	// MayHaveRecovered is true if an episode that is still open may already be over for the subject.
	MayHaveRecovered bool
}

// Gap describes an object by the best informed of the caches that cover it, since the subject may have
// used any. It describes nothing if there is none, or if one of them cannot be followed.
func (s *Set) Gap(resource view.Resource, key string) Gap {
	namespace, _ := kube.SplitKey(key)
	var best Gap
	found := false
	for _, c := range s.all() {
		scope := c.shadow.Scope()
		if scope.GroupResource() != resource || scope.Namespace != "" && scope.Namespace != namespace {
			continue
		}
		gap, covers, blind := c.gap(key)
		if blind {
			return Gap{}
		}
		if covers && (!found || lacksLess(gap.Gap, best.Gap)) {
			best, found = gap, true
		}
	}
	best.MayHaveRecovered = s.mayHaveRecovered()
	return best
}

func (c *Cache) gap(key string) (gap Gap, covers, blind bool) {
	scope := c.shadow.Scope()
	limits := c.set.Limits(scope)
	gap.Grace = limits.Grace
	c.shadow.DoWithTrust(func(trust ledger.Trust) {
		if c.condition.Hidden {
			return
		}
		blind = c.condition.Blind()
		gap.Gap, covers = c.ledger.Gap(key)
		mayBeUnused := c.condition.DoubtAll || c.condition.JustClosed
		// What a list beside the watch has shown is known for each object, and is weighed with the write.
		mayHaveCaughtUp := gap.Doubted && c.condition.Habit != view.CauseListBesideWatch
		mayBeRefilled := c.condition.Refill != nil && c.condition.Refill.HasBegun()
		if len(gap.Lacked) > 0 && (mayBeUnused || mayHaveCaughtUp || mayBeRefilled) {
			covers = false
		}
		if c.restart.isBehind(c.ledger) {
			gap.Grace = 0 // it has gone back in time, which is no ordinary race
		}
		gap.ExcusedUntil = trust.Recovered.Add(limits.MaxStaleness)
	})
	// An object that a filtered cache has no word of may simply not match.
	if scope.Selector+scope.FieldSelector != "" && !gap.Held.Exists() && len(gap.Lacked) == 0 {
		covers = false
	}
	return gap, covers, blind
}

func lacksLess(a, b ledger.Gap) bool {
	return len(b.Lacked) > 0 && (len(a.Lacked) == 0 || a.Lacked[0].Seen.After(b.Lacked[0].Seen))
}
