package evidence

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// minOverdue is the age from which a change that has not arrived is followed.
	minOverdue = 2 * time.Second
	// minLate is the least lag that can be an overdue change's. Some witnesses only estimate a lag.
	minLate = minOverdue / 2
	// lateArrivalMS is how long a change may still arrive after it has stopped being overdue.
	lateArrivalMS = 10 * 60 * 1000
)

// changeCount counts changes of every sort, and the deletions among them.
type changeCount struct{ all, deletions uint64 }

func countOf(lag view.Lag) changeCount {
	count := changeCount{all: uint64(lag.Count)}
	if lag.Deletion {
		count.deletions = count.all
	}
	return count
}

func (c changeCount) plus(other changeCount) changeCount {
	return changeCount{c.all + other.all, c.deletions + other.deletions}
}

func (c changeCount) minus(other changeCount) changeCount {
	all := c.all - min(c.all, other.all)
	deletions := c.deletions - min(c.deletions, other.deletions)
	return changeCount{all, min(deletions, all)}
}

// overdue counts the changes that a view lacked and that were not seen to arrive, as when the controller
// is restarted. Their lag is only a lower bound.
//
// The count is a lower bound too. A snapshot counts objects and not changes, and a lag does not name its
// object. So we assume that each object that differed lacked one change, and that each late arrival was
// one of those changes.
type overdue struct {
	// lacked counts the changes that the view lacks while it is behind.
	lacked changeCount
	// recent is what has arrived late since the last snapshot, which the next may still show as lacking.
	recent changeCount
	// leftover was still lacking when the view caught up, at leftoverAtMS. It may arrive yet: an object
	// that was made and deleted during a stall no longer differs, but its events are still on their way.
	leftover     changeCount
	leftoverAtMS int64
	// lost is what will not arrive any more, until a summary takes it.
	lost changeCount
}

// arrive takes a lag that was measured at about the given time.
func (o *overdue) arrive(lag view.Lag, nowMS int64) {
	madeAtMS := nowMS - lag.Duration.Milliseconds()
	if madeAtMS > o.leftoverAtMS {
		o.giveUp() // a later change has overtaken the leftover changes
	}
	switch {
	case lag.Duration < minLate:
	case o.leftover.all > 0:
		o.leftover = o.leftover.minus(countOf(lag))
	default:
		o.lacked = o.lacked.minus(countOf(lag))
		o.recent = o.recent.plus(countOf(lag))
	}
}

// measure takes a result whose measurements are known.
func (o *overdue) measure(r *view.Result, nowMS int64) {
	lacking := lackedBy(r).minus(o.recent)
	o.recent = changeCount{}
	if nowMS-o.leftoverAtMS > lateArrivalMS {
		o.giveUp()
	}
	switch {
	case r.Stage == view.StageReconciled && r.Staleness < minOverdue:
		// Work can end with no lag to report: a predicate drops the change, or its object is suspended or deleted.
		o.lacked = changeCount{}
	case r.Stage == view.StageReconciled:
		o.lacked = lacking
	case r.Staleness >= minOverdue:
		o.lacked.all = max(o.lacked.all, lacking.all)
		o.lacked.deletions = max(o.lacked.deletions, lacking.deletions)
	case o.lacked.all > 0:
		o.leftover = o.leftover.plus(o.lacked)
		o.leftoverAtMS = nowMS
		o.lacked = changeCount{}
	}
}

// lackedBy is the least that a result lacks, of the changes whose arrival would be reported. That leaves
// out a difference that was found and not seen to happen, since it has no lag to measure.
func lackedBy(r *view.Result) changeCount {
	if r.StalenessAtLeast || slices.ContainsFunc(r.Objects, func(o view.Object) bool { return o.AgeAtLeast }) {
		return changeCount{}
	}
	deletions := r.Divergent[view.Ghost] + r.Divergent[view.Replaced]
	if r.DeletionStaleness >= minOverdue {
		deletions = max(deletions, 1)
	}
	return changeCount{all: uint64(max(view.Total(r.Divergent), 1)), deletions: uint64(deletions)}
}

func (o *overdue) giveUp() {
	o.lost = o.lost.plus(o.leftover)
	o.leftover = changeCount{}
}

// abandon says that the view has gone, and with it what was overdue.
func (o *overdue) abandon() {
	o.giveUp()
	o.lost = o.lost.plus(o.lacked)
	o.lacked = changeCount{}
}

// addTo puts the counts in a summary. What is lost goes into one summary only.
func (o *overdue) addTo(c *Coverage) {
	pending := o.lacked.plus(o.leftover)
	c.PendingChanges = pending.all - pending.deletions
	c.PendingDeletions = pending.deletions
	c.UnfinishedChanges = o.lost.all - o.lost.deletions
	c.UnfinishedDeletions = o.lost.deletions
	o.lost = changeCount{}
}
