package fights

import "time"

const (
	// maxRecent is how many of the objects that changed last are sure to be remembered.
	maxRecent = 14_000
	// maxSpared is how many more are remembered for a whole window, however many others change meanwhile.
	maxSpared = 1024
)

// mark is what is remembered of every object that changed: a hash of its managedFields, and two flags.
type mark uint32

const (
	// deleted says that the hash is that of a deleted object's UID.
	deleted mark = 1 << iota
	// dropped says that its field sets were let go for lack of room.
	dropped
)

func markOf(hash uint64) mark { return mark(hash>>32) &^ (deleted | dropped) }

// recentMarks holds each object's last mark, by the hash of its key.
type recentMarks struct {
	// When recent is full it takes the place of older. olderUntil is when that last happened.
	recent, older map[uint32]mark
	olderUntil    time.Time
	// spared is a sample of those that older lost within the window. Without it, a fight over more objects than
	// fit would have each forgotten before its turn came again.
	spared   map[uint32]mark
	sparedAt time.Time
}

func (r *recentMarks) get(id uint32) (mark, bool) {
	for _, marks := range [...]map[uint32]mark{r.recent, r.older, r.spared} {
		if m, known := marks[id]; known {
			return m, true
		}
	}
	return 0, false
}

// put returns how many objects it had to forget that changed within the window.
func (r *recentMarks) put(id uint32, m mark, at time.Time, window time.Duration) (forgotten int) {
	delete(r.older, id)
	delete(r.spared, id)
	if len(r.recent) >= maxRecent {
		if at.Sub(r.olderUntil) < window {
			forgotten = len(r.older) - r.spareSome(at, window)
		}
		r.recent, r.older = r.older, r.recent
		r.olderUntil = at
		clear(r.recent)
	}
	if r.recent == nil {
		r.recent = map[uint32]mark{}
	}
	r.recent[id] = m
	return forgotten
}

// spareSome copies from older to spared, and returns how many there was room for.
func (r *recentMarks) spareSome(at time.Time, window time.Duration) (count int) {
	if at.Sub(r.sparedAt) > window {
		r.spared = map[uint32]mark{}
		r.sparedAt = at
	}
	for id, m := range r.older {
		if len(r.spared) >= maxSpared {
			break
		}
		r.spared[id] = m
		count++
	}
	return count
}

// flag adds to the mark of an object that is remembered.
func (r *recentMarks) flag(id uint32, flag mark) {
	for _, marks := range [...]map[uint32]mark{r.recent, r.older, r.spared} {
		if _, known := marks[id]; known {
			marks[id] |= flag
		}
	}
}
