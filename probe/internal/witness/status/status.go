// Package status is the witness that sets each object's generation against the one that its status
// says was observed. It asks nothing of the subject, and speaks for the workload, not for one cache.
package status

import (
	"slices"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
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
		o := s.checker.Observe(round, s.limits.Grace, s.limits.MaxReconcileLag, s.read)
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

// scope is the reconciled stage of one target.
type scope struct {
	checker *judge.Checker
	rule    rule
	limits  spec.Limits
	// declared is true if the kind is known to report an observed generation; never, if known not to.
	declared, never bool

	// These are used only within the shadow's Do.
	ledger  *ledger.Generations
	listed  bool
	reports bool
	writers [3]bool // indexed by writer
}

func newScope(id view.ID, resource spec.Resource, observer view.Observer) *scope {
	known, reports := builtIn(id.Resource)
	s := &scope{
		rule: compile(resource.Status), limits: resource.Limits,
		declared: reports || len(resource.Status.ObservedGeneration) > 0,
		ledger:   ledger.NewGenerations(func(lag view.Lag) { observer.Lag(id, lag) }),
	}
	s.never = known && !s.declared
	return s
}

// BeginList implements shadow.Inspector.
func (s *scope) BeginList() { s.ledger.BeginList() }

// EndList implements shadow.Inspector.
func (s *scope) EndList() {
	s.ledger.EndList()
	s.listed = true
}

// Inspect implements shadow.Inspector.
func (s *scope) Inspect(key string, object []byte, stamp ledger.Stamp) {
	if object == nil {
		s.ledger.Delete(key)
		return
	}
	if !s.listed {
		stamp.Slack = ledger.AgeUnknown // the shadow may be older than this witness
	}
	reading := s.rule.read(object)
	s.writers[reading.writer] = true
	if reading.writer == another {
		s.ledger.Delete(key)
		return
	}
	s.reports = s.reports || reading.reports
	s.ledger.Put(key, reading.Progress, stamp)
}

func (s *scope) lacks(_ ledger.Suspect, truth shadow.Reading) bool {
	return truth.State.Exists() && s.rule.read(truth.Object).Behind()
}

func (s *scope) read(q ledger.Query) (ledger.Evidence, judge.Facts) {
	facts := judge.Facts{Attributed: s.rule.manager != ""}
	switch {
	case s.never:
		facts.NoObservedGeneration = true
	case !s.listed:
		facts.Starting = true
	case s.rule.manager != "" && !s.writers[subject] && s.writers[another]:
		facts.OtherManager = true
	case !s.declared && !s.reports:
		facts.NoObservedGeneration = true
	default:
		return s.ledger.Evidence(q), facts
	}
	return ledger.Evidence{AsOf: q.Now}, facts
}
