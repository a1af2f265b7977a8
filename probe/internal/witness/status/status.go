// Package status is the witness that sets each object's generation against the one that its status
// says was observed. It asks nothing of the subject, and speaks for the workload, not for one cache.
package status

import (
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// Witness judges the reconciled stage of one scope.
type Witness struct {
	rule   rule
	limits spec.Limits
	// declared is true if the kind is known to report an observed generation; never, if known not to.
	declared, never bool

	// These are guarded by the shadow's lock.
	trial   judge.Trial
	ledger  *ledger.Generations
	listed  bool
	reports bool
	writers [3]bool // indexed by writer
}

// Start begins to judge a scope. need gives the pace of its shadow.
func Start(pool *shadow.Pool, need shadow.Need, subject string, scope kube.Scope, resource spec.Resource, observer view.Observer) *Witness {
	id := view.ID{Subject: subject, Resource: scope.GroupResource(), Stage: view.StageReconciled, Witness: view.WitnessStatus}
	w := newWitness(id, resource, observer)
	if !w.never {
		need.Inspector = w
	}
	w.trial = judge.Trial{ID: id, Shadow: pool.Acquire(scope, need), Whole: true, Lacks: w.lacks}
	return w
}

func newWitness(id view.ID, resource spec.Resource, observer view.Observer) *Witness {
	known, reports := builtIn(id.Resource)
	w := &Witness{
		rule: compile(resource.Status), limits: resource.Limits,
		declared: reports || len(resource.Status.ObservedGeneration) > 0,
		ledger:   ledger.NewGenerations(func(lag view.Lag) { observer.Lag(id, lag) }),
	}
	w.never = known && !w.declared
	return w
}

// Close releases the shadow.
func (w *Witness) Close() { w.trial.Shadow.Release() }

// BeginList implements shadow.Inspector.
func (w *Witness) BeginList() { w.ledger.BeginList() }

// EndList implements shadow.Inspector.
func (w *Witness) EndList() {
	w.ledger.EndList()
	w.listed = true
}

// Inspect implements shadow.Inspector.
func (w *Witness) Inspect(key string, object []byte, stamp ledger.Stamp) {
	if object == nil {
		w.ledger.Delete(key)
		return
	}
	if !w.listed {
		stamp.Slack = ledger.AgeUnknown // the shadow may be older than this witness
	}
	reading := w.rule.read(object)
	w.writers[reading.writer] = true
	if reading.writer == another {
		w.ledger.Delete(key)
		return
	}
	w.reports = w.reports || reading.reports
	w.ledger.Put(key, reading.Progress, stamp)
}

func (w *Witness) lacks(_ ledger.Suspect, truth shadow.Reading) bool {
	return truth.State.Exists() && w.rule.read(truth.Object).Behind()
}

// Judge gives the verdict.
func (w *Witness) Judge(round judge.Round) judge.Finding {
	w.trial.Shadow.Lock()
	defer w.trial.Shadow.Unlock()
	return w.trial.Judge(round, w.limits.Grace, w.limits.MaxReconcileLag, w.evidence)
}

func (w *Witness) evidence(q ledger.Query) ledger.Evidence {
	blind := func(cause view.Cause) ledger.Evidence { return ledger.Evidence{AsOf: q.Now, Blind: cause} }
	switch {
	case w.never:
		return blind(view.CauseNoObservedGeneration)
	case !w.listed:
		return blind(view.CauseStarting)
	case w.rule.manager != "" && !w.writers[subject] && w.writers[another]:
		return blind(view.CauseOtherManager)
	case !w.declared && !w.reports:
		return blind(view.CauseNoObservedGeneration)
	}
	e := w.ledger.Evidence(q)
	if e.Cause = view.CauseNobodyReconciled; w.rule.manager != "" {
		e.Cause = view.CauseReconcilerBehind
	}
	return e
}
