package view

import (
	"maps"
	"slices"
	"time"
)

// MaxExamples caps Finding.Examples.
const MaxExamples = 20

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

	Time      time.Time
	Verb      string
	Kind      string // the value of the finding's "kind" label
	Behind    time.Duration
	Managers  []string
	PerMinute float64
}

// NewFinding returns a finding without labels.
func NewFinding(kind FindingKind, count uint64) Finding {
	return Finding{Kind: kind, Counts: map[Labels]uint64{{}: count}}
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

// Clone returns a copy that is safe to publish in a snapshot while the original goes on counting.
func (f Finding) Clone() Finding {
	f.Counts = maps.Clone(f.Counts)
	f.Examples = slices.Clone(f.Examples)
	return f
}

// MergeFindings adds copies of more to a list that the caller owns, keeping one finding for each kind
// and resource. It takes the higher of two counts, since two witnesses see the same requests.
func MergeFindings(list []Finding, more ...Finding) []Finding {
	for _, f := range more {
		i := slices.IndexFunc(list, func(old Finding) bool { return old.Kind == f.Kind && old.Resource == f.Resource })
		if i < 0 {
			list = append(list, f.Clone())
			continue
		}
		merged := &list[i]
		if f.Total() > merged.Total() {
			merged.Examples = f.Examples
		}
		if f.Last.After(merged.Last) {
			merged.Last = f.Last
		}
		for labels, n := range f.Counts {
			if n > merged.Counts[labels] {
				merged.Add(n-merged.Counts[labels], labels[:]...)
			}
		}
	}
	return list
}

// AllFindings lists the findings of the subject and of its resources, each with its Resource set.
func (s *Subject) AllFindings() []Finding {
	var all []Finding
	for _, r := range s.Resources {
		for _, f := range slices.Concat(r.Findings, r.Traffic.findings()) {
			f.Resource = r.Resource
			all = MergeFindings(all, f)
		}
	}
	return MergeFindings(all, s.Findings...)
}
