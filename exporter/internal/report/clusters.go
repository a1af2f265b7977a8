package report

import (
	"bufio"
	"fmt"
	"io"
	"slices"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Cluster is the result for one of several clusters. It has either an Error or a Report.
type Cluster struct {
	Name, Error string
	Report      *Report
	// Caveats are printable lines on what the report leaves out.
	Caveats string
}

func (c Cluster) verdict() view.Verdict {
	if c.Report == nil {
		return view.Unknown
	}
	return c.Report.Verdict
}

// VerdictOfClusters is the worst of their verdicts.
func VerdictOfClusters(clusters []Cluster) view.Verdict {
	return worstFirst(slices.Clone(clusters), Cluster.verdict)
}

// WriteClusters is WriteOverview for several clusters, with the worst rows first.
func WriteClusters(w io.Writer, clusters []Cluster) error {
	type row struct {
		verdict view.Verdict
		cells   []string
	}
	var rows []row
	verdicts := map[view.Verdict]int{}
	unreachable := 0
	for _, c := range clusters {
		switch {
		case c.Report == nil:
			unreachable++
			rows = append(rows, row{view.Unknown, []string{c.Name, "", string(view.Unknown), "", "", "", "unreachable", ""}})
		case len(c.Report.Subjects) == 0:
			rows = append(rows, row{view.Unknown, []string{c.Name, "", string(view.Unknown), "", "", "", "nothing to judge", ""}})
		default:
			for _, s := range c.Report.Subjects {
				verdicts[s.Verdict]++
				rows = append(rows, row{s.Verdict, append([]string{c.Name}, s.overview()...)})
			}
		}
	}
	verdict := worstFirst(rows, func(r row) view.Verdict { return r.verdict })
	table := [][]string{append([]string{"CLUSTER"}, overviewHeading()...)}
	for _, r := range rows {
		table = append(table, r.cells)
	}

	buffered := bufio.NewWriter(w)
	t := terminal{buffered, layout.Glossary{}}
	fmt.Fprintln(buffered, printable.Table("", table))
	for _, c := range clusters {
		if c.Report == nil {
			fmt.Fprintf(buffered, "Cluster %s: %s\n\n", printable.Line(c.Name), printable.Line(c.Error))
			continue
		}
		concerns := c.Report.Concerns()
		if len(concerns) == 0 && c.Caveats == "" {
			continue
		}
		fmt.Fprintf(buffered, "Cluster %s:\n", printable.Line(c.Name))
		for _, concern := range concerns {
			t.concern(concern)
		}
		fmt.Fprintln(buffered, c.Caveats)
	}
	t.line("Verdict: %s. Clusters: %d, of which %d unreachable. Controllers: %d stale, %d unknown, %d fresh.",
		verdict, len(clusters), unreachable, verdicts[view.Stale], verdicts[view.Unknown], verdicts[view.Fresh])
	return buffered.Flush()
}
