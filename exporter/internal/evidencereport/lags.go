package evidencereport

import "github.com/stalewatch/stalewatch/exporter/internal/evidence"

// lagTally adds up what reached one view, and what did not.
type lagTally struct {
	sum  evidence.Lags
	runs map[string]*runLags
}

// runLags is what one process had not seen arrive: by its last summary of all, and by its last in the period.
type runLags struct{ last, lastInPeriod pending }

type pending struct {
	seq                uint64
	changes, deletions uint64
}

// add takes any summary of the view, also one outside the period.
func (l *lagTally) add(r *evidence.Record, c *evidence.Coverage, period interval) {
	run := l.runs[r.Run]
	if run == nil {
		run = &runLags{}
		l.runs[r.Run] = run
	}
	whole := extent(r)
	now := pending{r.Seq, c.PendingChanges, c.PendingDeletions}
	if now.seq > run.last.seq {
		run.last = now
	}
	// Counts go to the period in which the summary ends, so that adjacent periods add up.
	endsInPeriod := whole.to > period.from && whole.to <= period.to
	if endsInPeriod {
		l.sum.Changes += c.Changes
		l.sum.Deletions += c.Deletions
		l.sum.UnfinishedChanges += c.UnfinishedChanges
		l.sum.UnfinishedDeletions += c.UnfinishedDeletions
		if now.seq > run.lastInPeriod.seq {
			run.lastInPeriod = now
		}
	}
	if whole.clip(period).empty() && !endsInPeriod {
		return
	}
	worst, worstDeletion := c.WorstLagMS, c.WorstDeletionLagMS
	if !endsInPeriod {
		// The summary's worst lags may be from after the period, so they count only as far as its spans confirm them.
		bound := peakUntil(c.Spans, period.to-whole.from)
		worst = min(worst, bound)
		worstDeletion = min(worstDeletion, bound)
	}
	l.sum.WorstLagMS = max(l.sum.WorstLagMS, worst)
	l.sum.WorstDeletionLagMS = max(l.sum.WorstDeletionLagMS, worstDeletion)
}

// peakUntil is the greatest staleness that the spans prove before a moment.
func peakUntil(spans []evidence.Span, untilMS int64) (peak int64) {
	for _, s := range spans {
		if s.FromMS >= untilMS || !s.Measured() {
			continue
		}
		proven := s.MinMS
		if s.Rising {
			proven += min(s.ToMS, untilMS) - s.FromMS
		}
		peak = max(peak, proven)
	}
	return peak
}

// addTo counts what was pending as never seen to arrive only if no later summary of that process follows.
func (l *lagTally) addTo(v *View) {
	v.Changes = l.sum.Changes
	v.WorstLag = Seconds(l.sum.WorstLagMS)
	v.UnfinishedChanges = l.sum.UnfinishedChanges
	v.Deletions = l.sum.Deletions
	v.WorstDeletionLag = Seconds(l.sum.WorstDeletionLagMS)
	v.UnfinishedDeletions = l.sum.UnfinishedDeletions
	for _, run := range l.runs {
		if run.last == run.lastInPeriod {
			v.UnfinishedChanges += run.last.changes
			v.UnfinishedDeletions += run.last.deletions
			continue
		}
		v.ChangesPending = v.ChangesPending || run.lastInPeriod.changes > 0
		v.DeletionsPending = v.DeletionsPending || run.lastInPeriod.deletions > 0
	}
}
