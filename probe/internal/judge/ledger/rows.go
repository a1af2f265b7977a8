package ledger

import "hash/maphash"

// row is one object of a table.
type row struct {
	key     string
	version uint64 // 0 if it is in odd
	uid     UID
	size    uint32 // and markBit
}

const (
	pageRows   = 1024
	leastSlots = 8
)

var keySeed = maphash.MakeSeed()

// rows finds rows by key. A Go map is between 44% and 88% full and never shrinks, and its empty slots
// are as large as rows. Here the rows have no gaps, and only the 4-byte slots are sparse.
type rows struct {
	// pages let the rows grow without a second copy of them all.
	pages [][]row
	count int
	// slots is a hash table with linear probing, at most half full. Each holds a row's number plus 1, or 0.
	slots []uint32
}

func (r *rows) at(n int) *row { return &r.pages[n/pageRows][n%pageRows] }

func (r *rows) in(slot int) *row { return r.at(int(r.slots[slot] - 1)) }

func (r *rows) wrap(slot int) int { return slot & (len(r.slots) - 1) }

func (r *rows) home(key string) int { return r.wrap(int(maphash.String(keySeed, key))) }

// slotOf returns the slot that has the key, or else the empty one that would.
func (r *rows) slotOf(key string) int {
	slot := r.home(key)
	for r.slots[slot] != 0 && r.in(slot).key != key {
		slot = r.wrap(slot + 1)
	}
	return slot
}

// find returns nil for an absent key. A row is valid until the next add or remove.
func (r *rows) find(key string) *row {
	if r.count > 0 {
		if slot := r.slotOf(key); r.slots[slot] != 0 {
			return r.in(slot)
		}
	}
	return nil
}

// add makes a row for a key that has none.
func (r *rows) add(key string) *row {
	if 2*r.count >= len(r.slots) {
		r.rehash(max(2*len(r.slots), leastSlots))
	}
	page := r.count / pageRows
	if page == 0 && r.pages == nil {
		r.pages = [][]row{nil} // most tables are small, so the first page grows as it fills
	} else if page == len(r.pages) {
		r.pages = append(r.pages, make([]row, 0, pageRows))
	}
	r.pages[page] = append(r.pages[page], row{key: key})
	r.count++
	r.slots[r.slotOf(key)] = uint32(r.count)
	return r.at(r.count - 1)
}

// remove drops the row of a key that has one. The last row takes its number.
func (r *rows) remove(key string) {
	slot, last := r.slotOf(key), r.at(r.count-1)
	r.slots[r.slotOf(last.key)] = r.slots[slot]
	*r.in(slot) = *last
	r.vacate(slot)

	*last = row{}
	r.count--
	page := r.count / pageRows
	r.pages[page] = r.pages[page][:r.count%pageRows]
	clear(r.pages[page+1:])
	r.pages = r.pages[:page+1]
	if len(r.slots) > leastSlots && 8*r.count < len(r.slots) {
		r.rehash(len(r.slots) / 2)
	}
}

// vacate empties a slot, and moves back the later ones that a search could no longer reach.
func (r *rows) vacate(gap int) {
	for slot := r.wrap(gap + 1); r.slots[slot] != 0; slot = r.wrap(slot + 1) {
		if r.wrap(slot-r.home(r.in(slot).key)) >= r.wrap(slot-gap) {
			r.slots[gap], gap = r.slots[slot], slot
		}
	}
	r.slots[gap] = 0
}

func (r *rows) rehash(slots int) {
	r.slots = make([]uint32, slots)
	for n := range r.count {
		r.slots[r.slotOf(r.at(n).key)] = uint32(n + 1)
	}
}
