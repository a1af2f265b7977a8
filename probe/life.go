package probe

import (
	"fmt"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/workload"
)

// clockSlack allows for the difference between our clock and the API server's, and for the last writes
// of a pod that is shutting down.
const clockSlack = 30 * time.Second

func (s *subject) configureWorkload() {
	if s.workload != nil {
		s.workload.Close()
	}
	s.workload = nil
	if s.spec.Workload != nil {
		s.workload = workload.Start(s.probe.options.Client, *s.spec.Workload, s.spec.Pod, s.downLimit())
	}
}

// downLimit is for how long a workload may have no ready replica.
func (s *subject) downLimit() time.Duration {
	limits := s.spec.Defaults.Limits
	return max(min(limits.MaxStaleness, limits.MaxReconcileLag), time.Second)
}

// addWorkload notes the state of the workload, unless that is a guess which the subject has disproved.
func (s *subject) addWorkload(r *round) {
	if s.workload == nil {
		return
	}
	state := s.workload.State()
	guessed := s.spec.Workload.Guessed
	if guessed && state.Err != nil && !state.Gone {
		r.result.Hints = append(r.result.Hints, "The readiness of the workload is not known: "+state.Err.Error()+".")
	} else if !state.Gone {
		r.addProblem(state.Err)
	}

	downSince := state.DownSince
	if state.Gone {
		downSince = state.Read.Add(s.downLimit()) // we may have been that late to see it go
	}
	isDown := state.Gone || state.Known && state.Ready == 0
	worksAnyway := r.Leader != nil && r.Leader.Live || s.lastActive.After(downSince.Add(clockSlack))
	// A subject can run elsewhere, as on a developer's machine, while its workload is scaled to zero.
	if isDown && worksAnyway && (guessed || state.Known && state.Wanted == 0) {
		return
	}
	r.workload = state
	if state.Known {
		r.result.Workload = &view.Workload{
			Kind: state.Kind, Key: state.Key, Wanted: state.Wanted, Ready: state.Ready,
			Undecided: isDown && state.Wanted > 0 && state.Down() <= s.downLimit(),
		}
	}
}

// isOnlyReplica reports whether the workload has no other replica that could lead.
func (s *subject) isOnlyReplica() bool {
	if s.workload == nil {
		return false
	}
	w := s.workload.State()
	return w.CountsReplicas() && w.Wanted == 1 && w.Ready <= 1
}

// addLastSign picks the latest sign of life. It never moves backwards.
func (s *subject) addLastSign(r *round) {
	r.signs = append(r.signs,
		view.SignOfLife{Source: view.SignLease, Time: r.tenure.Renewed},
		view.SignOfLife{Source: view.SignWorkload, Time: r.workload.LastSign},
		view.SignOfLife{Source: view.SignWrite, Time: s.lastActive})
	for _, sign := range r.signs {
		// A time in the future comes from a clock that is ahead of ours, and would stay the latest for too long.
		if sign.Time.After(s.lastSign.Time) && !sign.Time.After(time.Now()) {
			s.lastSign = sign
		}
	}
	r.result.LastSign = s.lastSign
}

// workloadGap says why the workload keeps the subject from being fresh. The cause is empty if it does not.
func workloadGap(w workload.State, limit time.Duration) view.Gap {
	name := fmt.Sprintf("the %s %s", w.Kind, w.Key)
	switch {
	case w.Gone:
		return view.Gap{Cause: view.CauseNoSignOfLife, Detail: w.Err.Error()}
	case w.Pending:
		return view.Gap{Cause: view.CauseStarting, Detail: "the workload has not been read yet"}
	case !w.Known:
		return view.Gap{}
	case w.Wanted == 0:
		return view.Gap{Cause: view.CauseScaledToZero, Detail: name + " wants no replica"}
	case w.Ready > 0:
		return view.Gap{}
	case w.Down() <= limit && w.WasReady:
		return view.Gap{} // a restart or a rollout gets the limit
	case w.Down() <= limit:
		return view.Gap{Cause: view.CauseNoSignOfLife, Detail: name + " has no ready replica yet"}
	}
	gap := view.Gap{Cause: view.CauseNotRunning, Detail: fmt.Sprintf("%s has had no ready replica for %s", name, w.Down().Round(time.Second))}
	if w.OneOfMany {
		gap.Cause = view.CauseNoSignOfLife // it must not page while another replica may do the work
	}
	return gap
}
