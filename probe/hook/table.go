package hook

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"
	"time"
)

// change is the latest state of one object, as it is reported.
type change struct {
	identity
	at   time.Duration
	size int32
	gone bool
	// dropped marks a change at the reconciled stage that was never enqueued.
	dropped bool
}

type record struct {
	change
	queued bool
	// enqueued is true, in a handler's table, once the handler has enqueued a change of the object.
	enqueued bool
	stored   *stored // nil in a handler's table
}

// maxBacklog is how many more changes than objects may wait for the sidecar. Changes to one object
// merge, so only deletions can pile up; beyond this they are dropped for a snapshot.
const maxBacklog = 10_000

// table is what a store or a handler knows, and the part of that which the sidecar has not been told.
type table struct {
	clock clock
	seed  maphash.Seed

	mu      sync.Mutex
	records map[uint64]*record
	version string // the highest seen since the view last moved backwards
	// While following is false nothing is queued, and the next report is a snapshot.
	following bool
	queue     []*record
	enqueued  int // counts the records that are marked so
}

func newTable(c clock) *table {
	return &table{clock: c, seed: maphash.MakeSeed(), records: map[uint64]*record{}}
}

// slot is a key's place in records. Comparing the keys themselves would read memory that has long
// left the processor's cache, on every event. Among a million objects,
// the chance that any two share a slot is 3 in 100 million.
func (t *table) slot(key objectKey) uint64 { return maphash.Comparable(t.seed, key) }

func (t *table) put(id identity) {
	slot := t.slot(id.key)
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.records[slot]
	if r == nil {
		r = &record{}
		t.records[slot] = r
	}
	t.set(r, id, t.clock())
}

func (t *table) delete(key objectKey, version string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.records[t.slot(key)]; r != nil {
		t.remove(r, version, t.clock())
	}
}

// append takes a change without merging it into one that waits to be reported, so each keeps its time.
func (t *table) append(c change) {
	slot := t.slot(c.key)
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.records[slot]
	if r == nil || r.queued {
		r = &record{}
		t.records[slot] = r
	}
	if c.gone {
		delete(t.records, slot)
	}
	r.change = c
	t.changed(r)
}

func (t *table) holds(id identity) bool {
	slot := t.slot(id.key)
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.records[slot]
	return r != nil && r.identity == id
}

func (t *table) has(key objectKey) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.records[t.slot(key)] != nil
}

func (t *table) markEnqueued(key objectKey) {
	slot := t.slot(key)
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.records[slot]; r != nil && !r.enqueued {
		r.enqueued = true
		t.enqueued++
	}
}

// enqueuedObjects leaves out the objects that a predicate has always dropped.
func (t *table) enqueuedObjects() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.enqueued
}

func (t *table) clone() *table {
	t.mu.Lock()
	defer t.mu.Unlock()
	clone := &table{clock: t.clock, seed: t.seed, version: t.version, records: make(map[uint64]*record, len(t.records))}
	for slot, r := range t.records {
		clone.records[slot] = &record{change: r.change}
	}
	return clone
}

// set gives r a new state. The caller holds mu.
func (t *table) set(r *record, id identity, at time.Duration) {
	r.identity = id
	r.at = at
	t.changed(r)
}

// remove leaves r in the queue alone. The caller holds mu.
func (t *table) remove(r *record, version string, at time.Duration) {
	delete(t.records, t.slot(r.key))
	if r.enqueued {
		t.enqueued--
	}
	r.change = change{identity: identity{key: r.key, version: version}, at: at, gone: true}
	if r.stored != nil {
		*r.stored = stored{}
		r.stored = nil
	}
	t.changed(r)
}

func (t *table) changed(r *record) {
	if older(t.version, r.version) {
		t.version = r.version
	}
	if !t.following || r.queued {
		return
	}
	r.queued = true
	t.queue = append(t.queue, r)
	if len(t.queue) > len(t.records)+maxBacklog {
		t.dropQueue()
	}
}

// listed notes the version of a list. The first list has been applied by the time that the view is reported.
// We cannot tell when a later one has been, so its version is used only if it takes the view back in time.
func (t *table) listed(version string, first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case first && older(t.version, version):
		t.version = version
	case !first && version != "" && older(version, t.version):
		t.version = version
		t.dropQueue()
	}
}

// snapshot returns the whole contents if the sidecar needs them, and from then on queues changes.
func (t *table) snapshot() (contents []change, version string, needed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.following {
		return nil, "", false
	}
	t.following = true
	contents = make([]change, 0, len(t.records))
	for _, r := range t.records {
		contents = append(contents, r.change)
	}
	return contents, t.version, true
}

// drain passes the queued changes to send, a bufferful at a time and with the lock let go.
func (t *table) drain(buffer []change, send func([]change)) {
	t.mu.Lock()
	queue := t.queue
	t.queue = make([]*record, 0, len(queue))
	t.mu.Unlock()
	for chunk := range slices.Chunk(queue, len(buffer)) {
		t.mu.Lock()
		for i, r := range chunk {
			r.queued = false
			buffer[i] = r.change
		}
		t.mu.Unlock()
		send(buffer[:len(chunk)])
	}
}

// unfollow stops queueing, because nobody is listening.
func (t *table) unfollow() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropQueue()
}

func (t *table) dropQueue() {
	for _, r := range t.queue {
		r.queued = false
	}
	t.queue = nil
	t.following = false
}

// older orders resource versions as numbers of any length. Versions of another form have no order,
// except that any version follows none.
func older(a, b string) bool {
	if a == "" {
		return b != ""
	}
	// Of two numbers as text, the shorter is the smaller.
	isSmaller := cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) < 0
	return isSmaller && digits(a) && digits(b)
}

func digits(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return true
}
