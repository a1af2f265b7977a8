package hook

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// editingTransport is another wrapper, which passes on an edited copy of each request.
type editingTransport struct {
	next http.RoundTripper
	edit func(*http.Request) *http.Request
}

func (t editingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(t.edit(req.Clone(req.Context())))
}

func TestOtherWrappersInEitherOrder(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion":"v1","kind":"List","metadata":{"resourceVersion":"1"},"items":[]}`)
	}))
	defer server.Close()
	newContext := func(req *http.Request) *http.Request { return req.WithContext(context.Background()) }
	narrow := func(req *http.Request) *http.Request {
		req.URL.RawQuery = "labelSelector=shard"
		return req
	}
	prefix := func(req *http.Request) *http.Request {
		req.URL.Path = "/proxy" + req.URL.Path
		return req
	}
	for name, c := range map[string]struct {
		edit                func(*http.Request) *http.Request
		addedLater          bool
		selector, untracked string
	}{
		"a later one replaces the context":    {edit: newContext, addedLater: true},
		"an earlier one replaces the context": {edit: newContext},
		"a later one adds a selector":         {edit: narrow, addedLater: true, selector: "shard"},
		"an earlier one adds a selector":      {edit: narrow, untracked: "rewritten"},
		"an earlier one adds a prefix":        {edit: prefix},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			ours := func(next http.RoundTripper) http.RoundTripper { return transport{next, b.reporter} }
			other := func(next http.RoundTripper) http.RoundTripper { return editingTransport{next, c.edit} }
			config := &rest.Config{Host: server.URL}
			if c.addedLater {
				config.Wrap(ours)
				config.Wrap(other)
			} else {
				config.Wrap(other)
				config.Wrap(ours)
			}
			pods := dynamic.NewForConfigOrDie(config).Resource(schema.GroupVersionResource{Version: "v1", Resource: "pods"})
			informer := b.newInformer(pagedOnly{&cache.ListWatch{
				ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
					return pods.List(ctx, options)
				},
				WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil },
			}}, &unstructured.Unstructured{}, 0, nil)
			run(t, informer)
			eventually(t, "a sync", informer.HasSynced)
			b.until("a report", func() bool { return true })
			v := b.views[store]
			if v == nil || v.opened.Path != "/api/v1/pods" || v.opened.LabelSelector != c.selector || v.state.Untracked != c.untracked {
				t.Errorf("got %+v", v)
			}
		})
	}
}

func TestWhoStandsBy(t *testing.T) {
	for requests, want := range map[string]bool{
		"":     false,
		"g":    false, // it may be about to take the Lease
		"gg":   true,
		"ggw":  false,
		"gwg":  false, // an older leader reads before each renewal
		"nn":   false,
		"gwgg": true,
	} {
		var e election
		for _, kind := range requests {
			req, resp := &http.Request{Method: http.MethodGet}, &http.Response{StatusCode: http.StatusOK}
			switch kind {
			case 'w':
				req.Method = http.MethodPut
			case 'n':
				resp.StatusCode = http.StatusNotFound
			}
			e.saw(req, resp, time.Hour)
		}
		if got := e.standsBy(time.Hour); got != want || e.standsBy(time.Hour+candidateSilence) {
			t.Errorf("after %q: %t", requests, got)
		}
	}
	if isElectionRequest(httptest.NewRequest(http.MethodGet, "/apis/coordination.k8s.io/v1/namespaces/ns/leases/node", nil)) {
		t.Error("a plain read of a Lease passes for an election")
	}
}
