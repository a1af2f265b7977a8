package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

// WriteText writes the report for a terminal: a table for each subject, then what needs attention.
func (r *Report) WriteText(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	t := terminal{buffered}
	for _, s := range r.Subjects {
		t.subject(s)
	}
	if !r.ObjectNames {
		t.line("Object names and details are hidden from this caller. Ask through kubectl port-forward to see them.")
	}
	t.line("Verdict: %s. %s", r.Verdict, r.Summary())
	return buffered.Flush()
}

// terminal escapes everything that passes through it, since any of it may come from the cluster or,
// with --url, from another process.
type terminal struct{ w io.Writer }

func (t terminal) line(format string, args ...any) {
	fmt.Fprintln(t.w, printable.Line(fmt.Sprintf(format, args...)))
}

func (t terminal) table(indent string, rows [][]string) {
	fmt.Fprint(t.w, printable.Table(indent, rows))
}

func (t terminal) subject(s Subject) {
	t.line("Subject:   %s", s.Name)
	t.line("Coverage:  %s", s.Coverage.Sentence())
	if s.Leader != nil {
		t.line("Leader:    %s", s.Leader.Sentence())
	}
	for _, w := range s.Witnesses {
		if !w.Up {
			t.line("Witness:   %s is down%s", w.Witness, after(": ", w.Detail))
		}
	}
	for _, problem := range s.Problems {
		t.line("Problem:   %s", problem)
	}
	if s.NextStep != "" {
		t.line("Next step: %s", s.NextStep)
	}
	t.line("")
	if len(s.Resources) == 0 {
		return
	}
	rows := [][]string{{"RESOURCE", "OBJECTS", "STAGE", "WITNESS", "VERDICT", "BEHIND", "LIMIT", "CAUSE"}}
	for _, r := range s.Resources {
		for _, v := range r.Views {
			rows = append(rows, []string{
				r.Name(), r.Shadow.Size(), string(v.Stage), string(v.Witness), string(v.Verdict), v.Behind(), v.Limit(), string(v.Cause),
			})
		}
	}
	t.table("", rows)
	t.line("")
	for _, r := range s.Resources {
		t.findings(r)
	}
	for _, f := range s.Findings {
		if f.Warning {
			t.line("%s: %s. %s", cmp.Or(f.Name(), s.Name), f.Summary, f.Advice)
			t.table("  ", convert(f.Examples, func(example string) []string { return []string{example} }))
			t.line("")
		}
	}
}

func (t terminal) findings(r Resource) {
	for _, v := range r.Views {
		switch v.Verdict {
		case view.Stale:
			t.line("%s is stale at %s, %s behind%s", r.Name(), v.Stage, v.Behind(), after(": ", v.Divergence()))
			t.why(v)
			t.line("  Remedy:    %s", v.Remedy)
			t.objects(v)
			t.line("")
		case view.Unknown:
			t.line("%s is unknown%s", r.Name(), v.At())
			t.why(v)
			t.line("  Next step: %s", v.NextStep)
			t.line("")
		}
	}
	notes := r.Warnings()
	for _, c := range r.Changes() {
		notes = append(notes, c.Time.Format(time.RFC3339)+" "+c.Sentence())
	}
	if d := r.Definition; d != nil && d.Detail != "" && (len(notes) > 0 || !d.Up) {
		notes = append(notes, d.Detail)
	}
	for _, note := range notes {
		t.line("%s: %s", r.Name(), note)
	}
	if len(notes) > 0 {
		t.line("")
	}
}

func (t terminal) why(v View) {
	t.line("  Why:       %s", v.Explanation)
	if v.Detail != "" {
		t.line("  Detail:    %s", v.Detail)
	}
}

func (t terminal) objects(v View) {
	if len(v.Objects) == 0 {
		return
	}
	kind := strings.ToUpper(v.VersionKind())
	rows := [][]string{{"OBJECT", "REASON", "CLUSTER'S " + kind, "CONTROLLER'S " + kind, "AGE"}}
	for _, o := range v.Objects {
		rows = append(rows, []string{o.Key(), string(o.Reason), o.ReferenceVersion, o.HeldVersion, o.AgeSeconds.String()})
	}
	t.table("  ", rows)
	if n := v.Unlisted(); n > 0 {
		t.line("  and %d more", n)
	}
}

// Size is the number of objects, or a dash where it is not known.
func (s Shadow) Size() string {
	if !s.Up {
		return "-"
	}
	return strconv.Itoa(s.Objects)
}

// after returns text behind a separator, or nothing if text is empty.
func after(separator, text string) string {
	if text == "" {
		return ""
	}
	return separator + text
}
