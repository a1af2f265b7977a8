package hook

import (
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
)

// newReadStore has objects named by number. The index "digit" has ten of each hundred under each last digit.
func newReadStore(t *testing.T, objects int) (*bench, *source, *countingIndexer) {
	b, s := newBench(t), newSource("1")
	b.session.wants.Reads = true
	for i := range objects {
		s.list.Items = append(s.list.Items, *newObject(strconv.Itoa(i), "1"))
	}
	informer := b.newInformer(s.listWatch(), &object{}, 0, cache.Indexers{
		cache.NamespaceIndex: cache.MetaNamespaceIndexFunc,
		"digit": func(obj any) ([]string, error) {
			name := obj.(*object).Name
			return []string{name[len(name)-1:]}, nil
		},
	})
	indexer := informer.GetIndexer().(*countingIndexer)
	run(t, informer)
	b.until("the list", func() bool { return b.views[store] != nil && len(b.views[store].objects) == objects })
	return b, s, indexer
}

func (b *bench) untilReads(want readCounts, objectsRead int) {
	b.t.Helper()
	b.until("the counts", func() bool {
		got := b.views[store].reads
		return got.readCounts == want && got.ObjectsRead == objectsRead
	})
}

func listByLabel(t *testing.T, indexer cache.Indexer) {
	selector := labels.SelectorFromSet(labels.Set{"app": "x"})
	if err := cache.ListAllByNamespace(indexer, "ns", selector, func(any) {}); err != nil {
		t.Fatal(err)
	}
}

func TestReadsAreCountedExactly(t *testing.T) {
	t.Parallel()
	b, s, indexer := newReadStore(t, 500)
	b.untilReads(readCounts{}, 0)

	for _, key := range []string{"ns/1", "ns/1", "ns/2", "ns/absent"} {
		_, _, _ = indexer.GetByKey(key)
	}
	b.untilReads(readCounts{Gets: 4}, 2)
	(<-s.watches).Delete(newObject("2", "2"))
	b.untilReads(readCounts{Gets: 4}, 1)

	_, _ = indexer.ByIndex("digit", "7")
	_, _ = indexer.ByIndex("no such index", "7")
	_, _ = indexer.ByIndex(cache.NamespaceIndex, "other")
	b.untilReads(readCounts{Gets: 4, Lookups: 1, Lists: 1, Scanned: 50}, 51)

	for range 20 {
		listByLabel(t, indexer)
	}
	b.untilReads(readCounts{Gets: 4, Lookups: 1, Lists: 21, Scanned: 50 + 20*499}, 499)
	var byLabel int64
	for _, scan := range b.views[store].reads.Scans {
		if strings.HasSuffix(scan.Function, ".listByLabel") && strings.HasPrefix(scan.Source, "reads_test.go:") && scan.Index == "namespace" {
			byLabel += scan.Scanned
		}
	}
	if byLabel != 20*499 {
		t.Errorf("the scans are %+v", b.views[store].reads.Scans)
	}
}

func TestSmallScansAreSampledWithoutBias(t *testing.T) {
	r := newTracker(newBench(t).reporter).startCountingReads()
	const scans, objects = 200_000, 5
	for range scans {
		r.countScan("digit", objects)
	}
	// About 3,900 samples, so 15% is nine standard deviations.
	if got := r.takeScans(); len(got) != 1 || got[0].Scanned < scans*objects*85/100 || got[0].Scanned > scans*objects*115/100 {
		t.Errorf("got %+v, want about %d objects", got, scans*objects)
	}
}

func TestStaleReads(t *testing.T) {
	t.Parallel()
	b, s, indexer := newReadStore(t, 10)
	indexer.reads.setDivergent([]heldObject{{Key: "ns/1", Version: "1"}, {Key: "ns/missing"}})
	stale := func(read func()) bool {
		read()
		return indexer.reads.take().Stale == 1
	}
	reads := map[string]struct {
		read  func()
		stale bool
	}{
		"outdated":            {func() { _, _, _ = indexer.GetByKey("ns/1") }, true},
		"missing":             {func() { _, _, _ = indexer.Get(&metav1.ObjectMeta{Namespace: "ns", Name: "missing"}) }, true},
		"current":             {func() { _, _, _ = indexer.GetByKey("ns/2") }, false},
		"everything":          {func() { indexer.List() }, true},
		"its namespace":       {func() { listByLabel(t, indexer) }, true},
		"another namespace":   {func() { _, _ = indexer.ByIndex(cache.NamespaceIndex, "other") }, false},
		"an index with it":    {func() { _, _ = indexer.IndexKeys("digit", "1") }, true},
		"an index without it": {func() { _, _ = indexer.ByIndex("digit", "2") }, false},
	}
	for name, tc := range reads {
		if stale(tc.read) != tc.stale {
			t.Errorf("%s: want stale %t", name, tc.stale)
		}
	}

	w := <-s.watches
	w.Modify(newObject("1", "2"))
	w.Add(newObject("missing", "3"))
	b.until("the store to catch up", func() bool { return len(b.views[store].objects) == 11 })
	for name, tc := range reads {
		if stale(tc.read) {
			t.Errorf("%s is stale after the store has caught up", name)
		}
	}
}

func TestGetDoesNotAllocate(t *testing.T) {
	indexer := &countingIndexer{Indexer: cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), reads: newTracker(newBench(t).reporter).startCountingReads()}
	if err := indexer.Add(newObject("a", "1")); err != nil {
		t.Fatal(err)
	}
	indexer.reads.setDivergent([]heldObject{{Key: "ns/a"}})
	if allocations := testing.AllocsPerRun(1000, func() { _, _, _ = indexer.GetByKey("ns/a") }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
