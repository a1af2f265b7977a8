package evidencereport

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/printable"
)

// sections make the details that follow the first page, in this order.
var sections = []func(*page) *section{
	breachSection,
	writeSection,
	findingSection,
	changeSection,
	timeSection,
	gapSection,
	subjectGapSection,
	lagSection,
	rightsSection,
	controlSection,
	sourceSection,
}

// page is a report laid out for people. The text and the HTML output both render it, and every
// string in it is printable.
type page struct {
	*Report
	Period, Headline string
	// Tone is the headline's colour, as a class in the style sheet.
	Tone string
	// Summary is the first page, for an auditor to sign off. Details are the rest.
	Summary, Details []*section

	clusters, subjects []string
	glossary           layout.Glossary
}

// section is one heading's worth. One with no rows and no lines is left out.
type section struct {
	Title, Intro string
	Table        *layout.Table
	Lines        []string
	Terms        []layout.Term
	// highlights go on the first page, under "What needs attention".
	highlights []string
	words      []string
}

func (s *section) say(format string, args ...any) {
	s.Lines = append(s.Lines, printable.Line(fmt.Sprintf(format, args...)))
}

func (s *section) highlight(format string, args ...any) {
	s.highlights = append(s.highlights, printable.Line(fmt.Sprintf(format, args...)))
}

func (s *section) empty() bool {
	if s == nil {
		return true
	}
	hasRows := s.Table != nil && len(s.Table.Rows) > 0
	return len(s.Lines) == 0 && !hasRows
}

// HasBars reports whether the table needs a legend.
func (s *section) HasBars() bool {
	return s.Table != nil && slices.ContainsFunc(s.Table.Rows, func(r layout.Row) bool { return r.Bar != nil })
}

func layOut(r *Report) *page {
	p := &page{Report: r, glossary: layout.Glossary{}}
	clusters := map[string]bool{}
	for _, v := range r.Views {
		clusters[v.Cluster] = true
	}
	p.clusters = slices.Sorted(maps.Keys(clusters))
	for _, v := range r.Views {
		p.subjects = append(p.subjects, p.subject(v.Cluster, v.Subject))
	}
	p.subjects = slices.Compact(p.subjects)
	p.Period = printable.Line(fmt.Sprintf("%s to %s UTC (%s), cluster %s", clock(r.From), clock(r.To), r.Length, strings.Join(p.clusters, ", ")))
	p.Headline, p.Tone = headline(p)

	attention := &section{Title: "What needs attention"}
	p.Summary = []*section{resultSection(p), attention, {Title: "What this does not prove", Lines: r.DoesNotProve}}
	for _, build := range sections {
		if s := build(p); !s.empty() {
			p.Details = append(p.Details, s)
			attention.Lines = append(attention.Lines, s.highlights...)
		}
	}
	if attention.empty() {
		attention.say("Nothing. No breach, unproven stretch, warning or lost record is on record.")
	}
	for _, s := range slices.Concat(p.Summary, p.Details) {
		for _, word := range s.words {
			s.Terms = append(s.Terms, p.explain(word)...)
		}
	}
	return p
}

// subject names a subject, and its cluster too if the report has several.
func (p *page) subject(cluster, name string) string {
	if len(p.clusters) > 1 {
		return cluster + " / " + name
	}
	return name
}

// place names a resource, and its subject too if the report has several.
func (p *page) place(cluster, subject, resource string) string {
	switch {
	case resource == "":
		return p.subject(cluster, subject)
	case len(p.subjects) > 1:
		return p.subject(cluster, subject) + ": " + resource
	default:
		return resource
	}
}

func (p *page) viewName(v View) string {
	return fmt.Sprintf("%s, %s (%s)", p.place(v.Cluster, v.Subject, v.GroupResource()), v.Stage, v.Witness)
}
