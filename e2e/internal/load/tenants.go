package load

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Tenants stands in for an API server with very many small scopes. It serves the resources things0, things1 and
// so on, and each has one object in every namespace. All objects change at the same moment.
type Tenants struct {
	// Access leads to it.
	Access cluster.Access
	// Followed counts the lasting watches that stalewatch itself has open.
	Followed atomic.Int64
	data     []byte

	mu      sync.Mutex
	version int
	changed chan struct{} // closed at the next change
}

// TenantOptions describe the objects.
type TenantOptions struct {
	Resources   int
	ObjectBytes int
	// Status gives the resources a status, which makes stalewatch read their objects whole.
	Status bool
}

// StartTenants starts the server, and ends it with t.
func StartTenants(t rig.T, options TenantOptions) *Tenants {
	s := &Tenants{data: []byte(strings.Repeat("x", options.ObjectBytes)), version: 1, changed: make(chan struct{})}
	var served metav1.APIResourceList
	for i := range options.Resources {
		resource := metav1.APIResource{Name: fmt.Sprint("things", i), Kind: fmt.Sprint("Thing", i), Namespaced: true, Verbs: []string{"get", "list", "watch"}}
		served.APIResources = append(served.APIResources, resource)
		if options.Status {
			resource.Name += "/status"
			served.APIResources = append(served.APIResources, resource)
		}
	}
	resources, err := json.Marshal(served)
	rig.Check(t, err)
	mux := discovery(string(resources))
	mux.HandleFunc("GET /api/v1/namespaces/{namespace}/{resource}", s.collection)
	mux.HandleFunc("GET /api/v1/namespaces/{namespace}/{resource}/only", func(w http.ResponseWriter, r *http.Request) {
		version, _ := s.state()
		w.Header().Set("Content-Type", "application/json")
		s.writeObject(w, r, version)
	})
	s.Access = accessTo(t, serve(t, mux, nil))
	return s
}

// Change writes every object once.
func (s *Tenants) Change() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Tenants) state() (version int, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version, s.changed
}

func (s *Tenants) writeObject(w io.Writer, r *http.Request, version int) {
	fmt.Fprintf(w, `{"metadata":{"name":"only","namespace":%q,"uid":"u","resourceVersion":%q,"generation":1}`, r.PathValue("namespace"), spell(version))
	if !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
		fmt.Fprint(w, `,"status":{"observedGeneration":1},"data":"`)
		_, _ = w.Write(s.data) // the client has gone
		fmt.Fprint(w, `"`)
	}
	fmt.Fprint(w, "}")
}

func (s *Tenants) collection(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Query().Get("watch") == "true" {
		s.watch(w, r)
		return
	}
	version, _ := s.state()
	fmt.Fprintf(w, `{"metadata":{"resourceVersion":%q},"items":[`, spell(version))
	s.writeObject(w, r, version)
	fmt.Fprint(w, "]}")
}

func (s *Tenants) watch(w http.ResponseWriter, r *http.Request) {
	send := func(kind string, version int) {
		fmt.Fprintf(w, `{"type":%q,"object":`, kind)
		s.writeObject(w, r, version)
		fmt.Fprintln(w, "}")
	}
	bookmark := func(version int, annotations string) {
		fmt.Fprintf(w, `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":%q,"annotations":{%s}}}}`+"\n", spell(version), annotations)
	}
	query := r.URL.Query()
	sent, _ := strconv.Atoi(query.Get("resourceVersion"))
	sent -= firstVersion
	if query.Get("sendInitialEvents") == "true" {
		sent, _ = s.state()
		send("ADDED", sent)
		bookmark(sent, `"`+metav1.InitialEventsAnnotationKey+`":"true"`)
	}
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	if seconds > 60 && strings.HasPrefix(r.UserAgent(), "stalewatch") {
		s.Followed.Add(1)
		defer s.Followed.Add(-1)
	}
	// Like the real server, it sends a bookmark 2 s before the watch times out.
	end := time.After(time.Duration(seconds-2) * time.Second)
	for {
		version, changed := s.state()
		for sent < version {
			sent++
			send("MODIFIED", sent)
		}
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-changed:
		case <-end:
			bookmark(sent, "")
			return
		case <-r.Context().Done():
			return
		}
	}
}
