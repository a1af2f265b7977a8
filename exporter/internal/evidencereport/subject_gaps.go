package evidencereport

import (
	"cmp"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/view"
)

// SubjectGap is the time for which one cause kept a subject from being proven fresh as a whole,
// although some of its views were.
type SubjectGap struct {
	Cluster  string     `json:"cluster"`
	Subject  string     `json:"subject"`
	Cause    view.Cause `json:"cause"`
	First    time.Time  `json:"first"`
	Last     time.Time  `json:"last"`
	Duration Seconds    `json:"duration_seconds"`
}

type subjectGapKey struct {
	cluster, subject string
	cause            view.Cause
}

func (t *tally) addSubjectGaps(r *evidence.Record) {
	whole := extent(r)
	for _, gap := range r.Summary.Gaps {
		key := subjectGapKey{r.Cluster, r.Subject, gap.Cause}
		if t.subjectGaps[key] == nil {
			t.subjectGaps[key] = &timesBuilder{}
		}
		t.subjectGaps[key].add(interval{whole.from + gap.FromMS, whole.from + gap.ToMS}.clip(whole).clip(t.period))
	}
}

func (t *tally) sortedSubjectGaps() []SubjectGap {
	all := []SubjectGap{}
	for key, gathered := range t.subjectGaps {
		if set := gathered.set(); len(set) > 0 {
			all = append(all, SubjectGap{
				Cluster: key.cluster, Subject: key.subject, Cause: key.cause,
				First: at(set[0].from), Last: at(set[len(set)-1].to), Duration: Seconds(set.within(t.period)),
			})
		}
	}
	slices.SortFunc(all, func(a, b SubjectGap) int {
		return cmp.Or(cmp.Compare(b.Duration, a.Duration), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Cause, b.Cause))
	})
	return all
}

func subjectGapSection(p *page) *section {
	s := &section{
		Title: "Gaps in coverage", Intro: "For up to this long, resources counted as fresh while the controller as a whole was not proven so.",
		Table: layout.NewTable("Controller", "Cause", "Length", "First", "Last"),
	}
	for i, g := range p.SubjectGaps {
		s.Table.Add(p.subject(g.Cluster, g.Subject), string(g.Cause), portion(g.Duration, p.Length), clock(g.First), clock(g.Last))
		s.words = append(s.words, string(g.Cause))
		if i == 0 {
			s.highlight("For %s, %s was not proven fresh as a whole (%s), although its resources count as fresh. See Gaps in coverage.",
				g.Duration, p.subject(g.Cluster, g.Subject), g.Cause)
		}
	}
	return s
}
