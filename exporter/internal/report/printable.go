package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Printable spells out what a terminal or a browser would act on rather than show, such as escape
// sequences and changes of writing direction, in JSON's \u notation. It keeps line breaks.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// oneLine is Printable for text that must not start a line of its own.
func oneLine(text string) string {
	return strings.ReplaceAll(Printable(text), "\n", `\n`)
}

// WriteJSON writes the report as JSON that is also safe to print.
func (r *Report) WriteJSON(w io.Writer) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, Printable(string(encoded))+"\n")
	return err
}
