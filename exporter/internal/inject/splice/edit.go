// Package splice edits YAML and JSON as text, so that every byte that an edit does not concern
// stays as it was. docs/injection.md promises that, and that --undo gives the input back. A YAML
// library would lose quoting, indentation, blank lines and line ends as it decoded and encoded again.
package splice

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Path leads from the top of a document to a value, by keys and list positions.
type Path []string

// Key extends the path.
func (p Path) Key(keys ...string) Path { return slices.Concat(p, keys) }

// Index extends the path by a list position.
func (p Path) Index(i int) Path { return p.Key(strconv.Itoa(i)) }

// Edit is one change. It appends, removes, replaces, puts or deletes, and a set of edits holds at
// most one for each path. Positions are those of the document before any edit.
type Edit struct {
	Path Path
	// Len is the present length of the list at Path. An empty list may be absent or null.
	Len int
	// Append adds items to the end of the list.
	Append []json.RawMessage
	// Remove takes the items at these ascending positions out, and the list too if none is left.
	Remove []int
	// Old is the string at Path, and New replaces it.
	Old, New string
	// Put is a string or a mapping for Path, where there is nothing yet, null or an empty mapping.
	Put json.RawMessage
	// Delete takes the entry at Path out of its mapping.
	Delete bool
}

func (e Edit) replaces() bool { return e.Old != e.New }

// value is what an entry holds that the edit creates.
func (e Edit) value() json.RawMessage {
	if e.Put != nil {
		return e.Put
	}
	return Encode(e.Append)
}

// pointer spells the path as RFC 6901 does.
func (p Path) pointer() string {
	var pointer strings.Builder
	for _, step := range p {
		pointer.WriteString("/" + strings.ReplaceAll(strings.ReplaceAll(step, "~", "~0"), "/", "~1"))
	}
	return pointer.String()
}

type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// JSONPatch spells the edits as an RFC 6902 patch.
func JSONPatch(edits []Edit) []byte {
	// Deepest first, so that no removal shifts a position that a later operation uses.
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b Edit) int { return len(b.Path) - len(a.Path) })
	operations := []operation{}
	for _, e := range edits {
		pointer := e.Path.pointer()
		switch {
		case e.Delete:
			operations = append(operations, operation{Op: "remove", Path: pointer})
		case e.replaces():
			operations = append(operations, operation{"replace", pointer, Encode(e.New)})
		case e.Len == 0:
			operations = append(operations, operation{"add", pointer, e.value()})
		case len(e.Remove) == e.Len:
			operations = append(operations, operation{Op: "remove", Path: pointer})
		default:
			for _, item := range e.Append {
				operations = append(operations, operation{"add", pointer + "/-", item})
			}
			for _, i := range slices.Backward(e.Remove) {
				operations = append(operations, operation{Op: "remove", Path: pointer + "/" + strconv.Itoa(i)})
			}
		}
	}
	return Encode(operations)
}

// Encode is json.Marshal for values that are known to have a JSON form.
func Encode[T any](value T) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
