package mirror

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// Condition is what a witness knows of an informer beyond its contents.
type Condition struct {
	// Cause explains staleness, if there is any. While it is forbidden, watch_failing or never_synced
	// the cache is not fresh either, even if it lacks nothing.
	Cause  view.Cause
	Detail string
	// Blind says that the witness cannot follow the cache, for the reason in Cause.
	Blind bool
	// Hidden takes the cache out of the results.
	Hidden bool
	// Stopped says that the subject no longer tries to list or watch.
	Stopped bool
}

// Cache is one informer, at one stage.
type Cache struct {
	set    *Set
	shadow *shadow.Handle

	// These are guarded by the shadow's lock.
	ledger    *ledger.Cache
	trial     judge.Trial
	condition Condition
	goneSince time.Time
	unserved  bool
}

// Replace gives the whole contents, as listed at version. The cache keeps the table.
func (c *Cache) Replace(contents *ledger.Table, version string, at time.Time) {
	c.shadow.Lock()
	regressed := c.ledger.Replace(contents, version, at)
	c.shadow.Unlock()
	if regressed && c.trial.ID.Stage != view.StageHandled {
		c.set.count(c.shadow.Scope(), func(t *view.Traffic) { t.VersionRegressions++ })
	}
}

// Resume says that a watch continues from version, after a list that the witness did not see.
func (c *Cache) Resume(version string, at time.Time) {
	c.shadow.Lock()
	defer c.shadow.Unlock()
	c.ledger.Resume(version, at)
}

// Put says that an object reached the stage.
func (c *Cache) Put(key string, state ledger.State, size int, at time.Time) {
	c.shadow.Lock()
	c.ledger.Put(key, state, state.Version, size, at)
	c.shadow.Unlock()
	c.set.options.Arrived(c.trial.ID, key, state.Version, at)
}

// Delete says that a deletion reached the stage. Its version may be empty.
func (c *Cache) Delete(key, version string, at time.Time) {
	c.shadow.Lock()
	defer c.shadow.Unlock()
	c.ledger.Put(key, ledger.State{}, version, 0, at)
}

// Progress passes on a bookmark.
func (c *Cache) Progress(version string, at time.Time) {
	c.shadow.Lock()
	defer c.shadow.Unlock()
	c.ledger.Progress(version, at)
}

// Version is the latest version that the cache has been given.
func (c *Cache) Version() string {
	c.shadow.Lock()
	defer c.shadow.Unlock()
	return c.ledger.Position()
}

// SetCondition replaces the condition.
func (c *Cache) SetCondition(condition Condition) {
	c.shadow.Lock()
	defer c.shadow.Unlock()
	c.condition = condition
}

// StaleSince returns when the oldest change that the cache lacks was seen, if the verdict is stale
// and both the witness and the reference can still see.
func (c *Cache) StaleSince() (onset time.Time, confirmedStale bool) {
	c.shadow.Lock()
	defer c.shadow.Unlock()
	if c.condition.Blind || c.condition.Hidden || c.shadow.Trust().Fault != "" {
		return time.Time{}, false
	}
	return c.trial.StaleSince()
}

// Unserved reports whether the resource has been gone for the grace period.
func (c *Cache) Unserved() bool {
	c.shadow.Lock()
	defer c.shadow.Unlock()
	return c.unserved
}

// Close forgets the cache, and stops its shadow unless another needs it.
func (c *Cache) Close() {
	c.set.mu.Lock()
	delete(c.set.caches, c)
	c.set.mu.Unlock()
	c.shadow.Release()
}

func (c *Cache) judge(round judge.Round, limits spec.Limits) (judge.Finding, bool) {
	c.shadow.Lock()
	defer c.shadow.Unlock()
	// An API server that is starting can answer 404 for a moment.
	if c.shadow.Trust().Fault != view.CauseNotServed {
		c.goneSince = time.Time{}
	} else if c.goneSince.IsZero() {
		c.goneSince = round.Now
	}
	c.unserved = !c.goneSince.IsZero() && round.Now.Sub(c.goneSince) >= limits.Grace
	if c.condition.Hidden {
		return judge.Finding{}, false
	}
	c.shadow.SetLimit(limits.MaxStaleness)
	finding := c.trial.Judge(round, limits.Grace, limits.MaxStaleness, c.evidence)
	finding.Dangling = c.unserved && c.trial.ID.Stage != view.StageHandled && finding.Evidence.Blind != view.CauseWitnessDown &&
		(!c.condition.Stopped || c.ledger.Held() > 0)
	return finding, true
}

func (c *Cache) evidence(q ledger.Query) ledger.Evidence {
	e := c.ledger.Evidence(q)
	if c.trial.ID.Stage == view.StageHandled {
		e.Cost = nil // a handler holds nothing
	}
	cause := c.condition.Cause
	if cause != "" || c.condition.Blind {
		e.Detail = c.condition.Detail
	}
	switch {
	case c.condition.Blind && cause == "":
		e.Blind = view.CauseWitnessDown
	case c.condition.Blind:
		e.Blind = cause
	case cause == view.CauseForbidden, cause == view.CauseWatchFailing, cause == view.CauseNeverSynced:
		e.Partial, e.Cause = cause, cause
	case cause != "":
		e.Cause = cause
	case c.trial.ID.Stage == view.StageHandled && e.Cause != view.CauseNeverSynced && e.Cause != view.CauseVersionRegression:
		e.Cause = view.CauseHandlerBlocked // unless its store is behind too, which only the merge can see
	}
	return e
}
