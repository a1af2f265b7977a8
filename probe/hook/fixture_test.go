package hook

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

type object = metav1.PartialObjectMetadata

func newObject(name, version string) *object {
	return &object{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID("uid-" + name), ResourceVersion: version}}
}

// source is a lister-watcher that makes its requests through the hook's transport, to nowhere.
type source struct {
	url     string
	watches chan *watch.FakeWatcher

	mu   sync.Mutex
	list metav1.PartialObjectMetadataList
	err  error
}

func newSource(version string, objects ...*object) *source {
	s := &source{url: "/api/v1/namespaces/ns/configmaps?labelSelector=app%3Dx", watches: make(chan *watch.FakeWatcher, 16)}
	s.set(version, nil, objects...)
	return s
}

func (s *source) set(version string, err error, objects ...*object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list, s.err = metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: version}}, err
	for _, o := range objects {
		s.list.Items = append(s.list.Items, *o)
	}
}

type nowhere struct{}

func (nowhere) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{Body: http.NoBody}, nil
}

func request(ctx context.Context, url string) {
	if req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil); err == nil && url != "" {
		resp, _ := transport{nowhere{}, newReporter(time.Now())}.RoundTrip(req)
		_ = resp.Body.Close()
	}
}

// pagedOnly keeps newer reflectors from asking for a streaming list.
type pagedOnly struct{ *cache.ListWatch }

func (pagedOnly) IsWatchListSemanticsUnSupported() bool { return true }

func (s *source) listWatch() cache.ListerWatcher {
	return pagedOnly{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			request(ctx, s.url)
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.list.DeepCopy(), s.err
		},
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
			w := watch.NewFake()
			s.watches <- w
			return w, nil
		},
	}}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func run(t testing.TB, informer cache.SharedIndexInformer) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	go informer.RunWithContext(ctx)
	return cancel
}

func addHandler(t testing.TB, informer cache.SharedIndexInformer, onEvent func()) registration {
	t.Helper()
	handle, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { onEvent() }, UpdateFunc: func(_, _ any) { onEvent() }, DeleteFunc: func(any) { onEvent() },
	})
	if err != nil {
		t.Fatal(err)
	}
	return handle
}

// picture is what a sidecar would make of the lines that it has read.
type picture struct {
	views    map[uint64]*seen
	unscoped int
	standby  bool
}

type seen struct {
	opened    message
	state     state
	objects   map[string]string // key to version; nil until the first snapshot
	version   string
	snapshots int
	relists   int
	failures  map[int]int
	dropped   int
	work      workReport
	reads     readReport // with the counts summed
}

func (p *picture) read(t testing.TB, line []byte) {
	var m struct {
		message
		Objects []struct {
			Key, Version  string
			Gone, Dropped bool
		}
	}
	if err := json.Unmarshal(line, &m); err != nil {
		t.Errorf("%v in %s", err, line)
	}
	if p.views == nil {
		p.views = map[uint64]*seen{}
	}
	switch v := p.views[m.View]; m.Type {
	case "open":
		opened := &seen{opened: m.message, failures: map[int]int{}}
		if v != nil {
			opened.snapshots = v.snapshots
		}
		p.views[m.View] = opened
	case "close":
		delete(p.views, m.View)
	case "state":
		v.state = m.state
	case "snapshot":
		v.objects = map[string]string{}
		v.snapshots++
	case "synced":
		v.version = m.Version
	case "relists":
		v.relists += m.Count
	case "failures":
		v.failures[m.Code] += m.Count
	case "reads":
		sum := &v.reads
		sum.Gets += m.Reads.Gets
		sum.Lists += m.Reads.Lists
		sum.Lookups += m.Reads.Lookups
		sum.Scanned += m.Reads.Scanned
		sum.Stale += m.Reads.Stale
		sum.ObjectsRead = m.Reads.ObjectsRead
		sum.StaleKeys = append(sum.StaleKeys, m.Reads.StaleKeys...)
		sum.Scans = append(sum.Scans, m.Reads.Scans...)
	case "work":
		v.work = *m.Work
	case "tick":
		p.standby = m.Standby
		p.unscoped = m.Unscoped
	case "objects":
		for _, o := range m.Objects {
			if o.Dropped {
				v.dropped++
			}
			v.objects[o.Key] = o.Version
			if o.Gone {
				delete(v.objects, o.Key)
			}
		}
	}
}

func (p *picture) holds(view uint64, want map[string]string) bool {
	v := p.views[view]
	return v != nil && v.objects != nil && maps.Equal(v.objects, want)
}

// bench is a reporter with a clock and a connection that the test drives.
type bench struct {
	*reporter
	picture
	t       *testing.T
	now     atomic.Int64
	wire    bytes.Buffer
	session *session
}

func newBench(t *testing.T) *bench {
	b := &bench{t: t}
	b.reporter = newReporter(time.Now())
	b.process = "P1"
	b.clock = func() time.Duration { return time.Duration(b.now.Load()) }
	b.session = newSession(b.reporter, &b.wire)
	return b
}

func (b *bench) informer(s *source) cache.SharedIndexInformer {
	return b.newInformer(s.listWatch(), &object{}, 0, nil)
}

// until reports, a second of the clock apart, until the picture is as wanted.
func (b *bench) until(what string, holds func() bool) {
	b.t.Helper()
	eventually(b.t, what, func() bool {
		b.now.Add(int64(time.Second))
		if err := b.session.report(); err != nil {
			b.t.Fatal(err)
		}
		for line := range bytes.Lines(b.wire.Bytes()) {
			b.read(b.t, line)
		}
		b.wire.Reset()
		return holds()
	})
}

func (b *bench) untilHolds(view uint64, want map[string]string) {
	b.t.Helper()
	b.until("the view's objects", func() bool { return b.holds(view, want) })
}
