package tap

import (
	"slices"

	"github.com/stalewatch/stalewatch/probe/internal/witness/mirror"
)

// The client acts on a streaming list as soon as it has the last object, while we wait to see that it
// keeps the watch. A write in between must not be judged by the contents that the list replaces.

// HasBegun implements mirror.Refill.
func (c *call) HasBegun() bool { return !c.queue.latest().At.IsZero() }

// refill returns the latest watch of the scope whose first events may become an informer's contents, or nil.
func (s *scope) refill() mirror.Refill {
	for _, c := range slices.Backward(s.syncing) {
		if c.snapshot {
			return c
		}
	}
	return nil
}

// noteRefill tells the caches that have no watch of such a watch at once, since a write can come before
// the next review.
func (s *scope) noteRefill() {
	if s.refill() == nil {
		return
	}
	for _, i := range s.informers {
		if i.watch == nil {
			c := i.condition
			c.Refill = s.refill()
			i.report(c)
		}
	}
}
