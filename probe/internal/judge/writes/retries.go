package writes

import "time"

// leastRetries is how many refusals make a loop. A work queue's backoff fits 16 into five minutes.
const leastRetries = 5

// retryLoops finds objects on which the subject keeps failing from the same outdated version.
type retryLoops struct {
	runs    map[objectID]*retries
	skipped uint64
}

type retries struct {
	verb, version string
	count         int
	first, last   time.Time
	longestGap    time.Duration
}

func newRetryLoops() *retryLoops { return &retryLoops{runs: map[objectID]*retries{}} }

func (l *retryLoops) refused(id objectID, verb, version string, at time.Time) {
	run := l.runs[id]
	if run == nil && len(l.runs) >= maxStreaks {
		l.skipped++
		return
	}
	if run == nil || run.version != version {
		run = &retries{verb: verb, version: version, first: at, last: at}
		l.runs[id] = run
	}
	run.count++
	run.longestGap = max(run.longestGap, at.Sub(run.last))
	run.last = at
}

// succeeded takes a write that the API server accepted with the version that it carried.
func (l *retryLoops) succeeded(id objectID) { delete(l.runs, id) }

func (l *retryLoops) find(now time.Time, window time.Duration) []loop {
	var found []loop
	for id, run := range l.runs {
		// A backoff doubles, so the next attempt is overdue only after more than twice the longest gap.
		patience := 3*run.longestGap + longestPause(window)
		quiet := now.Sub(run.last)
		age := now.Sub(run.first)
		switch {
		case quiet > max(patience, window):
			delete(l.runs, id)
		case quiet <= patience && run.count >= leastRetries && run.last.Sub(run.first) >= window:
			perMinute := float64(run.count) / age.Minutes()
			found = append(found, loop{objectID: id, since: run.first, verb: run.verb, perMinute: perMinute, refused: true})
		}
	}
	return found
}
