package evidencereport

import (
	"bufio"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/printable"
)

//go:embed report.html
var htmlTemplate string

func render(w io.Writer, r *Report, output string) error {
	buffered := bufio.NewWriter(w)
	var err error
	switch output {
	case "json":
		err = printable.WriteJSON(buffered, r)
	case "html":
		err = template.Must(layout.Templates().New("report").Parse(htmlTemplate)).Execute(buffered, layOut(r))
	default:
		renderText(buffered, layOut(r))
	}
	if err != nil {
		return err
	}
	return buffered.Flush()
}

func renderText(w io.Writer, p *page) {
	fmt.Fprintf(w, "Freshness evidence, %s\n%s\n", p.Period, p.Headline)
	for _, s := range slices.Concat(p.Summary, p.Details) {
		fmt.Fprintf(w, "\n== %s\n", s.Title)
		if table := s.Table.Text(""); table != "" {
			fmt.Fprint(w, strings.TrimPrefix(s.Intro+"\n", "\n"), table)
		}
		for _, line := range s.Lines {
			fmt.Fprintln(w, "*", line)
		}
		var terms []string
		for _, term := range s.Terms {
			terms = append(terms, term.Word+": "+term.Meaning+".")
		}
		if len(terms) > 0 {
			fmt.Fprintf(w, "(%s)\n", strings.Join(terms, " "))
		}
	}
}
