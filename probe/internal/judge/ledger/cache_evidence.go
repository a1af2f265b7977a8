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
		t.Resumed = c.resumed && !c.presumed
		// Where the contents are known, they show what a restore cost once storage has caught up.
		t.beyondStorage(c.horizon.check(c.position, q, c.resumed))
	}
	return t.Evidence
}

func (c *Cache) collectUnlisted(t *collector) {
	t.Unlisted = true
	stamp := Stamp{Seen: c.emptySince, Slack: AgeUnknown}
	for key, want := range c.ref.objects.All() {
		if t.query.DoubtAll {
			t.atRisk(key, want, State{}, stamp)
			if len(t.AtRisk) == view.MaxObjects {
				break
			}
			continue
		}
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
	unread := c.unread()
	for key, d := range c.diffs {
		_, isUnread := unread[key]
		switch {
		case d.fleeting:
			if c.passed(d, t.AsOf) {
				d.pending = c.drop(d.pending, len(d.pending))
				d.lead = nil
				c.prune(key, d, true)
			}
		case d.lead != nil:
			c.collectLead(t, key, d.lead)
		case !isUnread:
			c.collectLag(t, key, d)
		}
	}
	c.collectUnread(t, unread)
	t.Regressed = !t.Oldest.IsZero() && t.Oldest.Equal(c.regressedAt)
	t.Receiving = c.lastNews.Sub(t.Oldest) > t.AsOf.Sub(t.Oldest)/2
}

func (c *Cache) collectLead(t *collector, key string, l *lead) {
	if t.Lead.IsZero() || l.since.Before(t.Lead) {
		t.Lead = l.since
	}
	if t.LeaderSince.IsZero() || l.differsSince().Before(t.LeaderSince) {
		t.LeaderSince = l.differsSince()
		t.Leader = Suspect{Key: key, Held: c.held.Get(key)}
	}
	if l.owed != nil {
		t.mayBePending(l.owed.Stamp)
	}
}

func (c *Cache) collectLag(t *collector, key string, d *diff) {
	want, held := c.ref.objects.Get(key), c.held.Get(key)
	holds := held.Exists()
	blamed := c.blamed(d, want, t.query)
	if doubted := len(d.pending) - len(blamed); doubted > 0 {
		t.atRisk(key, want, held, d.oldest(held).Stamp)
		holds = holds && !d.pending[doubted-1].deletion
	}
	if len(blamed) == 0 {
		return
	}
	reason := reasonOf(want, held)
	if c.resumed && !held.Exists() && d.pending[0].Slack == AgeUnknown {
		reason = view.Behind // it changed before we saw the cache, which may or may not hold an older version
	}
	if t.addAs(reason, key, want, held, d.dated(blamed[0], holds).Stamp) {
		t.Overtaken = c.overtaken(d, blamed[0])
		t.NotSent = c.notSent(want, blamed[0])
	}
	if holds {
		t.deletions(blamed)
		t.pending(blamed[min(len(blamed)-1, 2)].Stamp) // a burst is noticed only at its third event
	}
}

// passed reports whether the side that had yet to see a fleeting object never will.
func (c *Cache) passed(d *diff, now time.Time) bool {
	if d.lead != nil {
		return !Newer(d.lead.version, c.ref.position)
	}
	last := d.pending[len(d.pending)-1]
	return Reached(c.position, last.version) || now.Sub(last.Seen) > time.Hour
}
