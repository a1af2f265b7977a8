package caches

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// isHandler is true of the stages that follow one event handler, and hold no objects.
func (c *Cache) isHandler() bool {
	return c.checker.ID.Stage == view.StageHandled || c.checker.ID.Stage == view.StageReconciled
}

// PutReconciled is Put or Delete for a change whose reconciles have ended. At the reconciled stage no
// other change has its lag measured, since one that a predicate dropped waited for no reconcile.
func (c *Cache) PutReconciled(key string, state ledger.State, version string, at time.Time) {
	c.shadow.Do(func() {
		c.untimed = false
		c.ledger.Put(key, state, version, 0, at)
		c.untimed = true
	})
	if state.Exists() {
		c.set.env.Arrived(c.checker.ID, key, version, at)
	}
}

// PutDropped is Put or Delete for a change that needed no reconcile.
func (c *Cache) PutDropped(key string, state ledger.State, version string, at time.Time) {
	c.shadow.Do(func() { c.ledger.Put(key, state, version, 0, at) })
}

// Divergent returns up to limit objects that have differed for the grace period, each with the version
// that the subject holds. It returns none while the reference cannot be relied on.
func (c *Cache) Divergent(now time.Time, limit int) (objects map[string]string) {
	grace := c.set.Limits(c.shadow.Scope()).Grace
	c.shadow.DoWithTrust(func(trust ledger.Trust) {
		if trust.Fault == "" && now.Sub(trust.Verified) <= trust.Limit && !c.condition.Unobservable() {
			objects = c.ledger.Divergent(now.Add(-grace), limit)
		}
	})
	return objects
}

// Cost is what the cache holds.
func (c *Cache) Cost() (cost view.Cost) {
	c.shadow.Do(func() { cost = view.Cost{Objects: c.ledger.Held(), Bytes: c.ledger.Bytes()} })
	return cost
}
