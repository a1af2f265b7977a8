package footprintreport

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/printable"
)

var headings = map[footprint.State]string{
	footprint.Missing: "Missing: asked for, and refused",
	footprint.Unseen:  "Unseen: granted, and not seen in use",
	footprint.Needed:  "Needed: not seen in a request, and to be kept all the same",
	footprint.Used:    "Used",
}

func writeText(w io.Writer, subjects []evidence.SubjectUsage) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, s := range subjects {
		if i > 0 {
			fmt.Fprintln(table)
		}
		name := s.Subject
		if s.Cluster != subjects[0].Cluster || s.Cluster != subjects[len(subjects)-1].Cluster {
			name += " (" + s.Cluster + ")"
		}
		summary := s.Summarize()
		writeOpening(table, name, summary)
		for _, state := range footprint.States() {
			writeRights(table, headings[state], summary.Rows(state))
		}
		writeCaches(table, summary.Caches)
	}
	return table.Flush()
}

// row writes one line of a table. No cell can break out of its column.
func row(w io.Writer, cells ...string) {
	for i := range cells {
		cells[i] = printable.Line(cells[i])
	}
	fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func writeOpening(w io.Writer, name string, s *footprint.Summary) {
	for _, headline := range s.Headlines {
		row(w, name+" "+headline+".")
	}
	if len(s.Headlines) == 0 {
		row(w, name+": nothing stands out.")
	}
	row(w)
	if len(s.Rights) > 0 {
		row(w, s.Totals())
		row(w, s.Watched())
	}
	for _, caveat := range s.Caveats {
		row(w, caveat)
	}
}

func writeRights(w io.Writer, heading string, rows []footprint.Row) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(w, "\n%s\n", heading)
	for _, r := range rows {
		mark := ""
		if r.Risk == footprint.High {
			mark = "HIGH RISK"
		}
		row(w, "  "+r.Target, r.Verbs, mark, r.Reason)
	}
}

func writeCaches(w io.Writer, caches []footprint.Cache) {
	if len(caches) == 0 {
		return
	}
	fmt.Fprint(w, "\nCaches, with estimated sizes\n")
	for _, c := range caches {
		row(w, "  "+c.Target(), footprint.Thousands(c.Objects), c.Size(), cmp.Or(c.Read(), "reads not counted: that takes the hook"))
	}
}
