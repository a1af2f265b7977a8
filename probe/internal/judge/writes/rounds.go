package writes

import (
	"maps"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

const (
	// A pause between two writes is a rest if it is longer than shortestRest, and than restFactor times the usual
	// time between writes.
	shortestRest = 20 * time.Millisecond
	restFactor   = 3
	// leastTurns is how many turns must have been weighed before a loop is reported. Once there are mostTurns,
	// the older ones count for half.
	leastTurns = 30
	mostTurns  = 2048
	// longestRound is how long an object is remembered after its turn.
	longestRound = time.Hour
)

// roundLoops finds loops over so many objects that each of them changes only slowly. Their worker never rests,
// each object's turn comes after its own last change has arrived, and nothing else has changed in between.
//
// Timers over many objects can do all that too. But a timer has a period of its own, while a queue's period is
// the time that the worker needs for all the objects in it: see isQueued.
type roundLoops struct {
	workers map[view.Resource]*worker
	// followed counts the objects of all workers.
	followed int
	skipped  uint64
}

// worker is the changes to one resource, since the subject last left that alone for a while.
type worker struct {
	objects map[string]*turn
	verb    string
	// lastTurn is the latest turn of any object, and lastAnswer is when a write was last answered.
	lastTurn   turn
	lastAnswer time.Time
	// usualSpacing is a moving mean of the time between two turns.
	usualSpacing time.Duration
	// shortestFirstPeriod is the least time that any object took to come up a second time.
	shortestFirstPeriod time.Duration

	quarter workerQuarter
	// busyQuarters counts the quarters in a row in which it never rested and had no outside reason, from since on.
	busyQuarters int
	since        time.Time
	// weighed counts the turns of those quarters that isQueued was asked about, and queued those for which it held.
	weighed, queued int
}

type workerQuarter struct {
	began time.Time
	turns int
	// Of the turns of objects that had one before, unprompted had no cause but that one, and prompted are the rest.
	prompted, unprompted int
	rested               time.Duration
}

// turn is the writes of one reconcile to one object.
type turn struct {
	began, answered time.Time
	// version is what the last of them made, and heldVersion what the cache had at the first.
	version, heldVersion string
	// outsideChanges is the count of those that could concern the object.
	outsideChanges int
	// spacing is the time since the last turn of any object, and period since the last of this one.
	spacing, period time.Duration
	// inRound is true if it was unprompted, and had about the period of the turn before it.
	inRound bool
}

func newRoundLoops() *roundLoops { return &roundLoops{workers: map[view.Resource]*worker{}} }

// changed takes an accepted update or patch, as a turn with no spacing or period yet.
func (r *roundLoops) changed(id objectID, verb string, next turn) {
	w := r.workers[id.resource]
	if w == nil && len(r.workers) >= maxResources {
		r.skipped++
		return
	}
	if w == nil {
		w = &worker{objects: map[string]*turn{}, lastTurn: next, lastAnswer: next.began, quarter: workerQuarter{began: next.began}}
		r.workers[id.resource] = w
	}
	w.verb = verb
	if pause := next.began.Sub(w.lastAnswer); pause > max(shortestRest, restFactor*w.usualSpacing) {
		w.quarter.rested += pause
	}
	w.lastAnswer = pace.Later(w.lastAnswer, next.answered)

	previous := w.objects[id.key]
	if previous != nil && next.began.Sub(previous.answered) < reconcilePause {
		previous.answered = next.answered
		previous.version = next.version
		return
	}
	next.spacing = max(next.began.Sub(w.lastTurn.began), 0)
	w.usualSpacing += (next.spacing - w.usualSpacing) / 8
	w.quarter.turns++
	switch {
	case previous != nil:
		w.weigh(*previous, &next)
		*previous = next
	case r.followed < maxStreaks:
		w.objects[id.key] = new(next)
		r.followed++
	default:
		r.skipped++
	}
	w.lastTurn = next
}

// weigh counts what an object's next turn says about a loop, and sets its period.
func (w *worker) weigh(previous turn, next *turn) {
	next.period = next.began.Sub(previous.began)
	if previous.period == 0 && (w.shortestFirstPeriod == 0 || next.period < w.shortestFirstPeriod) {
		w.shortestFirstPeriod = next.period
	}
	// The cache is asked a moment after the write began, and may already hold the write itself.
	followsOwnChange := next.heldVersion == previous.version || next.heldVersion == next.version
	if !followsOwnChange || next.outsideChanges > previous.outsideChanges {
		w.quarter.prompted++
		return
	}
	w.quarter.unprompted++
	next.inRound = (next.period - w.lastTurn.period).Abs() < next.period/4
	if previous.period == 0 {
		return
	}
	w.weighed++
	if next.inRound && w.isQueued(previous, *next) {
		w.queued++
	}
	if w.weighed == mostTurns {
		w.weighed /= 2
		w.queued /= 2
	}
}

// isQueued reports whether a turn was paced as a queue is, and not as a timer. A timer passes this by chance about
// one time in four, and a queue of twenty objects two times in three.
func (w *worker) isQueued(previous, next turn) bool {
	// Neighbours in a queue have waited for the same writes, so their periods are alike. From round to round the
	// period drifts by all that those writes took more or less. A timer's period differs alike from both.
	drift := (next.period - previous.period).Abs()
	fromNeighbour := (next.period - w.lastTurn.period).Abs()
	if drift > 3*fromNeighbour && drift < next.period/2 {
		return true
	}
	// A rate limiter keeps time as well as any timer. But it lets a first burst through, so the round was shorter once.
	evenlySpaced := (next.spacing - w.lastTurn.spacing).Abs() < w.usualSpacing/4
	return evenlySpaced && next.period-w.shortestFirstPeriod > 5*w.usualSpacing
}

// find closes the quarters that are over, and returns the loops.
func (r *roundLoops) find(now time.Time, window time.Duration) []loop {
	var found []loop
	r.followed = 0
	for resource, w := range r.workers {
		if now.Sub(w.lastAnswer) > longestPause(window) {
			delete(r.workers, resource)
			continue
		}
		if now.Sub(w.quarter.began) >= window/quarters {
			w.closeQuarter(now)
		}
		r.followed += len(w.objects)
		isLoop := w.busyQuarters >= quarters && w.weighed >= leastTurns && w.queued > w.weighed/2
		if !isLoop {
			continue
		}
		for key, last := range w.objects {
			if last.inRound && now.Sub(last.began) < 2*last.period+longestPause(window) {
				found = append(found, loop{objectID: objectID{resource, key}, since: w.since, verb: w.verb, perMinute: 1 / last.period.Minutes()})
			}
		}
	}
	return found
}

func (w *worker) closeQuarter(now time.Time) {
	q := w.quarter
	w.quarter = workerQuarter{began: now}
	length := now.Sub(q.began)
	neverRested := time.Duration(q.turns)*slowestLoop >= length && q.rested <= length/10
	if !neverRested || q.prompted > q.unprompted {
		w.busyQuarters = 0
		w.weighed = 0
		w.queued = 0
		w.objects = map[string]*turn{}
		return
	}
	if w.busyQuarters == 0 {
		w.since = q.began
	}
	w.busyQuarters++
	maps.DeleteFunc(w.objects, func(_ string, last *turn) bool { return now.Sub(last.began) > longestRound })
}
