// Package manifest reads the YAML and JSON files that users give us, as kubectl would.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize bounds one file of manifests.
const MaxSize = 32 << 20

// Read refuses more than limit bytes.
func Read(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("it is larger than %d MiB: split it", limit>>20)
	}
	return data, err
}

// ReadFile is Read for a path, which the caller adds to an error.
func ReadFile(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	return Read(file, limit)
}

// Text returns UTF-8 without byte order marks. Windows PowerShell writes UTF-16, and files that were
// joined keep their marks.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), err
}
