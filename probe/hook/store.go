package hook

import (
	"reflect"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"
)

// stored is what a record needs beyond its state in order to follow a store.
type stored struct {
	// object is only ever compared: once it is in the store, the controller may be changing it.
	object any
	// leaving says that the store has passed the object again, at leftAt, and may have dropped it.
	leaving   bool
	leftAt    time.Duration
	inLeaving bool // it is in storeTable.leaving
	// deletedIn is the version of the DELETED event, which a store is not told.
	deletedIn string
	measured  bool
	wasRead   bool
	sweep     uint32
}

// storeTable follows a real store through an index function. The store calls that under its write
// lock with each object that enters or leaves, whoever causes it, and an entering object is not yet
// visible to any reader. That makes it the one safe moment to measure the object.
type storeTable struct {
	*table
	// These are guarded by table.mu.
	leaving     []*record
	sizer       sizer
	sweeps      uint32
	objectsRead int
}

func newStoreTable(c clock) *storeTable {
	return &storeTable{table: newTable(c), sizer: newSizer()}
}

func (t *storeTable) touch(obj any) {
	id, ok := identify(obj)
	if !ok || reflect.TypeOf(obj).Kind() != reflect.Pointer {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.takeReplaced(id.key, obj)
	if r == nil {
		r = t.recordOf(id.key)
	}
	s := r.stored
	if s.object == obj {
		t.markLeaving(r)
		return
	}
	isNew := s.object == nil
	t.set(r, id, t.clock())
	s.object = obj
	s.leaving = false
	s.deletedIn = ""
	s.sweep = t.sweeps
	size, measured := t.sizer.size(obj, isNew)
	if measured || !s.measured {
		r.size = size
		s.measured = measured
	}
}

// takeReplaced saves a lookup on an update, in which the store passes the old object and then the new one.
func (t *storeTable) takeReplaced(key objectKey, obj any) *record {
	if len(t.leaving) == 0 {
		return nil
	}
	last := len(t.leaving) - 1
	r := t.leaving[last]
	if r.stored == nil || r.stored.object == obj || r.key != key {
		return nil
	}
	r.stored.inLeaving = false
	t.leaving[last] = nil
	t.leaving = t.leaving[:last]
	return r
}

func (t *storeTable) recordOf(key objectKey) *record {
	slot := t.slot(key)
	r := t.records[slot]
	if r == nil {
		both := &struct { // in one allocation
			r record
			s stored
		}{}
		r = &both.r
		r.stored = &both.s
		t.records[slot] = r
	}
	return r
}

// markLeaving has removeLeft look for the object in the store. The caller holds mu.
func (t *storeTable) markLeaving(r *record) {
	r.stored.leaving = true
	r.stored.leftAt = t.clock()
	if !r.stored.inLeaving {
		r.stored.inLeaving = true
		t.leaving = append(t.leaving, r)
	}
}

func (t *storeTable) sawDeletion(obj any) {
	id, _ := identify(obj)
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.records[t.slot(id.key)]; r != nil {
		r.stored.deletedIn = id.version
	}
}

// removeLeft asks the store about each object that seemed to leave, and removes those that did. It
// never holds mu while it calls the store, which calls touch under its own lock.
func (t *storeTable) removeLeft(store cache.Store) {
	type candidate struct {
		record *record
		key    objectKey
		object any
	}
	var candidates []candidate
	t.mu.Lock()
	for _, r := range t.leaving {
		if s := r.stored; s != nil {
			if s.leaving {
				candidates = append(candidates, candidate{r, r.key, s.object})
			}
			s.leaving = false
			s.inLeaving = false
		}
	}
	clear(t.leaving)
	t.leaving = t.leaving[:0]
	t.mu.Unlock()

	for _, c := range candidates {
		if _, held, err := store.GetByKey(c.key.String()); held || err != nil {
			continue
		}
		t.mu.Lock()
		if s := c.record.stored; s != nil && s.object == c.object && !s.leaving {
			if s.wasRead {
				t.objectsRead--
			}
			t.remove(c.record, s.deletedIn, s.leftAt)
		}
		t.mu.Unlock()
	}
}

// sweep finds what a store dropped without calling its index functions, as Replace does. It
// returns the number of objects.
func (t *storeTable) sweep(store cache.Store) int {
	t.mu.Lock()
	t.sweeps++
	t.mu.Unlock()
	keys := store.ListKeys()
	// The lock is let go between chunks, so that a large sweep holds up no event.
	for chunk := range slices.Chunk(keys, 256) {
		t.mu.Lock()
		if len(t.records) == len(keys) {
			t.mu.Unlock()
			return len(keys)
		}
		for _, key := range chunk {
			if r := t.records[t.slot(splitKey(key))]; r != nil {
				r.stored.sweep = t.sweeps
			}
		}
		t.mu.Unlock()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.records {
		if r.stored.sweep != t.sweeps && !r.stored.leaving {
			t.markLeaving(r)
		}
	}
	return len(keys)
}

// versionOf returns the version that the store has, or "" if it lacks the object.
func (t *storeTable) versionOf(key objectKey) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.records[t.slot(key)]
	if r == nil || r.stored.leaving {
		return ""
	}
	return r.version
}

// markRead notes the objects in the given slots, and returns how many of those held were ever read.
func (t *storeTable) markRead(slots []uint64) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, slot := range slots {
		if r := t.records[slot]; r != nil {
			t.markRecordRead(r)
		}
	}
	return t.objectsRead
}

func (t *storeTable) markNamespacesRead(namespaces map[string]bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.objectsRead == len(t.records) {
		return
	}
	all := namespaces[allNamespaces]
	for _, r := range t.records {
		if !r.stored.wasRead && (all || namespaces[r.key.namespace]) {
			t.markRecordRead(r)
		}
	}
}

func (t *storeTable) markRecordRead(r *record) {
	if !r.stored.wasRead {
		r.stored.wasRead = true
		t.objectsRead++
	}
}
