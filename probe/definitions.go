package probe

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// definitionLinger keeps a definition followed across a short gap, such as the subject's restart.
const definitionLinger = 5 * time.Second

func crds() view.Resource {
	return view.Resource{Group: "apiextensions.k8s.io", Name: "customresourcedefinitions"}
}

func (s *subject) definition(r *round, resource view.Resource) *view.Definition {
	if s.spec.Definitions.Disabled {
		return nil
	}
	facts := crd.Facts{Started: r.started, StartedBy: r.startedBy, Received: s.receivedDefinition}
	for _, o := range r.observed[resource] {
		if v := o.Scope.Version; v != "" && !slices.Contains(facts.Versions, v) {
			facts.Versions = append(facts.Versions, v)
		}
	}
	if len(facts.Versions) == 0 {
		return nil // not resolved yet
	}
	slices.Sort(facts.Versions)
	s.followed[resource] = r.Now
	return s.definitions.State(resource, facts, r.Now)
}

func (s *subject) receivedDefinition(name, version string) bool {
	return slices.ContainsFunc(witnessesThatCan[witness.Holder](s), func(w witness.Holder) bool { return w.Holds(crds(), name, version) })
}

// finishDefinitions lets go of the definitions that are no longer needed, and says whether the
// subject watches definitions itself.
func (s *subject) finishDefinitions(r *round) {
	for resource, last := range s.followed {
		if r.Now.Sub(last) > definitionLinger {
			s.definitions.Forget(resource)
			delete(s.followed, resource)
		}
	}
	watches := slices.ContainsFunc(r.observed[crds()], func(o judge.Observation) bool {
		return o.Stage.IsCache() && o.Shadow != nil && !o.Facts.NotWatched
	})
	// The gauges cover only informers that were given a name, so their silence proves nothing.
	if watches || r.SeesInformers && r.result.ScopesDropped == 0 {
		r.result.WatchesDefinitions = &watches
	}
}
