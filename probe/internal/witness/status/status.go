// Package status is the witness that sets each object's generation against the one that its status
// says was observed. It asks nothing of the subject, and speaks for the workload, not for one cache.
package status

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// statusWitness follows the status of every target that has one.
type statusWitness struct {
	env    witness.Env
	scopes []witness.Running[*scope]
}

// Start makes the witness, which has nothing to do until it is given a plan.
func Start(env witness.Env, _ spec.Subject) (witness.Witness, error) {
	return &statusWitness{env: env}, nil
}

func (w *statusWitness) SetPlan(plan witness.Plan) {
	targets := slices.DeleteFunc(slices.Clone(plan.Targets), func(t witness.Target) bool { return !t.Status })
	w.scopes = witness.Retarget(w.scopes, targets, w.follow, func(s *scope) { s.checker.Shadow.Release() })
}

func (w *statusWitness) Close() { w.SetPlan(witness.Plan{}) }

func (w *statusWitness) Report(round judge.Round, earlier witness.Observations) witness.Report {
	var report witness.Report
	up := false
	for _, running := range w.scopes {
		s := running.Value
		o := s.checker.Observe(round, s.limits.Grace, s.limits.MaxReconcileLag, func(q ledger.Query) (ledger.Evidence, judge.Facts) {
			report.HasReconciled = report.HasReconciled || s.reports || s.writers[subject]
			report.LastActive = latest([]time.Time{report.LastActive, s.lastWritten})
			return s.read(q)
		})
		// Beside another witness, a status that can never tell anything is not worth an unknown.
		if earlier[o.Resource] != nil && (o.Facts.NoObservedGeneration || o.Facts.Starting) {
			continue
		}
		state, _ := o.Shadow.State(round.Now)
		up = up || state.Up
		report.State = &view.WitnessState{Witness: view.WitnessStatus, Up: up}
		report.Observations = append(report.Observations, o)
	}
	return report
}

func (w *statusWitness) follow(t witness.Target) *scope {
	id := view.ID{Subject: w.env.Subject, Resource: t.Scope.GroupResource(), Stage: view.StageReconciled, Witness: view.WitnessStatus}
	s := newScope(id, t.Resource, w.env.Observer)
	if !s.never {
		t.Need.Inspector = s
	}
	s.checker = &judge.Checker{ID: id, Shadow: w.env.Pool.Acquire(t.Scope, t.Need), Whole: true, Lacks: s.lacks}
	return s
}
