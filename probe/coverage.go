package probe

import (
	"cmp"
	"slices"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/leader"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// addLeader prefers the subject's own word on whether it leads to our reading of the holder's name.
func (s *subject) addLeader(r *round) {
	if s.lease != nil {
		r.lease = s.lease.State(s.lastActive)
		r.tenure = s.lease.Tenure()
		r.Leader = r.lease.Leader
		r.addProblem(r.lease.Err)
	}
	for _, source := range witnessesThatCan[witness.LeaderSource](s) {
		if leading, known := source.Leading(r.Now.Add(-s.spec.Defaults.Limits.MaxStaleness)); known {
			r.Leader = cmp.Or(r.Leader, &view.Leader{Known: leading, Live: leading})
			r.leads = leading
			// Beside a Lease that has lapsed, every replica may be waiting and none leading.
			anotherMayLead := r.Leader.Live || r.tenure.HeldByOther || !r.Leader.Known && !r.lease.Abandoned && !s.isOnlyReplica()
			r.Leader.Standby = !leading && anotherMayLead
		}
	}
	r.result.Leader = r.Leader
	if r.Standby() {
		s.lastStandby = r.Now
	}
	r.LastStandby = s.lastStandby
}

// addGaps notes what keeps the subject as a whole from being fresh.
func (r *round) addGaps() {
	if r.result.ScopesDropped > 0 {
		r.result.Gaps = append(r.result.Gaps, view.Gap{Cause: view.CauseScopeCap})
	}
	down := r.workloadGap
	if down.Cause != "" && (down.Cause != view.CauseStarting || r.result.Verdict() == view.Fresh) {
		// It comes first, since it explains a witness that is down. It stands for the lack of a leader too.
		r.result.Gaps = slices.Insert(r.result.Gaps, 0, down)
		return
	}
	cause := liveness(r.Leader, r.lease, r.seenRunning, r.hasReconciled || r.workload.Ready > 0)
	// To miss a sign of life adds nothing where the subject is not fresh anyway, for a better reason.
	if cause != "" && (cause != view.CauseNoSignOfLife || r.result.Verdict() == view.Fresh) {
		r.result.Gaps = append(r.result.Gaps, view.Gap{Cause: cause})
	}
}

// liveness says why the subject cannot be taken to be alive, if it cannot. Objects that are all
// reconciled look the same under an idle controller and a dead one, so they count only if no Lease
// speaks against them. So does a ready pod, which may be frozen.
func liveness(elected *view.Leader, guessed leader.State, seenRunning, hasRun bool) view.Cause {
	switch {
	case elected != nil && (elected.Live || elected.Standby):
		return ""
	case elected != nil && elected.Known:
		return view.CauseNoLeader
	case elected != nil:
		return view.CauseLeaderUnknown
	case seenRunning:
		return ""
	case guessed.Pending:
		return view.CauseLeaderUnknown
	case guessed.Abandoned || !hasRun:
		return view.CauseNoSignOfLife
	default:
		return ""
	}
}
