package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// sent is an event that was written to the subject's socket.
type sent struct {
	key    string
	before State // what the subject holds until it reads the event
	after  State
	// unsure is true if the subject may hold something else than before.
	unsure bool
	at     time.Time
	// lacked is the oldest change that the event settles. An event that was late does not start a new age.
	lacked step
}

// unseenObject stands for an object that a cache holds, and that was deleted before we could see it.
func unseenObject() State { return State{Version: oldestVersion, UID: 1} }

// inFlight remembers the events that the subject is not yet known to have read. The ledger counts
// each as delivered at once, since nearly all are, and takes that back while the reader is stuck.
type inFlight struct {
	on, stuck bool
	// closed is true if the reader was stuck when it was last seen, and has closed its socket since.
	closed bool
	events []sent
}

// SetRead says that the subject has read the events that were Put with a time before the given one,
// and whether it has left the next ones unread for long. Until the first call, Put means read.
func (c *Cache) SetRead(before time.Time, stuck bool) {
	c.inFlight.on = true
	c.inFlight.stuck = stuck
	c.inFlight.closed = false
	first := slices.IndexFunc(c.inFlight.events, func(s sent) bool { return !s.at.Before(before) })
	if first < 0 {
		c.inFlight.events = nil
		return
	}
	c.inFlight.events = slices.Delete(c.inFlight.events, 0, first)
}

// MayHaveRead puts the events that a stuck reader had left unread in doubt, until the next SetRead.
func (c *Cache) MayHaveRead() { c.inFlight.closed = true }

// TakeBackUnread undoes the events that a stuck reader has left unread, and now never will read.
func (c *Cache) TakeBackUnread() {
	for key, s := range c.unread(false) {
		c.held.Put(key, s.before, 0)
		if c.ref != nil {
			c.witnessed(key, s.before, cmp.Or(s.before.Version, oldestVersion), s.at)
			c.lackAgain(key, s.lacked)
		}
	}
	c.inFlight.events = nil
}

// lackAgain puts a change that had counted as delivered back before those that have happened since.
func (c *Cache) lackAgain(key string, lacked step) {
	d := c.diffs[key]
	if d == nil || len(d.pending) == 0 || d.pending[0].happenedBy(lacked.Seen) {
		return
	}
	lacked.count = 0 // its lag has been measured
	lacked.untimed = 0
	later := slices.Clone(d.pending)
	c.drop(d.pending, len(d.pending))
	d.pending = c.push(nil, lacked, maxQueue)
	for _, s := range later {
		d.pending = c.push(d.pending, s, maxQueue)
	}
}

// TakeBackSome is TakeBackUnread for a reader that stopped at one of those events, and kept the ones before it.
func (c *Cache) TakeBackSome() {
	// Other versions of an object are in doubt anyway. What matters here is whether the reader has it at all.
	events := c.inFlight.events
	c.TakeBackUnread()
	for _, s := range events {
		if s.after.Exists() != c.held.Get(s.key).Exists() {
			c.setAlternative(s.key, s.after, s.lacked.Stamp)
		}
	}
}

func (c *Cache) noteSent(key string, to State, at time.Time) {
	if !c.inFlight.on {
		return
	}
	before := c.held.Get(key)
	if c.resumed && !before.Exists() && !to.Exists() {
		before = unseenObject() // the deletion shows that the list which we missed had the object
	}
	_, unsure := c.alternatives[key]
	if before == to && !unsure {
		return
	}
	lacked := step{Stamp: Stamp{Seen: at}}
	if d := c.diffs[key]; d != nil && !d.shortLived && len(d.pending) > 0 {
		lacked = d.oldest(before)
	}
	c.inFlight.events = append(c.inFlight.events, sent{key: key, before: before, after: to, unsure: unsure, at: at, lacked: lacked})
}

// redateUnread takes a change of the reference. A reader that still holds the state before it was right until
// then, whatever it has been sent. A reader that keeps up needs this only if the change may be older than it looks.
func (c *Cache) redateUnread(change Change) {
	if !c.inFlight.stuck && change.earliestPossible().Equal(change.Seen) {
		return
	}
	for n := range c.inFlight.events {
		if s := &c.inFlight.events[n]; s.key == change.Key && s.before == change.From {
			s.lacked = step{Stamp: change.Stamp, version: change.Version}
		}
	}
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
			s.unsure = s.unsure || earlier.unsure
			first[s.key] = s
		}
	}
	return first
}

func (c *Cache) collectUnread(t *collector, unread map[string]sent) {
	// A late event does not make a cache fresh until the subject is known to have read it.
	for _, s := range c.inFlight.events {
		stamp := s.lacked.Stamp
		sentWhileBlind := s.lacked.version == "" && !s.at.After(t.query.Reference.Recovered)
		if sentWhileBlind {
			stamp.Slack = AgeUnknown // the reference could not say how late it was
		}
		if (unread == nil || sentWhileBlind) && s.before != c.ref.objects.Get(s.key) {
			t.mayBePending(stamp)
		}
	}
	for key, s := range unread {
		want := c.ref.objects.Get(key)
		if want == s.before { // it came and went, which matters only if the subject has read that it came
			if d := c.diffs[key]; c.inFlight.closed && d.isLag() {
				t.atRisk(key, want, c.held.Get(key), d.pending[0].Stamp)
			}
			continue
		}
		lacked := s.lacked
		if d := c.diffs[key]; d != nil && len(d.pending) > 0 && !s.before.Exists() && c.held.Get(key).UID != want.UID {
			lacked = d.oldest(State{}) // the object that was sent is gone, and another has been made since
		}
		lacked.deletion = s.before.Exists() && s.before.UID != want.UID
		if t.query.DoubtAll || c.inFlight.closed || c.doubt.covers(lacked) && (!c.doubt.OnlyGhosts || lacked.deletion) {
			t.atRisk(key, want, s.before, lacked.Stamp)
			// Whether or not it has read the event, it lacks what has happened to that object since.
			sameObject := s.before.UID == c.held.Get(key).UID
			if d := c.diffs[key]; d.isLag() && (sameObject || want.Exists()) {
				c.collectLag(t, key, d, sameObject)
			}
			continue
		}
		reason := reasonOf(want, s.before)
		if s.unsure || c.mayHoldUnseen(want, s.before) {
			reason = view.Behind
		}
		if t.addAs(reason, key, want, s.before, lacked.Stamp) && c.inFlight.stuck {
			t.NotRead = true
		}
		t.deletions(queue{lacked})
	}
}
