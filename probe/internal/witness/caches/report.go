package caches

import (
	"maps"
	"slices"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// findingsPerResource is about how many a witness reports, with those that it adds to our report.
const findingsPerResource = 12

// Report implements witness.Witness.
func (s *Set) Report(round judge.Round, _ witness.Observations) witness.Report {
	var report witness.Report
	observed := map[view.Resource]bool{}
	dangling := map[view.Resource]uint64{}
	caches := s.all()
	// The room to spare is for the few that are added below.
	report.Observations = make([]judge.Observation, 0, len(caches)+len(caches)/16)
	for _, c := range caches {
		o, shown, dangles := c.observe(round, s.Limits(c.shadow.Scope()))
		if !shown {
			continue
		}
		report.Observations = append(report.Observations, o)
		observed[o.Resource] = true
		if dangles {
			dangling[o.Resource]++
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	report.State = new(s.state)
	report.ScopesDropped = len(s.dropped)
	report.Started = s.started
	unobserved := func(scope kube.Scope, stage view.Stage, facts judge.Facts) {
		report.Observations = append(report.Observations, judge.Observation{
			ID: s.id(scope, stage), Scope: scope, Limit: s.limits(scope).MaxStaleness, Facts: facts,
		})
	}
	// A resource is not fresh while one of its scopes goes unjudged.
	capped := map[view.Resource]kube.Scope{}
	for scope := range s.dropped {
		resource := scope.GroupResource()
		if first, known := capped[resource]; observed[resource] && (!known || compareScopes(scope, first) < 0) {
			capped[resource] = scope
		}
	}
	for _, scope := range slices.SortedFunc(maps.Values(capped), compareScopes) {
		unobserved(scope, s.dropped[scope], judge.Facts{OverCap: true, Detail: s.whyCapped()})
	}
	for _, t := range s.plan.Targets {
		if observed[t.Scope.GroupResource()] || t.Origin != witness.Named {
			continue
		}
		observed[t.Scope.GroupResource()] = true
		if s.state.Up {
			unobserved(t.Scope, s.firstStage, judge.Facts{NotWatched: true})
		} else {
			unobserved(t.Scope, s.firstStage, judge.Facts{WitnessDown: true, Detail: s.state.Detail})
		}
	}
	s.findings = slices.Grow(s.findings[:0], findingsPerResource*(len(observed)+1))
	report.Findings = s.findings
	for _, resource := range view.SortedResources(observed) {
		report.Findings = s.appendFindings(report.Findings, resource, dangling[resource], round)
	}
	for _, resource := range view.SortedResources(s.unwatched) {
		finding := view.NewFinding(view.FindingUnwatched, s.unwatched[resource])
		finding.Resource = resource
		report.Findings = append(report.Findings, finding)
	}
	for resource, c := range s.counters {
		if round.Now.Sub(c.touched) > counterLife && !s.named[resource] {
			delete(s.counters, resource)
		}
	}
	return report
}

func (s *Set) appendFindings(findings []view.Finding, resource view.Resource, dangling uint64, round judge.Round) []view.Finding {
	gauge := view.NewFinding(view.FindingDangling, dangling)
	gauge.Resource = resource
	findings = append(findings, gauge)
	if c := s.countersOf(resource, round.Now); c != nil {
		findings = append(findings, c.findings...)
	}
	return findings
}

// Holds implements witness.Holder.
func (s *Set) Holds(resource view.Resource, key, version string) bool {
	return slices.ContainsFunc(s.all(), func(c *Cache) bool { return c.checker.ID.Resource == resource && c.holds(key, version) })
}

func (c *Cache) holds(key, version string) (holds bool) {
	scope := c.shadow.Scope()
	c.shadow.Do(func() {
		// That a filtered cache lacks an object says nothing of its having seen a deletion.
		if version == "" && scope.Selector+scope.FieldSelector != "" && !c.ledger.Holds(key, "1") {
			return
		}
		holds = !c.condition.Unobservable() && !c.condition.Hidden && c.ledger.Holds(key, version)
	})
	return holds
}
