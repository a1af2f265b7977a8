package ledger

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// maxWatermarkQueue is larger than maxQueue because one queue serves a whole scope.
const maxWatermarkQueue = 256

// Watermark is the ledger of a witness that tells only the version that a cache has reached. That
// is set against the last change in scope, never against the versions of lists and bookmarks, which
// run ahead of it.
type Watermark struct {
	queues
	listed, opaque bool
	newest         string // the last change in scope
	pending        queue
	level          string
	asOf, moved    time.Time
	horizon        horizon
	// skipped is true once a level from before a restore has risen, by a relist or by a watch that
	// skipped changes: there is no telling which.
	skipped bool
}

// NewWatermark makes a ledger that has had no reading yet. lag receives every measured lag.
func NewWatermark(lag func(view.Lag)) *Watermark { return &Watermark{queues: queues{lag: lag}} }

// Listed implements Follower.
func (w *Watermark) Listed(ref *Reference, at time.Time) {
	w.opaque = !Ordered(ref.position)
	if w.listed && !Newer(w.newest, ref.position) {
		return
	}
	// This is the first list, or a restore has undone the changes that were pending.
	w.listed = true
	w.newest = ""
	w.pending = w.drop(w.pending, len(w.pending))
	for _, state := range ref.objects.All() {
		w.newest = advance(w.newest, state.Version)
	}
	w.addPending(at)
}

// addPending makes the last change in scope pending, if the subject lacks it and nothing else is.
func (w *Watermark) addPending(at time.Time) {
	if len(w.pending) == 0 && w.newest != "" && !Reached(w.level, w.newest) {
		w.pending = w.push(nil, unexplained(w.newest, at), maxWatermarkQueue)
	}
}

// Changed implements Follower.
func (w *Watermark) Changed(c Change) {
	w.newest = advance(w.newest, c.Version)
	switch n := len(w.pending); {
	case !Ordered(c.Version):
	case Reached(w.level, c.Version):
		w.early(c)
	case n > 0 && Reached(w.pending[n-1].version, c.Version):
		// A list gives changes out of order, and the step already there covers this one.
	default:
		w.pending = w.push(w.pending, stepOf(c), maxWatermarkQueue)
	}
}

// Read takes a reading, which was made at the given time or just after.
func (w *Watermark) Read(level string, at time.Time) {
	switch {
	case Newer(w.level, level) || level == "" && w.level != "":
		w.Restarted()
	case level != w.level && !w.horizon.since.IsZero():
		w.horizon = horizon{}
		w.skipped = true
	}
	if level != w.level {
		w.moved = at
	}
	// A change arrived at some point since the last reading that lacked it: take the middle.
	for range w.pending.through(level) {
		from := w.asOf
		if w.pending[0].Seen.After(from) {
			from = w.pending[0].Seen
		}
		w.pending = w.measure(w.pending, 1, at.Add(-max(at.Sub(from), 0)/2))
	}
	w.level = level
	w.asOf = at
	w.addPending(at)
}

// Restarted forgets what the subject lacked: its cache is a new one.
func (w *Watermark) Restarted() {
	w.pending = w.drop(w.pending, len(w.pending))
	w.horizon = horizon{}
	w.skipped = false
	w.level = ""
}

// Waiting returns when the oldest pending change was seen, if there is one.
func (w *Watermark) Waiting() (time.Time, bool) {
	if len(w.pending) == 0 {
		return time.Time{}, false
	}
	return w.pending[0].Seen, true
}

// Evidence sums up the ledger, as of the last reading.
func (w *Watermark) Evidence(q Query) Evidence {
	// The changes are events that we received, so a direct read has nothing to add.
	e := Evidence{
		AsOf: w.asOf, LastReceived: w.moved,
		Opaque: w.opaque, Unread: !w.listed || w.asOf.IsZero(), NoVersion: w.level == "", MayHaveSkipped: w.skipped,
	}
	if len(w.pending) > 0 {
		for _, s := range w.pending {
			e.pending(s.Stamp)
		}
		e.deletions(w.pending)
		e.Receiving = w.moved.Sub(e.Oldest) > e.Age()/2
	}
	e.beyondStorage(w.horizon.check(w.level, q, true))
	e.Proven = true
	return e
}
