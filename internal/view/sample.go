package view

import (
	"cmp"
	"slices"
)

// Sample picks at most MaxObjects to show: the oldest of each reason in rank, so that a thousand
// outdated objects cannot hide one ghost. Deletions come first, since they may be revocations. An
// object that is given twice is kept once, under its graver reason.
func Sample(objects []Object) []Object {
	if len(objects) == 0 {
		return nil
	}
	gravity := func(o Object) int { return slices.Index([]Reason{Replaced, Ghost}, o.Reason) }
	order := func(a, b Object) int {
		return cmp.Or(cmp.Compare(gravity(b), gravity(a)), cmp.Compare(b.Age, a.Age), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Reason, b.Reason))
	}
	// byRank[n] holds the nth oldest object of each reason.
	var byRank [MaxObjects][]Object
	taken := map[Reason]int{}
	seen := map[string]bool{}
	for _, o := range slices.SortedFunc(slices.Values(objects), order) {
		if rank := taken[o.Reason]; rank < MaxObjects && !seen[o.Key] {
			byRank[rank] = append(byRank[rank], o)
			taken[o.Reason]++
		}
		seen[o.Key] = true
	}
	sample := slices.Concat(byRank[:]...)
	sample = sample[:min(len(sample), MaxObjects)]
	slices.SortFunc(sample, order)
	return sample
}

// Total sums counts of divergent objects.
func Total(divergent map[Reason]int) int {
	total := 0
	for _, n := range divergent {
		total += n
	}
	return total
}

// Extend takes in one more stale result of the episode's view.
func (e *Episode) Extend(r *Result) {
	e.Peak = max(e.Peak, r.Staleness)
	e.BlastRadius = r.BlastRadius
	e.Objects = Sample(slices.Concat(r.Objects, e.Objects))
	if Total(r.Divergent) >= Total(e.Divergent) {
		e.Divergent = r.Divergent
	}
}
