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
	// First and Last are the times of its first and last record.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// MoreExamples is true if the log has examples beyond those listed.
	MoreExamples bool `json:"more_examples,omitempty"`
}

type findingKey struct {
	viewKey
	kind view.FindingKind
}

func (t *tally) addFinding(r *evidence.Record) {
	key := findingKey{viewKey{r.Cluster, r.Subject, r.View}, r.Finding.Kind}
	f := t.findings[key]
	if f == nil {
		f = &Finding{Cluster: r.Cluster, Subject: r.Subject, View: r.View, First: r.Time.UTC()}
		f.Kind = key.kind
		f.Counts = map[string]uint64{}
		t.findings[key] = f
		t.happenBytes += entryBytes * view.MaxExamples
	}
	combine := func(a, b uint64) uint64 { return max(a, b) }
	if key.kind.IsCounter() {
		combine = func(a, b uint64) uint64 { return a + b }
	}
	f.Total = combine(f.Total, r.Finding.Total)
	for label, n := range r.Finding.Counts {
		f.Counts[label] = combine(f.Counts[label], n)
	}
	if r.Time.Before(f.First) {
		f.First = r.Time.UTC()
	}
	if r.Time.After(f.Last) {
		f.Last = r.Time.UTC()
	}
	f.Examples = distinct(f.Examples, r.Finding.Examples)
	if len(f.Examples) > view.MaxExamples {
		f.Examples = f.Examples[:view.MaxExamples]
		f.MoreExamples = true
	}
}

func (t *tally) sortedFindings() []Finding {
	all := []Finding{}
	for _, f := range t.findings {
		all = append(all, *f)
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
		Title: "Other findings", Intro: "Counts are summed over instances. Times are those of the records, which follow within one summary.",
		Table: layout.NewTable("Resource", "Finding", "Of which", "First record", "Last record"),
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
			what += " at most"
		}
		var parts []string
		for _, label := range slices.Sorted(maps.Keys(f.Counts)) {
			parts = append(parts, fmt.Sprintf("%d %s", f.Counts[label], label))
			s.words = append(s.words, label)
		}
		s.Table.Add(place, what, strings.Join(parts, ", "), clock(f.First), clock(f.Last))
		for _, example := range f.Examples {
			s.say("%s, %s: %s", place, noun, example)
		}
		if f.MoreExamples {
			s.say("%s, %s: the log has more examples than these %d.", place, noun, len(f.Examples))
		}
		if f.warns() {
			warnings = distinct(warnings, []string{noun + "s"})
		}
	}
	s.Table.Trimmed()
	if len(warnings) > 0 {
		s.highlight("There were %s. See Other findings.", strings.Join(warnings, ", "))
	}
	return s
}
