package mirror

import (
	"maps"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// Testimony is what a set has to say in one round.
type Testimony struct {
	Witness  view.WitnessState
	Findings []judge.Finding
	Traffic  map[view.Resource]view.Traffic
	Dropped  int
	Started  time.Time
}

// Judge judges every cache.
func (s *Set) Judge(round judge.Round) Testimony {
	t := Testimony{Traffic: map[view.Resource]view.Traffic{}}
	judged := map[view.Resource]bool{}
	for _, c := range s.all() {
		if finding, shown := c.judge(round, s.Limits(c.shadow.Scope())); shown {
			t.Findings, judged[finding.Resource] = append(t.Findings, finding), true
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	t.Witness, t.Dropped, t.Started = s.state, len(s.dropped), s.started
	for resource := range judged {
		s.countersOf(resource, round.Now)
	}
	for resource, c := range s.counters {
		if round.Now.Sub(c.touched) > counterLife && !s.rules.Named[resource] {
			delete(s.counters, resource)
			continue
		}
		traffic := c.Traffic
		traffic.WatchErrors = maps.Clone(traffic.WatchErrors)
		t.Traffic[resource] = traffic
	}
	// A resource is not fresh while one of its scopes goes unjudged.
	for scope, stage := range s.dropped {
		if judged[scope.GroupResource()] && !round.Standby {
			judged[scope.GroupResource()] = false
			t.Findings = append(t.Findings, judge.Finding{
				ID: s.id(scope, stage), Scope: scope, Limit: s.limits(scope).MaxStaleness,
				Ruling: ledger.Ruling{Verdict: view.Unknown, Cause: view.CauseScopeCap},
			})
		}
	}
	return t
}

// Holds reports whether some cache of the resource is known to have an object at a version or later.
// With no version it asks for the object's current state.
func (s *Set) Holds(resource view.Resource, key, version string) bool {
	for _, c := range s.all() {
		if c.trial.ID.Resource == resource && c.holds(key, version) {
			return true
		}
	}
	return false
}

func (c *Cache) holds(key, version string) bool {
	c.shadow.Lock()
	defer c.shadow.Unlock()
	// That a filtered cache lacks an object says nothing of its having seen a deletion.
	scope := c.shadow.Scope()
	if version == "" && scope.Selector+scope.FieldSelector != "" && !c.ledger.Holds(key, "1") {
		return false
	}
	return !c.condition.Blind && !c.condition.Hidden && c.ledger.Holds(key, version)
}
