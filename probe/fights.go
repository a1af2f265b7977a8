package probe

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/fights"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// longestFightWindow is zero if no subject asks for fights.
func longestFightWindow(subjects []spec.Subject) (longest time.Duration) {
	for _, s := range subjects {
		if s.Features.Fights {
			longest = max(longest, s.ChurnWindow)
		}
	}
	return longest
}

// addFights reports on one resource, whose shadows may include nil.
func (s *subject) addFights(r *round, state *view.ResourceState, shadows []*shadow.Shadow) {
	if !s.spec.Features.Fights {
		return
	}
	detector := &s.probe.pool.Fights
	var scopes []*fights.Scope
	for _, one := range shadows {
		if one != nil {
			scopes = append(scopes, one.Fights())
		}
	}
	found, bursts := detector.Contested(scopes, s.spec.ChurnWindow, r.Now)
	// A blind reference cannot say that there are none.
	if found.Total() > 0 || state.Shadow.Up {
		found.Resource = state.Resource
		bursts.Resource = state.Resource
		state.Findings = append(state.Findings, found, bursts)
	}
	r.result.Findings = view.MergeFindings(r.result.Findings, view.NewFinding(view.FindingFightsSkipped, detector.Skipped()))
}
