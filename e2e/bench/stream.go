package main

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// stalledAgent is the User-Agent whose watch gets the list, and no change after it.
const stalledAgent = "stalled-subject"

// stream stands in for an API server with more ConfigMaps than a small machine's could hold. It stores
// nothing: version v is a write to object (v-1) mod objects, and head is the latest version.
type stream struct {
	objects int
	head    atomic.Int64
}

// firstVersion makes versions as long as those of a cluster in use.
const firstVersion = 500_000_000

func startStream(t rig.T, objects int) (*stream, cluster.Access) {
	s := &stream{objects: objects}
	s.head.Store(int64(objects))
	mux := http.NewServeMux()
	for path, page := range map[string]string{
		"/version": `{"major":"1","minor":"34"}`,
		"/apis":    `{"groups":[]}`,
		"/api/v1":  `{"resources":[{"name":"configmaps","kind":"ConfigMap","namespaced":true,"verbs":["get","list","watch"]}]}`,
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { answer(w, json.RawMessage(page)) })
	}
	mux.HandleFunc("GET /api/v1/configmaps", s.collection)
	mux.HandleFunc("GET /api/v1/namespaces/{namespace}/configmaps/{name}", func(w http.ResponseWriter, r *http.Request) {
		var i int
		if _, err := fmt.Sscanf(r.PathValue("name"), "app-config-%d", &i); err != nil || i >= objects {
			http.NotFound(w, r)
			return
		}
		answer(w, s.at(s.latest(i, int(s.head.Load()))))
	})
	server := httptest.NewUnstartedServer(mux)
	server.EnableHTTP2, server.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.Config.ErrorLog, server.Config.ReadHeaderTimeout = log.New(io.Discard, "", 0), rig.Patience
	server.StartTLS()
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return s, cluster.Access{Name: "synthetic", Server: server.URL, CAFile: rig.File(t, "ca.crt", string(ca)), Token: "synthetic"}
}

func answer[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

func spell(version int) string { return strconv.Itoa(firstVersion + version) }

// latest is object i's version as of head.
func (s *stream) latest(i, head int) int { return head - (head-1-i)%s.objects }

func (s *stream) at(version int) *metav1.PartialObjectMetadata {
	o := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: spell(version)}}
	o.Namespace, o.Name, o.UID = identify((version - 1) % s.objects)
	return o
}

func (s *stream) collection(w http.ResponseWriter, r *http.Request) {
	query, head := r.URL.Query(), int(s.head.Load())
	switch {
	case query.Get("watch") == "true":
		s.watch(w, r)
	case query.Get("limit") == "1":
		answer(w, metav1.PartialObjectMetadataList{
			ListMeta: metav1.ListMeta{ResourceVersion: spell(head), Continue: "more"}, Items: []metav1.PartialObjectMetadata{*s.at(s.latest(0, head))},
		})
	default:
		http.Error(w, "the synthetic stream serves no paged list", http.StatusBadRequest)
	}
}

func (s *stream) watch(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/vnd.kubernetes.protobuf;stream=watch")
	out := bufio.NewWriterSize(w, 32<<10)
	// A write error stays in out, and comes up at the next flush.
	send := func(kind string, o *metav1.PartialObjectMetadata) {
		event := marshal(&metav1.WatchEvent{Type: kind, Object: runtime.RawExtension{Raw: envelope("meta.k8s.io/v1", "PartialObjectMetadata", o)}})
		_, _ = out.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...))
	}
	bookmark := func(version int, annotations map[string]string) {
		send("BOOKMARK", &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: spell(version), Annotations: annotations}})
	}
	query := r.URL.Query()
	sent, _ := strconv.Atoi(query.Get("resourceVersion"))
	sent -= firstVersion
	if query.Get("sendInitialEvents") == "true" {
		sent = int(s.head.Load())
		for i := range s.objects {
			send("ADDED", s.at(s.latest(i, sent)))
		}
		bookmark(sent, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	}
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	// Like the real server, it sends a bookmark 2 s before the watch times out.
	end := time.Now().Add(time.Duration(seconds-2) * time.Second)
	for out.Flush() == nil && http.NewResponseController(w).Flush() == nil && r.Context().Err() == nil {
		if time.Now().After(end) {
			bookmark(sent, nil)
			_ = out.Flush()
			return
		}
		time.Sleep(10 * time.Millisecond)
		for head := int(s.head.Load()); sent >= s.objects && sent < head && r.UserAgent() != stalledAgent; {
			sent++
			send("MODIFIED", s.at(sent))
		}
	}
}
