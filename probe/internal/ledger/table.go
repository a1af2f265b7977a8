package ledger

import (
	"iter"
	"strconv"
)

// Table maps object keys to their state, in 16 bytes an object beside the key.
type Table struct {
	rows map[string]row
	// odd holds the versions that do not fit a row: too long, or not numbers.
	odd   map[string]string
	bytes int64
	round uint32 // the value of markBit in rows written since the last NewRound
}

type row struct {
	version uint64 // 0 if it is in odd
	uid     UID
	size    uint32 // and markBit
}

const markBit = 1 << 31

// NewTable makes an empty table.
func NewTable() *Table { return &Table{rows: map[string]row{}, odd: map[string]string{}} }

// Len is the number of objects.
func (t *Table) Len() int { return len(t.rows) }

// Bytes is the sum of their sizes.
func (t *Table) Bytes() int64 { return t.bytes }

// Get returns an object's state.
func (t *Table) Get(key string) State {
	r, ok := t.rows[key]
	if !ok {
		return State{}
	}
	return t.state(key, r)
}

func (t *Table) state(key string, r row) State {
	if r.version == 0 {
		return State{Version: t.odd[key], UID: r.uid}
	}
	return State{Version: strconv.FormatUint(r.version, 10), UID: r.uid}
}

// Put stores an object's state and its size in bytes. The zero state deletes it.
func (t *Table) Put(key string, s State, size int) {
	old, had := t.rows[key]
	t.bytes -= int64(old.size &^ markBit)
	if had && old.version == 0 {
		delete(t.odd, key)
	}
	if !s.Exists() {
		delete(t.rows, key)
		return
	}
	number, err := strconv.ParseUint(s.Version, 10, 64)
	if err != nil || s.Version[0] == '0' {
		number, t.odd[key] = 0, s.Version
	}
	size = min(max(size, 0), markBit-1)
	t.bytes += int64(size)
	t.rows[key] = row{version: number, uid: s.UID, size: uint32(size) | t.round}
}

// All yields every object, in an order that differs from call to call.
func (t *Table) All() iter.Seq2[string, State] {
	return func(yield func(string, State) bool) {
		for key, r := range t.rows {
			if !yield(key, t.state(key, r)) {
				return
			}
		}
	}
}

// newRound makes every object unwritten. With it a relist works in place, with no second table.
func (t *Table) newRound() {
	// An abandoned round leaves both marks behind.
	for key := range t.unwritten() {
		r := t.rows[key]
		r.size ^= markBit
		t.rows[key] = r
	}
	t.round ^= markBit
}

// unwritten yields the keys that were not Put in this round.
func (t *Table) unwritten() iter.Seq[string] {
	return func(yield func(string) bool) {
		for key, r := range t.rows {
			if r.size&markBit != t.round && !yield(key) {
				return
			}
		}
	}
}
