package probe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/leader"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
	"github.com/stalewatch/stalewatch/probe/internal/reference/workload"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// round collects what is known of one subject at one moment.
type round struct {
	judge.Round
	result   view.Subject
	observed witness.Observations
	findings map[view.Resource][]view.Finding
	reads    map[view.Resource]*view.Reads
	mayWatch []view.Resource
	started  time.Time // of the subject's process; zero if unknown
	// startedBy is set if the process may have started at any time from started until then.
	startedBy time.Time
	found     []kube.Scope // by the witnesses that see informers
	// These are signs of life: the Lease, the workload, a witness that sees the process, and objects that were worked on.
	lease                      leader.State
	tenure                     leader.Tenure
	workload                   workload.State
	workloadGap                view.Gap
	seenRunning, hasReconciled bool
	signs                      []view.SignOfLife
	// leads is true if the replica itself says that it does.
	leads bool
	// queues is nil unless the subject exports work-queue metrics. longestLimit is the longest that any
	// object allows its reconcile to take.
	queues       *judge.WorkQueues
	longestLimit time.Duration
}

func (s *subject) judge(now time.Time) view.Subject {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &round{
		Round:    judge.Round{Now: now, Shared: s.shared, Programs: slices.Clone(s.plan.programs)},
		result:   view.Subject{Name: s.name, Local: s.local(), Problems: slices.Clone(s.plan.problems), ScopesDropped: s.plan.dropped},
		observed: witness.Observations{},
		findings: map[view.Resource][]view.Finding{},
		reads:    map[view.Resource]*view.Reads{},
	}
	s.addLeader(r)
	for _, w := range s.witnesses {
		report := w.Report(r.Round, r.observed)
		r.add(report, w.witnessKind)
		r.WorkersReturn = s.workersReturn(r)
		if s.hasCurrentQueues(r) && !r.Standby() {
			r.Queues = r.queues
		}
		s.lastActive = pace.Later(s.lastActive, report.LastActive)
	}
	s.noteFound(r)
	s.noteClues(r)
	s.addUnwitnessed(r)
	s.addWorkload(r)
	s.addUnattended(r)
	s.addLastSign(r)
	r.result.Identity = s.identity(r)
	s.addQueues(r)
	if c := s.canary.Load(); c != nil {
		r.addProblem(c.Err())
	}

	s.shared = map[view.ID]bool{}
	planned := map[view.Resource][]*shadow.Shadow{}
	for i := range s.targets {
		resource := s.targets[i].Target.Scope.GroupResource()
		planned[resource] = append(planned[resource], s.targets[i].Value.shadow.Shadow)
	}
	r.result.Resources = slices.Grow(r.result.Resources, len(r.observed))
	for _, resource := range view.SortedResources(r.observed) {
		r.result.Resources = append(r.result.Resources, s.judgeResource(r, resource, planned[resource]))
		delete(r.findings, resource)
	}
	for _, source := range witnessesThatCan[witness.WriteSource](s) {
		source.AddWrites(now, r.result.Resources)
	}
	for _, resource := range view.SortedResources(r.findings) {
		r.result.Findings = append(r.result.Findings, r.findings[resource]...)
	}
	s.dropEmptyGuesses(r)
	r.addGaps()
	r.result.MayWatch = slices.DeleteFunc(r.mayWatch, func(resource view.Resource) bool { return r.observed[resource] != nil })
	s.finishDefinitions(r)
	s.forgetTotals(r.Now)
	return r.result
}

func (r *round) add(report witness.Report, kind witnessKind) {
	if state := report.State; state != nil {
		r.result.Witnesses = append(r.result.Witnesses, *state)
		r.SeesInformers = r.SeesInformers || kind.seesInformers && state.Up
		r.seenRunning = r.seenRunning || kind.seesProcess && state.Up
		// A standby may have started no informer for the witness to show.
		if kind.seesProcess && !state.Up && !r.Standby() {
			r.result.Gaps = append(r.result.Gaps, view.Gap{Cause: view.CauseWitnessDown, Witness: state.Witness, Detail: state.Detail})
		}
	}
	r.hasReconciled = r.hasReconciled || report.HasReconciled
	r.result.Usage = cmp.Or(r.result.Usage, report.Usage)
	r.observed.Add(report.Observations...)
	r.Programs = append(r.Programs, report.Programs...)
	if kind.seesInformers {
		r.found = append(r.found, scopesOf(report.Observations)...)
	}
	maps.Copy(r.reads, report.Reads)
	r.mayWatch = append(r.mayWatch, report.MayWatch...)
	r.result.Gaps = append(r.result.Gaps, report.Gaps...)
	r.addFindings(report.Findings)
	r.signs = append(r.signs, report.LastSign)
	r.result.Hints = append(r.result.Hints, report.Hints...)
	r.queues = cmp.Or(r.queues, report.Queues)
	r.longestLimit = max(r.longestLimit, report.LongestLimit)
	r.result.ScopesDropped = max(r.result.ScopesDropped, report.ScopesDropped)
	if report.Started.After(r.started) {
		r.started = report.Started
		r.startedBy = report.StartedBy
	}
}

// addFindings sorts findings by resource. A witness reports those of one resource together, so they are
// added in runs.
func (r *round) addFindings(findings []view.Finding) {
	for len(findings) > 0 {
		resource := findings[0].Resource
		n := 1
		for n < len(findings) && findings[n].Resource == resource {
			n++
		}
		if r.findings[resource] == nil {
			r.findings[resource] = make([]view.Finding, 0, 3*n) // with room for those that tend to follow
		}
		r.findings[resource] = view.MergeFindings(r.findings[resource], findings[:n]...)
		findings = findings[n:]
	}
}

func (r *round) addProblem(err error) {
	if err != nil {
		r.result.Problems = append(r.result.Problems, err.Error())
	}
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
			s.replan.Wake() // another version may be served
		}
		t.Value.gone = gone
		// Where a witness shows what is watched, a profile's guess adds nothing.
		if r.observed[resource] == nil && (t.Target.Origin != witness.FromProfile || !s.seesInformers()) {
			o := unwitnessed(resource, t.Target.Resource.Limits.MaxStaleness, trust)
			o.Scope = t.Target.Scope
			if more == nil {
				more = make([]judge.Observation, 0, len(s.targets))
			}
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

// judgeResource is given the shadows that the plan has for the resource.
func (s *subject) judgeResource(r *round, resource view.Resource, planned []*shadow.Shadow) view.ResourceState {
	state := view.ResourceState{Resource: resource, Reads: r.reads[resource], Definition: s.definition(r, resource)}
	state.Findings = r.findings[resource]
	state.Results = judge.Resource(r.Round, r.observed[resource], state.Definition)
	var shadows []*shadow.Shadow
	for _, o := range r.observed[resource] {
		_, again := s.shared[o.ID]
		s.shared[o.ID] = again
		shadows = append(shadows, o.Shadow)
	}
	shadows = append(shadows, planned...)
	if s.totals[resource] == nil {
		s.totals[resource] = &shadowTotals{}
	}
	state.Shadow = s.totals[resource].sum(shadows, r.Now)
	s.addFights(r, &state, shadows)
	return state
}
