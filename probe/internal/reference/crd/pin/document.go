package pin

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// document is a stretch of a file, with the number of its first line.
type document struct {
	text []byte
	line int
}

// toUTF8 removes a byte order mark and decodes UTF-16, which is what PowerShell's > writes.
func toUTF8(data []byte) ([]byte, error) {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	default:
		return bytes.TrimPrefix(data, []byte("\ufeff")), nil
	}
	if len(data)%2 != 0 {
		return nil, errors.New("it ends in the middle of a UTF-16 character")
	}
	units := make([]uint16, 0, len(data)/2)
	for i := 2; i < len(data); i += 2 {
		units = append(units, order.Uint16(data[i:]))
	}
	return []byte(string(utf16.Decode(units))), nil
}

// documents splits a file at YAML's document markers. The YAML library would read only the first
// document, and kubectl's splitter does not count lines.
func documents(data []byte) iter.Seq[document] {
	if !bytes.Contains(data, []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	return func(yield func(document) bool) {
		start, first, offset, number := 0, 1, 0, 0
		for line := range bytes.Lines(data) {
			number++
			if isMarker(line) || (offset == start && line[0] == '%') {
				if !yield(document{data[start:offset], first}) {
					return
				}
				start, first = offset+len(line), number+1
				if rest := bytes.TrimSpace(line[min(3, len(line)):]); line[0] == '-' && len(rest) > 0 && rest[0] != '#' {
					start, first = offset+3, number
				}
			}
			offset += len(line)
		}
		yield(document{data[start:], first})
	}
}

func isMarker(line []byte) bool {
	return (bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))) &&
		(len(line) == 3 || strings.ContainsRune(" \t\r\n#", rune(line[3])))
}

// values converts the document to JSON. Several values come from a run of JSON objects, as jq writes them.
func (d document) values() ([]document, error) {
	trimmed := bytes.TrimSpace(d.text)
	if len(trimmed) == 0 {
		return nil, nil
	}
	if trimmed[0] == '{' {
		// If not even the first value is JSON, this may be YAML in flow style.
		if values, err := d.jsonValues(); err == nil || len(values) > 0 {
			return values, err
		}
	}
	if err := checkAliases(d.text); err != nil {
		return nil, d.locate(err)
	}
	// This is kubectl's own conversion, so a bare y or 0777 means here what it meant at install.
	converted, err := yaml.YAMLToJSON(d.text)
	if err != nil {
		return nil, d.locate(err)
	}
	return []document{{converted, d.line}}, nil
}

func (d document) jsonValues() ([]document, error) {
	var values []document
	decoder := json.NewDecoder(bytes.NewReader(d.text))
	line, counted := d.line, 0
	for {
		rest := d.text[decoder.InputOffset():]
		start := len(d.text) - len(bytes.TrimLeft(rest, " \t\r\n"))
		line += bytes.Count(d.text[counted:start], []byte("\n"))
		counted = start
		var value json.RawMessage
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF):
			return values, nil
		case err != nil:
			return values, fmt.Errorf("line %d: not valid JSON: %w", line, err)
		}
		values = append(values, document{value, line})
	}
}

var (
	yamlLine = regexp.MustCompile(`^yaml: line (\d+): `)
	anchor   = regexp.MustCompile(`(^|[^&])&[\w-]`)
)

// locate turns a line number within the document into one within the file.
func (d document) locate(err error) error {
	line, text := d.line, err.Error()
	if match := yamlLine.FindStringSubmatch(text); match != nil {
		within, _ := strconv.Atoi(match[1])
		line, text = line+within-1, text[len(match[0]):]
	}
	quoted := strconv.Quote(fmt.Sprintf("%.200s", strings.TrimPrefix(text, "yaml: ")))
	return fmt.Errorf("line %d: not valid YAML: %s", line, quoted[1:len(quoted)-1])
}

// checkAliases refuses a document that its aliases would blow up. The YAML library counts the nodes
// that aliases add but not their size, so one long string could still fill the memory.
func checkAliases(text []byte) error {
	if !anchor.Match(text) {
		return nil
	}
	var root yamlnode.Node
	if err := yamlnode.Unmarshal(text, &root); err != nil {
		return err
	}
	if expandedSize(&root, map[*yamlnode.Node]int{}) > MaxFileSize {
		return fmt.Errorf("its aliases expand to more than %d MiB", MaxFileSize>>20)
	}
	return nil
}

func expandedSize(node *yamlnode.Node, anchored map[*yamlnode.Node]int) int {
	if node.Alias != nil {
		return anchored[node.Alias] // zero within its own anchor, which the conversion refuses
	}
	size := 4 + len(node.Value)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchored), MaxFileSize+1)
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}
