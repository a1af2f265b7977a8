package probe

import (
	"slices"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// dropEmptyGuesses takes the views away from kinds that only our rights point to, and that no witness can
// judge. The subject may not even watch them, so they limit what its verdict covers, and do not decide it. If
// nothing else has a view they keep theirs, which say why nothing is proven.
func (s *subject) dropEmptyGuesses(r *round) {
	guessed := map[view.Resource]bool{}
	for _, t := range s.plan.targets {
		if t.Origin == witness.FromRights {
			guessed[t.Scope.GroupResource()] = true
		}
	}
	isEmptyGuess := func(result view.Result) bool { return guessed[result.Resource] && tellsNothing(result) }
	hasOtherView := slices.ContainsFunc(r.result.Resources, func(state view.ResourceState) bool {
		return state.Resource != view.WorkQueues && slices.ContainsFunc(state.Results, func(result view.Result) bool { return !isEmptyGuess(result) })
	})
	if !hasOtherView {
		return
	}
	for i := range r.result.Resources {
		state := &r.result.Resources[i]
		state.Results = slices.DeleteFunc(state.Results, isEmptyGuess)
	}
}

// tellsNothing is true of a view that is unknown by the nature of its kind, with no object in doubt.
func tellsNothing(result view.Result) bool {
	switch {
	case len(result.Objects) > 0:
		return false
	case result.Stage == view.StageNone:
		return true
	default:
		return result.Cause == view.CauseNoObservedGeneration || result.Cause == view.CauseOtherManager
	}
}
