package probe

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd"
)

// definitionLinger keeps a definition followed across a short gap, such as the subject's restart.
const definitionLinger = 5 * time.Second

func crds() view.Resource {
	return view.Resource{Group: "apiextensions.k8s.io", Name: "customresourcedefinitions"}
}

func (s *subject) definition(h *hearing, resource view.Resource) *view.Definition {
	facts := crd.Facts{Started: h.started, Received: s.receivedDefinition}
	for _, f := range h.dossiers[resource].findings {
		if v := f.Scope.Version; v != "" && !slices.Contains(facts.Versions, v) {
			facts.Versions = append(facts.Versions, v)
		}
	}
	if len(facts.Versions) == 0 {
		return nil // not resolved yet
	}
	slices.Sort(facts.Versions)
	s.followed[resource] = h.Now
	return s.definitions.State(resource, facts, h.Now)
}

func (s *subject) receivedDefinition(name, version string) bool {
	return slices.ContainsFunc(s.intakes(), func(i *intake) bool { return i.Holds(crds(), name, version) }) ||
		slices.ContainsFunc(s.targets, func(t *target) bool {
			return t.mark != nil && t.scope.GroupResource() == crds() && t.mark.Holds(version)
		})
}

// finishDefinitions lets go of the definitions that are no longer needed, and says whether the
// subject watches definitions itself.
func (s *subject) finishDefinitions(h *hearing) {
	for resource, last := range s.followed {
		if h.Now.Sub(last) > definitionLinger {
			s.definitions.Forget(resource)
			delete(s.followed, resource)
		}
	}
	watches := h.has(crds(), func(f judge.Finding) bool {
		return f.Stage.IsCache() && f.Shadow != nil && f.Evidence.Blind != view.CauseNotWatched
	})
	// The gauges cover only informers that were given a name, so their silence proves nothing.
	complete := slices.ContainsFunc(h.result.Witnesses, func(w view.WitnessState) bool {
		return w.Up && (w.Witness == view.WitnessTap || w.Witness == view.WitnessHook)
	})
	if watches || complete && h.result.ScopesDropped == 0 {
		h.result.WatchesDefinitions = &watches
	}
}
