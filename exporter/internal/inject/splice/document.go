package splice

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"
)

// Document is one YAML document with its leading separator, or one JSON value.
type Document struct {
	Text []byte
	// JSON is what kubectl would read from Text: "null" if it holds only comments.
	JSON []byte
	// Line is where Text starts in its file, from 1.
	Line int
}

var (
	separator  = regexp.MustCompile(`(?m)^---([ \t\r]|$)`)
	noContent  = regexp.MustCompile(`\A((---|\.\.\.)?[ \t]*(#.*)?\r?\n|%.*\n)*(---|\.\.\.)?[ \t]*(#.*)?\z`)
	loneReturn = regexp.MustCompile(`\r[^\r\n]`)
	lineNumber = regexp.MustCompile(`line \d+`)
)

// Split cuts a file into documents whose texts add up to the file.
func Split(file []byte) ([]Document, error) {
	ends := jsonEnds(file)
	if ends == nil {
		// kubectl would read the first document only, and so would we.
		if loneReturn.Match(file) {
			return nil, errors.New("a line ends in a carriage return alone: convert the line ends to LF or CRLF")
		}
		for _, match := range separator.FindAllIndex(file, -1) {
			ends = append(ends, match[0])
		}
		ends = append(ends, len(file))
	}
	var documents []Document
	start, line := 0, 1
	for _, end := range ends {
		document, err := read(file[start:end], line)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
		start, line = end, line+bytes.Count(document.Text, []byte("\n"))
	}
	return documents, nil
}

// Join makes one file of several. JSON alone stays a stream of JSON. Among YAML, each JSON value is
// written anew as a document, because YAML lacks some of JSON's escapes.
func Join(files [][]byte) ([]byte, error) {
	mixed := slices.ContainsFunc(files, func(file []byte) bool { return jsonEnds(file) == nil })
	var out []byte
	for _, file := range files {
		if len(out) > 0 && !bytes.HasSuffix(out, []byte("\n")) {
			out = append(out, '\n')
		}
		start, ends := 0, jsonEnds(file)
		if mixed && ends == nil && len(out) > 0 && len(file) > 0 && !bytes.HasPrefix(file, []byte("---")) {
			out = append(out, "---\n"...)
		}
		if !mixed || ends == nil {
			out = append(out, file...)
			continue
		}
		for _, end := range ends {
			value, err := reformat(file[start:end])
			if err != nil {
				return nil, err
			}
			out, start = append(append(out, "---\n"...), value...), end
		}
	}
	return out, nil
}

// jsonEnds returns where each value ends if the file is a stream of JSON values, and else nil.
func jsonEnds(file []byte) []int {
	var ends []int
	decoder := json.NewDecoder(bytes.NewReader(file))
	for {
		var value json.RawMessage
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF) && ends != nil:
			ends[len(ends)-1] = len(file)
			return ends
		case err != nil:
			return nil
		}
		ends = append(ends, int(decoder.InputOffset()))
	}
}

func read(text []byte, line int) (Document, error) {
	document := Document{Text: text, Line: line}
	switch {
	case json.Valid(text):
		document.JSON = bytes.TrimSpace(text)
	case noContent.Match(text):
		document.JSON = []byte("null")
	default:
		var err error
		if document.JSON, err = yaml.YAMLToJSON(text); err != nil {
			return document, errors.New(lineNumber.ReplaceAllStringFunc(err.Error(), func(within string) string {
				n, _ := strconv.Atoi(within[len("line "):])
				return fmt.Sprintf("line %d", line+n-1)
			}))
		}
	}
	return document, nil
}

// Apply returns the edited document. Where the text cannot be edited in place, as when a list is
// shared through a YAML anchor, it lays the document out anew first and reports so.
func (d Document) Apply(edits []Edit) (edited Document, reformatted bool, err error) {
	if len(edits) == 0 {
		return d, false, nil
	}
	patch, err := jsonpatch.DecodePatch(JSONPatch(edits))
	if err != nil {
		return d, false, err
	}
	want, err := patch.Apply(d.JSON)
	if err != nil {
		return d, false, fmt.Errorf("edit the document: %w", err)
	}
	if edited, err = d.spliced(d.Text, edits, want); err == nil {
		return edited, false, nil
	}
	plain, err := reformat(d.Text)
	if err != nil {
		return d, false, err
	}
	edited, err = d.spliced(plain, edits, want)
	return edited, true, err
}

var errLayout = errors.New("the document's layout cannot be edited safely: pass it through `kubectl create --dry-run=client -o yaml -f` first")

// spliced reads its own result back, so that a layout that it misjudged never yields a wrong manifest.
func (d Document) spliced(text []byte, edits []Edit, want []byte) (Document, error) {
	src, err := parse(text)
	if err != nil {
		return d, err
	}
	if text, err = src.apply(edits); err != nil {
		return d, err
	}
	edited, err := read(text, d.Line)
	if err != nil || !Equivalent(edited.JSON, want) {
		return d, errLayout
	}
	return edited, nil
}

// Equivalent compares two JSON texts as the API server would a workload: a field that is null or
// an empty list counts as absent.
func Equivalent(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(prune(x), prune(y))
}

func prune(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			if prune(field) == nil {
				delete(value, key)
			}
		}
	case []any:
		if len(value) == 0 {
			return nil
		}
		for _, item := range value {
			prune(item)
		}
	}
	return value
}
