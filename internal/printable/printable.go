// Package printable keeps text from the cluster from being acted on by a terminal or a browser.
package printable

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
)

// Text spells out what would be acted on rather than shown, such as escape sequences and changes of
// writing direction, in JSON's \u notation. It keeps line breaks.
func Text(text string) string {
	return escape(text, func(r rune) bool { return r == '\n' || unicode.IsPrint(r) })
}

// Line is Text for what must not start a line of its own.
func Line(text string) string { return strings.ReplaceAll(Text(text), "\n", `\n`) }

// ASCII escapes all of encoded JSON that is not ASCII, for readers that mangle other encodings.
func ASCII(encoded []byte) string {
	return escape(string(encoded), func(r rune) bool { return r <= '~' })
}

func escape(text string, keep func(rune) bool) string {
	var out strings.Builder
	for _, r := range text {
		if keep(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// WriteJSON writes indented JSON. encoding/json alone lets DEL, C1 controls and direction overrides through.
func WriteJSON[T any](w io.Writer, value T) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, Text(string(encoded)))
	return err
}

// Table aligns rows in columns, with a dash for an empty cell.
func Table(indent string, rows [][]string) string {
	var out strings.Builder
	aligned := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Line(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(aligned, indent+strings.Join(cells, "\t"))
	}
	_ = aligned.Flush() // to memory
	return out.String()
}

var plainWord = regexp.MustCompile(`^[a-zA-Z0-9._/:-]+$`)

// ShellWord quotes a word for a command that we suggest. A Role's name or a Host header can hold nearly anything.
func ShellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
