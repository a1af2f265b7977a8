package manifest

import (
	"bytes"
	"fmt"
)

// The parsers take about a kilobyte and some microseconds for each value, and a value can be two bytes
// of text. So a file's size alone bounds neither memory nor time.
const (
	maxDocumentValues = 400_000
	maxFileValues     = 2_000_000
	maxDocuments      = 50_000
)

var (
	errDenseDocument    = fmt.Errorf("it has more than %d lines and values: split it into several documents", maxDocumentValues)
	errDenseFile        = fmt.Errorf("it has more than %d lines and values: split it", maxFileValues)
	errTooManyDocuments = fmt.Errorf("it has more than %d documents: split it", maxDocuments)
)

// countValues needs no parser: in YAML and in JSON, every entry or item follows one of these marks. It
// counts those within strings too.
func countValues(text []byte) int {
	count := max(bytes.Count(text, []byte("\n")), bytes.Count(text, []byte("\r")))
	for _, mark := range []string{",", "[", "{", "- ", "? ", "\u0085", "\u2028", "\u2029"} {
		count += bytes.Count(text, []byte(mark))
	}
	return count
}

// CheckDensity refuses a document that has too many values to be decoded whole. Parse does so for YAML.
// JSON is cheap to check and to search, so only a caller that goes on to decode it needs this.
func CheckDensity(document []byte) error {
	if countValues(document) > maxDocumentValues {
		return errDenseDocument
	}
	return nil
}
