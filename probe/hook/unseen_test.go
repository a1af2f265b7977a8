package hook

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// emptyCluster returns lister-watchers of real clients, with and without the hook's transport.
func emptyCluster(t *testing.T, r *reporter) func(resource string, wrapped bool) pagedOnly {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if !r.URL.Query().Has("watch") {
			fmt.Fprint(w, `{"apiVersion":"v1","kind":"List","metadata":{"resourceVersion":"1"},"items":[]}`)
			return
		}
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	return func(resource string, wrapped bool) pagedOnly {
		config := &rest.Config{Host: server.URL}
		if wrapped {
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{next, r} })
		}
		client := dynamic.NewForConfigOrDie(config).Resource(schema.GroupVersionResource{Version: "v1", Resource: resource})
		return pagedOnly{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return client.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return client.Watch(ctx, options)
			},
		}}
	}
}

func startInformer(ctx context.Context, lw cache.ListerWatcher) {
	go cache.NewSharedInformer(lw, &unstructured.Unstructured{}, 0).RunWithContext(ctx)
}

func startReflector(ctx context.Context, lw cache.ListerWatcher) {
	go cache.NewReflector(lw, &unstructured.Unstructured{}, cache.NewStore(cache.MetaNamespaceKeyFunc), 0).RunWithContext(ctx)
}

func keepWatching(ctx context.Context, lw pagedOnly) {
	if w, err := lw.WatchWithContext(ctx, metav1.ListOptions{}); err == nil {
		<-ctx.Done()
		w.Stop()
	}
}

// It is not parallel, since it sees every informer of the process.
func TestSearchFindsWhatIsNotHooked(t *testing.T) {
	b := newBench(t)
	listWatch := emptyCluster(t, b.reporter)
	var got []string
	untilFound := func(want ...string) {
		t.Helper()
		eventually(t, fmt.Sprint(want), func() bool {
			b.now.Add(int64(dumpLife))
			found, _ := b.search.run()
			got = nil
			for _, u := range found {
				function := u.Function[strings.LastIndexByte(u.Function, '.')+1:]
				got = append(got, fmt.Sprintf("%d %s %s %s", u.Count, u.Kind, u.Path, function))
			}
			return slices.Equal(got, want)
		})
	}
	defer func() { t.Logf("found last: %q", got) }()

	plain := cache.NewSharedIndexInformer(listWatch("pods", true), &unstructured.Unstructured{}, 0, cache.Indexers{})
	hooked, err := b.attach(plain)
	if err != nil {
		t.Fatal(err)
	}
	addHandler(t, hooked, func() {})
	run(t, plain)
	eventually(t, "a sync", plain.HasSynced)
	untilFound()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	startInformer(ctx, listWatch("secrets", true))
	startInformer(ctx, listWatch("services", false))
	startInformer(ctx, listWatch("endpoints", false))
	startReflector(ctx, listWatch("nodes", true))
	go keepWatching(ctx, listWatch("events", true))
	bypassing := addHandler(t, plain, func() {})
	untilFound(
		"2 informer  startInformer",
		"1 watch /api/v1/events keepWatching",
		"1 reflector /api/v1/nodes startReflector",
		"1 handler /api/v1/pods ",
		"1 informer /api/v1/secrets startInformer",
	)

	stop()
	if err := plain.RemoveEventHandler(bypassing); err != nil {
		t.Fatal(err)
	}
	untilFound()
}

func TestSearchPassesOverAShortWatch(t *testing.T) {
	b := newBench(t)
	w, err := emptyCluster(t, b.reporter)("pods", true).WatchWithContext(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Stop()
	eventually(t, "the watch to be noticed", func() bool {
		found, _ := b.search.run()
		if slices.ContainsFunc(found, func(u unseen) bool { return u.Kind == unseenWatch }) {
			t.Fatalf("found %+v", found)
		}
		return len(b.search.watches) > 0
	})
}

func FuzzParseGoroutine(f *testing.F) {
	f.Add("goroutine 7 [select]:\nmain.(*T).run(0x1, {0x2})\n\t/a b/main.go:10 +0x1d\ncreated by main.main in goroutine 1\n\t/a b/main.go:5 +0x25")
	f.Add("goroutine 7 [running]:\n\tgoroutine running on other thread; stack unavailable")
	f.Fuzz(func(t *testing.T, text string) {
		for _, frame := range parseGoroutine(text).frames {
			if strings.Contains(frame.function+frame.source, "\n") {
				t.Errorf("a frame spans lines: %q", frame)
			}
		}
	})
}
