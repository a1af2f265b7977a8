package ledger

import (
	"slices"
	"time"
)

// sent is an event that was written to the subject's socket.
type sent struct {
	key    string
	before State // what the subject holds until it reads the event
	at     time.Time
	// lacked is the oldest change that the event settles. An event that was late does not start a new age.
	lacked step
}

// inFlight remembers the events that the subject is not yet known to have read. The ledger counts
// each as delivered at once, since nearly all are, and takes that back while the reader is stuck.
type inFlight struct {
	on, stuck bool
	events    []sent
}

// SetRead says that the subject has read the events that were Put with a time before the given one,
// and whether it has left the next ones unread for long. Until the first call, Put means read.
func (c *Cache) SetRead(before time.Time, stuck bool) {
	c.inFlight.on = true
	c.inFlight.stuck = stuck
	first := slices.IndexFunc(c.inFlight.events, func(s sent) bool { return !s.at.Before(before) })
	if first < 0 {
		c.inFlight.events = nil
		return
	}
	c.inFlight.events = slices.Delete(c.inFlight.events, 0, first)
}

// TakeBackUnread undoes the events that a stuck reader has left unread, and now never will read.
func (c *Cache) TakeBackUnread() {
	for key, s := range c.unread(false) {
		c.held.Put(key, s.before, 0)
		if c.ref != nil {
			c.witnessed(key, s.before, c.listedVersion(key, s.before), s.at)
		}
	}
	c.inFlight.events = nil
}

func (c *Cache) noteSent(key string, to State, at time.Time) {
	if !c.inFlight.on {
		return
	}
	before := c.held.Get(key)
	if before == to {
		return
	}
	lacked := step{Stamp: Stamp{Seen: at}}
	if d := c.diffs[key]; d != nil && !d.shortLived && len(d.pending) > 0 {
		lacked = d.oldest(before)
	}
	c.inFlight.events = append(c.inFlight.events, sent{key, before, at, lacked})
}

// unread returns the first unread event of each object, if the reader is stuck. A cache that was
// stale gets no such benefit of the doubt, or writing to a frozen process would cure it for a second.
func (c *Cache) unread(wasStale bool) map[string]sent {
	if !c.inFlight.stuck && !wasStale {
		return nil
	}
	first := map[string]sent{}
	for _, s := range c.inFlight.events {
		// To lack an object has been wrong only since it was last made.
		if earlier, found := first[s.key]; !found || !earlier.before.Exists() && !s.before.Exists() {
			first[s.key] = s
		}
	}
	return first
}

func (c *Cache) collectUnread(t *collector, unread map[string]sent) {
	for key, s := range unread {
		want := c.ref.objects.Get(key)
		if want == s.before {
			continue // it came and went
		}
		lacked := s.lacked
		if d := c.diffs[key]; d != nil && len(d.pending) > 0 && !s.before.Exists() && !c.held.Get(key).Exists() {
			lacked = d.oldest(State{}) // what was sent came and went, and the object has been made again since
		}
		lacked.deletion = s.before.Exists() && s.before.UID != want.UID
		if t.query.DoubtAll || !c.doubt.OnlyGhosts && c.doubt.covers(lacked) {
			t.atRisk(key, want, s.before, lacked.Stamp)
			continue
		}
		if t.add(key, want, s.before, lacked.Stamp) && c.inFlight.stuck {
			t.NotRead = true
		}
		t.deletions(queue{lacked})
	}
}
