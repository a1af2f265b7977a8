package report

import (
	"bufio"
	"fmt"
	"io"
	"slices"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/printable"
)

// WriteText writes the report for a terminal: a table for each subject, then what needs attention,
// and last, where the eye rests, the verdict.
func (r *Report) WriteText(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	t := terminal{buffered, layout.Glossary{}}
	for _, s := range r.Subjects {
		t.subject(s)
	}
	for _, concern := range r.Concerns() {
		t.concern(concern)
	}
	for _, e := range r.LatestWrites() {
		t.line("%s fell behind at %s UTC. %s", r.Place(e.Subject, e.Name()), clock(e.Onset), e.Changed())
		if len(e.Writes) > 0 {
			t.table("  ", e.WriteTable())
		}
		t.line("")
	}
	t.reads(r)
	t.list("Definition changes:", r.DefinitionChanges())
	t.list("Footprint:", r.footprintHeadlines())
	t.endedEpisodes(r)
	t.commands(r.Commands())
	if !r.ObjectNames {
		t.line("Object names and details are hidden from this caller. Ask through kubectl port-forward to see them, or under hostNetwork, authenticate.")
	}
	if r.APIServerAway {
		t.line("stalewatch can verify nothing against the API server. Start there.")
	}
	t.line("Verdict: %s. %s", r.Verdict, r.Summary())
	return buffered.Flush()
}

// terminal escapes everything that passes through it, since any of it may come from the cluster or,
// with --url, from another process.
type terminal struct {
	w        io.Writer
	glossary layout.Glossary
}

func (t terminal) line(format string, args ...any) {
	fmt.Fprintln(t.w, printable.Line(fmt.Sprintf(format, args...)))
}

func (t terminal) table(indent string, table *layout.Table) { fmt.Fprint(t.w, table.Text(indent)) }

// field writes a labelled line, unless the text is empty.
func (t terminal) field(label, text string) {
	if text != "" {
		t.line("  %-10s %s", label+":", text)
	}
}

// list writes a paragraph, unless there are no items.
func (t terminal) list(title string, items []string) {
	if len(items) == 0 {
		return
	}
	t.line("%s", title)
	for _, item := range items {
		t.line("  %s", item)
	}
	t.line("")
}

func (t terminal) subject(s Subject) {
	t.line("Subject:   %s", s.Name)
	t.line("Coverage:  %s", s.Covered())
	if s.Leader != nil {
		t.line("Leader:    %s", s.Leader.Sentence())
	}
	if s.Workload != nil {
		t.line("Workload:  %s", s.Workload.Sentence())
	}
	t.line("Last sign: %s", s.LastSign())
	for _, note := range slices.Concat(s.Hints, s.DefinitionNotes()) {
		t.line("Note:      %s", note)
	}
	t.line("")
	if len(s.Resources) > 0 {
		t.table("", s.Views())
		t.line("")
	}
}

func (t terminal) concern(c Concern) {
	for _, one := range c.Cases {
		t.line("%s", one.Title)
		for _, example := range one.Examples {
			t.line("  %s", example)
		}
		if one.Objects != nil {
			t.line("  %s", one.Listed)
			t.table("  ", one.Objects)
		}
	}
	for _, term := range t.glossary.Explain(c.Words()) {
		t.line("  (%s: %s)", term.Word, term.Meaning)
	}
	t.field("Why", c.Why)
	for _, detail := range c.Details() {
		t.field("Detail", detail)
	}
	t.field(c.ActionLabel(), c.Action)
	t.line("")
}

// endedEpisodes tells someone who was paged what it was about, although it is over.
func (t terminal) endedEpisodes(r *Report) {
	const shown = 3
	var lines []string
	ended := 0
	for _, e := range r.Episodes {
		if e.End.IsZero() {
			continue
		}
		ended++
		if ended > shown {
			continue
		}
		lines = append(lines, fmt.Sprintf("%s, %s: %s", r.Place(e.Subject, e.Name()), e.Stage, e.Sentence()))
		if len(e.Objects) > 0 {
			lines = append(lines, "  "+e.Listed())
		}
	}
	if ended > shown {
		lines = append(lines, fmt.Sprintf("and %d more, in --output=json", ended-shown))
	}
	t.list("Earlier episodes:", lines)
}

func (t terminal) commands(commands []Command) {
	var lines []string
	for _, c := range commands {
		lines = append(lines, "# "+c.Purpose, c.Line)
	}
	t.list("What to run:", lines)
}
