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
	leaving bool
	leftAt  time.Duration
	listed  bool // it is in storeTable.suspects
	// deletedIn is the version of the DELETED event, which a store is not told.
	deletedIn string
	measured  bool
	sweep     uint32
}

// storeTable follows a real store through an index function. The store calls that under its write
// lock with each object that enters or leaves, whoever causes it, and an entering object is not yet
// visible to any reader. That makes it the one safe moment to measure the object.
type storeTable struct {
	*table
	// These are guarded by table.mu.
	suspects []*record
	sizer    sizer
	sweeps   uint32
}

func newStoreTable(c clock) *storeTable {
	return &storeTable{table: newTable(c), sizer: newSizer()}
}

func (t *storeTable) touch(obj any) {
	id, ok := identify(obj)
	if !ok || reflect.TypeOf(obj).Kind() != reflect.Pointer {
		return
	}
	slot := t.slot(id.key)
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.records[slot]
	if r == nil {
		both := &struct {
			r record
			s stored
		}{}
		r, both.r.stored = &both.r, &both.s
		t.records[slot] = r
	} else if r.stored.object == obj {
		t.suspect(r)
		return
	}
	t.set(r, id)
	s := r.stored
	s.object, s.leaving, s.deletedIn, s.sweep = obj, false, "", t.sweeps
	if size, measured := t.sizer.size(obj); measured || !s.measured {
		r.size, s.measured = size, measured
	}
}

// suspect has settle look for the object in the store. The caller holds mu.
func (t *storeTable) suspect(r *record) {
	r.stored.leaving, r.stored.leftAt = true, t.clock()
	if !r.stored.listed {
		r.stored.listed = true
		t.suspects = append(t.suspects, r)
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

// settle asks the store about each object that seemed to leave, and removes those that did. It
// never holds mu while it calls the store, which calls touch under its own lock.
func (t *storeTable) settle(store cache.Store) {
	type question struct {
		record *record
		key    objectKey
		object any
	}
	var questions []question
	t.mu.Lock()
	for _, r := range t.suspects {
		if s := r.stored; s != nil {
			if s.leaving {
				questions = append(questions, question{r, r.key, s.object})
			}
			s.leaving, s.listed = false, false
		}
	}
	clear(t.suspects)
	t.suspects = t.suspects[:0]
	t.mu.Unlock()

	for _, q := range questions {
		if _, held, err := store.GetByKey(q.key.String()); held || err != nil {
			continue
		}
		t.mu.Lock()
		if s := q.record.stored; s != nil && s.object == q.object && !s.leaving {
			t.remove(q.record, s.deletedIn, s.leftAt)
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
			t.suspect(r)
		}
	}
	return len(keys)
}
