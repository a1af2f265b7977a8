// Package load makes more traffic, and more objects, than a small machine's cluster could.
package load

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// StalledAgent is the User-Agent whose watch gets the list, and no change after it.
const StalledAgent = "stalled-subject"

// firstVersion makes versions as long as those of a cluster in use.
const firstVersion = 500_000_000

// Stream stands in for an API server with very many ConfigMaps, whose keys have 85 bytes. It stores
// nothing: version v is a write to object (v-1) mod objects, and head is the latest version.
type Stream struct {
	// Access leads to it.
	Access   cluster.Access
	objects  int
	head     atomic.Int64
	expiries atomic.Int64
}

// StartStream starts a stream that serves nothing else, and ends it with t.
func StartStream(t rig.T, objects int) *Stream {
	mux := discovery(`{"resources":[{"name":"configmaps","kind":"ConfigMap","namespaced":true,"verbs":["get","list","watch"]}]}`)
	s, server := start(t, objects, mux, nil)
	s.Access = accessTo(t, server)
	return s
}

// discovery describes a server that has only the core group, with the given list of resources.
func discovery(resources string) *http.ServeMux {
	mux := http.NewServeMux()
	for path, page := range map[string]string{"/version": `{"major":"1","minor":"34"}`, "/apis": `{"groups":[]}`, "/api/v1": resources} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { answer(w, json.RawMessage(page)) })
	}
	return mux
}

func accessTo(t rig.T, server *httptest.Server) cluster.Access {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return cluster.Access{Name: "synthetic", Server: server.URL, CAFile: rig.File(t, "ca.crt", string(ca)), Token: "synthetic"}
}

// StartStreamBefore starts a stream that answers for the ConfigMaps of all namespaces together, and
// passes every other request on to a cluster.
func StartStreamBefore(t rig.T, c *cluster.Cluster, objects int) *Stream {
	target, err := url.Parse(c.Admin.Server)
	rig.Check(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Admin.Config()))
	rig.Check(t, err)
	s, server := start(t, objects, &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
	}, []tls.Certificate{c.Certificate(t)})
	s.Access = c.Admin.Via(server.URL, c.Admin.CAFile)
	return s
}

func start(t rig.T, objects int, others http.Handler, certificates []tls.Certificate) (*Stream, *httptest.Server) {
	s := &Stream{objects: objects}
	s.head.Store(int64(objects))
	mux := http.NewServeMux()
	mux.Handle("/", others)
	mux.HandleFunc("GET /api/v1/configmaps", s.collection)
	mux.HandleFunc("GET /api/v1/namespaces/{namespace}/configmaps/{name}", func(w http.ResponseWriter, r *http.Request) {
		number, _, _ := strings.Cut(r.PathValue("name"), "-")
		i, err := strconv.Atoi(number)
		if err != nil || i >= objects {
			others.ServeHTTP(w, r)
			return
		}
		answer(w, s.at(s.latest(i, int(s.head.Load()))))
	})
	return s, serve(t, mux, certificates)
}

func serve(t rig.T, handler http.Handler, certificates []tls.Certificate) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, Certificates: certificates}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ReadHeaderTimeout = rig.Patience
	server.StartTLS()
	t.Cleanup(func() {
		_ = server.Config.Close() // unlike the test server's, it waits for no client
		server.Close()
	})
	return server
}

// Change makes so many writes at once.
func (s *Stream) Change(n int) { s.head.Add(int64(n)) }

// Expire ends the open watches with 410, so that everyone relists.
func (s *Stream) Expire() { s.expiries.Add(1) }

func answer[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

func spell(version int) string { return strconv.Itoa(firstVersion + version) }

// latest is object i's version as of head.
func (s *Stream) latest(i, head int) int { return head - (head-1-i)%s.objects }

// at fills the name with random characters, so that nothing can be gained from what keys have in common.
func (s *Stream) at(version int) *metav1.PartialObjectMetadata {
	const nameLength, alphabet = 64, "abcdefghijklmnopqrstuvwxyz0123456789"
	i := (version - 1) % s.objects
	name := fmt.Appendf(make([]byte, 0, nameLength), "%d-", i)
	for random := rand.NewPCG(uint64(i), 0); len(name) < nameLength; {
		name = append(name, alphabet[random.Uint64()%uint64(len(alphabet))])
	}
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: fmt.Sprintf("tenant-%05d-staging", i%5000), Name: string(name),
		UID: types.UID(name[nameLength-36:]), ResourceVersion: spell(version),
	}}
}

func (s *Stream) collection(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	head := int(s.head.Load())
	switch {
	case query.Get("watch") == "true":
		s.watch(w, r)
	case query.Get("limit") == "1":
		answer(w, metav1.PartialObjectMetadataList{
			ListMeta: metav1.ListMeta{ResourceVersion: spell(head), Continue: "more", RemainingItemCount: new(int64(s.objects - 1))},
			Items:    []metav1.PartialObjectMetadata{*s.at(s.latest(0, head))},
		})
	default:
		http.Error(w, "the synthetic stream serves no paged list", http.StatusBadRequest)
	}
}

// eventWriter keeps a write error, which comes up at the next flush.
type eventWriter struct{ *bufio.Writer }

func (out eventWriter) send(kind string, object message) {
	event := marshal(&metav1.WatchEvent{Type: kind, Object: runtime.RawExtension{Raw: Envelope("meta.k8s.io/v1", "PartialObjectMetadata", object)}})
	_, _ = out.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...))
}

func (out eventWriter) bookmark(version int, annotations map[string]string) {
	out.send("BOOKMARK", &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: spell(version), Annotations: annotations}})
}

func (s *Stream) watch(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/vnd.kubernetes.protobuf;stream=watch")
	out := eventWriter{bufio.NewWriterSize(w, 32<<10)}
	defer func() { _ = out.Flush() }() // the client has gone
	expiries := s.expiries.Load()
	query := r.URL.Query()
	sent, _ := strconv.Atoi(query.Get("resourceVersion"))
	sent -= firstVersion
	if query.Get("sendInitialEvents") == "true" {
		sent = int(s.head.Load())
		for i := 0; i < s.objects && r.Context().Err() == nil; i++ {
			out.send("ADDED", s.at(s.latest(i, sent)))
		}
		out.bookmark(sent, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	}
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	// Like the real server, it sends a bookmark 2 s before the watch times out.
	end := time.Now().Add(time.Duration(seconds-2) * time.Second)
	for out.Flush() == nil && http.NewResponseController(w).Flush() == nil && r.Context().Err() == nil {
		if time.Now().After(end) {
			out.bookmark(sent, nil)
			return
		}
		if s.expiries.Load() != expiries {
			out.send("ERROR", &metav1.Status{Code: http.StatusGone})
			return
		}
		time.Sleep(10 * time.Millisecond)
		for head := int(s.head.Load()); sent >= s.objects && sent < head && r.UserAgent() != StalledAgent; {
			sent++
			out.send("MODIFIED", s.at(sent))
		}
	}
}

type message interface{ Marshal() ([]byte, error) }

func marshal(m message) []byte {
	encoded, err := m.Marshal()
	if err != nil {
		panic(err) // the generated code has no way to fail on these types
	}
	return encoded
}

// Envelope encodes an object as Kubernetes stores and sends it.
func Envelope(apiVersion, kind string, object message) []byte {
	return slices.Concat([]byte("k8s\x00"), marshal(&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: apiVersion, Kind: kind}, Raw: marshal(object)}))
}
