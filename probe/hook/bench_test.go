//go:build unix

package hook

import (
	"context"
	"io"
	"net"
	goruntime "runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// benchObjects are each changed once a round, so no two events merge into one report.
const benchObjects = 20_000

// BenchmarkEvent sends the same events through an informer and one handler, with the hook and
// without, in turns. It reports the medians over the rounds of what the hook adds: processor time of
// the whole process, which includes reporting on a real socket, and the time from the watch to the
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
			b.ReportMetric(median(base), "plain-cpu-ns/event")
			b.ReportMetric(median(cpu), "added-cpu-ns/event")
			b.ReportMetric(median(delay), "added-delay-ns/event")
		})
	}
}

func median(samples []time.Duration) float64 {
	slices.Sort(samples)
	return float64(samples[len(samples)/2])
}

type subject struct {
	b       *testing.B
	shape   func() runtime.Object
	watch   *watch.FakeWatcher
	handled chan struct{}
	version int
}

func newSubject(b *testing.B, shape func() runtime.Object, newInformer func(cache.ListerWatcher, runtime.Object, time.Duration, cache.Indexers) cache.SharedIndexInformer) *subject {
	s := &subject{b: b, shape: shape, watch: watch.NewFake(), handled: make(chan struct{}, benchObjects)}
	informer := newInformer(pagedOnly{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			request(ctx, "/api/v1/configmaps")
			return &metav1.PartialObjectMetadataList{}, nil
		},
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return s.watch, nil },
	}}, shape(), 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	addHandler(b, informer, func() { s.handled <- struct{}{} })
	run(b, informer)
	s.burst()
	return s
}

// decoded prepares a round, because decoding costs the same on both sides and would only add noise.
func (s *subject) decoded() []runtime.Object {
	objects := make([]runtime.Object, benchObjects)
	for i := range objects {
		s.version++
		objects[i] = decode(s.b, s.shape(), i, s.version, 200)
	}
	time.Sleep(2 * reportInterval)
	goruntime.GC()
	return objects
}

func (s *subject) burst() time.Duration {
	objects, start := s.decoded(), s.cpu()
	for _, o := range objects {
		s.watch.Modify(o)
	}
	for range objects {
		<-s.handled
	}
	time.Sleep(2 * reportInterval) // for the last report
	return (s.cpu() - start) / benchObjects
}

func (s *subject) oneByOne() time.Duration {
	objects, start := s.decoded(), time.Now()
	for _, o := range objects {
		s.watch.Modify(o)
		<-s.handled
	}
	return time.Since(start) / benchObjects
}

func (s *subject) cpu() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		s.b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
