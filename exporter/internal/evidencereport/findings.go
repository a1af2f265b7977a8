package evidencereport

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Finding sums up the period's records of one finding: a counter's rises, or a gauge's peak.
type Finding struct {
	Cluster string `json:"cluster"`
	Subject string `json:"subject"`
	evidence.View
	evidence.Finding
	// First and Last are the times of its first and last record, or of what they date.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Cases has the examples with their times, and MoreCases counts those in the log beyond them.
	Cases        []Case `json:"cases,omitempty"`
	MoreCases    int    `json:"more_cases,omitempty"`
	MoreExamples bool   `json:"more_examples,omitempty"`
}

type findingKey struct {
	viewKey
	kind view.FindingKind
}

// findingTally gathers the records of one finding.
type findingTally struct {
	// A gauge has a peak, and a counter has rises.
	peak, rises uint64
	counts      map[string]uint64
	span        interval
	cases       caseTally
}

func (t *tally) finding(r *evidence.Record) *findingTally {
	key := findingKey{viewKey{r.Cluster, r.Subject, r.View}, r.Finding.Kind}
	if t.findings[key] == nil {
		t.findings[key] = &findingTally{counts: map[string]uint64{}, cases: caseTally{}}
		t.entryBytesHeld += entryBytes
	}
	return t.findings[key]
}

// addFinding takes any record, since one from outside the period may date a case within it.
func (t *tally) addFinding(r *evidence.Record) {
	if r.Finding.Kind.IsCounter() {
		t.addRise(r)
	} else if t.inPeriod(r) {
		f := t.finding(r)
		f.peak = max(f.peak, r.Finding.Total)
		for label, n := range r.Finding.Counts {
			f.counts[label] = max(f.counts[label], n)
		}
		f.span = f.span.hull(extent(r))
	}
	for i, text := range r.Finding.Examples {
		one := sightingOf(r, i, text)
		if one.span.from >= t.period.to || one.span.to < t.period.from {
			continue
		}
		one.span = one.span.clip(t.period)
		f := t.finding(r)
		f.peak = max(f.peak, 1)
		f.span = f.span.hull(one.span)
		t.entryBytesHeld += f.cases.add(one)
	}
}

// addRise counts each case that has a time at that time, and the others at the time of the record.
func (t *tally) addRise(r *evidence.Record) {
	count := func(n uint64, label string, moment int64) {
		if n == 0 || !t.period.has(moment) {
			return
		}
		f := t.finding(r)
		f.span = f.span.hull(interval{moment, moment})
		f.rises += n
		if label != "" {
			f.counts[label] += n
		}
	}
	rest := maps.Clone(r.Finding.Counts)
	if len(rest) == 0 {
		rest = map[string]uint64{"": r.Finding.Total}
	}
	for _, when := range r.Finding.Times {
		if rest[when.Kind] > 0 {
			rest[when.Kind]--
			count(1, when.Kind, when.From.UnixMilli())
		}
	}
	for label, n := range rest {
		count(n, label, r.Time.UnixMilli())
	}
}

func (t *tally) sortedFindings() []Finding {
	all := []Finding{}
	for key, tallied := range t.findings {
		f := Finding{Cluster: key.cluster, Subject: key.subject, View: key.View, First: at(tallied.span.from), Last: at(tallied.span.to)}
		f.Finding = evidence.Finding{Kind: key.kind, Total: max(tallied.peak, tallied.rises), Counts: tallied.counts}
		f.Cases, f.MoreCases = tallied.cases.list()
		f.MoreExamples = f.MoreCases > 0
		for _, one := range f.Cases {
			f.Examples = append(f.Examples, one.What)
		}
		all = append(all, f)
	}
	slices.SortFunc(all, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Subject, b.Subject),
			cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.GroupResource(), b.GroupResource()))
	})
	return all
}

// warns reports whether someone should have acted on the finding.
func (f Finding) warns() bool {
	d := f.Kind.Descriptor()
	for label := range f.Counts {
		var labels view.Labels
		copy(labels[:], strings.Split(label, "/"))
		if d.WarnsOf(labels) {
			return true
		}
	}
	return len(f.Counts) == 0 && d.Warning
}

func findingSection(p *page) *section {
	s := &section{
		Title: "Other findings", Intro: "Counts are summed over instances. What has no time of its own has that of its record, which follows within one summary.",
		Table: layout.NewTable("Resource", "Finding", "Of which", "First", "Last"),
	}
	var warnings []string
	for _, f := range p.Findings {
		place := p.place(f.Cluster, f.Subject, f.GroupResource())
		noun := f.Kind.Descriptor().Noun
		what := layout.Plural(f.Total, noun)
		switch {
		case f.Kind.IsCounter():
		case f.Total == 0:
			what = noun + "s from before the period, now over"
		default:
			what += " at the peak"
		}
		var parts []string
		for _, label := range slices.Sorted(maps.Keys(f.Counts)) {
			parts = append(parts, fmt.Sprintf("%d %s", f.Counts[label], label))
			s.words = append(s.words, label)
		}
		s.Table.Add(place, what, strings.Join(parts, ", "), clock(f.First), clock(f.Last))
		for _, one := range f.Cases {
			s.say("%s, %s, %s: %s", place, noun, one.when(), one.What)
		}
		if f.MoreCases > 0 {
			s.say("%s, %s: the log names %d more.", place, noun, f.MoreCases)
		}
		if f.warns() {
			warnings = distinct(warnings, []string{cmp.Or(f.Kind.Descriptor().WarningNoun, noun) + "s"})
		}
	}
	s.Table.Trimmed()
	if len(warnings) > 0 {
		s.highlight("There were %s. See Other findings.", strings.Join(warnings, ", "))
	}
	return s
}
