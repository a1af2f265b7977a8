package ledger

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Evidence sums up the cache. Its cost grows with the objects that differ, not with those that agree.
func (c *Cache) Evidence(q Query) Evidence {
	t := newCollector(q)
	t.Listed = c.listedAt
	t.LastNews = c.lastNews
	if c.held != nil && !c.resumed {
		t.Cost = &view.Cost{Objects: c.held.Len(), Bytes: c.held.Bytes()}
	}
	switch {
	case c.ref == nil:
		t.Starting = true
	case c.held == nil:
		c.collectUnlisted(t)
	default:
		c.collectDiffs(t)
		t.Resumed = c.resumed
		// Where the contents are known, they show what a restore cost once storage has caught up.
		t.beyondStorage(c.horizon.check(c.position, q, c.resumed))
	}
	return t.Evidence
}

func (c *Cache) collectUnlisted(t *collector) {
	t.Unlisted = true
	stamp := Stamp{Seen: c.emptySince, Slack: AgeUnknown}
	for key, want := range c.ref.objects.All() {
		t.add(key, want, State{}, stamp)
		if !t.query.Keys && len(t.Objects) == view.MaxObjects {
			t.Divergent[view.Missing] = c.ref.objects.Len()
			break
		}
		if t.Divergent[view.Missing] == 0 {
			break // all are of one age, and within the grace period
		}
	}
}

func (c *Cache) collectDiffs(t *collector) {
	var oldestVersion string
	for key, d := range c.diffs {
		if d.fleeting {
			if c.passed(d, t.AsOf) {
				d.pending = c.drop(d.pending, len(d.pending))
				d.lead = nil
				c.prune(key, d, true)
			}
			continue
		}
		held := c.held.Get(key)
		if d.lead != nil {
			if t.Lead.IsZero() || d.lead.since.Before(t.Lead) {
				t.Lead = d.lead.since
				t.Leader = Suspect{Key: key, Held: held}
			}
			if d.lead.owed != nil {
				t.mayBePending(d.lead.owed.Stamp)
			}
			continue
		}
		if t.add(key, c.ref.objects.Get(key), held, d.oldest(held).Stamp) {
			oldestVersion = d.pending[0].version
		}
		if held.Exists() {
			t.deletions(d.pending)
			t.pending(d.pending[min(len(d.pending)-1, 2)].Stamp) // a burst is noticed only at its third event
		}
	}
	t.Regressed = !t.Oldest.IsZero() && t.Oldest.Equal(c.regressedAt)
	t.Overtaken = Reached(c.position, oldestVersion)
	t.Receiving = c.lastNews.Sub(t.Oldest) > t.AsOf.Sub(t.Oldest)/2
}

// passed reports whether the side that had yet to see a fleeting object never will.
func (c *Cache) passed(d *diff, now time.Time) bool {
	if d.lead != nil {
		return !Newer(d.lead.version, c.ref.position)
	}
	last := d.pending[len(d.pending)-1]
	return Reached(c.position, last.version) || now.Sub(last.Seen) > time.Hour
}
