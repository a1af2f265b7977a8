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
	// A scan holds the lock that handlers and workers take, so long queues get fewer.
	scanGap        = 250 * time.Millisecond
	scanGapPerItem = 50 * time.Microsecond
)

// scan finds, for each handler, what holds up its oldest pending change. It also lets go of changes
// that need wait no longer.
func (w *work) scan(now time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now < w.nextScan {
		return
	}
	w.scans++
	items := 0
	for _, q := range w.queues {
		for key, it := range q.items {
			items += 1 + len(it.waiting.others)
			it.releaseDeleted(now)
			if !it.running && it.waiting.isEmpty() {
				delete(q.items, key)
			}
			w.explain(it, it.covered, now)
			w.explain(it, it.waiting, now)
		}
	}
	w.nextScan = now + max(scanGap, time.Duration(items)*scanGapPerItem)
}

// releaseDeleted ends the wait of deleted objects in two cases. Fleeting ones would pile up without
// bound. And if a reconcile failed and the deletion was never enqueued, no other may ever follow.
func (it *item) releaseDeleted(now time.Duration) {
	var released []*pendingChange
	for c := range it.waiting.all {
		if c.fleeting || it.failed && !it.running && c.endsInDroppedDeletion() {
			released = append(released, c)
		}
	}
	for _, c := range released {
		it.waiting.remove(c)
		c.dropped = true
		c.release(now)
	}
}

func (c *pendingChange) endsInDroppedDeletion() bool {
	changes := c.progress.pending[c.key]
	last := changes[len(changes)-1]
	return last.gone && last.dropped
}

func (w *work) explain(it *item, changes changeSet, now time.Duration) {
	for c := range changes.all {
		p := c.progress
		if now-c.at < stuckAfter {
			continue
		}
		reason := it.reason(now-c.at, now)
		isFirst := p.scan != w.scans
		// Of the keys that one change waits for, a stuck one explains more than those behind it.
		explainsMore := c.at == p.oldest && p.stuck == stuckStarved
		if isFirst || c.at < p.oldest || explainsMore {
			p.scan = w.scans
			p.oldest = c.at
			p.stuck = reason
		}
	}
}

// reason blames a running reconcile only if it accounts for half of the wait.
func (it *item) reason(waited, now time.Duration) string {
	switch {
	case it.running && now-it.startedAt >= waited/2:
		return stuckHanging
	case it.failed:
		return stuckFailing
	default:
		return stuckStarved
	}
}

// status says whether the stage has a controller at work, and what holds it up, if anything does.
func (w *work) status(p *progress) (working bool, stuck string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	working = slices.ContainsFunc(p.queues, func(q *queueState) bool { return q.hasWorkers.Load() && !q.shutDown })
	if p.scan != w.scans {
		return working, ""
	}
	return working, p.stuck
}
