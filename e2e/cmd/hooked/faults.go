package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/stalewatch/stalewatch/e2e/internal/sample/held"
)

// controller holds the informers, and the faults that they can be given.
type controller struct {
	// start makes an informer for each of resources, in order, and again for each selector.
	start     func(context.Context) error
	resources []schema.GroupVersionResource
	mux       *http.ServeMux
	events    atomic.Int64
	// gate is nil while handlers may run, and otherwise is closed to release them.
	gate atomic.Pointer[chan struct{}]

	mu        sync.Mutex
	informers []cache.SharedIndexInformer
	cancel    context.CancelFunc
}

// keep holds on to an informer, as a lister would.
func (c *controller) keep(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.informers = append(c.informers, informer)
	return informer
}

func (c *controller) kept() []cache.SharedIndexInformer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.informers)
}

// pass is called by a handler for each event.
func (c *controller) pass() {
	if gate := c.gate.Load(); gate != nil {
		<-*gate
	}
	c.events.Add(1)
}

func (c *controller) startInformers(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	c.mu.Lock()
	c.informers = nil
	c.cancel = cancel
	c.mu.Unlock()
	return c.start(ctx)
}

func (c *controller) stopInformers() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancel()
	return nil
}

func (c *controller) setGate(gate *chan struct{}) error {
	if old := c.gate.Swap(gate); old != nil {
		close(*old)
	}
	return nil
}

// skipDelete makes each store keep the object with the given key, although handlers hear that it is gone.
func (c *controller) skipDelete(key string) error {
	for _, informer := range c.kept() {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) {
			if deleted, _ := cache.MetaNamespaceKeyFunc(obj); deleted == key {
				_ = informer.GetStore().Add(obj) // it fails only for an object with no key
			}
		}})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *controller) ready() error {
	for _, informer := range c.kept() {
		if !informer.HasSynced() {
			return errors.New("an informer has not synced")
		}
	}
	return nil
}

func (c *controller) writeState(w http.ResponseWriter, _ *http.Request) {
	objects := 0
	for _, informer := range c.kept() {
		objects += len(informer.GetStore().ListKeys())
	}
	fmt.Fprintf(w, `{"objects":%d,"events":%d}`+"\n", objects, c.events.Load())
}

// writeCache shows the stores under the resource that each was made for.
func (c *controller) writeCache(w http.ResponseWriter, _ *http.Request) {
	contents := held.Cache{}
	for i, informer := range c.kept() {
		for _, object := range informer.GetStore().List() {
			contents.Add(c.resources[i%len(c.resources)].Resource, object.(metav1.Object))
		}
	}
	_ = json.NewEncoder(w).Encode(contents) // the caller notices a short reply
}

func (c *controller) handle(pattern string, action func(*http.Request) error) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := action(r); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
}

func (c *controller) serve(ctx context.Context, address string) error {
	if address == "" {
		<-ctx.Done()
		return nil
	}
	mux := c.mux
	mux.HandleFunc("GET /state", c.writeState)
	mux.HandleFunc("GET /cache", c.writeCache)
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	for pattern, action := range map[string]func(*http.Request) error{
		"GET /healthz":      func(*http.Request) error { return nil },
		"GET /readyz":       func(*http.Request) error { return c.ready() },
		"POST /block":       func(*http.Request) error { return c.setGate(new(make(chan struct{}))) },
		"POST /unblock":     func(*http.Request) error { return c.setGate(nil) },
		"POST /stop":        func(*http.Request) error { return c.stopInformers() },
		"POST /start":       func(*http.Request) error { return c.startInformers(ctx) },
		"POST /skip-delete": func(r *http.Request) error { return c.skipDelete(r.URL.Query().Get("key")) },
	} {
		c.handle(pattern, action)
	}
	server := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
