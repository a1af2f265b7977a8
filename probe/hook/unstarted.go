package hook

import (
	"slices"
	"sync"
	"weak"
)

// unstarted has the hooked informers that have made no request yet. Many never will, as in a standby or
// for a feature that is off, so it keeps none of them alive.
type unstarted struct {
	mu       sync.Mutex
	trackers []weak.Pointer[tracker]
}

func (u *unstarted) add(t *tracker) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.trackers = append(u.trackers, weak.Make(t))
}

// tidy forgets those that have started or were collected, and returns the rest.
func (u *unstarted) tidy() []*tracker {
	u.mu.Lock()
	defer u.mu.Unlock()
	var waiting []*tracker
	u.trackers = slices.DeleteFunc(u.trackers, func(pointer weak.Pointer[tracker]) bool {
		t := pointer.Value()
		if t == nil || t.started.Load() {
			return true
		}
		waiting = append(waiting, t)
		return false
	})
	return waiting
}

// read counts the unstarted informers that are read from, by the function that hooked them. Their
// readers find nothing, whatever the cluster has.
func (u *unstarted) read() map[frame]int {
	counts := map[frame]int{}
	for _, t := range u.tidy() {
		if reads := t.reads.Load(); reads != nil && reads.happened() {
			counts[t.hookedBy]++
		}
	}
	return counts
}
