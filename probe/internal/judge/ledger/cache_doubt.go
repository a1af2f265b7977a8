package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Doubt says that the subject may have caught up by a way that the witness cannot confirm, such as a
// list that may or may not have gone into its cache. The changes that it covers are at risk: they are
// not blamed on the subject, and they keep it from being fresh.
type Doubt struct {
	// Version is the latest change that it covers. Where versions do not tell, Until does.
	Version string
	Until   time.Time
	// OnlyGhosts narrows it to objects that are gone.
	OnlyGhosts bool
	// ExceptSkipped leaves out the objects that were given to Recall as skipped.
	ExceptSkipped bool
	// earlierUntil is the Until of an earlier doubt that had no version, and that this one adds to.
	earlierUntil time.Time
}

func (d Doubt) covers(s step) bool {
	if !d.earlierUntil.IsZero() && s.happenedBy(d.earlierUntil) {
		return true
	}
	if order, ordered := Compare(s.version, d.Version); ordered {
		return order <= 0
	}
	return !d.Until.IsZero() && s.happenedBy(d.Until)
}

// happenedBy is true also of a change that the reference saw late, if it may have happened by then.
func (s step) happenedBy(moment time.Time) bool { return !s.earliest().After(moment) }

// SetDoubt replaces the doubt, or adds to it if the new one has a version: a list that the subject may
// have taken says nothing about what it may have caught up on before. Replace and Resume end every doubt.
func (c *Cache) SetDoubt(d Doubt) {
	earlier := c.doubt
	switch {
	case d.Version == "":
	case earlier.Version == "":
		d.earlierUntil = earlier.Until
	default:
		d.earlierUntil = earlier.earlierUntil
		d.Version = advance(earlier.Version, d.Version)
	}
	c.doubt = d
}

// DoubtMatters reports whether the doubt covers a difference, or may yet do so.
func (c *Cache) DoubtMatters(now time.Time) bool {
	if c.ref == nil || !now.After(c.doubt.Until) || c.hasWrongAlternative() {
		return true
	}
	for key, d := range c.diffs {
		if !d.shortLived && (d.ahead != nil || len(c.blamed(d, c.ref.objects.Get(key), Query{})) < len(d.pending)) {
			return true
		}
	}
	// An event that settles a change in doubt is taken back if the subject does not read it.
	return slices.ContainsFunc(c.inFlight.events, func(s sent) bool { return c.doubt.covers(s.lacked) })
}

// blamed returns those of an object's pending changes that the subject lacks even if the doubt is in
// its favour.
func (c *Cache) blamed(d *diff, want State, q Query) queue {
	switch {
	case q.DoubtAll:
		return nil
	case c.doubt.ExceptSkipped && d.skipped:
		return d.pending
	}
	covered := slices.IndexFunc(d.pending, func(s step) bool { return !c.doubt.covers(s) })
	if covered < 0 {
		covered = len(d.pending)
	}
	if c.doubt.OnlyGhosts && want.Exists() {
		// A ghost that is made again later was still a ghost until then.
		for covered > 0 && !d.pending[covered-1].deletion {
			covered--
		}
	}
	if d.pending[:covered].hasDeletion() && !want.Exists() {
		return nil // the subject may have let go of the object, and missed only its brief return
	}
	return d.pending[covered:]
}

// atRisk counts an object that the subject may or may not have wrong.
func (t *collector) atRisk(key string, want, held State, s Stamp) {
	if t.AtRiskSince.IsZero() || s.earliestPossible().Before(t.AtRiskSince) {
		t.AtRiskSince = s.earliestPossible()
	}
	if slices.ContainsFunc(t.AtRisk, func(o view.Object) bool { return o.Key == key }) {
		return
	}
	object := t.object(reasonOf(want, held), key, want, held, s)
	if at, _ := slices.BinarySearchFunc(t.AtRisk, object, OldestFirst); at < view.MaxObjects {
		t.AtRisk = slices.Insert(t.AtRisk, at, object)[:min(len(t.AtRisk)+1, view.MaxObjects)]
	}
}

// Repair takes from a list those objects that the cache has wrong and the list has newer. Unlike
// Replace, it keeps what the watch has delivered since the list was made.
func (c *Cache) Repair(list *Table, version string, at time.Time) {
	made := Doubt{Version: version, Until: at}
	for key, d := range c.diffs {
		listed := list.Get(key)
		if d.ahead != nil || listed == c.held.Get(key) || len(d.pending) == 0 || !made.covers(d.pending[0]) {
			continue
		}
		c.held.Put(key, listed, 0)
		c.witnessed(key, listed, cmp.Or(listed.Version, version), at)
	}
}

// Rewatch takes the start of a watch that sends every object again, and no earlier deletion.
// It starts from the present of storage, even if a restore has taken that back.
func (c *Cache) Rewatch(at time.Time) {
	c.rewatchedAt = at
	c.position = ""
	c.horizon = horizon{}
	if c.held != nil {
		c.held.newRound()
	}
}

// wasGoneAtRewatch reports whether the last such watch has sent its first events, and left out an object that the cache holds.
func (c *Cache) wasGoneAtRewatch(key string) bool {
	return !c.rewatchedAt.IsZero() && c.position != "" && c.held.isUnwritten(key)
}
