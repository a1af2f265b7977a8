package caches

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// CachedObject is what the subject holds and lacks of one object, with the limits that apply to it.
type CachedObject struct {
	ledger.ObjectDiff
	Grace time.Duration
	// ExcusedUntil ends the time that the subject has to catch up after an outage, or with an object that was made again.
	ExcusedUntil time.Time
	// MayHaveRecovered is true if an episode that is still open may already be over for the subject.
	MayHaveRecovered bool
}

// CachedObject describes an object by the best informed of the caches that cover it, since the subject may have
// used any. It describes nothing if there is none, or if one of them cannot be followed.
func (s *Set) CachedObject(resource view.Resource, key string) CachedObject {
	namespace, _ := kube.SplitKey(key)
	var best CachedObject
	found := false
	for _, c := range s.all() {
		scope := c.shadow.Scope()
		if scope.GroupResource() != resource || scope.Namespace != "" && scope.Namespace != namespace {
			continue
		}
		cached, covers, unobservable := c.cachedObject(key)
		if unobservable {
			best = CachedObject{}
			break
		}
		if covers && (!found || lacksLess(cached.ObjectDiff, best.ObjectDiff)) {
			best, found = cached, true
		}
	}
	best.MayHaveRecovered = s.mayHaveRecovered()
	return best
}

func (c *Cache) cachedObject(key string) (cached CachedObject, covers, unobservable bool) {
	scope := c.shadow.Scope()
	limits := c.set.Limits(scope)
	cached.Grace = limits.Grace
	c.shadow.DoWithTrust(func(trust ledger.Trust) {
		if c.condition.Hidden {
			return
		}
		unobservable = c.condition.Unobservable()
		cached.ObjectDiff, covers = c.ledger.DiffOf(key)
		mayBeUnused := c.condition.DoubtAll || c.condition.JustClosed
		// What a list beside the watch has shown is known for each object, and is weighed with the write.
		mayHaveCaughtUp := cached.Doubted && c.condition.Habit != view.CauseListBesideWatch
		switch {
		case len(cached.Lacked) == 0:
		case mayHaveCaughtUp || c.condition.isRefilling():
			unobservable = true // it may be better informed than any other cache
		case mayBeUnused:
			covers = false
		}
		// An object that the cache lacks may have been made, or come to match its selectors, only just now.
		unobservable = unobservable || trust.Fault != "" && !cached.Held.Exists()
		if c.restart.isBehind(c.ledger) {
			cached.Grace = 0 // it has gone back in time, which is no ordinary race
		}
		cached.ExcusedUntil = pace.Later(trust.Recovered.Add(limits.MaxStaleness), cached.MadeAgain.Add(cached.Grace))
	})
	// An object that a filtered cache has no word of may simply not match.
	if scope.Selector+scope.FieldSelector != "" && !cached.Held.Exists() && len(cached.Lacked) == 0 {
		covers = false
	}
	return cached, covers, unobservable
}

func lacksLess(a, b ledger.ObjectDiff) bool {
	return len(b.Lacked) > 0 && (len(a.Lacked) == 0 || a.Lacked[0].Seen.After(b.Lacked[0].Seen))
}
