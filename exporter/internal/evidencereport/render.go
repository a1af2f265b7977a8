package evidencereport

import (
	"bufio"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/printable"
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
		err = template.Must(template.New("report").Parse(htmlTemplate)).Execute(buffered, layOut(r))
	default:
		renderText(buffered, layOut(r))
	}
	if err != nil {
		return err
	}
	return buffered.Flush()
}

func renderText(w io.Writer, p page) {
	fmt.Fprintf(w, "Freshness evidence, %s\n%s\n", p.Period, p.Headline)
	for _, s := range p.Sections {
		fmt.Fprintf(w, "\n%s\n%s\n", s.Title, strings.Repeat("-", len(s.Title)))
		if len(s.Rows) > 0 {
			if s.Intro != "" {
				fmt.Fprintln(w, s.Intro)
			}
			rows := [][]string{strings.Split(strings.ToUpper(strings.Join(s.Head, "\t")), "\t")}
			for _, r := range s.Rows {
				rows = append(rows, r.Cells)
			}
			fmt.Fprint(w, printable.Table("", rows))
		} else if len(s.Lines) == 0 {
			fmt.Fprintln(w, "None on record.")
		}
		for _, line := range s.Lines {
			fmt.Fprintln(w, "*", line)
		}
	}
}
