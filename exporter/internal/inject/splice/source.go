package splice

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/stalewatch/stalewatch/internal/manifest"
)

// source is a document's text with the position of each value in it.
type source struct {
	text []byte
	// scan has the same length as text, and is what the positions refer to.
	scan    []byte
	root    *yaml.Node
	lines   []span
	newline string
	changes []change
	// ascii says that columns are bytes, which matters for JSON that is all on one line.
	ascii bool
}

type span struct{ start, end int }

type change struct {
	span
	text  string
	depth int
}

var (
	lineBreak = regexp.MustCompile(`\r\n|[\n\r\x{85}\x{2028}\x{2029}]`)
	// JSON allows escapes and characters in strings that the YAML parser refuses.
	notYAML = regexp.MustCompile(`\\.|[^\x00-\x7e]`)
)

func parse(text []byte) (*source, error) {
	s := &source{text: text, scan: manifest.WithoutTightComment(text), newline: newlineOf(text)}
	if json.Valid(text) {
		s.scan = notYAML.ReplaceAllFunc(text, func(odd []byte) []byte { return bytes.Repeat([]byte("_"), len(odd)) })
		s.scan = bytes.ReplaceAll(s.scan, []byte("\t"), []byte(" "))
	}
	s.ascii = utf8.RuneCount(s.scan) == len(s.scan)
	var document yaml.Node
	if yaml.Unmarshal(s.scan, &document) != nil || len(document.Content) != 1 {
		return nil, errLayout
	}
	s.root = document.Content[0]
	start := 0
	for _, match := range lineBreak.FindAllIndex(s.scan, -1) {
		s.lines = append(s.lines, span{start, match[0]})
		start = match[1]
	}
	s.lines = append(s.lines, span{start, len(text)})
	return s, nil
}

func newlineOf(text []byte) string {
	if 2*bytes.Count(text, []byte("\r\n")) > bytes.Count(text, []byte("\n")) {
		return "\r\n"
	}
	return "\n"
}

// offset is where a node starts. The parser counts columns in characters.
func (s *source) offset(n *yaml.Node) int {
	at := s.lines[min(n.Line, len(s.lines))-1].start
	if s.ascii {
		return min(at+n.Column-1, len(s.scan))
	}
	for range n.Column - 1 {
		_, size := utf8.DecodeRune(s.scan[at:])
		at += size
	}
	return at
}

// child returns the position among its siblings and the value of one step of a path.
func child(parent *yaml.Node, step string) (int, *yaml.Node) {
	switch parent.Kind {
	case yaml.MappingNode:
		for i := len(parent.Content) - 2; i >= 0; i -= 2 { // of two equal keys the last counts
			if parent.Content[i].Value == step {
				return i / 2, parent.Content[i+1]
			}
		}
	case yaml.SequenceNode:
		if i, err := strconv.Atoi(step); err == nil && i < len(parent.Content) {
			return i, parent.Content[i]
		}
	}
	return -1, nil
}

func isFlow(n *yaml.Node) bool { return n.Style&yaml.FlowStyle != 0 }

func (s *source) apply(edits []Edit) ([]byte, error) {
	// Neighbours share the commas between them, so they are removed together.
	removals := map[*yaml.Node][]int{}
	for _, e := range edits {
		parent := s.root
		for _, step := range e.Path[:len(e.Path)-1] {
			if _, parent = child(parent, step); parent == nil {
				return nil, errLayout
			}
		}
		if parent.Kind != yaml.MappingNode || len(parent.Content) == 0 {
			return nil, errLayout
		}
		position, value := child(parent, e.Path[len(e.Path)-1])
		var err error
		switch {
		case e.Append != nil || e.Put != nil:
			err = s.append(parent, position, e)
		case value == nil:
			err = errLayout
		case e.replaces():
			err = s.replace(parent, value, e)
		case e.Delete && value.Kind == yaml.MappingNode && len(value.Content) == 2 && s.restoreEmpty(parent, position):
			removals[value] = []int{0}
		case e.Delete:
			removals[parent] = append(removals[parent], position)
		case value.Kind != yaml.SequenceNode || len(value.Content) != e.Len:
			err = errLayout
		case len(e.Remove) < e.Len || s.restoreEmpty(parent, position):
			removals[value] = e.Remove
		default:
			removals[parent] = append(removals[parent], position)
		}
		if err != nil {
			return nil, err
		}
	}
	for collection, positions := range removals {
		remove := s.removeBlock
		if isFlow(collection) {
			remove = s.removeFlow
		}
		if err := remove(collection, slices.Sorted(slices.Values(positions))); err != nil {
			return nil, err
		}
	}
	return s.render()
}

func (s *source) append(parent *yaml.Node, position int, e Edit) error {
	depth := len(e.Path)
	if position < 0 {
		if isFlow(parent) {
			return s.appendFlow(parent, e.Path[depth-1], []json.RawMessage{e.value()}, depth-1)
		}
		return s.addBlockEntry(parent, e)
	}
	key, list := parent.Content[2*position], parent.Content[2*position+1]
	hasNoValue := list.Value == "" && list.Tag == "!!null"
	endsOnKeyLine := list.Line == key.Line || hasNoValue
	switch {
	case e.Len == 0 && !isFlow(parent) && endsOnKeyLine:
		return s.fillBlockEntry(key, e)
	case list.Tag == "!!null":
		at := s.offset(list)
		s.changes = append(s.changes, change{span{at, at + len(list.Value)}, string(e.value()), depth})
		return nil
	case e.Put != nil && isFlow(list):
		entries := e.Put[1 : len(e.Put)-1]
		return s.appendFlow(list, "", []json.RawMessage{entries}, depth)
	case list.Kind != yaml.SequenceNode:
		return errLayout
	case isFlow(list):
		return s.appendFlow(list, "", e.Append, depth)
	default:
		return s.appendBlock(list, e)
	}
}

// replace keeps the string's quotes or block style, where it has any.
func (s *source) replace(parent, scalar *yaml.Node, e Edit) error {
	at := s.offset(scalar)
	text := e.New
	switch {
	case scalar.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		at++
	case scalar.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		body := s.text[s.lines[scalar.Line-1].end:]
		at = len(s.text) - len(bytes.TrimLeft(body, " \r\n"))
	case isFlow(parent) && strings.Contains(text, ","):
		text = string(Encode(text)) // or the comma would end it
	}
	if !bytes.HasPrefix(s.text[at:], []byte(e.Old)) {
		return errLayout
	}
	s.changes = append(s.changes, change{span: span{at, at + len(e.Old)}, text: text})
	return nil
}

func (s *source) insert(at int, text string, depth int) {
	s.changes = append(s.changes, change{span{at, at}, strings.ReplaceAll(text, "\n", s.newline), depth})
}

func (s *source) cut(start, end int) {
	s.changes = append(s.changes, change{span: span{start, end}})
}

func (s *source) render() ([]byte, error) {
	// Where an inner and an outer collection end at one place, the inner one's addition comes first.
	slices.SortStableFunc(s.changes, func(a, b change) int { return cmp.Or(a.start-b.start, b.depth-a.depth) })
	var out []byte
	at := 0
	for _, c := range s.changes {
		if c.start < at || c.end < c.start || c.end > len(s.text) {
			return nil, errLayout
		}
		out = append(append(out, s.text[at:c.start]...), c.text...)
		at = c.end
	}
	return append(out, s.text[at:]...), nil
}
