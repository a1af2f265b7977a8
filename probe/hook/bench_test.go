//go:build unix

package hook

import (
	"context"
	"io"
	"net"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// benchObjects are each changed once a round, so no two events merge into one report.
const benchObjects = 20_000

// BenchmarkEvent sends the same events through an informer and one handler, with the hook and
// without, in turns. It reports the medians over the rounds of what the hook adds: processor time of
// the whole process, which includes reporting on a real socket, and the median time from the watch to the
// handler of an event that travels alone.
func BenchmarkEvent(b *testing.B) {
	for _, name := range []string{"typed", "unstructured"} {
		b.Run(name, func(b *testing.B) {
			r, socket := running(b)
			listen(b, socket, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
			plain, hooked := newSubject(b, shapes[name], cache.NewSharedIndexInformer), newSubject(b, shapes[name], r.newInformer)
			time.Sleep(2 * redialInterval)
			var base, cpu, delay []time.Duration
			for b.Loop() {
				without := plain.burst()
				base = append(base, without)
				cpu = append(cpu, hooked.burst()-without)
				delay = append(delay, hooked.oneByOne()-plain.oneByOne())
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(median(base)), "plain-cpu-ns/event")
			b.ReportMetric(float64(median(cpu)), "added-cpu-ns/event")
			b.ReportMetric(float64(median(delay)), "added-delay-ns/event")
		})
	}
}

func median(samples []time.Duration) time.Duration {
	slices.Sort(samples)
	return samples[len(samples)/2]
}

type subject struct {
	b        *testing.B
	shape    func() runtime.Object
	watch    *watch.FakeWatcher
	handled  chan time.Duration
	version  int
	informer cache.SharedIndexInformer
}

func newSubject(b *testing.B, shape func() runtime.Object, newInformer func(cache.ListerWatcher, runtime.Object, time.Duration, cache.Indexers) cache.SharedIndexInformer) *subject {
	s := &subject{b: b, shape: shape, watch: watch.NewFake(), handled: make(chan time.Duration, benchObjects)}
	informer := newInformer(pagedOnly{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			request(ctx, "/api/v1/configmaps")
			return &metav1.PartialObjectMetadataList{}, nil
		},
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return s.watch, nil },
	}}, shape(), 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	addHandler(b, informer, func() { s.handled <- time.Since(processStart) })
	run(b, informer)
	s.informer = informer
	s.burst()
	return s
}

// next stands in for the decoder, whose cost is the same on both sides and would only add noise.
func (s *subject) next(i int) runtime.Object {
	s.version++
	namespace, name := strings.Clone("default"), "settings-"+strconv.Itoa(i)
	uid, version := "0b6f6a0e-52a1-4f6c-9d0e-0000000"+strconv.Itoa(i), strconv.Itoa(s.version)
	if u, ok := s.shape().(*unstructured.Unstructured); ok {
		u.Object = map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"config": name},
			"metadata": map[string]any{"namespace": namespace, "name": name, "uid": uid, "resourceVersion": version},
		}
		return u
	}
	return &configMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(uid), ResourceVersion: version},
		Data:       map[string]string{"config": name},
	}
}

func (s *subject) burst() time.Duration {
	goruntime.GC()
	start := cpuTime(s.b)
	for i := range benchObjects {
		s.watch.Modify(s.next(i))
	}
	for range benchObjects {
		<-s.handled
	}
	time.Sleep(2 * reportInterval) // for the last report
	return (cpuTime(s.b) - start) / benchObjects
}

func (s *subject) oneByOne() time.Duration {
	goruntime.GC()
	defer time.Sleep(2 * reportInterval)
	delays := make([]time.Duration, benchObjects)
	for i := range delays {
		object := s.next(i)
		sent := time.Since(processStart)
		s.watch.Modify(object)
		delays[i] = <-s.handled - sent
	}
	return median(delays)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkMemory reports the heap that the hook keeps for each object of a store with one handler.
func BenchmarkMemory(b *testing.B) {
	const objects = 100_000
	s := &subject{shape: shapes["typed"]}
	held := make([]runtime.Object, objects)
	for i := range held {
		held[i] = s.next(i)
	}
	var more float64
	for b.Loop() {
		before, r := heapInUse(), newReporter(time.Now())
		store, handled := newStoreTable(r.clock), newTable(r.clock)
		for _, o := range held {
			id, _ := identify(o)
			store.touch(o)
			handled.put(id)
		}
		more = heapInUse() - before
		goruntime.KeepAlive([]*table{store.table, handled})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(more/objects, "added-B/object")
}

// added runs both loops in turns, and reports the median of what the second takes more for one step.
func added(b *testing.B, unit string, steps int, plain, hooked func()) {
	each := func(loop func()) time.Duration {
		start := cpuTime(b)
		loop()
		return (cpuTime(b) - start) / time.Duration(steps)
	}
	var base, more []time.Duration
	for b.Loop() {
		without := each(plain)
		base = append(base, without)
		more = append(more, each(hooked)-without)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(median(base)), "plain-cpu-ns/"+unit)
	b.ReportMetric(float64(median(more)), "added-cpu-ns/"+unit)
}

// BenchmarkGet reads a store of 20,000 objects from every processor at once.
func BenchmarkGet(b *testing.B) {
	r, socket := running(b)
	listen(b, socket, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	s := newSubject(b, shapes["typed"], r.newInformer)
	keys := s.informer.GetStore().ListKeys()
	const passes = 25
	readers := goruntime.GOMAXPROCS(0)
	readAll := func(store cache.Store) func() {
		return func() {
			var group wait.Group
			for range readers {
				group.Start(func() {
					for i := range passes * len(keys) {
						_, _, _ = store.GetByKey(keys[i%len(keys)])
					}
				})
			}
			group.Wait()
		}
	}
	hooked := s.informer.(*hookedInformer)
	added(b, "get", readers*passes*len(keys), readAll(hooked.SharedIndexInformer.GetStore()), readAll(hooked.GetStore()))
}

// BenchmarkReconcile takes each event on through a queue to the end of a reconcile. Both sides have
// a hooked informer, so the difference is the reconciled stage, with its reports.
func BenchmarkReconcile(b *testing.B) {
	type queue = workqueue.TypedRateLimitingInterface[string]
	start := func(hook func(*reporter, queue) queue) func() {
		r, socket := running(b)
		listen(b, socket, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
		s := newSubject(b, shapes["typed"], r.newInformer)
		q := hook(r, newPlainQueue())
		b.Cleanup(q.ShutDown)
		reconciled := make(chan struct{}, benchObjects)
		go func() {
			for key, shutdown := q.Get(); !shutdown; key, shutdown = q.Get() {
				q.Forget(key)
				q.Done(key)
				reconciled <- struct{}{}
			}
		}()
		enqueue := func(obj any) { q.Add(obj.(*configMap).Name) }
		_, err := s.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, obj any) { enqueue(obj) }})
		if err != nil {
			b.Fatal(err)
		}
		await := func() {
			for range benchObjects {
				<-reconciled
			}
		}
		await()
		return func() {
			s.burst()
			await()
		}
	}
	plain := start(func(_ *reporter, q queue) queue { return q })
	hooked := start(func(r *reporter, q queue) queue { return newWorkQueue(r.work, q) })
	time.Sleep(2 * redialInterval)
	added(b, "reconcile", benchObjects, plain, hooked)
}
