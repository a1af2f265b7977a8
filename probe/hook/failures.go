package hook

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A controller fails as a whole when nine in ten of its objects fail, and at least this many.
	minWholeFailures = 3
	// It is in doubt when this many keys have begun to fail since its last success.
	minDoubtfulFailures = 5
	// A failing key that names no object may belong to one that is long gone. It is forgotten when it has
	// not been retried for this long, which is more than the longest default backoff.
	unnamedFailureLife = 20 * time.Minute
	// maxFailedNamed caps the failing objects that a view names. The rest are counted.
	maxFailedNamed = 20
)

// failure is a key whose last reconcile failed.
type failure struct {
	// since is when the first of its failed reconciles ended, and last when the latest did.
	since, last time.Duration
	// successesBefore is the queue's count of successes at since.
	successesBefore uint64
	// atStart is true if it failed on the first list. Broken objects often finish last there, which can look
	// as if everything had begun to fail.
	atStart bool
	// hadObject is true once the key was seen to name an object.
	hadObject bool
}

// noteOutcome records how a reconcile ended. The caller holds work.mu.
func (q *queueState) noteOutcome(key any, it *item, succeeded bool, now time.Duration) {
	if succeeded {
		q.successes++
		delete(q.failures, key)
		return
	}
	f := q.failures[key]
	if f == nil {
		f = &failure{since: now, successesBefore: q.successes, atStart: it.fromFirstList}
		q.failures[key] = f
	}
	f.last = now
}

// failureCounts sums up the keys of one queue that have failed for stuckAfter. A shorter failure, such
// as a conflict, is most often over at the next attempt.
type failureCounts struct {
	keys, objects int
	// sinceSuccess counts the keys that began to fail after the last success.
	sinceSuccess int
	last         time.Duration
}

// reviewFailures puts each failing key in the report of the handler that holds its object, and decides
// whether the controller fails as a whole.
func (q *queueState) reviewFailures(primary []*feed, now time.Duration) {
	counts := q.countFailures(primary, now)
	failing := counts.objects
	total := 0
	for _, f := range primary {
		total += f.progress.handled.enqueuedObjects()
	}
	if counts.keys > 0 && q.hasOneKeyForAll(primary) {
		failing = total
	}
	failsAsWhole := failing >= minWholeFailures && 10*failing >= 9*total
	allOfFewFail := failing > 1 && failing >= total
	q.wholeSince = holdsSince(failsAsWhole, q.wholeSince, now)
	q.doubtSince = holdsSince(allOfFewFail || counts.sinceSuccess >= minDoubtfulFailures, q.doubtSince, now)

	for _, f := range primary {
		report := q.work.reportOf(f.progress)
		if report.Failed == 0 {
			continue
		}
		report.DoubtSince = cmp.Or(report.DoubtSince, q.doubtSince.Microseconds())
		if failsAsWhole {
			report.WholeSince = cmp.Or(report.WholeSince, q.wholeSince.Microseconds())
			report.LastFailure = max(report.LastFailure, counts.last.Microseconds())
		}
	}
}

func (q *queueState) countFailures(primary []*feed, now time.Duration) failureCounts {
	var counts failureCounts
	for key, f := range q.failures {
		holder, name, hasObject := q.objectOf(key, primary)
		// After an error that is not retried, no reconcile may ever tell that the object is gone.
		deleted := f.hadObject && !hasObject
		abandoned := !hasObject && now-f.last > unnamedFailureLife && !q.hasOneKeyForAll(primary)
		if deleted || abandoned {
			delete(q.failures, key)
			continue
		}
		f.hadObject = hasObject
		if now-f.since < stuckAfter {
			continue
		}
		counts.keys++
		counts.last = max(counts.last, f.last)
		noSuccessSince := f.successesBefore == q.successes
		mayBeSlowStarter := f.atStart && q.successes > 0
		if noSuccessSince && !mayBeSlowStarter {
			counts.sinceSuccess++
		}
		report := q.work.reportOf(holder.progress)
		report.Failed++
		if hasObject {
			counts.objects++
			report.nameFailed(name, f.since)
		}
	}
	return counts
}

// hasOneKeyForAll is true of a controller that maps every change to one fixed key. If that key fails,
// no object is served.
func (q *queueState) hasOneKeyForAll(primary []*feed) bool {
	_, isName := q.names.read(q.firstKey)
	return isName && !q.hasSeveralKeys && !primary[0].addsOwnKeys
}

// holdsSince returns since when a condition has held, or 0 if it does not.
func holdsSince(holds bool, since, now time.Duration) time.Duration {
	if !holds {
		return 0
	}
	return cmp.Or(since, now)
}

// nameFailed keeps the objects that have failed for longest, in that order.
func (r *workReport) nameFailed(name objectKey, since time.Duration) {
	at := since.Microseconds()
	if len(r.FailedKeys) == maxFailedNamed && at > r.FailedKeys[maxFailedNamed-1].At {
		return
	}
	r.FailedKeys = append(r.FailedKeys, timedKey{Key: name.String(), At: at})
	slices.SortFunc(r.FailedKeys, func(a, b timedKey) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Key, b.Key)) })
	r.FailedKeys = r.FailedKeys[:min(len(r.FailedKeys), maxFailedNamed)]
}
