package ledger

import "time"

// Divergent returns up to limit objects that have differed from the reference since before a moment.
// Each has the version that the subject holds, which is empty if it lacks the object.
func (c *Cache) Divergent(since time.Time, limit int) map[string]string {
	if c.ref == nil || c.held == nil {
		return nil
	}
	objects := map[string]string{}
	for key, d := range c.diffs {
		if len(objects) == limit {
			break
		}
		if d.fleeting || d.lead != nil || len(d.pending) == 0 {
			continue
		}
		held := c.held.Get(key)
		if !d.oldest(held).Seen.After(since) {
			objects[key] = held.Version
		}
	}
	return objects
}

// Bytes is the estimated size of what the subject holds.
func (c *Cache) Bytes() int64 {
	if c.held == nil {
		return 0
	}
	return c.held.Bytes()
}
