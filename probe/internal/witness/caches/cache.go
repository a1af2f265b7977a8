package caches

import (
	"cmp"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// Condition is what a witness knows of an informer beyond its contents.
type Condition struct {
	judge.Facts
	// Hidden takes the cache out of the results.
	Hidden bool
	// DoubtAll says that the subject may no longer need the cache, so nothing that it lacks is blamed.
	DoubtAll bool
	// JustClosed says that it is too soon to tell. That delays no verdict, but no write is blamed on the cache.
	JustClosed bool
	// MayBeEmptySince, if set, is since when a new process may have had an empty cache in place of this one.
	MayBeEmptySince time.Time
	// Incomplete says that the subject may hold objects that the witness does not know of.
	Incomplete bool
	// Refill, if set, is a list that may replace the contents before the witness can tell that it has.
	// Once it has begun, no write is blamed on the cache.
	Refill Refill
}

// Refill is a list under way. It must be comparable.
type Refill interface {
	// HasBegun reports whether the subject has been sent any of it.
	HasBegun() bool
}

func (c *Condition) isRefilling() bool { return c.Refill != nil && c.Refill.HasBegun() }

// Cache is one informer, at one stage.
type Cache struct {
	set     *Set
	shadow  *shadow.Handle
	checker *judge.Checker

	// These are used only within the shadow's Do.
	ledger    *ledger.Cache
	condition Condition
	progress  progress
	restart   restartState
	goneSince time.Time
	unserved  bool
	untimed   bool // what reaches the stage now has no lag to measure
}

// Replace gives the whole contents, as listed at version. The cache keeps the table.
func (c *Cache) Replace(contents *ledger.Table, version string, at time.Time) {
	c.takeList(version, func() bool { return c.ledger.Replace(contents, version, at) })
}

// Merge is Replace for a subject that keeps its own version of an object where that is later than the list's.
func (c *Cache) Merge(contents *ledger.Table, version string, at time.Time) {
	c.takeList(version, func() bool { return c.ledger.Merge(contents, version, at) })
}

func (c *Cache) takeList(version string, take func() (regressed bool)) {
	regressed := false
	c.shadow.Do(func() {
		regressed = take()
		c.restart.noteList(version)
	})
	if regressed && !c.isHandler() {
		c.set.count(c.shadow.Scope(), view.FindingRegressions)
	}
}

// Resume says that a watch continues from version, after a list that the witness did not see.
func (c *Cache) Resume(version string, at time.Time) {
	c.shadow.Do(func() { c.ledger.Resume(version, at) })
}

// Presume is Resume for a cache that is known to have been right up to version.
func (c *Cache) Presume(version string, at time.Time) {
	c.shadow.Do(func() { c.ledger.Presume(version, at) })
}

// Repair says that the subject refilled the cache from a list, while its watch went on.
func (c *Cache) Repair(list *ledger.Table, version string, at time.Time) {
	c.shadow.Do(func() { c.ledger.Repair(list, version, at) })
}

// MayHaveTaken says that the subject may have refilled the cache from a list, while its watch went on.
func (c *Cache) MayHaveTaken(list *ledger.Table, version string, outOfDate bool, at time.Time) {
	c.shadow.Do(func() { c.ledger.MayHaveTaken(list, version, outOfDate, at) })
}

// Rewatch says that a watch began that sends every object again, and no earlier deletion.
func (c *Cache) Rewatch(at time.Time) {
	c.shadow.Do(func() { c.ledger.Rewatch(at) })
}

// TakeBackUnread says that the subject closed a watch without reading what it was stuck on.
func (c *Cache) TakeBackUnread() { c.shadow.Do(c.ledger.TakeBackUnread) }

// TakeBackSome says that the subject closed a watch at one of the events that it is not known to have read.
func (c *Cache) TakeBackSome() { c.shadow.Do(c.ledger.TakeBackSome) }

// MayHaveRead says that the subject closed a watch that it was stuck on, and may have read the rest first.
func (c *Cache) MayHaveRead() { c.shadow.Do(c.ledger.MayHaveRead) }

// SetDoubt says which changes the subject may have without our knowing.
func (c *Cache) SetDoubt(doubt ledger.Doubt) {
	c.shadow.Do(func() { c.ledger.SetDoubt(doubt) })
}

// DropIdleDoubt ends the doubt if it covers nothing that the reference has or may yet learn, and reports whether it did.
func (c *Cache) DropIdleDoubt() (dropped bool) {
	c.shadow.DoWithTrust(func(trust ledger.Trust) {
		dropped = trust.Fault == "" && !c.ledger.DoubtMatters(trust.Verified)
		if dropped {
			c.ledger.SetDoubt(ledger.Doubt{})
		}
	})
	return dropped
}

// SetRead says up to when the subject has read what it was sent, and whether it is stuck there.
func (c *Cache) SetRead(before time.Time, stuck bool) {
	c.shadow.Do(func() { c.ledger.SetRead(before, stuck) })
}

// Recall takes the notes of a Copy whose contents Replace has just restored.
func (c *Cache) Recall(notes ledger.Notes) {
	c.shadow.Do(func() { c.ledger.Recall(notes) })
}

// Copy returns the contents, their version and the notes on them. The
// contents are nil if they are not known, or are too many.
func (c *Cache) Copy(maxObjects int) (contents *ledger.Table, version string, notes ledger.Notes) {
	c.shadow.Do(func() {
		if held := c.ledger.Contents(); held != nil && held.Len() <= maxObjects {
			contents = ledger.CopyOf(held)
			version = c.ledger.Position()
			notes = c.ledger.Notes()
		}
	})
	return contents, version, notes
}

// Put says that an object reached the stage.
func (c *Cache) Put(key string, state ledger.State, size int, at time.Time) {
	c.shadow.Do(func() {
		c.ledger.Put(key, state, state.Version, size, at)
		c.progress.lastEvent = state.Version
	})
	c.set.env.Arrived(c.checker.ID, key, state.Version, at)
}

// Delete says that a deletion reached the stage. Its version may be empty.
func (c *Cache) Delete(key, version string, at time.Time) {
	c.shadow.Do(func() {
		c.ledger.Put(key, ledger.State{}, version, 0, at)
		c.progress.lastEvent = version
	})
	c.set.env.Arrived(c.checker.ID, key, version, at)
}

// Progress passes on a bookmark.
func (c *Cache) Progress(version string, at time.Time) {
	c.shadow.Do(func() { c.ledger.Progress(version, at) })
}

// SetCondition replaces the condition.
func (c *Cache) SetCondition(condition Condition) {
	c.shadow.Do(func() { c.condition = condition })
	c.set.setRefill(c, condition.Refill)
}

// StaleSince returns when the oldest change that the cache lacks was seen, if the verdict is stale
// and both the witness and the reference can still see.
func (c *Cache) StaleSince() (onset time.Time, confirmedStale bool) {
	inSight := false
	c.shadow.DoWithTrust(func(trust ledger.Trust) {
		inSight = !c.condition.Unobservable() && !c.condition.Hidden && trust.Fault == ""
	})
	if !inSight {
		return time.Time{}, false
	}
	return c.checker.StaleSince()
}

// Differs reports whether the cache has any object otherwise than the reference does.
func (c *Cache) Differs() (differs bool) {
	c.shadow.Do(func() { differs = c.ledger.Differs() })
	return differs
}

// Differences returns the state in which the cache holds each object that differs from the reference.
func (c *Cache) Differences() (held map[string]ledger.State) {
	c.shadow.Do(func() { held = c.ledger.Differences() })
	return held
}

// Unserved reports whether the resource has been gone for the grace period.
func (c *Cache) Unserved() (unserved bool) {
	c.shadow.Do(func() { unserved = c.unserved })
	return unserved
}

// Close forgets the cache, and stops its shadow unless another needs it.
func (c *Cache) Close() {
	c.rememberProgress()
	c.set.remove(c)
	c.set.setRefill(c, nil)
	c.shadow.Release()
}

// observe also reports whether the informer still lists, watches or holds what is no longer served.
func (c *Cache) observe(round judge.Round, limits spec.Limits) (o judge.Observation, shown, dangling bool) {
	isHandler := c.isHandler()
	limit := limits.MaxStaleness
	if c.checker.ID.Stage == view.StageReconciled {
		limit = limits.MaxReconcileLag
	}
	c.shadow.SetLimit(limits.MaxStaleness)
	c.countRestartRegression()
	_, wasStale := c.checker.StaleSince()
	o = c.checker.Observe(round, limits.Grace, limit, func(q ledger.Query) (ledger.Evidence, judge.Facts) {
		// An API server that is starting can answer 404 for a moment.
		if q.Reference.Fault != view.CauseNotServed {
			c.goneSince = time.Time{}
		} else if c.goneSince.IsZero() {
			c.goneSince = q.Now
		}
		c.unserved = !c.goneSince.IsZero() && q.Now.Sub(c.goneSince) >= limits.Grace
		if c.condition.Hidden {
			return ledger.Evidence{}, judge.Facts{}
		}
		shown = true
		dangling = c.unserved && !isHandler && !c.condition.WitnessDown && (!c.condition.Stopped || c.ledger.Held() > 0)
		q.DoubtAll = c.condition.DoubtAll
		q.WasStale = wasStale
		evidence := c.ledger.Evidence(q)
		evidence.Resumed = evidence.Resumed || c.condition.Incomplete
		if since := c.condition.MayBeEmptySince; !since.IsZero() && (evidence.AtRiskSince.IsZero() || since.Before(evidence.AtRiskSince)) {
			evidence.AtRiskSince = since
		}
		facts := c.condition.Facts
		facts.Refilling = c.condition.isRefilling()
		if !evidence.AtRiskSince.IsZero() {
			facts.Habit = cmp.Or(facts.Habit, view.CauseInformerClosed) // as after MayHaveRead
		}
		return evidence, facts
	})
	if isHandler {
		o.Evidence.Cost = nil // a handler holds nothing
	}
	return o, shown, dangling
}
