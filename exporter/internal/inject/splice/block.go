package splice

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// wasEmpty turns an empty value such as "[]" into a comment when its list gets items, so that
// removing them brings the same spelling back.
const wasEmpty = " # before stalewatch:"

// blockEnd is the end of the last line of the entry or item that starts at first, given the
// indentation of its key or dash. Comments that are indented no deeper belong to what follows.
func (s *source) blockEnd(first *yaml.Node, indent int, isEntry bool) int {
	last := min(first.Line, len(s.lines)) - 1
	for i := last + 1; i < len(s.lines); i++ {
		line := s.scan[s.lines[i].start:s.lines[i].end]
		content := bytes.TrimLeft(line, " \t")
		depth := len(line) - len(content)
		isItem := string(content) == "-" || bytes.HasPrefix(content, []byte("- "))
		switch {
		case len(content) == 0:
		case depth > indent, depth == indent && isEntry && isItem:
			last = i
		case content[0] != '#':
			return s.lines[last].end
		}
	}
	return s.lines[last].end
}

// dashIndent is the indentation of a block list. The node's own column would be its anchor's.
func (s *source) dashIndent(list *yaml.Node) int {
	if list.Anchor == "" {
		return list.Column - 1
	}
	line := s.lines[list.Content[0].Line-1]
	return max(bytes.IndexByte(s.scan[line.start:line.end], '-'), 0)
}

// listIndent is how much deeper than their keys the document's author indents lists.
func (s *source) listIndent() int {
	for queue := []*yaml.Node{s.root}; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		for i, value := range n.Content {
			if n.Kind == yaml.MappingNode && i%2 == 1 && value.Kind == yaml.SequenceNode && !isFlow(value) {
				return max(s.dashIndent(value)-(n.Content[i-1].Column-1), 0)
			}
		}
		queue = append(queue, n.Content...)
	}
	return 0
}

// items spells the new items as lines, each after a line break.
func (s *source) items(e Edit, indent int) (string, error) {
	text, err := toYAML(Encode(e.Append), s.listIndent() == 0)
	lines := "\n" + strings.TrimSuffix(string(text), "\n")
	return strings.ReplaceAll(lines, "\n", "\n"+strings.Repeat(" ", indent)), err
}

// entryValue spells what follows the colon of a key with the given indentation.
func (s *source) entryValue(e Edit, keyIndent int) (string, error) {
	if e.Put == nil {
		return s.items(e, keyIndent+s.listIndent())
	}
	text, err := ToYAML(e.Put)
	value := strings.TrimSuffix(string(text), "\n")
	if e.Put[0] != '{' {
		return " " + value, err
	}
	return strings.ReplaceAll("\n"+value, "\n", "\n"+strings.Repeat(" ", keyIndent+2)), err
}

func (s *source) appendBlock(list *yaml.Node, e Edit) error {
	indent := s.dashIndent(list)
	text, err := s.items(e, indent)
	s.insert(s.blockEnd(list.Content[len(list.Content)-1], indent, false), text, len(e.Path))
	return err
}

func (s *source) addBlockEntry(mapping *yaml.Node, e Edit) error {
	lastKey := mapping.Content[len(mapping.Content)-2]
	indent := lastKey.Column - 1
	text, err := s.entryValue(e, indent)
	name := e.Path[len(e.Path)-1]
	newLine := "\n" + strings.Repeat(" ", indent)
	if name == "metadata" {
		// Readers expect it before the spec.
		s.insert(s.offset(mapping.Content[0]), name+":"+text+newLine, len(e.Path)-1)
	} else {
		s.insert(s.blockEnd(lastKey, indent, true), newLine+name+":"+text, len(e.Path)-1)
	}
	return err
}

func (s *source) afterColon(key *yaml.Node) int {
	at := s.offset(key)
	return at + bytes.IndexByte(s.scan[at:], ':') + 1
}

func (s *source) fillBlockEntry(key *yaml.Node, e Edit) error {
	text, err := s.entryValue(e, key.Column-1)
	s.insert(s.afterColon(key), wasEmpty, len(e.Path)+1)
	s.insert(s.blockEnd(key, key.Column-1, true), text, len(e.Path))
	return err
}

// restoreEmpty reports whether an entry whose list or mapping loses all its items was there before it had any,
// and if so undoes fillBlockEntry.
func (s *source) restoreEmpty(mapping *yaml.Node, position int) bool {
	key, list := mapping.Content[2*position], mapping.Content[2*position+1]
	if isFlow(mapping) || isFlow(list) {
		return !isFlow(mapping) // new lists take the style of their mapping
	}
	at := s.afterColon(key)
	if !bytes.HasPrefix(s.text[at:], []byte(wasEmpty)) {
		return false
	}
	s.cut(at, at+len(wasEmpty))
	return true
}

func (s *source) removeBlock(collection *yaml.Node, positions []int) error {
	isMapping := collection.Kind == yaml.MappingNode
	if kept := leadingRun(positions); isMapping && kept > 0 && 2*kept < len(collection.Content) {
		// The first key may share its line with a dash, so the first key that stays takes its place.
		s.cut(s.offset(collection.Content[0]), s.offset(collection.Content[2*kept]))
		positions = positions[kept:]
	}
	for _, i := range positions {
		first := collection.Content[i]
		var indent int
		if isMapping {
			first = collection.Content[2*i]
			indent = first.Column - 1
		} else {
			indent = s.dashIndent(collection)
		}
		if first.Line < 2 {
			return errLayout
		}
		s.cut(s.lines[first.Line-2].end, s.blockEnd(first, indent, isMapping))
	}
	return nil
}

// leadingRun counts how many of the sorted positions are 0, 1, 2 and so on.
func leadingRun(positions []int) int {
	n := 0
	for slices.Contains(positions, n) {
		n++
	}
	return n
}
