package tap

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

// The client acts on a streaming list as soon as it has the last object, while we wait to see that it
// keeps the watch. A write in between must not be judged by the contents that the list replaces.

// HasBegun implements caches.Refill.
func (c *call) HasBegun() bool { return !c.queue.latest().At.IsZero() }

// refill returns the latest watch of the scope whose first events may become an informer's contents, or nil.
func (s *scope) refill() caches.Refill {
	for _, c := range slices.Backward(s.syncing) {
		if c.snapshot {
			return c
		}
	}
	return nil
}

// noteRefill tells the informers of such a watch at once, since a write can come before the next review.
func (t *tracker) noteRefill(s *scope, now time.Time) {
	refill := s.refill()
	if refill == nil {
		return
	}
	for _, i := range s.informers {
		t.step(i, informer.RefillBegan{Refill: refill}, now)
	}
}
