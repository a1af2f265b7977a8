package ledger

import "time"

// ObjectDiff is what one cache holds of one object, and what it lacks.
type ObjectDiff struct {
	// Held is the cache's state of the object, and Current the reference's.
	Held, Current State
	// LastReceived is when the cache last took anything in, so it has had Held at least since then.
	LastReceived time.Time
	// Lacked are the changes that have not reached the cache, oldest first.
	Lacked []Lacked
	// Doubted is true if the cache's Doubt covers some of them.
	Doubted bool
	// MadeAgain is when an object that the cache lacks was last made, if it had come and gone before. Until then the cache was right.
	MadeAgain time.Time
}

// Lacked is a change that a cache lacks. In a long backlog it can stand for several in a row, and then
// has the version and time of the last.
type Lacked struct {
	Version  string
	Seen     time.Time
	Deletion bool
}

// DiffOf describes one object. It reports false until both the cache and the reference have listed.
func (c *Cache) DiffOf(key string) (ObjectDiff, bool) {
	if c.held == nil || c.ref == nil {
		return ObjectDiff{}, false
	}
	object := ObjectDiff{Held: c.held.Get(key), Current: c.ref.objects.Get(key), LastReceived: c.lastReceived}
	if d := c.diffs[key]; d != nil {
		object.Doubted = len(c.blamed(d, object.Current, Query{})) < len(d.pending)
		if d.born != nil && !c.held.Get(key).Exists() {
			object.MadeAgain = d.born.Seen
		}
		for _, s := range d.pending {
			object.Lacked = append(object.Lacked, Lacked{Version: s.version, Seen: s.Seen, Deletion: s.deletion})
		}
	}
	return object, true
}
