package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

// WriteOverview is WriteText for many subjects, with one row for each. caveats are printable lines on
// what the report leaves out.
func (r *Report) WriteOverview(w io.Writer, caveats string) error {
	buffered := bufio.NewWriter(w)
	t := terminal{buffered, layout.Glossary{}}
	rows := [][]string{overviewHeading()}
	verdicts := map[view.Verdict]int{}
	for _, s := range r.Subjects {
		rows = append(rows, s.overview())
		verdicts[s.Verdict]++
	}
	if len(r.Subjects) > 0 {
		fmt.Fprintln(buffered, printable.Table("", rows))
	}
	for _, concern := range r.Concerns() {
		t.concern(concern)
	}
	fmt.Fprint(buffered, caveats)
	if len(r.Subjects) == 0 {
		t.line("Verdict: %s. No controller can be judged from outside.", r.Verdict)
	} else {
		t.line("Only status is judged here. `stalewatch discover` says how to judge each controller's cache.")
		t.line("Verdict: %s. Controllers: %d stale, %d unknown, %d fresh.",
			r.Verdict, verdicts[view.Stale], verdicts[view.Unknown], verdicts[view.Fresh])
	}
	return buffered.Flush()
}

func overviewHeading() []string {
	return []string{"CONTROLLER", "VERDICT", "KINDS", "OBJECTS", "BEHIND", "CAUSE", "LAST SIGN OF LIFE"}
}

// overview speaks for the worst view, which comes first.
func (s Subject) overview() []string {
	objects := 0
	for _, r := range s.Resources {
		objects += r.Shadow.Objects
	}
	var worst View
	if i := slices.IndexFunc(s.Resources, func(r Resource) bool { return len(r.Views) > 0 }); i >= 0 {
		worst = s.Resources[i].Views[0]
	}
	cause := worst.Cause
	if len(s.Gaps) > 0 {
		cause = cmp.Or(cause, s.Gaps[0].Cause)
	}
	return []string{s.Name, string(s.Verdict), strconv.Itoa(len(s.Resources)), strconv.Itoa(objects), worst.Behind(), string(cause), s.lastSignCell()}
}
