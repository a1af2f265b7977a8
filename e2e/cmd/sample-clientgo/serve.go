package main

import (
	"encoding/json"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/stalewatch/stalewatch/e2e/internal/sample/held"
)

func serve(o options, c *controller, resign func()) error {
	mux := http.NewServeMux()
	// Like nearly every controller's, this health check knows nothing of the cache.
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		for _, i := range c.informers {
			if !i.HasSynced() {
				http.Error(w, i.resource.String()+" has not synced", http.StatusServiceUnavailable)
				return
			}
		}
	})
	metrics := legacyregistry.Handler()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if o.bearer != "" && r.Header.Get("Authorization") != "Bearer "+o.bearer {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		metrics.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /cache", func(w http.ResponseWriter, _ *http.Request) {
		contents := held.Cache{}
		for _, i := range c.informers {
			for _, object := range i.GetStore().List() {
				contents.Add(i.resource.Resource, object.(metav1.Object))
			}
		}
		_ = json.NewEncoder(w).Encode(contents) // fails only if the client has left
	})
	mux.HandleFunc("POST /resign", func(http.ResponseWriter, *http.Request) { resign() })

	server := &http.Server{Addr: o.listen, Handler: mux, ReadHeaderTimeout: time.Minute}
	if o.certFile != "" {
		return server.ListenAndServeTLS(o.certFile, o.keyFile)
	}
	return server.ListenAndServe()
}
