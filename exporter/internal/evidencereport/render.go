package evidencereport

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
)

//go:embed report.html
var htmlTemplate string

func render(w io.Writer, r *Report, output string) error {
	buffered := bufio.NewWriter(w)
	var err error
	switch output {
	case "json":
		err = renderJSON(buffered, r)
	case "html":
		err = template.Must(template.New("report").Parse(htmlTemplate)).Execute(buffered, layOut(r))
	default:
		err = renderText(buffered, layOut(r))
	}
	if err != nil {
		return err
	}
	return buffered.Flush()
}

func renderJSON(w io.Writer, r *Report) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	_, err = w.Write(append(evidence.ASCII(encoded), '\n'))
	return err
}

func renderText(w io.Writer, p page) error {
	fmt.Fprintf(w, "Freshness evidence, %s\n%s\n", p.Period, p.Headline)
	for _, s := range p.Sections {
		fmt.Fprintf(w, "\n%s\n%s\n", s.Title, strings.Repeat("-", len(s.Title)))
		if len(s.Rows) > 0 {
			if s.Intro != "" {
				fmt.Fprintln(w, s.Intro)
			}
			table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, strings.ToUpper(strings.Join(s.Head, "\t")))
			for _, r := range s.Rows {
				fmt.Fprintln(table, strings.Join(r.Cells, "\t"))
			}
			if err := table.Flush(); err != nil {
				return err
			}
		} else if len(s.Lines) == 0 {
			fmt.Fprintln(w, "None on record.")
		}
		for _, line := range s.Lines {
			fmt.Fprintln(w, "*", line)
		}
	}
	return nil
}
