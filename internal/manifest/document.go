package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"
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
	// A document starts before "---", and ends after "...".
	marker     = regexp.MustCompile(`(?m)^---(?:[ \t\r#]|$)|^\.\.\.[ \t\r]*(?:#.*)?\n`)
	noContent  = regexp.MustCompile(`\A((---|\.\.\.)?[ \t]*(#.*)?\r?\n|%.*\n)*(---|\.\.\.)?[ \t]*(#.*)?\z`)
	separator  = regexp.MustCompile(`\A---[ \t]*(#.*)?`)
	loneReturn = regexp.MustCompile(`\r[^\r\n]`)
	yamlLine   = regexp.MustCompile(`^yaml: line (\d+): `)
	anchor     = regexp.MustCompile(`(^|[^&])&[\w-]`)
)

// Split cuts a file into documents whose texts add up to the file. kubectl's own splitter neither
// keeps the text nor counts lines.
func Split(file []byte) ([]Document, error) {
	if countValues(file) > maxFileValues {
		return nil, errDenseFile
	}
	parts := splitYAML(file)
	if len(parts) > maxDocuments {
		return nil, errTooManyDocuments
	}
	var documents []Document
	line := 1
	// Aliases can make each document much larger than its text.
	expandedValues, expandedBytes := 0, 0
	for _, part := range parts {
		texts, err := splitJSON(part, line)
		if err != nil {
			return nil, err
		}
		for _, text := range texts {
			document, err := Parse(text, line)
			if err != nil {
				return nil, err
			}
			documents = append(documents, document)
			line += bytes.Count(text, []byte("\n"))
			expandedValues += countValues(document.JSON)
			expandedBytes += len(document.JSON)
			switch {
			case len(documents) > maxDocuments:
				return nil, errTooManyDocuments
			case expandedValues > maxFileValues:
				return nil, errDenseFile
			case expandedBytes > 2*MaxSize:
				return nil, fmt.Errorf("its aliases and escapes expand to more than %d MiB: split it", 2*MaxSize>>20)
			}
		}
	}
	return documents, nil
}

func splitYAML(file []byte) [][]byte {
	var parts [][]byte
	start := 0
	for _, match := range marker.FindAllIndex(file, maxDocuments) {
		end := match[1]
		if file[match[0]] == '-' {
			end = match[0]
		}
		parts = append(parts, file[start:end])
		start = end
	}
	return append(parts, file[start:])
}

// splitJSON cuts a run of JSON values, as jq writes them. Any other text stays whole.
func splitJSON(text []byte, line int) ([][]byte, error) {
	var values [][]byte
	skipped := len(separator.Find(text))
	decoder := json.NewDecoder(bytes.NewReader(text[skipped:]))
	for rest := text; ; {
		err := decoder.Decode(new(json.RawMessage))
		switch {
		case len(values) > maxDocuments:
			return nil, errTooManyDocuments
		case errors.Is(err, io.EOF) && values != nil:
			return values, nil
		case err != nil && values != nil && rest[0] == '{':
			line += bytes.Count(text[:len(text)-len(rest)], []byte("\n"))
			return nil, fmt.Errorf("line %d: not valid JSON: %w", line, err)
		case err != nil:
			return [][]byte{text}, nil //nolint:nilerr // it is not JSON, and the YAML parser has the last word
		}
		next := bytes.TrimLeft(text[skipped+int(decoder.InputOffset()):], " \t\r\n")
		values = append(values, rest[:len(rest)-len(next)])
		rest = next
	}
}

// Parse reads one document, which starts at the given line of its file.
func Parse(text []byte, line int) (Document, error) {
	document := Document{Text: text, Line: line}
	body := text[len(separator.Find(text)):]
	var err error
	switch {
	case json.Valid(body):
		document.JSON = bytes.TrimSpace(body)
	case countValues(text) > maxDocumentValues:
		return document, fmt.Errorf("the document at line %d: %w", line, errDenseDocument)
	case loneReturn.Match(text): // it could hide a second document, or make the whole file look like one comment
		err = errors.New("a line ends in a carriage return alone: convert the line ends to LF or CRLF")
	case noContent.Match(text):
		document.JSON = []byte("null")
	case anchor.Match(text) && aliasesExpandTooFar(text):
		err = fmt.Errorf("its aliases expand to more than %d MiB", MaxSize>>20)
	default:
		// This is kubectl's own conversion, so a bare y or 0777 means here what it means there.
		document.JSON, err = yaml.YAMLToJSON(WithoutTightComment(text))
	}
	if err != nil {
		return document, locate(err, text, line)
	}
	return document, nil
}

// WithoutTightComment makes a comment of a leading "---#" line, which is a separator to kubectl and
// not to YAML. Every byte keeps its place.
func WithoutTightComment(text []byte) []byte {
	if rest, found := bytes.CutPrefix(text, []byte("---#")); found {
		return append([]byte("####"), rest...)
	}
	return text
}

// locate turns a line number within a document into one within the file, and adds the likely reason.
func locate(err error, text []byte, firstLine int) error {
	line := firstLine
	message := err.Error()
	if match := yamlLine.FindStringSubmatch(message); match != nil {
		within, _ := strconv.Atoi(match[1])
		line += within - 1
		message = message[len(match[0]):]
	}
	quoted := fmt.Sprintf("%.200q", strings.TrimPrefix(message, "yaml: "))
	located := fmt.Errorf("line %d: not valid YAML: %s", line, quoted[1:len(quoted)-1])
	// A long manifest may well have a tab or a fence inside a string, so look only around the error.
	lines := bytes.SplitAfter(text, []byte("\n"))
	if within := line - firstLine; within >= 0 && within < len(lines) {
		around := bytes.Join(lines[max(within-1, 0):min(within+2, len(lines))], nil)
		if _, advice, found := SyntaxAdvice(around); found {
			return fmt.Errorf("%w: %s", located, advice)
		}
	}
	return located
}

// The YAML library counts the nodes that aliases add but not their size, so one long string could
// still fill the memory.
func aliasesExpandTooFar(text []byte) bool {
	var root yamlnode.Node
	return yamlnode.Unmarshal(text, &root) == nil && expandedSize(&root, map[*yamlnode.Node]int{}) > MaxSize
}

func expandedSize(node *yamlnode.Node, anchored map[*yamlnode.Node]int) int {
	if node.Alias != nil {
		return anchored[node.Alias] // zero within its own anchor, which the conversion refuses
	}
	size := 4 + len(node.Value)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchored), MaxSize+1)
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}
