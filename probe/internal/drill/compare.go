package drill

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Effect is a way in which a run differs from the clean runs.
type Effect string

// The effects.
const (
	ExtraCreate      Effect = "extra_create"
	ExtraDelete      Effect = "extra_delete"
	EndState         Effect = "end_state"
	StaleWrite       Effect = "stale_write"
	ControllerExited Effect = "controller_exited"
	WorkloadFailed   Effect = "workload_failed"
	NeverQuiet       Effect = "never_quiet"
)

// symptom is what must come again for a difference to count as repeated.
type symptom struct {
	effect Effect
	// resource is that of the affected objects, if there are any.
	resource view.Resource
}

// difference is one effect on one resource.
type difference struct {
	symptom
	keys []string
	// facts are sentences that say what differed, and writes the controller's writes that did it.
	facts  []string
	writes []write
}

// baseline is what the clean runs did. What they disagree on is chance.
type baseline struct {
	runs  []*record
	names names
	// followed are the resources that all of them followed, with their API versions.
	followed  map[view.Resource]string
	endStates []map[identity]group
	// comparesEnd is false for a test suite, which takes the controller with it whenever it ends.
	comparesEnd bool
}

func newBaseline(clean []*record, comparesEnd bool) *baseline {
	b := &baseline{runs: clean, names: commonNames(clean), followed: maps.Clone(clean[0].followed), comparesEnd: comparesEnd}
	for _, r := range clean {
		maps.DeleteFunc(b.followed, func(resource view.Resource, _ string) bool { return r.followed[resource] == "" })
	}
	for _, r := range clean {
		b.endStates = append(b.endStates, b.endState(r))
	}
	return b
}

// compare lists the ways in which a run differs from every clean run, the most harmful first.
func (b *baseline) compare(r *record) []difference {
	differences := b.extraWrites(r, ExtraDelete, "deleted", func(w write) bool { return w.deleted })
	if r.failure != nil {
		differences = append(differences, difference{symptom: symptom{effect: r.failure.effect}, facts: []string{r.failure.message}})
	} else {
		differences = append(differences, b.endDifferences(r)...)
	}
	differences = append(differences, b.extraWrites(r, ExtraCreate, "made", func(w write) bool { return w.created })...)
	return append(differences, b.staleWrites(r, differences)...)
}

// controllerWrites sorts the chosen writes of the controller by resource. It leaves out children that were made
// for a deleted owner and then collected: no controller can rule that out, and Kubernetes provides for it.
func controllerWrites(r *record, chosen func(write) bool) map[view.Resource][]write {
	writes := map[view.Resource][]write{}
	collected := r.collectedOrphans()
	for _, w := range r.writes {
		if w.actor == byController && !collected[w.uid] && chosen(w) {
			writes[w.resource] = append(writes[w.resource], w)
		}
	}
	return writes
}

// extraWrites finds the resources with more of the chosen writes than in any clean run.
func (b *baseline) extraWrites(r *record, effect Effect, verb string, chosen func(write) bool) []difference {
	most := map[view.Resource]int{}
	mostOf := map[identity]int{}
	for _, clean := range b.runs {
		identities := b.identities(clean)
		count := map[identity]int{}
		for resource, writes := range controllerWrites(clean, chosen) {
			most[resource] = max(most[resource], len(writes))
			for _, w := range writes {
				id := identities[w.uid]
				count[id]++
				mostOf[id] = max(mostOf[id], count[id])
			}
		}
	}

	var differences []difference
	identities := b.identities(r)
	for resource, writes := range controllerWrites(r, chosen) {
		if len(writes) <= most[resource] {
			continue
		}
		d := difference{symptom: symptom{effect, resource}}
		d.facts = []string{fmt.Sprintf("It %s %d %s, and at most %d in a clean run.", verb, len(writes), resource, most[resource])}
		count := map[identity]int{}
		for _, w := range writes {
			id := identities[w.uid]
			count[id]++
			if count[id] > mostOf[id] {
				d.keys = append(d.keys, w.key)
				d.writes = append(d.writes, w)
			}
		}
		differences = append(differences, d)
	}
	return sortByResource(differences)
}

// disagreements says where the clean runs made different numbers of objects. That is often the very bug that a
// fault would bring out, and it hides that bug from the comparison.
func (b *baseline) disagreements() []string {
	var notes []string
	for _, resource := range sortedResources(b.followed) {
		var counts []int
		for _, clean := range b.runs {
			counts = append(counts, len(controllerWrites(clean, func(w write) bool { return w.created })[resource]))
		}
		if fewest, most := slices.Min(counts), slices.Max(counts); fewest != most {
			notes = append(notes, fmt.Sprintf("with no fault at all, the controller made between %d and %d %s. It may race with its own cache.", fewest, most, resource))
		}
	}
	return notes
}

// identities has the identity of each object of a run, by UID.
func (b *baseline) identities(r *record) map[string]identity {
	identities := map[string]identity{}
	for _, c := range r.changes {
		identities[c.uid] = b.names.identify(c)
	}
	return identities
}

func (b *baseline) endDifferences(r *record) []difference {
	if !b.comparesEnd {
		return nil
	}
	state := b.endState(r)
	all := maps.Clone(b.endStates[0])
	maps.Copy(all, state)
	byResource := map[view.Resource]difference{}
	for _, id := range slices.SortedFunc(maps.Keys(all), func(a, b identity) int { return cmp.Compare(a.key, b.key) }) {
		keys, fact := b.compareGroup(id, state[id])
		if fact == "" {
			continue
		}
		d := byResource[id.resource]
		d.symptom = symptom{EndState, id.resource}
		d.keys = append(d.keys, keys...)
		d.facts = append(d.facts, fact)
		byResource[id.resource] = d
	}
	var differences []difference
	orphans := r.orphans()
	for _, d := range byResource {
		d.writes = slices.DeleteFunc(writesTo(r, d), func(w write) bool { return w.began.Before(r.fault.began) })
		if count, clean := len(writesTo(r, d)), len(writesTo(b.runs[0], d)); count < clean {
			d.facts = append(d.facts, fmt.Sprintf("A write may be missing: the controller made %d to these objects, and %d in a clean run.", count, clean))
		}
		if slices.ContainsFunc(d.writes, func(w write) bool { return orphans[w.uid] }) {
			d.facts = append(d.facts, "Some were made for an owner that was gone. --controller-manager shows whether the garbage collector puts that right.")
		}
		differences = append(differences, d)
	}
	return sortByResource(differences)
}

// writesTo returns the controller's writes, in any run, to the objects of a difference.
func writesTo(r *record, d difference) []write {
	return controllerWrites(r, func(w write) bool { return slices.Contains(d.keys, w.key) })[d.resource]
}

// compareGroup returns the objects that differ and a sentence on how, or nothing.
func (b *baseline) compareGroup(id identity, got group) (keys []string, fact string) {
	var counts []int
	var alike []fields
	for _, state := range b.endStates {
		counts = append(counts, len(state[id].keys))
		if len(state[id].keys) == len(got.keys) {
			alike = append(alike, state[id].fields)
		}
	}
	fewest, most := slices.Min(counts), slices.Max(counts)
	keys = slices.Sorted(slices.Values(got.keys))
	subject := fmt.Sprintf("%s %s", id.resource, some(keys, 3, ", "))
	switch {
	case len(keys) == 0 && fewest > 0:
		return []string{id.key}, fmt.Sprintf("%s %s is missing at the end.", id.resource, id.key)
	case len(keys) > 0 && most == 0:
		return keys, fmt.Sprintf("The end has %s, which no clean run leaves.", subject)
	case len(keys) < fewest || len(keys) > most:
		return keys, fmt.Sprintf("The end has %d %s like %s, where a clean run has %d.", len(keys), id.resource, id.key, counts[0])
	case len(keys) == 0 || fewest != most:
		return nil, ""
	}
	if paths := differingPaths(got.fields, alike); len(paths) > 0 {
		return keys, fmt.Sprintf("At the end, %s %s.", subject, describePaths(paths, got.fields, alike[0]))
	}
	return nil, ""
}

// describePaths says how fields differ, without their values.
func describePaths(paths []string, got, clean fields) string {
	byPhrase := map[string][]string{}
	for _, path := range paths {
		phrase := "has another value in "
		if len(got[path]) == 0 {
			phrase = "has nothing in "
		} else if len(clean[path]) == 0 {
			phrase = "also has "
		}
		byPhrase[phrase] = append(byPhrase[phrase], path)
	}
	var parts []string
	for _, phrase := range slices.Sorted(maps.Keys(byPhrase)) {
		parts = append(parts, phrase+somePaths(byPhrase[phrase]))
	}
	return strings.Join(parts, "; ")
}

// staleWrites reports the writes that stalewatch judged stale, if they did harm. Many do none: a correct
// controller applies what it wants whether or not its cache shows its last write. Harm is to hit another object
// than the one meant, to take a field backwards, or to touch an object that has one of the other differences.
func (b *baseline) staleWrites(r *record, others []difference) []difference {
	isHarmful := func(w write) bool {
		if w.staleKind == "" || b.hasStaleWrite(w.resource, w.staleKind) {
			return false
		}
		isAffected := slices.ContainsFunc(others, func(d difference) bool { return d.resource == w.resource && slices.Contains(d.keys, w.key) })
		return isAffected || w.staleKind == view.WriteHitReplacement || b.wentBackwards(r, w)
	}
	var differences []difference
	for resource, writes := range controllerWrites(r, isHarmful) {
		d := difference{symptom: symptom{StaleWrite, resource}, writes: writes}
		for _, w := range writes {
			d.keys = append(d.keys, w.key)
			if fact := fmt.Sprintf("A write to %s %s.", resource, staleWriteMeanings[w.staleKind]); !slices.Contains(d.facts, fact) {
				d.facts = append(d.facts, fact)
			}
		}
		differences = append(differences, d)
	}
	return sortByResource(differences)
}

var staleWriteMeanings = map[view.WriteKind]string{
	view.WriteHitReplacement: "reached a newer object than the one that the controller held under that name (hit_replacement)",
	view.WriteRevived:        "made again an object whose deletion the controller had not seen (revived)",
	view.WriteOverwrote:      "had no precondition, and went over a change that the controller had not seen (overwrote)",
	view.WriteDuplicated:     "made a child again that its cache did not show yet (duplicated)",
}

func (b *baseline) hasStaleWrite(resource view.Resource, kind view.WriteKind) bool {
	return slices.ContainsFunc(b.runs, func(clean *record) bool {
		return slices.ContainsFunc(clean.writes, func(w write) bool { return w.resource == resource && w.staleKind == kind })
	})
}

// wentBackwards reports whether a write took a field from one value to another that, in the clean runs, only
// ever comes before it.
func (b *baseline) wentBackwards(r *record, w write) bool {
	i := slices.IndexFunc(r.changes, func(c change) bool { return c.what == updated && c.uid == w.uid && c.version == w.version })
	if i < 0 {
		return false
	}
	c := r.changes[i]
	id := b.names.identify(c)
	return slices.ContainsFunc(c.changedPaths(), func(path string) bool {
		from, to := c.before.value(path), c.after.value(path)
		return from != to && b.hasOrder(id, path, to, from) && !b.hasOrder(id, path, from, to)
	})
}

// hasOrder reports whether, in some clean run, a field of one object held first and later second.
func (b *baseline) hasOrder(id identity, path, first, second string) bool {
	heldFirst := map[string]bool{} // by UID
	for _, clean := range b.runs {
		for _, c := range clean.changes {
			if c.what == deleted || b.names.identify(c) != id {
				continue
			}
			value := c.after.value(path)
			if value == second && heldFirst[c.uid] {
				return true
			}
			if value == first {
				heldFirst[c.uid] = true
			}
		}
	}
	return false
}

func sortByResource(differences []difference) []difference {
	slices.SortFunc(differences, func(a, b difference) int { return cmp.Compare(a.resource.String(), b.resource.String()) })
	return differences
}
