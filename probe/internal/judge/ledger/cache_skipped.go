package ledger

import (
	"cmp"
	"slices"
)

// A cache has skipped a change if its watch will never bring it, so that only a new list helps. The
// version of a deletion shows that, but a deletion from before the reference's first list has none.
// This file has the two other proofs: the version of that list, and what was known before a restart.

// overtaken reports whether changes later than a pending one have reached the cache.
func (c *Cache) overtaken(d *diff, s step) bool {
	return d.skipped || Reached(c.position, cmp.Or(s.version, d.foundAt))
}

// notSent reports whether a pending change is a deletion from before a watch that sends none.
func (c *Cache) notSent(want State, s step) bool {
	return !want.Exists() && !c.rewatchedAt.IsZero() && s.happenedBy(c.rewatchedAt)
}

// Skipped returns, in order, the keys of the objects whose changes the cache has provably skipped.
func (c *Cache) Skipped() []string {
	var keys []string
	for key := range c.recalled {
		keys = append(keys, key)
	}
	if c.ref != nil {
		for key, d := range c.diffs {
			if !d.isLag() {
				continue
			}
			want := c.ref.objects.Get(key)
			blamed := c.blamed(d, want, Query{})
			if len(blamed) > 0 && (c.overtaken(d, blamed[0]) || c.notSent(want, blamed[0])) {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return keys
}

// Notes are what must be saved beside the contents of a cache. The JSON must not change.
type Notes struct {
	// Skipped are the keys whose changes the subject was proven to have skipped.
	Skipped []string `json:"skipped,omitempty"`
	// Alternatives are the states that it may hold in place of the saved ones.
	Alternatives map[string]State `json:"alternatives,omitempty"`
}

// Notes returns what a later run needs to know beyond the contents.
func (c *Cache) Notes() Notes {
	notes := Notes{Skipped: c.Skipped(), Alternatives: map[string]State{}}
	for key, other := range c.alternatives {
		notes.Alternatives[key] = other.state
	}
	return notes
}

// Recall takes the notes on the contents that Replace has just restored.
func (c *Cache) Recall(notes Notes) {
	for key, state := range notes.Alternatives {
		c.setAlternative(key, state, Stamp{Seen: c.listedAt, Slack: AgeUnknown})
	}
	c.recalled = map[string]bool{}
	for _, key := range notes.Skipped {
		c.recalled[key] = true
	}
	c.applyRecalled()
}

// applyRecalled marks the recalled objects that still differ, once there is a reference to tell.
func (c *Cache) applyRecalled() {
	if c.ref == nil {
		return
	}
	for key := range c.recalled {
		if d := c.diffs[key]; d != nil {
			d.skipped = true
		}
	}
	c.recalled = nil
}
