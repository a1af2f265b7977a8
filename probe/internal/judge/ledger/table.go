package ledger

import (
	"iter"
	"math/rand/v2"
	"strconv"
)

// Table maps object keys to their state, in 40 to 48 bytes an object beside the key's text.
type Table struct {
	rows rows
	// odd holds the versions that do not fit a row: too long, or not numbers.
	odd   map[string]string
	bytes int64
	round uint32 // the value of markBit in rows written since the last newRound
}

const markBit = 1 << 31

// NewTable makes an empty table.
func NewTable() *Table { return &Table{odd: map[string]string{}} }

// Len is the number of objects.
func (t *Table) Len() int { return t.rows.count }

// Bytes is the sum of their sizes.
func (t *Table) Bytes() int64 { return t.bytes }

// Get returns an object's state.
func (t *Table) Get(key string) State {
	if r := t.rows.find(key); r != nil {
		return t.state(r)
	}
	return State{}
}

func (t *Table) state(r *row) State {
	if r.version == 0 {
		return State{Version: t.odd[r.key], UID: r.uid}
	}
	return State{Version: strconv.FormatUint(r.version, 10), UID: r.uid}
}

// Put stores an object's state and its size in bytes. The zero state deletes it.
func (t *Table) Put(key string, s State, size int) {
	r := t.rows.find(key)
	if r != nil {
		t.bytes -= int64(r.size &^ markBit)
		delete(t.odd, key)
	}
	if !s.Exists() {
		if r != nil {
			t.rows.remove(key)
		}
		return
	}
	if r == nil {
		r = t.rows.add(key)
	}
	number, err := strconv.ParseUint(s.Version, 10, 64)
	if err != nil || s.Version[0] == '0' {
		number, t.odd[r.key] = 0, s.Version
	}
	size = min(max(size, 0), markBit-1)
	t.bytes += int64(size)
	r.version, r.uid, r.size = number, s.UID, uint32(size)|t.round
}

// All yields every object, starting from a random one. The table must not change meanwhile.
func (t *Table) All() iter.Seq2[string, State] {
	return func(yield func(string, State) bool) {
		first := rand.N(max(t.Len(), 1))
		for n := range t.Len() {
			if r := t.rows.at((first + n) % t.Len()); !yield(r.key, t.state(r)) {
				return
			}
		}
	}
}

// newRound makes every object unwritten. With it a relist works in place, with no second table.
func (t *Table) newRound() {
	// An abandoned round leaves both marks behind.
	for n := range t.Len() {
		r := t.rows.at(n)
		r.size = r.size&^markBit | t.round
	}
	t.round ^= markBit
}

// unwritten yields the keys that were not Put in this round. The caller may delete each as it comes.
func (t *Table) unwritten() iter.Seq[string] {
	return func(yield func(string) bool) {
		for n := t.Len() - 1; n >= 0; n-- {
			if r := t.rows.at(n); r.size&markBit != t.round && !yield(r.key) {
				return
			}
		}
	}
}
