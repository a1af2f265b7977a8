package ledger

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Evidence sums up the cache. Its cost grows with the objects that differ, not with those that agree.
func (c *Cache) Evidence(q Query) Evidence {
	t := newCollector(q)
	t.Listed = c.listedAt
	t.LastReceived = c.lastReceived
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

// collectUnlisted describes a cache that lacks every object, all since the same moment.
func (c *Cache) collectUnlisted(t *collector) {
	t.Unlisted = true
	stamp := Stamp{Seen: c.emptySince, Slack: AgeUnknown}
	for _, key := range c.sampleKeys() {
		if t.query.DoubtAll {
			t.atRisk(key, c.ref.objects.Get(key), State{}, stamp)
		} else {
			t.add(key, c.ref.objects.Get(key), State{}, stamp)
		}
	}
	if t.Divergent[view.Missing] == 0 {
		return // they are in doubt, or within the grace period
	}
	t.Divergent[view.Missing] = c.ref.objects.Len()
	if keys := t.Keys; keys != nil {
		for key := range c.ref.objects.All() {
			keys[key] = view.Missing
		}
	}
}

// sampleKeys returns the reference's first keys. They are kept, since to find them takes a pass over all.
func (c *Cache) sampleKeys() []string {
	if c.sample == nil {
		for key := range c.ref.objects.All() {
			c.sample = keepFirst(c.sample, key, view.MaxObjects)
		}
	}
	return c.sample
}

// updateSample follows a creation or a deletion in the reference.
func (c *Cache) updateSample(change Change) {
	switch {
	case c.sample == nil:
	case !change.From.Exists():
		c.sample = keepFirst(c.sample, change.Key, view.MaxObjects)
	case !change.To.Exists() && slices.Contains(c.sample, change.Key):
		c.sample = nil
	}
}

func (c *Cache) collectDiffs(t *collector) {
	unread := c.unread(t.query.WasStale)
	for key, d := range c.diffs {
		_, isUnread := unread[key]
		switch {
		case d.shortLived:
			if c.passed(d, t.AsOf) {
				d.pending = c.drop(d.pending, len(d.pending))
				d.ahead = nil
				c.prune(key, d, true)
			}
		case d.ahead != nil:
			c.collectAhead(t, key, d)
		case !isUnread:
			c.collectLag(t, key, d, true)
		}
	}
	c.collectUnread(t, unread)
	c.collectAlternatives(t)
	t.Regressed = !t.Oldest.IsZero() && t.Oldest.Equal(c.regressedAt)
	t.Receiving = c.lastReceived.Sub(t.Oldest) > t.AsOf.Sub(t.Oldest)/2
}

func (c *Cache) collectAhead(t *collector, key string, d *diff) {
	claim, held := d.ahead, c.held.Get(key)
	if t.AheadSince.IsZero() || claim.since.Before(t.AheadSince) {
		t.AheadSince = claim.since
	}
	order := claim.differsSince().Compare(t.LongestAheadSince)
	if t.LongestAheadSince.IsZero() || order < 0 || order == 0 && key < t.LongestAhead.Key {
		t.LongestAheadSince = claim.differsSince()
		t.LongestAhead = Suspect{Key: key, Held: held}
	}
	if c.referenceHasPassed(claim, key, t.query.Reference) {
		// One of the two is wrong, and may have been for long. A direct read will tell which.
		t.mayBePending(Stamp{Seen: claim.since, Slack: AgeUnknown})
	}
	if claim.lacked == nil {
		return
	}
	t.mayBePending(claim.lacked.Stamp)
	// To drop an overdue object cures nothing unless it is really gone, which a working reference or a
	// direct read shows in a moment. Until then a stale cache stays stale.
	want := c.ref.objects.Get(key)
	inSight := t.query.Reference.Fault == "" && !t.query.DoubtAll && !c.doubt.covers(*claim.lacked)
	if t.query.WasStale && inSight && want.Exists() && t.add(key, want, held, claim.lacked.Stamp) {
		t.Overtaken = t.Overtaken || c.overtaken(d, *claim.lacked)
	}
}

// collectLag counts an object that is behind. objectKnown is false if the subject may hold another of that name, or none.
func (c *Cache) collectLag(t *collector, key string, d *diff, objectKnown bool) {
	want, held := c.ref.objects.Get(key), c.held.Get(key)
	holds := held.Exists() && objectKnown
	blamed := c.lackedByAlternative(key, c.blamed(d, want, t.query))
	// With no version to go by, nothing says what it held of the objects that were there before we saw it.
	if c.resumed && c.floor == "" && !want.Exists() {
		blamed = nil
	}
	doubted := d.pending[:len(d.pending)-len(blamed)]
	if len(doubted) > 0 {
		t.atRisk(key, want, held, d.oldest(held).Stamp)
		holds = holds && !doubted.hasDeletion()
	}
	if len(blamed) == 0 {
		return
	}
	reason := reasonOf(want, held)
	if !objectKnown || c.mayHoldUnseen(want, held) {
		reason = view.Behind
	}
	if other, found := c.alternatives[key]; found && reasonOf(want, other.state) != reason {
		reason = view.Behind
	}
	if len(doubted) > 0 && (!holds || reason == view.Replaced) {
		reason = view.Behind // whether it holds the object, and which, depends on the changes that are in doubt
	}
	if t.addAs(reason, key, want, held, d.dated(blamed[0], holds).Stamp) {
		t.Overtaken = t.Overtaken || c.overtaken(d, blamed[0])
		t.NotSent = t.NotSent || c.notSent(want, blamed[0])
	}
	if holds {
		t.deletions(blamed)
		t.pending(blamed[min(len(blamed)-1, 2)].Stamp) // a burst is noticed only at its third event
	}
}

// mayHoldUnseen reports whether it is only a guess what a cache holds of an object that exists. That is so if
// we missed the cache's list, and it has not been sent the object since.
func (c *Cache) mayHoldUnseen(want, held State) bool {
	isKnown := Newer(held.Version, c.floor) || c.presumed && held.Exists() || held == unseenObject()
	return c.resumed && want.Exists() && !isKnown
}

// passed reports whether the side that had yet to see a short-lived object never will.
func (c *Cache) passed(d *diff, now time.Time) bool {
	if d.ahead != nil {
		return !Newer(d.ahead.version, c.ref.position)
	}
	last := d.pending[len(d.pending)-1]
	return Reached(c.position, last.version) || now.Sub(last.Seen) > time.Hour
}
