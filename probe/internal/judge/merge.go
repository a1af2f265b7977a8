package judge

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

const maxScopesShown = 16

// decided is an observation with its verdict.
type decided struct {
	*Observation
	Ruling
}

// objectsAtRisk is how many objects an unknown verdict names. Such a verdict lasts, and says more than one that passes.
func (d decided) objectsAtRisk() int {
	if d.Verdict != view.Unknown || d.Cause != d.Facts.Habit {
		return 0
	}
	return len(d.Evidence.AtRisk)
}

// permanence is 0 for an unknown verdict that another will follow in moments, and 1 for any other verdict.
func (d decided) permanence() int {
	if d.Cause == view.CauseAgeUnknown || d.Cause == view.CauseUnconfirmed || d.Cause == view.CauseReferenceBehind {
		return 0
	}
	return 1
}

// Resource judges every cache of one resource, and makes one result for each stage and witness.
func Resource(round Round, observations []Observation, definition *view.Definition) []view.Result {
	// There can be thousands, four times a second, and an observation is too large to copy for each.
	caches := make([]decided, len(observations))
	c := new(Case)
	for i := range observations {
		o := &observations[i]
		*c = Case{Observation: *o, Round: round, Others: observations, Definition: definition}
		if o.Checker == nil {
			caches[i] = decided{o, Decide(c)}
		} else {
			caches[i] = decided{o, o.Checker.decide(c)}
		}
	}
	return merge(caches)
}

func merge(caches []decided) []view.Result {
	stages := []view.Stage{view.StageNone, view.StageDelivered, view.StageCached, view.StageHandled, view.StageReconciled}
	verdicts := view.Verdicts()
	slices.SortFunc(caches, func(a, b decided) int {
		return cmp.Or(
			cmp.Compare(slices.Index(stages, a.Stage), slices.Index(stages, b.Stage)), cmp.Compare(a.Witness, b.Witness),
			cmp.Compare(slices.Index(verdicts, a.Verdict), slices.Index(verdicts, b.Verdict)),
			cmp.Compare(b.objectsAtRisk(), a.objectsAtRisk()), cmp.Compare(b.permanence(), a.permanence()),
			cmp.Compare(b.Evidence.Age(), a.Evidence.Age()), cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Cause, b.Cause),
		)
	})
	var results []view.Result
	for len(caches) > 0 {
		n := 1
		for n < len(caches) && caches[n].ID == caches[0].ID {
			n++
		}
		results = append(results, mergeView(caches[:n]))
		caches = caches[n:]
	}
	return results
}

// mergeView takes the caches of one view, worst first.
func mergeView(caches []decided) view.Result {
	worst := &caches[0]
	r := view.Result{
		ID: worst.ID, Verdict: worst.Verdict, Cause: worst.Cause, Detail: worst.Detail, AsOf: worst.Evidence.AsOf, Limit: worst.Limit,
	}
	counted := map[string]bool{}
	for i := range caches {
		c, e := &caches[i], &caches[i].Evidence
		if e.Cost != nil {
			sum := cmp.Or(r.Cost, &view.Cost{})
			r.Cost = &view.Cost{Objects: sum.Objects + e.Cost.Objects, Bytes: sum.Bytes + e.Cost.Bytes}
		}
		if r.Verdict == view.Unknown && c.Cause == r.Cause && c.Cause == c.Facts.Habit {
			r.Objects = append(r.Objects, e.AtRisk...)
		}
		if r.Measured() && (c.Verdict == view.Stale || c.Verdict == view.Fresh) {
			addMeasurements(&r, e, counted)
		}
	}
	r.Scopes = nameScopes(caches)
	r.Objects = view.Sample(r.Objects)
	return r
}

// nameScopes takes caches, worst first. Of too many scopes it names the worst, and counts the rest.
func nameScopes(caches []decided) (names []string) {
	seen := map[kube.Scope]struct{}{}
	for _, c := range caches {
		if _, again := seen[c.Scope]; again || c.Scope.Resource == "" {
			continue
		}
		seen[c.Scope] = struct{}{}
		if len(names) < maxScopesShown {
			names = append(names, c.Scope.String())
		}
	}
	slices.Sort(names)
	if more := len(seen) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return names
}

func addMeasurements(r *view.Result, e *ledger.Evidence, counted map[string]bool) {
	if e.Age() > r.Staleness {
		r.Staleness = e.Age()
		r.StalenessAtLeast = e.MayBeOlder
	}
	r.DeletionStaleness = max(r.DeletionStaleness, e.Since(e.OldestDeletion))
	r.Exempt += e.Exempt
	r.Objects = append(r.Objects, e.Objects...)
	for _, oldest := range e.OldestByReason {
		r.Objects = append(r.Objects, oldest...)
	}
	if e.Divergent != nil && r.Divergent == nil {
		r.Divergent = map[view.Reason]int{}
		for _, reason := range view.Reasons() {
			r.Divergent[reason] = 0
		}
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
