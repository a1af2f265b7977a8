package probe

import (
	"fmt"
	"net/http"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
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

// addWorkload notes the state of the workload, and the gap that follows from it.
func (s *subject) addWorkload(r *round) {
	if s.workload == nil {
		return
	}
	w := s.workload.State()
	switch {
	case w.Err == nil || w.Gone:
	case s.spec.Workload.Guessed && kube.Code(w.Err) == http.StatusForbidden:
		// Most sidecars are in this case, so it is told in short.
		r.result.Hints = append(r.result.Hints, "The readiness of the workload is not known, since the account may not read it (403).")
	case s.spec.Workload.Guessed:
		r.result.Hints = append(r.result.Hints, "The readiness of the workload is not known: "+w.Err.Error()+".")
	default:
		r.addProblem(w.Err)
	}
	r.workload = w
	r.workloadGap = workloadGap(w, s.downLimit(), otherSigns{
		// A workload that our own pod's name led to, and that exists, is no longer a guess.
		guessed:   s.spec.Workload.Guessed && (s.spec.Pod == nil || w.OneOfMany || w.Gone),
		leads:     r.Leader != nil && r.Leader.Live,
		lastWrite: s.lastActive,
	})
	if w.Known {
		r.result.Workload = &view.Workload{
			Kind: w.Kind, Key: w.Key, Wanted: w.Wanted, Ready: w.Ready, Undecided: w.Ready == 0 && w.Wanted > 0 && w.Down() <= s.downLimit(),
		}
	}
}

// addUnattended notes the gap of a subject that nothing in the cluster runs, unless it shows that it works.
func (s *subject) addUnattended(r *round) {
	since := s.spec.UnattendedSince
	if since.IsZero() || r.workloadGap.Cause != "" {
		return
	}
	runsAfterAll := r.workload.Ready > 0 || r.Leader != nil && r.Leader.Live
	runsElsewhere := s.lastActive.After(since)
	hasJustWritten := r.Now.Sub(s.lastActive) <= s.downLimit()
	if !runsAfterAll && !runsElsewhere && !hasJustWritten {
		r.workloadGap = view.Gap{
			Cause:  view.CauseNoSignOfLife,
			Detail: "no workload and no Lease of it was found, and it has written nothing lately: it was removed, or it runs outside the cluster",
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

// otherSigns is what may speak against a workload that is down.
type otherSigns struct {
	// guessed is true if the workload may not be the one that runs the subject, or not all of it.
	guessed   bool
	leads     bool // some replica renews the Lease
	lastWrite time.Time
}

// workloadGap says why the workload keeps the subject from being fresh. The cause is empty if it does not.
func workloadGap(w workload.State, limit time.Duration, others otherSigns) view.Gap {
	gap := gapOfWorkloadAlone(w, limit)
	// A subject can run elsewhere, as on a developer's machine, while its workload is scaled to zero.
	mayRunElsewhere := others.guessed || gap.Cause == view.CauseScaledToZero
	wroteSince := others.lastWrite.After(w.DownSince.Add(clockSlack))
	switch {
	case gap.Cause == "" || gap.Cause == view.CauseStarting || !mayRunElsewhere:
	case others.leads:
		return view.Gap{}
	case wroteSince || w.OneOfMany:
		// It may be at work elsewhere, or have stopped since. That must neither page nor be muted as meant.
		gap.Cause = view.CauseNoSignOfLife
	}
	return gap
}

func gapOfWorkloadAlone(w workload.State, limit time.Duration) view.Gap {
	name := fmt.Sprintf("the %s %s", w.Kind, w.Key)
	switch {
	case w.Gone:
		return view.Gap{Cause: view.CauseNoSignOfLife, Detail: w.Err.Error()}
	case w.Pending:
		return view.Gap{Cause: view.CauseStarting, Detail: "the workload has not been read yet"}
	case !w.Known || w.Wanted > 0 && w.Ready > 0:
		return view.Gap{}
	case w.Wanted == 0:
		return view.Gap{Cause: view.CauseScaledToZero, Detail: name + " wants no replica"}
	case w.Down() > limit:
		return view.Gap{Cause: view.CauseNotRunning, Detail: fmt.Sprintf("%s has had no ready replica for %s", name, w.Down().Round(time.Second))}
	case w.WasReady:
		return view.Gap{} // a restart or a rollout gets the limit
	default:
		return view.Gap{Cause: view.CauseNoSignOfLife, Detail: name + " has no ready replica yet"}
	}
}
