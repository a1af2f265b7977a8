package probe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// round collects what is known of one subject at one moment.
type round struct {
	judge.Round
	result   view.Subject
	observed witness.Observations
	findings []view.Finding
	started  time.Time // of the subject's process; zero if unknown
	// seesInformers is true if a witness that would show every informer is up.
	seesInformers bool
}

func (s *subject) judge(now time.Time) view.Subject {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &round{
		Round:    judge.Round{Now: now, Shared: s.shared},
		result:   view.Subject{Name: s.name, Local: s.local(), Problems: slices.Clone(s.plan.problems), ScopesDropped: s.plan.dropped},
		observed: witness.Observations{},
	}
	s.addLeader(r)
	for _, w := range s.witnesses {
		r.add(w.Report(r.Round, r.observed), w.seesInformers)
	}
	s.addUnwitnessed(r)
	if c := s.canary.Load(); c != nil {
		r.addProblem(c.Err())
	}

	s.shared = map[view.ID]bool{}
	for _, resource := range slices.SortedFunc(maps.Keys(r.observed), compareResources) {
		r.result.Resources = append(r.result.Resources, s.judgeResource(r, resource))
	}
	for _, f := range r.findings {
		if r.observed[f.Resource] == nil {
			r.result.Findings = append(r.result.Findings, f)
		}
	}
	s.finishDefinitions(r)
	return r.result
}

func (r *round) add(report witness.Report, seesInformers bool) {
	if report.State != nil {
		r.result.Witnesses = append(r.result.Witnesses, *report.State)
		r.seesInformers = r.seesInformers || seesInformers && report.State.Up
	}
	r.observed.Add(report.Observations...)
	r.findings = view.MergeFindings(r.findings, report.Findings...)
	r.result.ScopesDropped = max(r.result.ScopesDropped, report.ScopesDropped)
	if report.Started.After(r.started) {
		r.started = report.Started
	}
}

func (r *round) addProblem(err error) {
	if err != nil {
		r.result.Problems = append(r.result.Problems, err.Error())
	}
}

// addLeader prefers the subject's own word on whether it leads to our reading of the holder's name.
func (s *subject) addLeader(r *round) {
	if s.lease != nil {
		state, err := s.lease.State()
		r.Leader = &state
		r.addProblem(err)
	}
	for _, source := range witnessesThatCan[witness.LeaderSource](s) {
		if leading, known := source.Leading(r.Now.Add(-s.spec.Defaults.Limits.MaxStaleness)); known {
			r.Leader = cmp.Or(r.Leader, &view.Leader{Known: leading, Live: leading})
			r.Leader.Standby = !leading && (r.Leader.Live || !r.Leader.Known)
		}
	}
	r.result.Leader = r.Leader
}

// addUnwitnessed gives a view to each resource of the plan that no witness has spoken of.
func (s *subject) addUnwitnessed(r *round) {
	unwitnessed := func(resource view.Resource, limit time.Duration, reference ledger.Trust) judge.Observation {
		return judge.Observation{
			ID:    view.ID{Subject: s.name, Resource: resource, Stage: view.StageNone, Witness: view.WitnessNone},
			Limit: limit, Facts: judge.Facts{NoWitness: true}, Evidence: ledger.Evidence{AsOf: r.Now}, Reference: reference,
		}
	}
	var more []judge.Observation
	for _, t := range s.targets {
		resource, trust := t.Target.Scope.GroupResource(), t.Value.shadow.Trust()
		gone := trust.Fault == view.CauseNotServed
		if gone && !t.Value.gone {
			s.replan.Ring() // another version may be served
		}
		t.Value.gone = gone
		// Where a witness shows what is watched, a profile's guess adds nothing.
		if r.observed[resource] == nil && (t.Target.Origin != witness.FromProfile || !s.seesInformers()) {
			o := unwitnessed(resource, t.Target.Resource.Limits.MaxStaleness, trust)
			o.Scope = t.Target.Scope
			more = append(more, o)
		}
	}
	r.observed.Add(more...)
	for _, u := range s.plan.unresolved {
		if r.observed[u.resource] == nil && r.Now.After(s.plan.quietUntil) {
			r.observed.Add(unwitnessed(u.resource, u.limit, u.reference))
		}
	}
}

func (s *subject) judgeResource(r *round, resource view.Resource) view.ResourceState {
	state := view.ResourceState{Resource: resource, Definition: s.definition(r, resource)}
	state.Results = judge.Resource(r.Round, r.observed[resource], state.Definition)
	var shadows []*shadow.Shadow
	for _, o := range r.observed[resource] {
		_, again := s.shared[o.ID]
		s.shared[o.ID] = again
		shadows = append(shadows, o.Shadow)
	}
	for _, t := range s.targets {
		if t.Target.Scope.GroupResource() == resource {
			shadows = append(shadows, t.Value.shadow.Shadow)
		}
	}
	state.Shadow = sumShadows(shadows, r.Now)
	for _, f := range r.findings {
		if f.Resource == resource {
			state.Findings = append(state.Findings, f)
		}
	}
	return state
}

// sumShadows counts each shadow once, and passes over nil.
func sumShadows(shadows []*shadow.Shadow, now time.Time) view.ShadowState {
	var sum view.ShadowState
	counted := map[*shadow.Shadow]bool{}
	for _, s := range shadows {
		if s == nil || counted[s] {
			continue
		}
		counted[s] = true
		state, _ := s.State(now)
		if len(counted) == 1 {
			sum = state
			continue
		}
		sum.Up = sum.Up && state.Up
		sum.Detail = cmp.Or(sum.Detail, state.Detail)
		sum.Objects += state.Objects
		sum.Relists += state.Relists
		sum.Repairs += state.Repairs
		if state.LastVerified.Before(sum.LastVerified) {
			sum.LastVerified = state.LastVerified
		}
	}
	return sum
}

func compareResources(a, b view.Resource) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name))
}
