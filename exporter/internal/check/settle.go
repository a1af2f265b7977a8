// Package check gets one report for the check command: from a probe, once its verdicts have
// settled, or from a running instance.
package check

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	pollInterval     = 100 * time.Millisecond
	progressInterval = 10 * time.Second
	// quiet is how long nothing must be pending: resources are resolved one after another.
	quiet = time.Second
	// slack is what listing and confirming may add to a limit.
	slack = 30 * time.Second
	// longestLease is the longest duration that a Lease commonly has.
	longestLease = time.Minute
	// absentLease is how long it takes to be sure that a Lease does not exist.
	absentLease = 10 * time.Second
)

// Wait says what to wait on, and for how long.
type Wait struct {
	Snapshot func() *view.Snapshot
	Canaries *Canaries
	// Timeout counts from Started. If it is 0, it follows the limits in force.
	Started  time.Time
	Timeout  time.Duration
	Progress io.Writer
}

// Settle returns the first snapshot whose verdicts more waiting would not change, or the latest one
// when ctx ends or the time is up.
func Settle(ctx context.Context, wait Wait) *view.Snapshot {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	w := waiter{started: wait.Started, canaries: wait.Canaries, firstJudged: map[view.ID]time.Time{}}
	var told pending
	var lastTold time.Time
	lastPending := time.Now()
	for {
		s := wait.Snapshot()
		now := time.Now()
		p := w.pendingIn(s, now)
		deadline := cmp.Or(wait.Timeout, max(w.longestLimit, longestLease)+slack)
		switch elapsed := now.Sub(wait.Started); {
		case p == pending{}:
			if now.Sub(lastPending) >= quiet || elapsed >= deadline {
				return s
			}
		case elapsed >= deadline:
			fmt.Fprintf(wait.Progress, "Stopped after %s, still waiting for %s.\n", elapsed.Round(time.Second), p)
			return s
		default:
			lastPending = now
			if since := now.Sub(lastTold); (p != told && since >= time.Second) || since >= progressInterval {
				fmt.Fprintf(wait.Progress, "%s: waiting for %s\n", elapsed.Round(time.Second), p)
				told = p
				lastTold = now
			}
		}
		select {
		case <-ctx.Done():
			fmt.Fprintln(wait.Progress, "Interrupted: these are the verdicts so far.")
			return wait.Snapshot()
		case <-ticker.C:
		}
	}
}

// pending counts what is still to be decided.
type pending struct {
	listing, deciding int
	leases, workloads int
	limit             time.Duration // the longest of those deciding
}

func (p pending) String() string {
	if p.listing > 0 {
		return fmt.Sprintf("first lists (%d to go)", p.listing)
	}
	if p.deciding == 0 && p.workloads > 0 {
		return fmt.Sprintf("a workload to have a ready pod, or none for the limit (%d to go)", p.workloads)
	}
	if p.deciding == 0 {
		return fmt.Sprintf("a Lease to be renewed or to lapse (%d to go)", p.leases)
	}
	return fmt.Sprintf("changes to arrive or to outlast the limit of %s (views: %d)", report.Seconds(p.limit.Seconds()), p.deciding)
}

type waiter struct {
	started      time.Time
	canaries     *Canaries
	firstJudged  map[view.ID]time.Time
	longestLimit time.Duration
}

func (w *waiter) pendingIn(s *view.Snapshot, now time.Time) pending {
	var p pending
	if len(s.Subjects) == 0 {
		p.listing++
	}
	for _, subject := range s.Subjects {
		if len(subject.Resources) == 0 && len(subject.Problems) == 0 {
			p.listing++
		}
		// A Lease that cannot be read is a problem, and waiting would not mend it.
		unread := len(subject.Problems) > 0 && subject.Leader != nil && subject.Leader.Holder == "" && now.Sub(w.started) > absentLease
		if !unread && slices.ContainsFunc(subject.Gaps, func(g view.Gap) bool { return g.Cause == view.CauseLeaderUnknown }) {
			p.leases++
		}
		if subject.Workload != nil && subject.Workload.Undecided {
			p.workloads++
		}
		if slices.ContainsFunc(subject.Gaps, func(g view.Gap) bool { return g.Cause == view.CauseStarting }) {
			p.listing++
		}
		for _, resource := range subject.Resources {
			for i := range resource.Results {
				r := &resource.Results[i]
				w.longestLimit = max(w.longestLimit, r.Limit)
				if r.Cause == view.CauseStarting {
					p.listing++
				} else if w.undecided(r, now) {
					p.deciding++
					p.limit = max(p.limit, r.Limit)
				}
			}
		}
	}
	return p
}

func (w *waiter) undecided(r *view.Result, now time.Time) bool {
	if r.Verdict == view.Unknown {
		switch r.Cause {
		case view.CauseAgeUnknown, view.CauseUnconfirmed, view.CauseRecovering, view.CauseReferenceBehind, view.CauseJudgeStalled:
			return true
		case view.CauseReferenceBlind:
			return now.Sub(w.started) < slack // it mends a passing fault by itself, and no other
		}
		return false
	}
	if r.Verdict == view.Fresh && r.Stage.IsCache() && w.canaries.predates(r, now) {
		return true
	}
	if _, seen := w.firstJudged[r.ID]; !seen {
		w.firstJudged[r.ID] = now
	}
	// A change that was under way when we first looked, such as the canary's, may be the start of a
	// stall. Later ones are not waited for, or a busy cluster would never settle.
	return r.Verdict == view.Fresh && r.Staleness > 0 && r.AsOf.Add(-r.Staleness).Before(w.firstJudged[r.ID].Add(quiet))
}
