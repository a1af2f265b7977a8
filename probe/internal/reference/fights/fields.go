package fights

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

const (
	maxDepth = 32
	// maxText caps a path or a manager's name.
	maxText = 200
	// maxFields is how many fields of one move are kept.
	maxFields = 8
)

var seed = maphash.MakeSeed()

// field is one place in an object. Its path shows a list's elements as "[]", since what tells them apart
// is a value. Only id does so.
type field struct {
	id   uint64
	path string
}

// fieldSet holds paths by their id.
type fieldSet map[uint64]string

// add takes the JSON of a fieldsV1.
func (s fieldSet) add(fieldsV1 []byte) { s.walk(gjson.ParseBytes(fieldsV1), field{}, 0) }

func (s fieldSet) walk(node gjson.Result, at field, depth int) {
	isLeaf := true
	if node.IsObject() && depth < maxDepth {
		for key, child := range node.ForEach {
			if key.Str == "." { // the node is owned as well as what is in it
				s[at.id] = at.path
				continue
			}
			isLeaf = false
			s.walk(child, at.child(key.Str), depth+1)
		}
	}
	if isLeaf && depth > 0 {
		s[at.id] = at.path
	}
}

func (f field) child(key string) field {
	step := "[]"
	if name, isField := strings.CutPrefix(key, "f:"); isField {
		step = "." + name
	}
	return field{id: f.id*31 + maphash.String(seed, key), path: clip(strings.TrimPrefix(f.path+step, "."))}
}

func clip(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxText)], ""))
}

// fingerprint changes when ownership does, and not with the times or the order of the entries.
func fingerprint(owners []wire.Ownership) (sum uint64) {
	for _, owner := range owners {
		sum += (maphash.Bytes(seed, owner.Manager) | 1) * maphash.Bytes(seed, owner.Fields)
	}
	return sum
}

// changedManagers names the managers whose entries differ.
func changedManagers(before, after []wire.Ownership) []string {
	changed := map[string]bool{}
	note := func(owners, others []wire.Ownership) {
		for _, owner := range owners {
			if !slices.ContainsFunc(others, func(other wire.Ownership) bool {
				return bytes.Equal(owner.Manager, other.Manager) && bytes.Equal(owner.Fields, other.Fields)
			}) {
				changed[string(owner.Manager)] = true
			}
		}
	}
	note(before, after)
	note(after, before)
	return slices.Sorted(maps.Keys(changed))
}

// fieldsOf joins a manager's entries: it has one for each operation and subresource.
func fieldsOf(owners []wire.Ownership, manager string) fieldSet {
	set := fieldSet{}
	for _, owner := range owners {
		if string(owner.Manager) == manager {
			set.add(owner.Fields)
		}
	}
	return set
}

// movesBetween finds the fields that one manager lost and another gained.
func movesBetween(before, after []wire.Ownership) []move {
	managers := changedManagers(before, after)
	if len(managers) < 2 {
		return nil // as for most writes, which saves reading the fields
	}
	lostBy := map[uint64]string{}
	gained := map[string]fieldSet{}
	for _, manager := range managers {
		had, has := fieldsOf(before, manager), fieldsOf(after, manager)
		for id := range had {
			if _, kept := has[id]; !kept {
				lostBy[id] = manager
			}
			delete(has, id)
		}
		gained[manager] = has
	}
	var moves []move
	for _, to := range managers {
		taken := map[string][]field{}
		for id, path := range gained[to] {
			if from, lost := lostBy[id]; lost {
				taken[from] = append(taken[from], field{id, path})
			}
		}
		for from, fields := range taken {
			slices.SortFunc(fields, func(a, b field) int { return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.id, b.id)) })
			moves = append(moves, move{from: clip(from), to: clip(to), fields: slices.Clone(fields[:min(len(fields), maxFields)])})
		}
	}
	return moves
}
