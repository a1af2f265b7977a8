package drill

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// longestGap is the most by which a skip is prolonged, to reach the workload's next write to the object.
const longestGap = 20 * time.Second

// trial is one fault, on one resource, at one moment.
type trial struct {
	fault    Fault
	resource view.Resource
	// at is a write of the first clean run. A lag has none.
	at    write
	delay time.Duration
	// rank is 0 for the most promising moment of this fault and resource.
	rank int
}

func (t trial) String() string {
	if t.fault == Lag {
		return fmt.Sprintf("lag on %s", t.resource)
	}
	return fmt.Sprintf("%s on %s at %s", t.fault, t.resource, t.at.moment)
}

func (t trial) describeMoment() string { return fmt.Sprintf("the %s's %s", t.at.actor, t.at) }

// plan chooses the trials from the clean runs. The best moment of every fault and resource comes before any
// second best. notes says what was left out.
func plan(clean []*record, o *Options) (trials []trial, notes []string, err error) {
	resources, err := chooseResources(clean, o.Resources)
	if err != nil {
		return nil, nil, err
	}
	writes := commonWrites(clean)
	for _, f := range o.faults() {
		if o.isSuite() && (f == Crash || f == Rewind) {
			notes = append(notes, fmt.Sprintf("%s was not played: it would kill the test suite along with the controller.", f))
			continue
		}
		var chosen []trial
		left := 0
		for _, resource := range resources {
			candidates := trialsOf(f, resource, writes, clean[0], o)
			if o.At != "" {
				candidates = slices.DeleteFunc(candidates, func(t trial) bool { return t.at.moment.String() != o.At })
			}
			for rank, t := range candidates[:min(len(candidates), o.Moments)] {
				t.rank = rank
				chosen = append(chosen, t)
			}
			left += max(0, len(candidates)-o.Moments)
		}
		if len(chosen) == 0 {
			notes = append(notes, fmt.Sprintf("%s was not played: the clean runs offer no moment for it.", f))
		}
		if left > 0 {
			notes = append(notes, fmt.Sprintf("%s has %d more moments, which a higher --moments would play.", f, left))
		}
		trials = append(trials, chosen...)
	}
	switch {
	case len(trials) == 0 && o.At != "":
		return nil, nil, fmt.Errorf("the clean runs have no moment %s for this fault and resource", o.At)
	case len(writes) == 0:
		return nil, nil, fmt.Errorf("nothing was written in the clean runs, so there is nothing to test: --workload has to use KUBECONFIG")
	}
	slices.SortStableFunc(trials, func(a, b trial) int { return cmp.Compare(a.rank, b.rank) })
	return trials, notes, nil
}

// chooseResources returns the resources that the controller watches or writes, or the named ones of those.
func chooseResources(clean []*record, names []string) ([]view.Resource, error) {
	used := maps.Clone(clean[0].watched)
	for _, w := range clean[0].writes {
		if w.actor == byController {
			used[w.resource] = true
		}
	}
	all := sortedResources(used)
	if len(all) == 0 {
		return nil, fmt.Errorf("the controller watched and wrote nothing in the clean runs, so there is nothing to test")
	}
	if len(names) == 0 {
		return all, nil
	}
	chosen := map[view.Resource]bool{}
	for _, name := range names {
		found := false
		for _, resource := range all {
			if strings.EqualFold(name, resource.Name) || strings.EqualFold(name, resource.String()) {
				chosen[resource] = true
				found = true
			}
		}
		if !found {
			return nil, fmt.Errorf("--resource %s: the controller watches and writes only %s", name, joinResources(all))
		}
	}
	return sortedResources(chosen), nil
}

func sortedResources[V any](set map[view.Resource]V) []view.Resource {
	return slices.SortedFunc(maps.Keys(set), func(a, b view.Resource) int { return cmp.Compare(a.String(), b.String()) })
}

func joinResources(resources []view.Resource) string {
	names := make([]string, len(resources))
	for i, resource := range resources {
		names[i] = resource.String()
	}
	return strings.Join(names, ", ")
}

// commonWrites are those of the first clean run whose moment came in all.
func commonWrites(clean []*record) []write {
	writes := slices.Clone(clean[0].writes)
	for _, other := range clean[1:] {
		came := map[moment]bool{}
		for _, w := range other.writes {
			came[w.moment] = true
		}
		writes = slices.DeleteFunc(writes, func(w write) bool { return !came[w.moment] })
	}
	return writes
}

// trialsOf lists the trials of one fault on one resource, the most promising first.
func trialsOf(f Fault, resource view.Resource, writes []write, clean *record, o *Options) []trial {
	if f != Crash && !clean.watched[resource] {
		return nil
	}
	own := slices.DeleteFunc(slices.Clone(writes), func(w write) bool { return w.resource != resource })
	var moments []write
	switch f {
	case Lag:
		if len(own) > 0 {
			moments = []write{{}}
		}
	case Skip, Rewind:
		moments = byPromise(slices.DeleteFunc(own, func(w write) bool { return promise(w, o) == 0 }), o)
	case Crash:
		moments = crashMoments(resource, writes, o)
	case Definition:
		if _, isCustom := clean.definitions[resource.String()]; isCustom {
			moments = definitionMoments(own, writes, o)
		}
	}
	trials := make([]trial, len(moments))
	for i, w := range moments {
		trials[i] = trial{fault: f, resource: resource, at: w, delay: o.Delay}
		if f == Skip {
			trials[i].delay += gapToNextEdit(w, writes)
		}
	}
	return trials
}

// promise rates a write as a moment to hide or to go back to. At 0 it is not worth a run.
func promise(w write, o *Options) int {
	isUsers := w.actor == byWorkload || o.isSuite() && !strings.HasSuffix(w.verb, "-status")
	switch {
	case w.deleted:
		return 4
	case isUsers && !w.created:
		return 3
	case w.terminating:
		return 2
	case w.created:
		return 1
	default:
		return 0
	}
}

// byPromise sorts writes. Of a burst, such as the creates of three replicas, it keeps the first.
func byPromise(writes []write, o *Options) []write {
	var kept []write
	for i, w := range writes {
		if i == 0 || !sameBurst(writes[i-1], w) {
			kept = append(kept, w)
		}
	}
	slices.SortStableFunc(kept, func(a, b write) int { return cmp.Compare(promise(b, o), promise(a, o)) })
	return kept
}

func sameBurst(a, b write) bool {
	alike := a.actor == b.actor && a.verb == b.verb && a.resource == b.resource && a.key != b.key
	return alike && b.began.Sub(a.began) < 300*time.Millisecond
}

// gapToNextEdit is how long after a write the workload wrote to that object again. A skip that hides both shows
// the controller neither.
func gapToNextEdit(w write, writes []write) time.Duration {
	for _, next := range writes {
		gap := next.began.Sub(w.began)
		if next.actor == byWorkload && next.resource == w.resource && next.key == w.key && gap > 0 && gap <= longestGap {
			return gap
		}
	}
	return 0
}

// crashMoments are the controller's writes. Those come first that it follows with another before the workload
// acts again, since a crash there leaves work half done, and among them the first of each verb.
func crashMoments(resource view.Resource, writes []write, o *Options) []write {
	var firstOfVerb, halfDone, others []write
	for i, w := range writes {
		if w.actor != byController || w.resource != resource {
			continue
		}
		rest := writes[i+1:]
		next := slices.IndexFunc(rest, func(next write) bool { return next.actor != byKubernetes })
		switch {
		case next < 0 || rest[next].actor != byController || i > 0 && sameBurst(writes[i-1], w) && sameBurst(w, rest[next]):
			others = append(others, w)
		case slices.ContainsFunc(firstOfVerb, func(earlier write) bool { return earlier.verb == w.verb }):
			halfDone = append(halfDone, w)
		default:
			firstOfVerb = append(firstOfVerb, w)
		}
	}
	// What was deleted and is not yet made again is the hardest to recover.
	slices.SortStableFunc(firstOfVerb, func(a, b write) int { return cmp.Compare(promise(b, o), promise(a, o)) })
	return slices.Concat(firstOfVerb, halfDone, others)
}

// definitionMoments are the resource's first write and its most promising one. If it has none, any write serves.
func definitionMoments(own, all []write, o *Options) []write {
	if len(own) == 0 {
		return all[:min(len(all), 1)]
	}
	return slices.Compact([]write{byPromise(own, o)[0], own[0]})
}
