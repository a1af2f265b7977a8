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
)

const (
	maxScopesShown = 16
	// definitionWindow is how long before the first missed change an edit of the definition still
	// counts as its likely cause.
	definitionWindow = 2 * time.Minute
)

// mergeFindings makes one result for each stage and witness, and notes in shared those that have
// several caches.
func mergeFindings(findings []judge.Finding, shared map[view.ID]bool) []view.Result {
	stages := []view.Stage{view.StageNone, view.StageDelivered, view.StageCached, view.StageHandled, view.StageReconciled}
	verdicts := view.Verdicts()
	slices.SortFunc(findings, func(a, b judge.Finding) int {
		return cmp.Or(
			cmp.Compare(slices.Index(stages, a.Stage), slices.Index(stages, b.Stage)), cmp.Compare(a.Witness, b.Witness),
			cmp.Compare(slices.Index(verdicts, a.Verdict), slices.Index(verdicts, b.Verdict)),
			cmp.Compare(b.Evidence.Age(), a.Evidence.Age()), cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Cause, b.Cause),
		)
	})
	var results []view.Result
	for len(findings) > 0 {
		n := 1
		for n < len(findings) && findings[n].ID == findings[0].ID {
			n++
		}
		if n > 1 {
			shared[findings[0].ID] = true
		}
		results, findings = append(results, mergeView(findings[:n])), findings[n:]
	}
	return results
}

// mergeView takes the caches of one view, worst first.
func mergeView(caches []judge.Finding) view.Result {
	worst := &caches[0]
	r := view.Result{
		ID: worst.ID, Verdict: worst.Verdict, Cause: worst.Cause, Detail: worst.Detail, AsOf: worst.Evidence.AsOf, Limit: worst.Limit,
	}
	counted := map[string]bool{}
	for i := range caches {
		f, e := &caches[i], &caches[i].Evidence
		if f.Scope.Resource != "" {
			r.Scopes = append(r.Scopes, f.Scope.String())
		}
		if e.Cost != nil {
			sum := cmp.Or(r.Cost, &view.Cost{})
			r.Cost = &view.Cost{Objects: sum.Objects + e.Cost.Objects, Bytes: sum.Bytes + e.Cost.Bytes}
		}
		if r.Measured() && (f.Verdict == view.Stale || f.Verdict == view.Fresh) {
			addMeasurements(&r, e, counted)
		}
	}
	slices.Sort(r.Scopes)
	r.Scopes = slices.Compact(r.Scopes)
	r.Scopes = r.Scopes[:min(len(r.Scopes), maxScopesShown)]

	slices.SortFunc(r.Objects, ledger.OldestFirst)
	clear(counted)
	r.Objects = slices.DeleteFunc(r.Objects, func(o view.Object) bool {
		again := counted[o.Key]
		counted[o.Key] = true
		return again
	})
	r.Objects = r.Objects[:min(len(r.Objects), view.MaxObjects)]
	return r
}

func addMeasurements(r *view.Result, e *ledger.Evidence, counted map[string]bool) {
	r.Staleness = max(r.Staleness, e.Age())
	r.DeletionStaleness = max(r.DeletionStaleness, e.Since(e.OldestDeletion))
	r.Exempt += e.Exempt
	r.Objects = append(r.Objects, e.Objects...)
	if e.Divergent != nil && r.Divergent == nil {
		r.Divergent = map[view.Reason]int{}
	}
	for reason, n := range e.Divergent {
		r.Divergent[reason] += n
	}
	for key, reason := range e.Keys {
		if counted[key] {
			r.Divergent[reason]--
		}
		counted[key] = true
	}
}

func mergeShadows(shadows []*shadow.Shadow, now time.Time) view.ShadowState {
	var sum view.ShadowState
	for i, s := range shadows {
		state, _ := s.State(now)
		if i == 0 {
			sum = state
			continue
		}
		sum.Up, sum.Detail = sum.Up && state.Up, cmp.Or(sum.Detail, state.Detail)
		sum.Objects, sum.Relists, sum.Repairs = sum.Objects+state.Objects, sum.Relists+state.Relists, sum.Repairs+state.Repairs
		if state.LastVerified.Before(sum.LastVerified) {
			sum.LastVerified = state.LastVerified
		}
	}
	return sum
}

// mergeTraffic takes the higher of each count, since the tap and the hook see the same requests.
func mergeTraffic(a *view.Traffic, b view.Traffic) *view.Traffic {
	if a == nil {
		return &b
	}
	errors := map[view.WatchError]uint64{}
	maps.Copy(errors, a.WatchErrors)
	for reason, n := range b.WatchErrors {
		errors[reason] = max(errors[reason], n)
	}
	return &view.Traffic{
		WatchErrors: errors, Relists: max(a.Relists, b.Relists), Heals: max(a.Heals, b.Heals),
		VersionRegressions: max(a.VersionRegressions, b.VersionRegressions), Dangling: max(a.Dangling, b.Dangling),
	}
}

// refineCauses improves on what one witness can say of a stale view with what the others know.
func refineCauses(state *view.ResourceState, findings []judge.Finding, leader *view.Leader) {
	for i := range state.Results {
		r := &state.Results[i]
		if r.Cause == view.CauseHandlerBlocked {
			// A handler is not to blame for what its store has lacked just as long.
			if store := slices.IndexFunc(findings, func(f judge.Finding) bool {
				return f.Stage == view.StageCached && f.Witness == view.WitnessHook && f.Evidence.Age() > r.Staleness-time.Second
			}); store >= 0 {
				r.Cause = findings[store].Evidence.Cause
			}
		}
		switch {
		case r.Verdict != view.Stale:
		case r.Stage == view.StageReconciled && leader != nil && leader.Known && !leader.Live:
			r.Cause = view.CauseNoLeader
		case r.Cause == view.CauseWatchSilent && editedBefore(state.Definition, r.AsOf.Add(-r.Staleness)):
			r.Cause = view.CauseDefinitionChanged
		}
	}
}

func editedBefore(definition *view.Definition, onset time.Time) bool {
	return definition != nil && slices.ContainsFunc(definition.Recent, func(c view.DefinitionChange) bool {
		// Without the right to read CRDs, an edit is dated at the poll that found it.
		lead := onset.Sub(c.Time)
		return lead < definitionWindow && (lead > -2*time.Second || definition.Source == view.SourceOpenAPI && lead > -definitionWindow)
	})
}
