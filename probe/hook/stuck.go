package hook

import (
	"slices"
	"time"
)

// Why the oldest pending change of a handler has not been reconciled.
const (
	stuckFailing = "failing"
	stuckHanging = "hanging"
	stuckStarved = "starved"
)

const (
	// A change that has waited for less than this needs no explanation.
	stuckAfter = time.Second
	// A scan holds the lock that handlers and workers take, so a long queue is scanned less often.
	scanGap        = 250 * time.Millisecond
	scanGapPerItem = 50 * time.Microsecond
)

// findings is what one scan found of one handler.
type findings struct {
	scan uint64
	// stuck says why the oldest pending change, which was enqueued at oldest, still waits.
	stuck  string
	oldest time.Duration
	report workReport
}

// findingsOf returns what the latest scan has found of a handler. The caller holds mu.
func (w *work) findingsOf(p *progress) *findings {
	if p.found.scan != w.scans {
		p.found = findings{scan: w.scans}
	}
	return &p.found
}

func (w *work) reportOf(p *progress) *workReport { return &w.findingsOf(p).report }

// scan finds, for each handler, what holds up its oldest pending change, and which of its objects fail
// or hang. It also releases the changes that no longer have to wait.
func (w *work) scan(now time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now < w.nextScan {
		return
	}
	w.scans++
	visited := 0
	for _, q := range w.queues {
		visited += q.scan(now)
	}
	w.nextScan = now + max(scanGap, time.Duration(visited)*scanGapPerItem)
}

// scan returns how many keys and changes it visited.
func (q *queueState) scan(now time.Duration) (visited int) {
	primary := q.primaryFeeds()
	if len(primary) == 0 {
		clear(q.failures) // no hooked handler adds to this queue, so there is no view to report them in
		return 0
	}
	q.reviewFailures(primary, now)
	for key, it := range q.items {
		visited += 1 + len(it.waiting.others) + len(it.tried.others)
		releaseShortLived(&it.waiting, now)
		releaseShortLived(&it.tried, now)
		if q.failureIsAnAnswer(key, now) {
			releaseDropped(it.tried, now)
			it.tried = changeSet{}
		}
		if it.isIdle() {
			delete(q.items, key)
		}
		if it.running && now-it.startedAt >= stuckAfter {
			q.noteRunning(key, it, primary)
		}
		q.work.explain(it, it.tried, stuckFailing, now)
		q.work.explain(it, it.covered, stuckStarved, now)
		q.work.explain(it, it.waiting, stuckStarved, now)
	}
	return visited + len(q.failures)
}

// failureIsAnAnswer reports whether the changes that a key has failed on can be released. The controller
// has seen them. Unless it fails as a whole, the object is broken and the controller is not late.
func (q *queueState) failureIsAnAnswer(key any, now time.Duration) bool {
	f := q.failures[key]
	if f == nil {
		return true
	}
	return now-f.since >= stuckAfter && q.wholeSince == 0
}

// noteRunning keeps the reconcile that has run for longest, in the report of the handler that holds its object.
func (q *queueState) noteRunning(key any, it *item, primary []*feed) {
	holder, name, _ := q.objectOf(key, primary)
	report := q.work.reportOf(holder.progress)
	at := it.startedAt.Microseconds()
	if report.Running == nil || at < report.Running.At {
		report.Running = &timedKey{Key: name.String(), At: at}
	}
}

// releaseShortLived ends the wait of objects that came and went, which would pile up without bound.
func releaseShortLived(changes *changeSet, now time.Duration) {
	var shortLived changeSet
	for c := range changes.all {
		if c.shortLived {
			shortLived.add(c)
		}
	}
	for c := range shortLived.all {
		changes.remove(c)
	}
	releaseDropped(shortLived, now)
}

// releaseDropped ends the wait of changes that no reconcile has finished, and so have no lag to measure.
func releaseDropped(changes changeSet, now time.Duration) {
	for c := range changes.all {
		c.dropped = true
		c.release(now)
	}
}

// explain records why the oldest of the changes waits. That is a hanging reconcile if one has run for half
// of the wait, and otherwise the given reason.
func (w *work) explain(it *item, changes changeSet, otherwise string, now time.Duration) {
	for c := range changes.all {
		waited := now - c.at
		if waited < stuckAfter {
			continue
		}
		reason := otherwise
		if it.running && now-it.startedAt >= waited/2 {
			reason = stuckHanging
		}
		found := w.findingsOf(c.progress)
		// Of the keys that one change waits for, a stuck one explains more than those behind it.
		explainsMore := c.at == found.oldest && found.stuck == stuckStarved
		if found.stuck == "" || c.at < found.oldest || explainsMore {
			found.oldest = c.at
			found.stuck = reason
		}
	}
}

// status says whether the stage has a controller at work, and what the latest scan found of it.
func (w *work) status(p *progress) (working bool, found findings) {
	w.mu.Lock()
	defer w.mu.Unlock()
	working = slices.ContainsFunc(p.feeds, func(f *feed) bool { return f.queue.hasWorkers.Load() && !f.queue.shutDown })
	return working, *w.findingsOf(p)
}
