package evidencereport

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

// maxResults keeps the first page to one sheet.
const maxResults = 4

// headline answers the auditor's question in one sentence, and gives its colour.
func headline(p *page) (text, tone string) {
	var breaches int
	var unproven, fresh Seconds
	for _, v := range p.Views {
		breaches += len(v.Breaches)
		unproven = max(unproven, v.Unproven)
		fresh = max(fresh, v.Fresh)
	}
	for _, g := range p.SubjectGaps {
		unproven = max(unproven, g.Duration)
	}
	who := printable.Line(layout.Some(p.subjects, 2))
	switch {
	case breaches == 1:
		return "The limit was breached once.", "stale"
	case breaches > 1:
		return fmt.Sprintf("The limit was breached %d times.", breaches), "stale"
	case fresh == 0:
		return "Nothing is proven of " + who + ".", "unproven"
	case unproven > 0:
		return fmt.Sprintf("No breach is on record, but %s of the period is unproven in the worst case.", portion(unproven, p.Length)), "unproven"
	default:
		return "No breach is on record, and no time is unproven.", "fresh"
	}
}

// resultRow is a view that may stand for its subject in the result.
type resultRow struct {
	View
	what string
}

// resultRowOf takes the gaps longest first. A view that was never stale shows its subject's longest gap if that
// is worse than its own, so that a controller that was not running does not read as fresh.
func resultRowOf(v View, gaps []SubjectGap) resultRow {
	row := resultRow{View: v, what: fmt.Sprintf("%s, %s", v.GroupResource(), v.Stage)}
	longest := slices.IndexFunc(gaps, func(g SubjectGap) bool { return g.Cluster == v.Cluster && g.Subject == v.Subject })
	if longest < 0 || v.Stale > 0 {
		return row
	}
	if notProven := min(gaps[longest].Duration-v.Unproven, v.Fresh); notProven > 0 {
		row.Fresh -= notProven
		row.Unproven += notProven
		row.what = fmt.Sprintf("as a whole (%s)", gaps[longest].Cause)
	}
	return row
}

// resultSection gives each subject the times of its worst view.
func resultSection(p *page) *section {
	s := &section{
		Title: "Result", Intro: "Each controller is shown by its worst resource: the one that was stale longest, or else unproven longest.",
		Table: layout.NewTable("Controller", "Worst resource", "Limit", "Fresh", "Stale", "Unproven", "Standby"),
		words: []string{"limit", "fresh", "stale", "unproven", "breach"},
	}
	var rows []resultRow
	for _, v := range p.Views {
		rows = append(rows, resultRowOf(v, p.SubjectGaps))
	}
	slices.SortStableFunc(rows, func(a, b resultRow) int {
		return cmp.Or(cmp.Compare(b.Stale, a.Stale), cmp.Compare(len(b.Breaches), len(a.Breaches)), cmp.Compare(b.Unproven, a.Unproven))
	})
	shown := map[string]bool{}
	for _, row := range rows {
		if name := p.subject(row.Cluster, row.Subject); !shown[name] && len(shown) < maxResults {
			shown[name] = true
			s.addTimes(row.View, p.Length, name, row.what)
		}
	}
	s.Table.Trimmed()
	if more := len(p.subjects) - len(shown); more > 0 {
		s.say("%s, none worse: see Time by resource.", layout.Plural(more, "more controller"))
	}
	s.say("Times and shares are rounded down to the last digit shown. The JSON output has them to the millisecond.")
	return s
}

// timeSection would repeat the result if there were one view for each subject.
func timeSection(p *page) *section {
	s := &section{Title: "Time by resource", Table: layout.NewTable("Resource, stage (witness)", "Limit", "Fresh", "Stale", "Unproven", "Standby")}
	s.words = []string{"stage", "witness"}
	for _, v := range p.Views {
		if len(p.Views) > min(len(p.subjects), maxResults) {
			s.addTimes(v, p.Length, p.viewName(v))
			s.words = append(s.words, string(v.Witness))
		}
		for _, note := range v.Notes {
			if !slices.Contains(s.Lines, note) {
				s.say("%s", note)
			}
		}
	}
	if len(s.Lines) > 0 {
		s.highlight("The limit applied here was not the one in force throughout. See Time by resource.")
	}
	s.Table.Trimmed()
	return s
}

func (s *section) addTimes(v View, period Seconds, names ...string) {
	var standby string
	if v.Standby > 0 {
		standby = portion(v.Standby, period)
		s.words = append(s.words, string(view.Standby))
	}
	s.words = append(s.words, string(v.Stage))
	row := s.Table.Add(append(names, v.Limit.String(), portion(v.Fresh, period), portion(v.Stale, period), portion(v.Unproven, period), standby)...)
	addShare := func(name string, part Seconds) {
		if part > 0 {
			row.Bar = append(row.Bar, layout.Share{Name: name, Percent: 100 * float64(part) / float64(period)})
		}
	}
	addShare("fresh", v.Fresh)
	addShare("stale", v.Stale)
	addShare("unproven", v.Unproven)
	addShare("standby", v.Standby)
}
