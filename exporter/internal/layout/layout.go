// Package layout holds what the status page, check's text and the evidence report share: tables that
// fit a terminal, a phone and a sheet of paper, the style sheet, and the meaning of our terms.
package layout

import (
	"embed"
	"fmt"
	"html/template"
	"regexp"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/printable"
)

//go:embed parts.html
var parts embed.FS

// Templates returns the templates "style", "table" and "terms", for a page to add its own to.
func Templates() *template.Template {
	funcs := template.FuncMap{"classOf": classOf, "join": strings.Join}
	return template.Must(template.New("").Funcs(funcs).ParseFS(parts, "parts.html"))
}

// Table is rows of text. On a phone each row becomes a block, headed by its first cell. A column
// headed "Verdict" is shown as badges.
type Table struct {
	Head []string
	Rows []Row
}

// Row is one line of a table.
type Row struct {
	Cells []string
	// Bar is drawn under the first cell, and left out of plain text.
	Bar []Share
}

// Share is one part of a bar. Name is its class in the style sheet.
type Share struct {
	Name    string
	Percent float64
}

// NewTable returns a table with these headings and no rows.
func NewTable(head ...string) *Table { return &Table{Head: head} }

// Add appends a row, with one cell for each heading, and makes its text safe to print.
func (t *Table) Add(cells ...string) *Row {
	row := Row{}
	for _, cell := range cells {
		row.Cells = append(row.Cells, printable.Line(cell))
	}
	t.Rows = append(t.Rows, row)
	return &t.Rows[len(t.Rows)-1]
}

// Trimmed returns the table without the columns that are empty in every row.
func (t *Table) Trimmed() *Table {
	for column := len(t.Head) - 1; column >= 0; column-- {
		if slices.ContainsFunc(t.Rows, func(r Row) bool { return r.Cells[column] != "" }) {
			continue
		}
		t.Head = slices.Delete(t.Head, column, column+1)
		for i := range t.Rows {
			t.Rows[i].Cells = slices.Delete(t.Rows[i].Cells, column, column+1)
		}
	}
	return t
}

// Text aligns the table for a terminal. It is empty if there are no rows.
func (t *Table) Text(indent string) string {
	if t == nil || len(t.Rows) == 0 {
		return ""
	}
	rows := [][]string{nil}
	for _, heading := range t.Head {
		rows[0] = append(rows[0], strings.ToUpper(heading))
	}
	for _, row := range t.Rows {
		rows = append(rows, row.Cells)
	}
	return printable.Table(indent, rows)
}

var startsWithDate = regexp.MustCompile(`^\d{4}-\d\d-\d\d `)

// classOf marks a cell with a word that must be allowed to break, or it would widen the page, and a
// cell with a date, which must not.
func classOf(cell string) string {
	switch {
	case slices.ContainsFunc(strings.Fields(cell), func(word string) bool { return len(word) > 22 }):
		return "long"
	case startsWithDate.MatchString(cell):
		return "date"
	default:
		return ""
	}
}

// Plural counts a noun whose plural ends in a plain "s".
func Plural[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some joins the first few names, and counts the rest.
func Some(names []string, few int) string {
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
