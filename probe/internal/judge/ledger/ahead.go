package ledger

import "time"

// aheadClaim records that a witness reports a newer state of an object than the reference has.
type aheadClaim struct {
	since   time.Time
	version string
	// listed is true if the claim comes from a list, and false if from an event.
	listed bool
	// beforeReference is true if the reference's first list came later, and so is hardly behind.
	beforeReference bool
	// lacked is the oldest change that the cache lacked when it let go of the object. An absence is no
	// proof of a deletion, so that change limits freshness until the reference confirms the claim.
	lacked *step
}

// differsSince is since when the cache has differed from the reference, be it ahead or behind.
func (a *aheadClaim) differsSince() time.Time {
	if a.lacked != nil && a.lacked.Seen.Before(a.since) {
		return a.lacked.Seen
	}
	return a.since
}

// mayBeAhead reports whether a witness that differs may be right, and the reference merely late.
func (c *Cache) mayBeAhead(held, want State, version string, reached int) bool {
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

// referenceHasPassed reports whether the reference has got as far as a claim, and still differs.
func (c *Cache) referenceHasPassed(claim *aheadClaim, key string, trust Trust) bool {
	// A store's deletion can carry the last version of the object, which says nothing of when it happened.
	if !claim.listed && claim.version == c.ref.objects.Get(key).Version {
		return false
	}
	return Reached(c.ref.position, claim.version) || Reached(trust.Head, claim.version) || claim.beforeReference
}

// acceptAhead believes the witness for now, and ends the changes that were pending.
func (c *Cache) acceptAhead(d *diff, held State, version string, at time.Time) {
	if d.ahead == nil {
		d.ahead = &aheadClaim{since: at}
	}
	d.ahead.version = version
	d.ahead.listed = at.Equal(c.listedAt)
	d.ahead.beforeReference = at.After(c.lastReceived) && at.Equal(c.emptySince)
	if held.Exists() {
		d.ahead.lacked = nil
	} else if len(d.pending) > 0 {
		lacked := d.oldest(held)
		lacked.count, lacked.untimed = 0, 0 // its arrival is reported now
		d.ahead.lacked = &lacked
	}
	d.pending = c.measure(d.pending, len(d.pending), at)
	d.born = nil
}

// disprove turns a claim to be ahead into a lag behind the given version, with the age that it had before.
func (c *Cache) disprove(d *diff, version string) {
	if d.ahead.lacked != nil {
		d.pending = c.push(d.pending, *d.ahead.lacked, maxQueue)
	}
	d.pending = c.push(d.pending, unexplained(version, d.ahead.since), maxQueue)
	d.foundAt = c.ref.position
	d.ahead = nil
}

// RejectAheadClaims is called after a direct read at readAt has agreed with the reference. Each object that seemed
// ahead, and had differed for the grace period by then, counts as behind.
func (c *Cache) RejectAheadClaims(readAt time.Time, grace time.Duration) {
	for key, d := range c.diffs {
		if d.ahead == nil || d.shortLived || readAt.Sub(d.ahead.differsSince()) <= grace {
			continue
		}
		want := c.ref.objects.Get(key)
		// A version that the server has sent was true once. A deletion or a restore may have ended that only just now.
		if c.held.Get(key).Exists() || !d.ahead.listed && Newer(d.ahead.version, want.Version) {
			d.ahead.since = readAt
		}
		c.disprove(d, want.Version)
	}
}
