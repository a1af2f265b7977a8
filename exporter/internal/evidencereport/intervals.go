package evidencereport

import (
	"cmp"
	"slices"
	"sort"
)

// interval is the time from one Unix millisecond up to another.
type interval struct{ from, to int64 }

func (i interval) empty() bool { return i.to <= i.from }

func (i interval) has(moment int64) bool { return moment >= i.from && moment < i.to }

func (i interval) clip(to interval) interval {
	return interval{max(i.from, to.from), min(i.to, to.to)}
}

// hull is the least interval that holds both. The zero interval holds nothing.
func (i interval) hull(other interval) interval {
	if i == (interval{}) {
		return other
	}
	return interval{min(i.from, other.from), max(i.to, other.to)}
}

// times is a set of moments: intervals in order, none of which touch.
type times []interval

// union makes a set of any intervals. It reuses their memory.
func union(all []interval) times {
	slices.SortFunc(all, func(a, b interval) int { return cmp.Compare(a.from, b.from) })
	set := all[:0]
	for _, i := range all {
		if n := len(set); n > 0 && i.from <= set[n-1].to {
			set[n-1].to = max(set[n-1].to, i.to)
		} else if !i.empty() {
			set = append(set, i)
		}
	}
	return set
}

func (t times) minus(other times) times {
	var rest times
	for _, i := range t {
		for _, cut := range other.overlapping(i) {
			if cut.from > i.from {
				rest = append(rest, interval{i.from, cut.from})
			}
			i.from = cut.to
		}
		if !i.empty() {
			rest = append(rest, i)
		}
	}
	return rest
}

func (t times) overlapping(i interval) times {
	t = t[sort.Search(len(t), func(n int) bool { return t[n].to > i.from }):]
	return t[:sort.Search(len(t), func(n int) bool { return t[n].from >= i.to })]
}

// within is the length of the part of the set that lies in i.
func (t times) within(i interval) (ms int64) {
	for _, part := range t.overlapping(i) {
		part = part.clip(i)
		ms += part.to - part.from
	}
	return ms
}

// timesBuilder builds a set from intervals that come in any order. In order or in reverse, an unbroken
// stretch takes constant memory; in any order, adding takes logarithmic time on average.
type timesBuilder []interval

func (g *timesBuilder) add(i interval) {
	if i.empty() {
		return
	}
	all := *g
	if n := len(all); n > 0 && i.from <= all[n-1].to && i.to >= all[n-1].from {
		all[n-1] = all[n-1].hull(i)
		return
	}
	if len(all) == cap(all) {
		all = timesBuilder(union(all))
		all = slices.Grow(all, len(all)/4+1)
	}
	all = append(all, i)
	*g = all
}

func (g *timesBuilder) set() times {
	*g = timesBuilder(union(*g))
	return times(*g)
}
