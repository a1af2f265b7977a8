package ledger

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// maxShortLived bounds the objects remembered that came and went before one side saw them.
const maxShortLived = 4096

// Cache is the ledger of a witness that sees single objects. It holds what the subject holds, and a
// record for each object in which that differs from the reference.
type Cache struct {
	queues
	ref *Reference // nil until it has listed
	// forgotten is true from Forget until then.
	forgotten bool
	held      *Table // nil until the subject has listed or resumed
	// resumed is true if the subject's list went unseen. It is then presumed to have every change up
	// to floor.
	resumed bool
	// presumed is true if that presumption is good enough for a fresh verdict.
	presumed     bool
	floor        string
	position     string
	lastReceived time.Time
	listedAt     time.Time
	// regressedAt is the time of the last list that moved the subject backwards.
	regressedAt time.Time
	// emptySince is since when a subject that has not listed has lacked something.
	emptySince time.Time
	diffs      map[string]*diff
	shortLived int
	horizon    horizon
	doubt      Doubt
	inFlight   inFlight
	// alternatives has the states that the subject may hold in place of those in held.
	alternatives map[string]alternative
	// rewatchedAt is when the subject last began a watch that sends no earlier deletions.
	rewatchedAt time.Time
	// recalled has the keys given to Recall as skipped, until the reference has listed.
	recalled map[string]bool
	// sample is what sampleKeys last found, or nil. It is used only while the subject has not listed.
	sample []string
}

// diff is either a lag, with pending steps, or a claim that the witness is ahead: it has what the
// reference has not seen yet.
type diff struct {
	pending queue
	// born is the last creation of an object that the cache lacks. Until then lacking it was right.
	born  *Stamp
	ahead *aheadClaim
	// shortLived marks an object that neither side has. It is no divergence, and is kept so that
	// whichever side is merely late is read correctly when it gets there.
	shortLived bool
	// skipped is true if the cache was known, before a restart, to have skipped the first pending step.
	skipped bool
	// foundAt is the reference's version when it found a difference that no change accounts for.
	foundAt string
}

// isLag reports whether there is a record, and it says that the cache is behind the reference.
func (d *diff) isLag() bool { return d != nil && !d.shortLived && d.ahead == nil }

// oldest is the first pending step, dated from when it made the cache wrong.
func (d *diff) oldest(held State) step { return d.dated(d.pending[0], held.Exists()) }

func (d *diff) dated(s step, holds bool) step {
	if !holds && d.born != nil && d.born.Seen.After(s.Seen) {
		s.Stamp = *d.born
	}
	return s
}

// NewCache makes the ledger of a cache that has not listed yet. lag receives every measured lag.
func NewCache(lag func(view.Lag)) *Cache {
	return &Cache{queues: queues{lag: lag}, diffs: map[string]*diff{}}
}

// Position is the latest version that the subject has been given.
func (c *Cache) Position() string { return c.position }

// ReferencePosition is the latest version that the reference has, or "" until it has listed.
func (c *Cache) ReferencePosition() string {
	if c.ref == nil {
		return ""
	}
	return c.ref.position
}

// Held is the number of objects that the subject holds, or is presumed to.
func (c *Cache) Held() int {
	if c.held == nil {
		return 0
	}
	return c.held.Len()
}

// Contents returns what the subject holds, for reading, or nil if that is not known.
func (c *Cache) Contents() *Table {
	if c.resumed || c.inFlight.stuck {
		return nil
	}
	return c.held
}

// CopyOf copies a table. Each object gets the mean size.
func CopyOf(table *Table) *Table {
	copied := NewTable()
	for key, state := range table.All() {
		copied.Put(key, state, int(table.Bytes())/table.Len())
	}
	return copied
}

// Listed implements Follower.
func (c *Cache) Listed(ref *Reference, at time.Time) {
	if c.ref != nil {
		return // a relist arrives as changes
	}
	c.ref = ref
	c.presumed = c.presumed && !c.forgotten // events may have been lost unseen
	c.forgotten = false
	c.emptySince = at
	c.sample = nil
	if c.held != nil {
		c.compare(nil, at)
	}
	c.applyRecalled()
}

// Replace takes the subject's whole contents, and reports whether that moved it backwards.
func (c *Cache) Replace(contents *Table, version string, at time.Time) (regressed bool) {
	if c.forgotten {
		c.Resume(version, at)
		return false
	}
	regressed = Newer(c.position, version)
	if regressed {
		c.regressedAt = at
	}
	before := c.held
	c.startOver(contents, version, at)
	c.listedAt = at
	c.compare(before, at)
	return regressed
}

// Resume takes a watch that continues from version, with contents that we never saw.
func (c *Cache) Resume(version string, at time.Time) {
	c.startOver(NewTable(), version, at)
	c.resumed = true
	c.diffs = map[string]*diff{}
	c.spare = 0
	c.shortLived = 0
	c.compare(nil, at)
}

// Presume is Resume for a subject that is known to have everything up to version that it cares for.
func (c *Cache) Presume(version string, at time.Time) {
	c.Resume(version, at)
	c.presumed = true
}

func (c *Cache) startOver(contents *Table, version string, at time.Time) {
	c.held = contents
	c.resumed = false
	c.presumed = false
	c.position = version
	c.lastReceived = at
	c.horizon = horizon{}
	c.doubt = Doubt{}
	c.alternatives = nil
	c.inFlight.events = nil
	c.rewatchedAt = time.Time{}
	c.recalled = nil
}

// compare sets the whole contents against the reference. An object held as it was before keeps its
// record, so that relisting the same mistake does not restart its clock.
func (c *Cache) compare(before *Table, at time.Time) {
	if c.ref == nil {
		return
	}
	if c.resumed {
		c.held = NewTable()
		c.floor = c.position
		for key, want := range c.ref.objects.All() {
			if !Newer(want.Version, c.floor) {
				c.held.Put(key, want, 0)
			}
		}
	}
	review := func(key string, held State) {
		if d := c.diffs[key]; d == nil || d.shortLived || before == nil || before.Get(key) != held {
			c.witnessed(key, held, c.listedVersion(key, held), at)
		}
	}
	for key := range c.diffs {
		review(key, c.held.Get(key))
	}
	for key := range c.ref.objects.unlike(c.held) {
		if c.diffs[key] == nil {
			review(key, c.held.Get(key))
		}
	}
	for key, held := range c.held.unlike(c.ref.objects) {
		if !c.ref.objects.Get(key).Exists() && c.diffs[key] == nil {
			review(key, held)
		}
	}
}

// listedVersion is the version of an object that a list vouches for.
func (c *Cache) listedVersion(key string, held State) string {
	if held.Exists() {
		return held.Version
	}
	if want := c.ref.objects.Get(key); Reached(c.ref.position, c.position) && Reached(c.position, want.Version) {
		// The reference has passed the list and saw no deletion, so the list is not ahead of it.
		return oldestVersion
	}
	return c.position
}

// Put takes an object that the subject received. For a deletion, held is the zero state, and version
// is that of the deletion, or empty.
func (c *Cache) Put(key string, held State, version string, size int, at time.Time) {
	if c.forgotten {
		c.Progress(version, at)
		return
	}
	if c.held == nil {
		c.held = NewTable()
	}
	c.noteSent(key, held, at)
	delete(c.recalled, key)
	delete(c.alternatives, key)
	c.held.Put(key, held, size)
	c.Progress(version, at)
	if c.ref != nil {
		c.witnessed(key, held, version, at)
	}
}

// Progress takes a bookmark.
func (c *Cache) Progress(version string, at time.Time) {
	if next := advance(c.position, version); next != c.position {
		c.position = next
		c.lastReceived = at
	}
}

func (c *Cache) witnessed(key string, held State, version string, at time.Time) {
	if c.overRecordLimit() {
		return
	}
	want, d := c.ref.objects.Get(key), c.diffs[key]
	early := !held.Exists() && Newer(version, c.ref.position)
	if d == nil {
		if held == want && !early {
			return
		}
		d = &diff{}
		c.diffs[key] = d
	}
	d.skipped = false
	reached := d.pending.through(version)
	if !held.Exists() && reached == 0 && !Ordered(version) {
		reached = slices.IndexFunc(d.pending, func(s step) bool { return s.deletion }) + 1
	}
	switch {
	case held == want && (held.Exists() || !Ordered(version)):
		d.pending = c.measure(d.pending, len(d.pending), at)
		d.ahead = nil
	case held == want:
		if reached == 0 && len(d.pending) > 0 && d.pending[0].version == "" {
			reached = 1 // it had held an object whose deletion we never saw, and now has let go of it
		}
		d.pending = c.measure(d.pending, reached, at)
		d.ahead = nil
		if early {
			d.ahead = &aheadClaim{since: at, version: version} // the reference has yet to see it come and go
		}
	case c.mayBeAhead(held, want, version, reached):
		c.acceptAhead(d, held, version, at)
	default:
		for !held.Exists() && reached > 0 && !d.pending[reached-1].deletion {
			reached-- // lacking an object is no way to have its updates
		}
		// The last step is the one that makes the difference, and stays whatever its version.
		d.pending = c.measure(d.pending, min(reached, max(len(d.pending)-1, 0)), at)
		d.ahead = nil
		if len(d.pending) == 0 {
			d.pending = c.push(nil, unexplained(want.Version, at), maxQueue)
			d.foundAt = c.ref.position
		}
	}
	c.prune(key, d, held == want)
}

// Changed implements Follower.
func (c *Cache) Changed(change Change) {
	if c.overRecordLimit() {
		return
	}
	if c.held == nil {
		if !change.From.Exists() && c.ref.objects.Len() == 1 {
			c.emptySince = change.Seen
		}
		c.updateSample(change)
		return
	}
	if !change.To.Exists() && c.wasGoneAtRewatch(change.Key) {
		change.Slack = max(change.Slack, change.Seen.Sub(c.rewatchedAt)) // the reference has heard of it late
	}
	c.redateUnread(change)
	d := c.diffs[change.Key]
	if d == nil {
		if c.resumed && Reached(c.floor, change.Version) {
			c.held.Put(change.Key, change.To, 0)
			return
		}
		d = &diff{}
		c.diffs[change.Key] = d
	}
	held := c.held.Get(change.Key)
	equal := held == change.To
	switch {
	case d.ahead != nil && equal && !Newer(d.ahead.version, change.Version):
		c.early(change)
		d.ahead = nil
	case d.ahead != nil && Reached(d.ahead.version, change.Version):
		c.early(change)
		d.ahead.since = change.Seen // the reference is following
		if change.From.UID != change.To.UID {
			d.ahead.lacked = nil // lacking the object was right for a while
		}
	case d.ahead != nil && !Ordered(d.ahead.version):
		// There is no telling who is ahead. A direct read will, if this lasts.
	case equal && held.Exists():
		d.pending = c.drop(d.pending, len(d.pending))
	default:
		if d.ahead != nil && !held.Exists() && change.From.UID == change.To.UID {
			c.disprove(d, change.From.Version) // the object has outlived its supposed deletion
		}
		if last := len(d.pending) - 1; last >= 0 && !change.From.Exists() {
			d.pending[last].deletion = true // it led to no object, even if we did not see how
		}
		d.pending = c.push(d.pending, stepOf(change), maxQueue)
		d.ahead = nil
		if change.To.Exists() && change.From.UID != change.To.UID && len(d.pending) > 1 {
			born := change.Stamp
			d.born = &born
		}
	}
	c.prune(change.Key, d, equal)
}

// prune drops a record that has nothing left to say.
func (c *Cache) prune(key string, d *diff, equal bool) {
	if d.shortLived {
		c.shortLived--
	}
	d.skipped = d.skipped && !equal
	d.shortLived = equal && (len(d.pending) > 0 || d.ahead != nil) && c.shortLived < maxShortLived
	if d.shortLived {
		c.shortLived++
	} else if equal {
		c.drop(d.pending, len(d.pending))
		delete(c.diffs, key)
	}
}

// Holds reports whether the subject is known to have an object at a version or later. With no
// version it reports whether the subject has the object's current state, be that deleted.
func (c *Cache) Holds(key, version string) bool {
	if c.held == nil || c.ref == nil {
		return false
	}
	held := c.held.Get(key)
	if c.resumed && !Newer(held.Version, c.floor) {
		return false
	}
	if version == "" {
		return held == c.ref.objects.Get(key)
	}
	return Reached(held.Version, version)
}
