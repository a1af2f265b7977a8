package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// MaxExamples caps Finding.Examples.
const MaxExamples = 20

// warningLife is how long a counter stays a warning after it last rose.
const warningLife = time.Hour

// Labels are the values of a finding's own labels, in the order of Descriptor.Labels. A finding
// without labels uses the zero value.
type Labels [2]string

// Finding is something counted that is not a verdict, such as relists or dangling informers. A
// finding with no counts says that we looked and saw none; leave it out where nothing can tell.
type Finding struct {
	Kind FindingKind
	// Resource need not be set in ResourceState.Findings. In Subject.Findings it may name a resource
	// that has no view.
	Resource Resource
	Counts   map[Labels]uint64
	// Last is when a counter last rose. A counter is a warning only for a while after that.
	Last time.Time
	// Examples are the cases most worth showing, at most MaxExamples, the most telling first.
	Examples []Example
}

// Example is one case of a finding. Each kind fills in the fields that it has.
type Example struct {
	// Key, Fields and Note can hold names from the cluster, and are shown only where object names are.
	Key    string   // "namespace/name", or "name" for a cluster-scoped object
	Fields []string // paths such as "spec.size"
	Note   string   // anything else worth saying, as a short phrase

	// Time is when it happened. For a case that lasts, Time is when it began, unless Since gives that:
	// Time is then when it was last active.
	Time, Since time.Time
	// Ended is true of a case that is over, although its finding still counts it. Such examples come last.
	Ended bool

	Verb      string
	Kind      string // the value of the finding's "kind" label
	Behind    time.Duration
	Managers  []string
	PerMinute float64
}

// String describes the example in one phrase, names included.
func (e Example) String() string {
	parts := []string{strings.TrimSpace(e.Verb + " " + e.Key), e.Kind, strings.Join(e.Fields, ", "), strings.Join(e.Managers, " against "), e.Note}
	if e.Behind > 0 {
		parts = append(parts, e.Behind.Round(100*time.Millisecond).String()+" behind")
	}
	if e.PerMinute > 0 {
		parts = append(parts, fmt.Sprintf("%.1f changes a minute", e.PerMinute))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

// NewFinding returns a finding without labels.
func NewFinding(kind FindingKind, count uint64) Finding {
	finding := Finding{Kind: kind}
	if count > 0 {
		finding.Add(count)
	}
	return finding
}

// Add raises the count under these label values.
func (f *Finding) Add(n uint64, labelValues ...string) {
	if f.Counts == nil {
		f.Counts = map[Labels]uint64{}
	}
	var labels Labels
	copy(labels[:], labelValues)
	f.Counts[labels] += n
}

// Total sums the counts.
func (f Finding) Total() uint64 {
	var total uint64
	for _, n := range f.Counts {
		total += n
	}
	return total
}

// ByLabels returns the counts above zero, keyed by their label values joined with slashes. It is empty
// for a finding without labels.
func (f Finding) ByLabels() map[string]uint64 {
	counts := map[string]uint64{}
	for labels, n := range f.Counts {
		if n > 0 && labels != (Labels{}) {
			counts[strings.TrimSuffix(strings.Join(labels[:], "/"), "/")] = n
		}
	}
	return counts
}

// Warnings sums the counts that someone should act on.
func (f Finding) Warnings(now time.Time) uint64 {
	if f.Kind.IsCounter() && !f.Last.IsZero() && now.Sub(f.Last) > warningLife {
		return 0
	}
	var total uint64
	for labels, n := range f.Counts {
		if f.Kind.Descriptor().WarnsOf(labels) {
			total += n
		}
	}
	return total
}

// Advice says what the finding means and what to do, for the label values that it has counted.
func (f Finding) Advice() string {
	d := f.Kind.Descriptor()
	advice := d.Advice
	counts := f.ByLabels()
	for _, label := range d.Labels {
		for _, value := range label.Values {
			if counts[value] > 0 && label.Advice[value] != "" {
				advice += " " + label.Advice[value]
			}
		}
	}
	return advice
}

// Clone returns a copy that is safe to publish in a snapshot while the original goes on counting.
func (f Finding) Clone() Finding {
	f.Counts = maps.Clone(f.Counts)
	f.Examples = slices.Clone(f.Examples)
	return f
}

// MergeFindings adds a few findings to a list that the caller owns, keeping one finding for each kind and
// resource. It takes the higher of two counts, since two witnesses see the same requests. The list shares
// its counts and examples with more, and changes none of them.
func MergeFindings(list []Finding, more ...Finding) []Finding {
	list = slices.Grow(list, len(more))
	for i := range more {
		f := &more[i]
		known := findLike(list, f)
		if known == nil {
			list = append(list, *f)
			continue
		}
		if f.Total() > known.Total() {
			known.Examples = f.Examples
		}
		if f.Last.After(known.Last) {
			known.Last = f.Last
		}
		known.Counts = maps.Clone(known.Counts)
		for labels, n := range f.Counts {
			if n > known.Counts[labels] {
				known.Add(n-known.Counts[labels], labels[:]...)
			}
		}
	}
	return list
}

// findLike returns the finding in a list that has the kind and resource of f, or nil.
func findLike(list []Finding, f *Finding) *Finding {
	for i := range list {
		if list[i].Kind == f.Kind && list[i].Resource == f.Resource {
			return &list[i]
		}
	}
	return nil
}

// AllFindings lists the findings of the subject and of its resources, each with its Resource set.
func (s *Subject) AllFindings() []Finding {
	return s.FindingsOf(func(FindingKind) bool { return true })
}

// FindingsOf is AllFindings for some kinds.
func (s *Subject) FindingsOf(isWanted func(FindingKind) bool) []Finding {
	var all []Finding
	for i := range s.Resources {
		for _, f := range s.Resources[i].Findings {
			if isWanted(f.Kind) {
				f.Resource = s.Resources[i].Resource
				all = append(all, f)
			}
		}
	}
	for _, f := range s.Findings {
		if isWanted(f.Kind) {
			all = MergeFindings(all, f)
		}
	}
	return all
}
