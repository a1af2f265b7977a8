package ledger

import "time"

// lead is a witness's claim to know an object better than the reference does.
type lead struct {
	since   time.Time
	version string
	// owed is the oldest change that the cache lacked when it let go of the object. An absence is no
	// proof of a deletion, so that change limits freshness until the reference bears the lead out.
	owed *step
}

// differsSince is since when the cache has differed from the reference, be it ahead or behind.
func (l *lead) differsSince() time.Time {
	if l.owed != nil && l.owed.Seen.Before(l.since) {
		return l.owed.Seen
	}
	return l.since
}

// leads reports whether a witness that differs may be right, with the reference yet to follow.
func (c *Cache) leads(held, want State, version string, reached int) bool {
	switch {
	case !Ordered(version):
		return reached == 0
	case !want.Exists():
		return Newer(version, c.ref.position)
	case held.Exists():
		return Newer(version, want.Version)
	default:
		return Reached(version, want.Version) // a store's deletion can carry the last version
	}
}

// takeLead ends what was pending, on the witness's word.
func (c *Cache) takeLead(d *diff, held State, version string, at time.Time) {
	if d.lead == nil {
		d.lead = &lead{since: at}
	}
	d.lead.version = version
	if held.Exists() {
		d.lead.owed = nil
	} else if len(d.pending) > 0 {
		owed := d.oldest(held)
		owed.count, owed.untimed = 0, 0 // its arrival is reported now
		d.lead.owed = &owed
	}
	d.pending = c.measure(d.pending, len(d.pending), at)
	d.born = nil
}

// disprove turns a lead into a lag behind the given version, with the age that it had before.
func (c *Cache) disprove(d *diff, version string) {
	if d.lead.owed != nil {
		d.pending = c.push(d.pending, *d.lead.owed, maxQueue)
	}
	d.pending = c.push(d.pending, unexplained(version, d.lead.since), maxQueue)
	d.lead = nil
}

// RejectLeads turns into lags the leads on objects that have differed since before the given time, after
// a direct read has sided with the reference.
func (c *Cache) RejectLeads(before time.Time) {
	for key, d := range c.diffs {
		if d.lead != nil && !d.fleeting && d.lead.differsSince().Before(before) {
			c.disprove(d, c.ref.objects.Get(key).Version)
		}
	}
}
