package ledger

import (
	"slices"
	"time"
)

// Divergent returns the objects that have differed from the reference since before a moment, or the first
// of them by key if there are more than limit. Each has the version that the subject holds, which is
// empty if it lacks the object.
func (c *Cache) Divergent(since time.Time, limit int) map[string]string {
	if c.ref == nil || c.held == nil {
		return nil
	}
	var keys []string
	for key, d := range c.diffs {
		lags := d.isLag() && len(d.pending) > 0
		if lags && !d.oldest(c.held.Get(key)).Seen.After(since) {
			keys = keepFirst(keys, key, limit)
		}
	}
	objects := map[string]string{}
	for _, key := range keys {
		objects[key] = c.held.Get(key).Version
	}
	return objects
}

// keepFirst adds a key to a sorted list, which it keeps within limit.
func keepFirst(keys []string, key string, limit int) []string {
	at, _ := slices.BinarySearch(keys, key)
	if at >= limit {
		return keys
	}
	keys = slices.Insert(keys, at, key)
	return keys[:min(len(keys), limit)]
}

// Differs reports whether the cache has any object otherwise than the reference does.
func (c *Cache) Differs() bool { return len(c.diffs) > c.shortLived }

// Differences returns the state in which the cache holds each object that differs from the reference.
func (c *Cache) Differences() map[string]State {
	held := map[string]State{}
	for key, d := range c.diffs {
		if !d.shortLived {
			held[key] = c.held.Get(key)
		}
	}
	return held
}

// Bytes is the estimated size of what the subject holds.
func (c *Cache) Bytes() int64 {
	if c.held == nil {
		return 0
	}
	return c.held.Bytes()
}
