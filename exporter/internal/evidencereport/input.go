package evidencereport

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
)

const (
	// maxLine caps a line. stalewatch writes none over 64 KiB, so a longer one is passed over.
	maxLine = 1 << 20
	// maxWarnings caps the warnings that name a place in the input.
	maxWarnings = 20
)

// archiveEndings mark files that may hold logs, unlike the .DS_Store beside them.
var archiveEndings = []string{".zip", ".zst", ".xz", ".bz2", ".gz"}

// Input counts what the lines turned out to be.
type Input struct {
	Records    int `json:"records"`
	Duplicates int `json:"duplicates"`
	// Damaged lines look like records but cannot be read. Their time is unproven.
	Damaged    int      `json:"damaged_lines"`
	OtherLines int      `json:"other_lines"`
	Warnings   []string `json:"warnings"`
}

func (in *Input) warn(format string, args ...any) {
	if len(in.Warnings) < maxWarnings {
		in.Warnings = append(in.Warnings, fmt.Sprintf(format, args...))
	}
}

// readPath reads a file, or every file below a folder.
func (t *tally) readPath(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return t.readFile(ctx, path)
	}
	return fs.WalkDir(os.DirFS(path), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("in %s: %w", path, err)
		}
		// The kubelet's folders hold symbolic links to the logs.
		name = filepath.Join(path, name)
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			return err
		}
		return t.readFile(ctx, name)
	})
}

func (t *tally) readFile(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return t.read(ctx, path, file)
}

func (t *tally) read(ctx context.Context, name string, r io.Reader) error {
	text, err := unpack(r)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	var splitter lineSplitter
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, 64<<10), maxLine+1)
	scanner.Split(splitter.split)
	var parts joiner
	recordsBefore := t.input.Records + t.input.Duplicates
	isText := true
	for number := 1; scanner.Scan(); number++ {
		if number%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		isText = isText && utf8.Valid(scanner.Bytes())
		if err := t.readLine(parts.join(scanner.Bytes()), name, number); err != nil {
			return err
		}
	}
	if !isText && t.input.Records+t.input.Duplicates == recordsBefore {
		notText := fmt.Errorf("%s is not text: unpack it first, or pipe it in; only gzip is read as it is", name)
		if slices.Contains(archiveEndings, filepath.Ext(name)) {
			return notText
		}
		t.input.warn("%v", notText)
	}
	if parts.holdsRecord() {
		t.input.Damaged++
		t.input.warn("%s: the last record is cut short", name)
	}
	if splitter.skipped > 0 {
		t.input.OtherLines += splitter.skipped
		t.input.warn("%s: passed over %d lines longer than %d MiB", name, splitter.skipped, maxLine>>20)
	}
	switch err := scanner.Err(); {
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, gzip.ErrHeader):
		t.input.warn("%s: the gzip data is cut short; read as far as it goes", name)
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (t *tally) readLine(line []byte, name string, number int) error {
	if !bytes.Contains(line, []byte(evidence.Marker)) {
		if len(bytes.TrimSpace(line)) > 0 {
			t.input.OtherLines++
		}
		return nil
	}
	records, damage := extract(line)
	if newer, ok := errors.AsType[formatError](damage); ok {
		return fmt.Errorf("%s:%d: %w", name, number, newer)
	}
	if damage != nil {
		t.input.Damaged++
		t.input.warn("%s:%d: %v", name, number, damage)
	} else if len(records) == 0 {
		t.input.OtherLines++
	}
	for _, record := range records {
		if err := t.add(record); err != nil {
			return fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	return nil
}

// unpack undoes gzip, and the UTF-16 that PowerShell's ">" writes.
func unpack(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if head, _ := buffered.Peek(2); string(head) == "\x1f\x8b" { // a read error comes back with the next read
		var err error
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("read gzip: %w", err)
		}
	}
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop)), nil
}

// lineSplitter ends lines at LF, CRLF or CR, and passes over those that are too long.
type lineSplitter struct {
	skipping bool
	skipped  int
}

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexByte(data, '\n')
	searched := data
	if end >= 0 {
		searched = data[:end]
	}
	if cr := bytes.IndexByte(searched, '\r'); cr >= 0 && cr < len(searched)-1 {
		end = cr
	}
	switch {
	case end >= 0:
		advance, line = end+1, data[:end]
	case len(data) > maxLine:
		if !s.skipping {
			s.skipped++
		}
		s.skipping = true
		return len(data), nil, nil
	case atEOF && len(data) > 0:
		advance, line = len(data), data
	default:
		return 0, nil, nil
	}
	if s.skipping {
		s.skipping = false
		line = line[:0]
	}
	return advance, bytes.TrimSuffix(line, []byte("\r")), nil
}
