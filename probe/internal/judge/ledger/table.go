package ledger

import (
	"iter"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
)

// Table maps object keys to their state, in about 17 bytes an object. The keys are in allKeys.
type Table struct {
	pages rowPages
	// odd holds the versions that do not fit a row: too long, or not numbers.
	odd   map[keyID]string
	count int
	bytes int64
	round uint32 // the value of markBit in rows written since the last newRound
}

// row is one object of a table.
type row struct {
	version uint64 // 0 if it is in odd
	uid     UID
	size    uint32 // and markBit
}

const markBit = 1 << 31

// rowPages has the rows for each page of keys. The keys of one list mostly fill pages of their own.
type rowPages map[keyID]*rowPage

type rowPage struct {
	// present has a bit for each key of the page. rows has those keys' rows, in order and with no gaps.
	present uint64
	rows    []row
}

func bitOf(id keyID) uint64 { return 1 << (id % pageKeys) }

func (p *rowPage) index(id keyID) int { return bits.OnesCount64(p.present & (bitOf(id) - 1)) }

func (pages rowPages) release() {
	for number, page := range pages {
		for id := range idsIn(number, page.present) {
			allKeys.release(id)
		}
	}
}

// NewTable makes an empty table. It lets go of its keys when it is garbage.
func NewTable() *Table {
	t := &Table{pages: rowPages{}, odd: map[keyID]string{}}
	runtime.AddCleanup(t, rowPages.release, t.pages)
	return t
}

// Footprint estimates the memory that a scope needs while the subject relists it.
func Footprint(objects, keyLength int) int64 {
	const tables, tableBytes, keyOverhead = 3, 18, 18
	return int64(objects) * int64(tables*tableBytes+keyOverhead+keyLength*2/3)
}

// Len is the number of objects.
func (t *Table) Len() int { return t.count }

// Bytes is the sum of their sizes.
func (t *Table) Bytes() int64 { return t.bytes }

// Get returns an object's state.
func (t *Table) Get(key string) State { return t.state(allKeys.find(key)) }

// row returns nil for an absent key. A row is valid until the next Put.
func (t *Table) row(id keyID) *row {
	page := t.pages[id/pageKeys]
	if page == nil || page.present&bitOf(id) == 0 {
		return nil
	}
	return &page.rows[page.index(id)]
}

func (t *Table) state(id keyID) State {
	switch r := t.row(id); {
	case r == nil:
		return State{}
	case r.version == 0:
		return State{Version: t.odd[id], UID: r.uid}
	default:
		return State{Version: strconv.FormatUint(r.version, 10), UID: r.uid}
	}
}

// Put stores an object's state and its size in bytes. The zero state deletes it.
func (t *Table) Put(key string, s State, size int) {
	defer runtime.KeepAlive(t)
	if !s.Exists() {
		t.remove(allKeys.find(key))
		return
	}
	id := allKeys.acquire(key, func(id keyID) bool { return t.row(id) != nil })
	r := t.row(id)
	if r == nil {
		r = t.add(id)
	}
	delete(t.odd, id)
	number, err := strconv.ParseUint(s.Version, 10, 64)
	if err != nil || s.Version[0] == '0' {
		number = 0
		t.odd[id] = s.Version
	}
	size = min(max(size, 0), markBit-1)
	t.bytes += int64(size) - int64(r.size&^markBit)
	*r = row{version: number, uid: s.UID, size: uint32(size) | t.round}
}

func (t *Table) add(id keyID) *row {
	page := t.pages[id/pageKeys]
	if page == nil {
		page = &rowPage{}
		t.pages[id/pageKeys] = page
	}
	page.present |= bitOf(id)
	page.rows = slices.Insert(page.rows, page.index(id), row{})
	t.count++
	return &page.rows[page.index(id)]
}

func (t *Table) remove(id keyID) {
	r := t.row(id)
	if r == nil {
		return
	}
	t.bytes -= int64(r.size &^ markBit)
	t.count--
	delete(t.odd, id)
	page := t.pages[id/pageKeys]
	page.rows = slices.Delete(page.rows, page.index(id), page.index(id)+1)
	page.present &^= bitOf(id)
	if page.present == 0 {
		delete(t.pages, id/pageKeys)
	}
	allKeys.release(id)
}

// ids yields every object, starting from a random one. The caller may delete each as it comes.
func (t *Table) ids() iter.Seq[keyID] {
	return func(yield func(keyID) bool) {
		defer runtime.KeepAlive(t)
		for number, page := range t.pages {
			later := ^uint64(0) << rand.N(pageKeys)
			for _, part := range [...]uint64{page.present & later, page.present &^ later} {
				for id := range idsIn(number, part) {
					if !yield(id) {
						return
					}
				}
			}
		}
	}
}

// All yields every object, starting from a random one. The table must not change meanwhile.
func (t *Table) All() iter.Seq2[string, State] {
	return func(yield func(string, State) bool) {
		for id := range t.ids() {
			if !yield(allKeys.text(id), t.state(id)) {
				return
			}
		}
	}
}

// unlike yields the objects that other lacks, or has in another state. It looks up no key's text
// for the rest, which makes it many times as fast as All with Get.
func (t *Table) unlike(other *Table) iter.Seq2[string, State] {
	return func(yield func(string, State) bool) {
		for id := range t.ids() {
			ours, theirs := t.row(id), other.row(id)
			same := theirs != nil && ours.version == theirs.version && ours.uid == theirs.uid && t.odd[id] == other.odd[id]
			if !same && !yield(allKeys.text(id), t.state(id)) {
				return
			}
		}
	}
}

// newRound makes every object unwritten. With it a relist works in place, with no second table.
func (t *Table) newRound() {
	// An abandoned round leaves both marks behind.
	for _, page := range t.pages {
		for i := range page.rows {
			page.rows[i].size = page.rows[i].size&^markBit | t.round
		}
	}
	t.round ^= markBit
}

// isUnwritten reports whether the table has an object that was not Put in this round.
func (t *Table) isUnwritten(key string) bool {
	r := t.row(allKeys.find(key))
	return r != nil && r.size&markBit != t.round
}

// unwritten yields the keys that were not Put in this round. The caller may delete each as it comes.
func (t *Table) unwritten() iter.Seq[string] {
	return func(yield func(string) bool) {
		for id := range t.ids() {
			if t.row(id).size&markBit != t.round && !yield(allKeys.text(id)) {
				return
			}
		}
	}
}
