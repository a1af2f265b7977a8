package ledger

import "time"

// Gap is what one cache holds of one object, and what it lacks.
type Gap struct {
	// Held is the cache's state of the object, and Current the reference's.
	Held, Current State
	// LastNews is when the cache last took anything in, so it has had Held at least since then.
	LastNews time.Time
	// Lacked are the changes that have not reached the cache, oldest first.
	Lacked []Lacked
	// Doubted is true if the cache's Doubt covers some of them.
	Doubted bool
}

// Lacked is a change that a cache lacks. In a long backlog it can stand for several in a row, and then
// has the version and time of the last.
type Lacked struct {
	Version  string
	Seen     time.Time
	Deletion bool
}

// Gap describes one object. It reports false until both the cache and the reference have listed.
func (c *Cache) Gap(key string) (Gap, bool) {
	if c.held == nil || c.ref == nil {
		return Gap{}, false
	}
	gap := Gap{Held: c.held.Get(key), Current: c.ref.objects.Get(key), LastNews: c.lastNews}
	if d := c.diffs[key]; d != nil {
		gap.Doubted = len(c.blamed(d, gap.Current, Query{})) < len(d.pending)
		for _, s := range d.pending {
			gap.Lacked = append(gap.Lacked, Lacked{Version: s.version, Seen: s.Seen, Deletion: s.deletion})
		}
	}
	return gap, true
}
