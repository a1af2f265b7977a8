package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// apply puts one event into the cache.
func (i *informer) apply(e event) {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch e.kind {
	case added, modified:
		i.cache[e.object.key] = &e.object
	case deleted:
		delete(i.cache, e.object.key)
	default:
		return
	}
	i.compare(e.object.key)
	i.noteChange()
}

// replace makes a list the cache's contents.
func (i *informer) replace(objects []*object) {
	i.mu.Lock()
	defer i.mu.Unlock()
	clear(i.cache)
	for _, o := range objects {
		i.cache[o.key] = o
	}
	i.compareAll()
	i.noteChange()
}

// merge is replace, but keeps an object of which the cache has a later version than the list.
func (i *informer) merge(objects []*object) {
	i.locked(func() {
		for n, o := range objects {
			if held := i.cache[o.key]; held != nil && held.uid == o.uid && held.version > o.version {
				objects[n] = held
			}
		}
	})
	i.replace(objects)
}

func (i *informer) noteChange() {
	if i.syncedAt.IsZero() {
		i.syncedAt = time.Now()
	}
	select {
	case i.changed <- struct{}{}:
	default:
	}
}

// unreconciled returns the cached objects whose status is behind, unless the reconciler hangs.
func (i *informer) unreconciled() []*object {
	i.mu.Lock()
	defer i.mu.Unlock()
	var behind []*object
	for _, key := range slices.Sorted(maps.Keys(i.cache)) {
		if o := i.cache[key]; o.observed < o.generation && !i.reconcilerHung {
			behind = append(behind, o)
		}
	}
	return behind
}

// reason says how the cache differs from storage on one object, or nothing if it does not.
func (i *informer) reason(key string) view.Reason {
	held := i.cache[key]
	stored := i.scope.filter(i.storage.stored[objectID{i.scope.resource, key}])
	switch {
	case held == nil && stored == nil:
		return ""
	case held == nil:
		return view.Missing
	case stored == nil:
		return view.Ghost
	case held.uid != stored.uid:
		return view.Replaced
	case held.version != stored.version:
		return view.Outdated
	default:
		return ""
	}
}

// compare is called whenever the cache or storage changes an object.
func (i *informer) compare(key string) {
	if !i.wrongSince[key].IsZero() {
		i.oracle.wrongUntil[objectID{i.scope.resource, key}] = time.Now()
	}
	if i.reason(key) == "" {
		delete(i.wrongSince, key)
	} else if i.wrongSince[key].IsZero() {
		i.wrongSince[key] = time.Now()
	} else if lacked, inHistory := i.changesLacked(key); inHistory && len(lacked) > 0 {
		i.wrongSince[key] = pace.Later(i.wrongSince[key], lacked[0].at) // it has caught up in part
	}
}

func (i *informer) compareAll() {
	for key := range i.wrongSince {
		i.compare(key)
	}
	for key := range i.cache {
		i.compare(key)
	}
	for id := range i.storage.stored {
		if id.resource == i.scope.resource {
			i.compare(id.key)
		}
	}
}

// lack is one object that a cache has wrong. Its age can be counted in more than one fair way: a cache
// that went back to an old version has been wrong only since then, though the change that it lacks is
// old. So fresh is false only if even the youngest reading is beyond the limit, and stale only if even
// the oldest is within it.
type lack struct {
	key              string
	reason           view.Reason
	youngest, oldest time.Duration
}

func (i *informer) lack(key string) lack {
	wrongFor := time.Since(i.wrongSince[key])
	l := lack{key: key, reason: i.reason(key), youngest: wrongFor, oldest: wrongFor}
	history, inHistory := i.changesLacked(key)
	if len(history) > 0 {
		l.oldest = time.Since(history[0].at)
		l.youngest = min(wrongFor, l.oldest)
	}
	if !inHistory {
		l.oldest = max(l.oldest, wrongFor)
	}
	if !inHistory && i.cache[key] != nil {
		l.oldest = max(l.oldest, time.Since(i.restoredAt))
	}
	return l
}

// changesLacked returns the changes to an object that the cache lacks. inHistory is false if it holds no version
// of the object, or one that a restore has undone.
func (i *informer) changesLacked(key string) (lacked []change, inHistory bool) {
	history := i.storage.history[objectID{i.scope.resource, key}]
	if held := i.cache[key]; held != nil {
		isHeld := func(c change) bool { return c.version == held.version && c.after != nil && c.after.uid == held.uid }
		return changesAfter(history, held.version), slices.ContainsFunc(history, isHeld)
	}
	// It lacks the change that last brought the object into the scope.
	for n, c := range slices.Backward(history) {
		if i.scope.filter(c.before) == nil {
			return history[n:], false
		}
	}
	return history, false
}

// noteGeneration follows since when each generation of a Deployment has waited for its status.
func (w *world) noteGeneration(id objectID) {
	o := w.storage.stored[id]
	if o == nil || o.observed >= o.generation {
		delete(w.waitingSince, id.key)
		return
	}
	for _, c := range w.storage.history[id] {
		if c.after != nil && c.after.uid == o.uid && c.after.generation > o.observed {
			w.waitingSince[id.key] = c.at
			return
		}
	}
}
