package ledger

import "time"

// A Doubt says that the subject may be better off than the ledger's copy. An alternative can also say the
// reverse: the subject was sent another state of an object, and nothing shows whether it kept that one.
// The object is at risk while its alternative is wrong, and the next event for the object decides.

type alternative struct {
	state State
	since Stamp
}

func (c *Cache) setAlternative(key string, state State, since Stamp) {
	if earlier, found := c.alternatives[key]; found && earlier.state == state {
		return
	}
	if c.alternatives == nil {
		c.alternatives = map[string]alternative{}
	}
	c.alternatives[key] = alternative{state: state, since: since}
}

// isLaterVersion reports whether a and b are states of one object, and a is the later.
func isLaterVersion(a, b State) bool { return a.UID == b.UID && Newer(a.Version, b.Version) }

// MayHaveTaken takes a list that the subject may have put into its cache while its watch went on.
// outOfDate says that the subject had been sent a later version before it asked for the list.
func (c *Cache) MayHaveTaken(list *Table, version string, outOfDate bool, at time.Time) {
	if c.held == nil || c.resumed {
		return
	}
	consider := func(key string) {
		held := c.held.Get(key)
		listed := list.Get(key)
		// Any list can be overtaken by a change while it is on its way, and that is no reason for doubt.
		mayBeOvertaken := Newer(held.Version, version) || !held.Exists() && c.diffs[key] == nil
		if (outOfDate || !mayBeOvertaken) && !isLaterVersion(c.alternatives[key].state, listed) {
			c.setAlternative(key, listed, Stamp{Seen: at})
		}
	}
	for key, earlier := range c.alternatives {
		if listed := list.Get(key); listed == c.held.Get(key) && !isLaterVersion(earlier.state, listed) {
			delete(c.alternatives, key)
		}
	}
	for key := range list.unlike(c.held) {
		consider(key)
	}
	for key := range c.held.unlike(list) {
		consider(key)
	}
}

// Merge is Replace for a subject that keeps its own version of an object where that is later than the list's.
// If it has restarted meanwhile it has the list's, so the later version is only an alternative.
func (c *Cache) Merge(contents *Table, version string, at time.Time) (regressed bool) {
	later := map[string]State{}
	if c.held != nil && !c.resumed {
		for key, held := range c.held.unlike(contents) {
			if isLaterVersion(held, contents.Get(key)) {
				later[key] = held
			}
		}
	}
	for key, other := range c.alternatives {
		if isLaterVersion(other.state, contents.Get(key)) && !isLaterVersion(later[key], other.state) {
			later[key] = other.state
		}
	}
	regressed = c.Replace(contents, version, at)
	for key, state := range later {
		c.setAlternative(key, state, Stamp{Seen: at, Slack: AgeUnknown})
	}
	return regressed
}

func (c *Cache) hasWrongAlternative() bool {
	for key, other := range c.alternatives {
		if c.ref == nil || other.state != c.ref.objects.Get(key) {
			return true
		}
	}
	return false
}

// lackedByAlternative returns those of an object's changes that the subject lacks even if it holds the alternative.
func (c *Cache) lackedByAlternative(key string, changes queue) queue {
	other, found := c.alternatives[key]
	switch {
	case !found:
		return changes
	case other.state == c.ref.objects.Get(key):
		return nil
	default:
		return changes[changes.through(other.state.Version):]
	}
}

func (c *Cache) collectAlternatives(t *collector) {
	for key, other := range c.alternatives {
		if want := c.ref.objects.Get(key); other.state != want {
			t.atRisk(key, want, other.state, other.since)
		}
	}
}
