package hook

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// allNamespaces stands for a list of the whole store. No namespace can have this name.
	allNamespaces = "*"
	// A scan of this many objects always has its stack taken, and a smaller one by chance.
	scanSample = 256
	// These bound what piles up between two reports.
	maxScanStacks       = 64
	maxListedNamespaces = 4096
	maxStaleKeys        = 20
)

// reads counts what the controller reads from one store.
type reads struct {
	store *storeTable
	// off is set while the sidecar has no use for the counts.
	off *atomic.Bool

	// divergent has the objects that the sidecar has found out of date, with the version that the
	// store had then. It is nil if there are none, and is replaced but never changed.
	divergent atomic.Pointer[map[objectKey]string]
	// returned is large, and keeps the counters off the cache line of the fields that every read looks at.
	returned                       recentKeys
	gets                           stripedCounter
	lists, lookups, scanned, stale atomic.Int64

	mu         sync.Mutex
	namespaces map[string]bool // listed since the last sweep
	scans      map[scanSite]int64
	staleKeys  []objectKey // some of the objects that stale reads met since the last report
}

// scanSite is a call that walks objects. Its index is empty for a list of the whole store.
type scanSite struct {
	stack stack
	index string
}

// got is on the path of every cached Get. Unless the object is out of date, it takes no lock.
func (r *reads) got(text string, exists bool) {
	if r.off.Load() {
		return
	}
	r.gets.add()
	key := splitKey(text)
	if exists && !r.returned.full.Load() {
		r.returned.add(r.store.slot(key))
	}
	if r.isStale(key) {
		r.countStale(key)
	}
}

func (r *reads) listed(namespace string, objects int) {
	if r.off.Load() {
		return
	}
	r.lists.Add(1)
	if namespace == allNamespaces {
		r.countScan("", objects)
	} else {
		r.countScan("namespace", objects)
	}
	if key, found := r.staleIn(namespace); found {
		r.countStale(key)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.namespaces == nil {
		r.namespaces = map[string]bool{}
	}
	if len(r.namespaces) < maxListedNamespaces {
		r.namespaces[namespace] = true
	}
}

func (r *reads) lookedUp(index string, objects int, keyAt func(int) objectKey) {
	if r.off.Load() {
		return
	}
	r.lookups.Add(1)
	r.countScan(index, objects)
	stale := false
	for n := range objects {
		key := keyAt(n)
		r.returned.add(r.store.slot(key))
		if !stale && r.isStale(key) {
			stale = true
			r.countStale(key)
		}
	}
}

// countStale counts one stale read, which met this object and perhaps others.
func (r *reads) countStale(key objectKey) {
	r.stale.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.staleKeys) < maxStaleKeys && !slices.Contains(r.staleKeys, key) {
		r.staleKeys = append(r.staleKeys, key)
	}
}

func (r *reads) takeStaleKeys() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var keys []string
	for _, key := range r.staleKeys {
		keys = append(keys, key.String())
	}
	r.staleKeys = nil
	return keys
}

// countScan gives a sampled scan the weight of those that were passed over, so that sums are unbiased.
func (r *reads) countScan(index string, objects int) {
	r.scanned.Add(int64(objects))
	if objects <= rand.IntN(scanSample) {
		return
	}
	site := scanSite{stack: captureStack(2), index: index} // from the caller of countingIndexer
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.scans == nil {
		r.scans = map[scanSite]int64{}
	}
	if len(r.scans) < maxScanStacks || r.scans[site] > 0 {
		r.scans[site] += int64(max(objects, scanSample))
	}
}

// isStale asks the store too, because the reconcile that follows a late change reads the object
// before the sidecar can have withdrawn it.
func (r *reads) isStale(key objectKey) bool {
	divergent := r.divergent.Load()
	if divergent == nil {
		return false
	}
	version, found := (*divergent)[key]
	return found && r.store.versionOf(key) == version
}

// staleIn returns one object of the namespace that is out of date.
func (r *reads) staleIn(namespace string) (objectKey, bool) {
	divergent := r.divergent.Load()
	if divergent == nil {
		return objectKey{}, false
	}
	for key := range *divergent {
		if (namespace == allNamespaces || namespace == key.namespace) && r.isStale(key) {
			return key, true
		}
	}
	return objectKey{}, false
}

func (r *reads) setDivergent(objects []heldObject) {
	if len(objects) == 0 {
		r.divergent.Store(nil)
		return
	}
	divergent := make(map[objectKey]string, len(objects))
	for _, o := range objects {
		divergent[splitKey(o.Key)] = o.Version
	}
	r.divergent.Store(&divergent)
}

// markListed marks the objects that lists have walked. It visits the whole store.
func (r *reads) markListed() {
	r.mu.Lock()
	namespaces := r.namespaces
	r.namespaces = nil
	r.mu.Unlock()
	if namespaces != nil {
		r.store.markNamespacesRead(namespaces)
	}
}

// happened reports whether any read was counted since the last take.
func (r *reads) happened() bool { return !r.gets.isZero() || r.lists.Load()+r.lookups.Load() > 0 }

// take hands over what was counted since the last call.
func (r *reads) take() readCounts {
	return readCounts{
		Gets: r.gets.take(), Lists: r.lists.Swap(0), Lookups: r.lookups.Swap(0),
		Scanned: r.scanned.Swap(0), Stale: r.stale.Swap(0),
	}
}

// takeScans hands over the sampled scans, most objects first.
func (r *reads) takeScans() []scan {
	r.mu.Lock()
	sites := r.scans
	r.scans = nil
	r.mu.Unlock()
	var scans []scan
	for site, objects := range sites {
		caller := responsible(site.stack.frames())
		scans = append(scans, scan{place: caller.place(), Index: site.index, Scanned: objects})
	}
	slices.SortFunc(scans, func(a, b scan) int { return cmp.Compare(b.Scanned, a.Scanned) })
	return scans
}

// recentKeys carries the slots of the objects that were read from the readers to the store's table,
// with no lock and no allocation. What does not fit is lost, until the object is read again.
type recentKeys struct {
	used, full atomic.Bool
	slots      [2048]atomic.Uint64
}

func (k *recentKeys) add(slot uint64) {
	const maxProbes = 16
	for probe := range uint64(maxProbes) {
		place := &k.slots[(slot+probe)%uint64(len(k.slots))]
		held := place.Load()
		if held == slot {
			return
		}
		if held == 0 && place.CompareAndSwap(0, slot) {
			k.used.Store(true)
			return
		}
	}
	k.full.Store(true)
}

func (k *recentKeys) take() []uint64 {
	defer k.full.Store(false)
	if !k.used.Swap(false) {
		return nil
	}
	var slots []uint64
	for i := range k.slots {
		if k.slots[i].Load() != 0 {
			slots = append(slots, k.slots[i].Swap(0))
		}
	}
	return slots
}
