package ledger

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"math"
	"math/bits"
	"sync"
)

// keyID numbers a key for as long as some table has it. It is never 0.
type keyID uint32

const (
	// A page holds keys of one length, so a key needs no pointer and no length of its own.
	pageKeys = 64
	// Each key is preceded by the number of tables that have it.
	usersSize  = 4
	leastSlots = 8
)

// allKeys has the text of every key once. A scope's keys are in three tables during a relist, which
// are made in different places: the reference, the subject's cache, and the list that replaces it.
var allKeys = newKeyStore()

type keyPage struct {
	records []byte
	used    uint64 // a bit for each record
	// listed is the page's place in its list of pages with room, plus 1, or 0.
	listed int
}

func (p *keyPage) recordSize() int { return len(p.records) / pageKeys }

// keyStore gives keys their numbers. It holds few pointers, so the garbage collector hardly sees it.
type keyStore struct {
	mu   sync.Mutex
	seed maphash.Seed
	// pages has an unused first one, so that no key gets the number 0.
	pages          []keyPage
	emptyPages     []int
	pagesWithSpace map[int][]int // pages by record size
	// slots is a hash table with linear probing, at most three quarters full.
	slots  []keyID
	count  int
	packed []byte // the key that is being looked for
}

func newKeyStore() *keyStore {
	return &keyStore{seed: maphash.MakeSeed(), pages: make([]keyPage, 1), pagesWithSpace: map[int][]int{}, slots: make([]keyID, leastSlots)}
}

// find returns 0 for a key that no table has.
func (s *keyStore) find(key string) keyID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.packed = packKey(s.packed[:0], key)
	return s.slots[s.slotOf(s.packed)]
}

// acquire counts one more user of a key, unless has says that the caller is one already.
func (s *keyStore) acquire(key string, has func(keyID) bool) keyID {
	s.mu.Lock()
	defer s.mu.Unlock()
	if 4*s.count >= 3*len(s.slots) {
		s.rehash(2 * len(s.slots))
	}
	s.packed = packKey(s.packed[:0], key)
	slot := s.slotOf(s.packed)
	if s.slots[slot] == 0 {
		s.slots[slot] = s.allocate(s.packed)
		s.count++
	}
	id := s.slots[slot]
	if !has(id) {
		s.addUsers(id, 1)
	}
	return id
}

// release counts one user fewer, and forgets a key that has none.
func (s *keyStore) release(id keyID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.addUsers(id, -1) > 0 {
		return
	}
	s.vacate(s.slotOf(s.packedKey(id)))
	s.free(id)
	s.count--
	if len(s.slots) > leastSlots && 8*s.count < len(s.slots) {
		s.rehash(len(s.slots) / 2)
	}
}

func (s *keyStore) text(id keyID) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.packed = unpackKey(s.packed[:0], s.packedKey(id))
	return string(s.packed)
}

func (s *keyStore) record(id keyID) []byte {
	page := &s.pages[id/pageKeys]
	size := page.recordSize()
	return page.records[int(id%pageKeys)*size:][:size]
}

func (s *keyStore) packedKey(id keyID) []byte { return s.record(id)[usersSize:] }

func (s *keyStore) addUsers(id keyID, n int) int {
	record := s.record(id)
	users := int(binary.LittleEndian.Uint32(record)) + n
	binary.LittleEndian.PutUint32(record, uint32(users))
	return users
}

func (s *keyStore) wrap(slot int) int { return slot & (len(s.slots) - 1) }

func (s *keyStore) home(packed []byte) int { return s.wrap(int(maphash.Bytes(s.seed, packed))) }

// slotOf returns the slot that has the key, or else the empty one that would.
func (s *keyStore) slotOf(packed []byte) int {
	slot := s.home(packed)
	for s.slots[slot] != 0 && !bytes.Equal(s.packedKey(s.slots[slot]), packed) {
		slot = s.wrap(slot + 1)
	}
	return slot
}

// vacate empties a slot, and moves back the later ones that a search could no longer reach.
func (s *keyStore) vacate(gap int) {
	for slot := s.wrap(gap + 1); s.slots[slot] != 0; slot = s.wrap(slot + 1) {
		if s.wrap(slot-s.home(s.packedKey(s.slots[slot]))) >= s.wrap(slot-gap) {
			s.slots[gap] = s.slots[slot]
			gap = slot
		}
	}
	s.slots[gap] = 0
}

// rehash goes by pages, which reads memory in order.
func (s *keyStore) rehash(slots int) {
	s.slots = make([]keyID, slots)
	for number, page := range s.pages {
		for id := range idsIn(keyID(number), page.used) {
			slot := s.home(s.packedKey(id))
			for s.slots[slot] != 0 {
				slot = s.wrap(slot + 1)
			}
			s.slots[slot] = id
		}
	}
}

// allocate stores a key with no users.
func (s *keyStore) allocate(packed []byte) keyID {
	size := usersSize + len(packed)
	if len(s.pagesWithSpace[size]) == 0 {
		s.list(s.newPage(size))
	}
	candidates := s.pagesWithSpace[size]
	number := candidates[len(candidates)-1]
	page := &s.pages[number]
	place := bits.TrailingZeros64(^page.used)
	page.used |= 1 << place
	if page.used == math.MaxUint64 {
		s.unlist(number)
	}
	id := keyID(number*pageKeys + place)
	copy(s.packedKey(id), packed)
	return id
}

func (s *keyStore) newPage(recordSize int) int {
	number := len(s.pages)
	if last := len(s.emptyPages) - 1; last >= 0 {
		number = s.emptyPages[last]
		s.emptyPages = s.emptyPages[:last]
	} else {
		s.pages = append(s.pages, keyPage{})
	}
	s.pages[number].records = make([]byte, pageKeys*recordSize)
	return number
}

func (s *keyStore) free(id keyID) {
	number := int(id / pageKeys)
	page := &s.pages[number]
	if page.listed == 0 {
		s.list(number)
	}
	page.used &^= 1 << (id % pageKeys)
	if page.used == 0 {
		s.unlist(number)
		page.records = nil
		s.emptyPages = append(s.emptyPages, number)
	}
}

func (s *keyStore) list(number int) {
	size := s.pages[number].recordSize()
	s.pagesWithSpace[size] = append(s.pagesWithSpace[size], number)
	s.pages[number].listed = len(s.pagesWithSpace[size])
}

// unlist gives the page's place in its list to the last one.
func (s *keyStore) unlist(number int) {
	page := &s.pages[number]
	list := s.pagesWithSpace[page.recordSize()]
	last := list[len(list)-1]
	list[page.listed-1] = last
	s.pages[last].listed = page.listed
	s.pagesWithSpace[page.recordSize()] = list[:len(list)-1]
	page.listed = 0
}

// idsIn yields the keys of a page whose bits are set.
func idsIn(page keyID, set uint64) iter.Seq[keyID] {
	return func(yield func(keyID) bool) {
		for ; set != 0; set &= set - 1 {
			if !yield(page*pageKeys + keyID(bits.TrailingZeros64(set))) {
				return
			}
		}
	}
}
