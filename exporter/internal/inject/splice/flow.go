package splice

import (
	"bytes"
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"
)

// elements finds the items or entries of a collection in brackets, as in JSON, without the space
// and comments around them. It also returns where the inside of the brackets starts.
func (s *source) elements(collection *yaml.Node) (found []span, inside int, err error) {
	inside = s.offset(collection)
	inside += bytes.IndexAny(s.scan[inside:], "[{") + 1
	depth := 0
	open := false
	previous := byte(',')
	for at := inside; at < len(s.scan); at++ {
		start := at
		c := s.scan[at]
		switch {
		case c <= ' ':
			continue
		case c == '#' && at > 0 && s.scan[at-1] <= ' ':
			at += max(bytes.IndexByte(s.scan[at:], '\n'), 0)
			continue
		case c == ',' && depth == 0:
			open = false
			previous = c
			continue
		case (c == ']' || c == '}') && depth == 0:
			return found, inside, nil
		case c == ']' || c == '}':
			depth--
		case c == '[' || c == '{':
			depth++
		case (c == '"' || c == '\'') && strings.IndexByte("[{,:'", previous) >= 0:
			for at++; at < len(s.scan) && s.scan[at] != c; at++ {
				if c == '"' && s.scan[at] == '\\' {
					at++
				}
			}
		}
		if !open {
			found = append(found, span{start: start})
			open = true
		}
		found[len(found)-1].end = at + 1
		previous = c
	}
	return nil, 0, errLayout
}

// appendFlow adds values, under a key if one is given, laid out like the last element.
func (s *source) appendFlow(collection *yaml.Node, key string, values []json.RawMessage, depth int) error {
	elements, at, err := s.elements(collection)
	if err != nil {
		return err
	}
	var gap, indent string
	if len(elements) > 0 {
		last := elements[len(elements)-1]
		at = last.end
		before := s.text[:last.start]
		gap = string(before[len(bytes.TrimRight(before, " \t\r\n")):])
		if i := strings.LastIndexByte(gap, '\n'); i >= 0 {
			indent = gap[i+1:]
			gap = "\n" + indent
		}
	}
	var text bytes.Buffer
	for i, value := range values {
		if i > 0 || len(elements) > 0 {
			text.WriteString("," + gap)
		}
		if key != "" {
			text.WriteString(`"` + key + `": `)
		}
		if indent == "" {
			text.Write(value)
		} else if err := json.Indent(&text, value, indent, s.indentUnit()); err != nil {
			return err
		}
	}
	s.insert(at, text.String(), depth)
	return nil
}

// indentUnit is the indentation of the first line that has any.
func (s *source) indentUnit() string {
	for _, line := range s.lines {
		text := s.text[line.start:line.end]
		if n := len(text) - len(bytes.TrimLeft(text, " \t")); n > 0 && n < len(text) {
			return string(text[:n])
		}
	}
	return "  "
}

func (s *source) removeFlow(collection *yaml.Node, positions []int) error {
	elements, _, err := s.elements(collection)
	if err != nil || positions[len(positions)-1] >= len(elements) {
		return errLayout
	}
	kept := leadingRun(positions)
	switch {
	case kept == len(elements):
		s.cut(elements[0].start, elements[kept-1].end)
	case kept > 0:
		s.cut(elements[0].start, elements[kept].start)
	}
	for _, i := range positions[kept:] {
		s.cut(elements[i-1].end, elements[i].end)
	}
	return nil
}
