// Package status is the witness that reads, from the objects themselves, whether the subject has finished
// with their edits and deletions. It needs nothing from the subject. Its verdicts are about the whole
// workload, and not about one replica's cache.
//
// A reader turns one version of an object into a reading. A scope follows each object from one reading to
// the next, and keeps those that are not done. In each round, a tally turns them into evidence.
package status

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// statusWitness follows the status and the deletions of every target.
type statusWitness struct {
	env    witness.Env
	seed   maphash.Seed
	scopes []witness.Running[*scope]
	// longestLimit is reported until longestUntil, since other witnesses learn late that a reconcile has ended.
	longestLimit time.Duration
	longestUntil time.Time
}

// Start makes the witness, which has nothing to do until it is given a plan.
func Start(env witness.Env, _ spec.Subject) (witness.Witness, error) {
	return &statusWitness{env: env, seed: maphash.MakeSeed()}, nil
}

func (w *statusWitness) SetPlan(plan witness.Plan) {
	targets := slices.DeleteFunc(slices.Concat(plan.Targets, plan.Found), func(t witness.Target) bool { return t.Resource.Status.Disabled })
	w.scopes = witness.Retarget(w.scopes, targets, w.follow, func(s *scope) { s.checker.Shadow.Release() })
}

func (w *statusWitness) Close() { w.SetPlan(witness.Plan{}) }

func (w *statusWitness) follow(t witness.Target) *scope {
	id := view.ID{Subject: w.env.Subject, Resource: t.Scope.GroupResource(), Stage: view.StageReconciled, Witness: view.WitnessStatus}
	s := newScope(t, w.seed, w.env.Client.LocalTime, func(lag view.Lag) { w.env.Observer.Lag(id, lag) })
	if s.readsStatus {
		t.Need.Inspector = s
	}
	s.checker = &judge.Checker{ID: id, Shadow: w.env.Pool.Acquire(t.Scope, t.Need), Whole: s.readsStatus, Lacks: s.lacks}
	return s
}

// lacks reports whether a direct read confirms that the subject has left the same work undone on an object.
func (s *scope) lacks(suspect ledger.Suspect, truth shadow.Reading) (lacks bool) {
	s.checker.Shadow.Do(func() {
		known := s.objects[suspect.Key]
		switch {
		case !truth.State.Exists():
		case truth.Agrees:
			lacks = known != nil || !s.readsStatus // we have judged this very version
		case known != nil && truth.Object != nil:
			lacks = s.showsNoProgress(known, parse(truth.Object))
		}
	})
	return lacks
}

// showsNoProgress takes a version from a direct read, which is newer than our watch has delivered. It reports
// whether the subject has done nothing in between.
func (s *scope) showsNoProgress(known *object, newer *source) bool {
	r := s.readAfter(known, newer)
	sameWork := r.UID == known.UID && r.Observed == known.Observed && r.terminating == known.terminating
	return sameWork && !r.exempt && r.phase == known.phase && !r.statusWritten.After(known.statusWritten)
}

func (w *statusWitness) Report(round judge.Round, earlier witness.Observations) witness.Report {
	report := witness.Report{Observations: make([]judge.Observation, 0, len(w.scopes))}
	known := w.gather(round, &report)
	followed := followedResources(round, earlier)
	up := false
	for _, running := range w.scopes {
		s := running.Value
		others := earlier[s.checker.ID.Resource]
		if s.target.Origin == witness.Discovered && others == nil && round.SeesInformers {
			continue // the subject no longer watches it, and the next plan will say so
		}
		known.followed = followed[s.checker.ID.Resource]
		var sum summary
		o := s.checker.Observe(round, s.limits.Grace, s.limits.MaxReconcileLag, func(q ledger.Query) (ledger.Evidence, judge.Facts) {
			sum = s.summarize(q, s.checker.Shadow.Deletions(), known)
			return sum.evidence, sum.facts
		})
		if o.Reference.Fault == "" {
			report.Findings = addFindings(report.Findings, o.Resource, sum.failing, sum.stuck)
		}
		w.noteLimit(round.Now, s.limits, sum.longestTimeout)
		if !s.isWorthShowing(o, others != nil) {
			continue
		}
		state, _ := o.Shadow.State(round.Now)
		up = up || state.Up
		report.State = &view.WitnessState{Witness: view.WitnessStatus, Up: up}
		report.Observations = append(report.Observations, o)
	}
	if !round.Now.After(w.longestUntil) {
		report.LongestLimit = w.longestLimit
	}
	return report
}

// followedResources are those whose changes another witness follows through the leader's work queues.
func followedResources(round judge.Round, earlier witness.Observations) map[view.Resource]bool {
	followed := map[view.Resource]bool{}
	if round.Standby() {
		return followed
	}
	for resource, observations := range earlier {
		for i := range observations {
			if facts := &observations[i].Facts; facts.Queue.Followed && !facts.Unobservable() {
				followed[resource] = true
			}
		}
	}
	return followed
}

// isWorthShowing hides a view whose status tells nothing, if nobody expected this kind's status to be judged,
// or if another witness judges the kind.
func (s *scope) isWorthShowing(o judge.Observation, hasOtherWitness bool) bool {
	switch {
	case !o.Facts.Unobservable():
		return true
	case !s.target.Status || s.target.Origin == witness.Discovered:
		return false
	default:
		return !hasOtherWitness || o.Facts.OtherManager
	}
}

// gather collects what the scopes know of the subject as a whole, and adds its signs of life to the report.
func (w *statusWitness) gather(round judge.Round, report *witness.Report) knowledge {
	known := knowledge{programs: round.Programs, managers: slices.Clone(round.Programs), workersReturn: round.WorkersReturn, queues: round.Queues}
	// The classes that the subject serves are read from cluster-scoped class objects, such as GatewayClasses.
	// If it has no such resource, they are read from the objects that use a class.
	defined, used := map[uint64]bool{}, map[uint64]bool{}
	hasDefinitions := false
	for _, running := range w.scopes {
		s := running.Value
		s.checker.Shadow.Do(func() {
			for manager, writer := range s.writers {
				if s.isSubject(manager, round.Programs) {
					known.managers = append(known.managers, manager)
					report.LastActive = pace.Later(report.LastActive, writer.lastWrite)
					report.HasReconciled = true
				}
			}
			showsOwnGeneration := s.reports && !s.needsProof()
			if showsOwnGeneration || s.settings.OnlyDeletions {
				report.HasReconciled = true
			}
			classes := used
			if s.settings.Class != "" && !s.target.Namespaced {
				classes = defined
				hasDefinitions = true
			}
			for _, served := range s.classes {
				for _, class := range served {
					classes[class] = true
				}
			}
		})
	}
	slices.Sort(known.managers)
	known.managers = slices.Compact(known.managers)
	known.classes = used
	if hasDefinitions {
		known.classes = defined
	}
	return known
}

func (w *statusWitness) noteLimit(now time.Time, limits spec.Limits, timeout time.Duration) {
	limit := limits.MaxReconcileLag + timeout
	replacesLongest := limit >= w.longestLimit || now.After(w.longestUntil)
	if timeout > 0 && replacesLongest {
		w.longestLimit = limit
		w.longestUntil = now.Add(limits.MaxStaleness)
	}
}

// addFindings sums the findings of a resource's scopes. It skips nil findings.
func addFindings(list []view.Finding, resource view.Resource, more ...*view.Finding) []view.Finding {
	for _, f := range more {
		if f == nil {
			continue
		}
		f.Resource = resource
		i := slices.IndexFunc(list, func(old view.Finding) bool { return old.Kind == f.Kind && old.Resource == resource })
		if i < 0 {
			list = append(list, *f)
			continue
		}
		list[i].Add(f.Total())
		remaining := view.MaxExamples - len(list[i].Examples)
		list[i].Examples = append(list[i].Examples, f.Examples[:min(len(f.Examples), remaining)]...)
	}
	return list
}
