package crd

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

const crdPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

var widgets = view.Resource{Group: "example.com", Name: "widgets"}

// server plays an API server with one CRD, in memory and on synctest's clock.
type server struct {
	sync.Mutex
	maximums  []int  // of each resource version, from 1; 0 is deleted
	forbidden string // verbs on CRDs
	down      bool
	stalled   time.Time // watches opened before then deliver nothing and never end
	hidden    bool      // discovery is still filling in
	indexed   int       // if set, the OpenAPI index stays at the document with this maximum
	pods      string
	requests  int
}

func (s *server) set(change func()) {
	s.Lock()
	change()
	s.Unlock()
}

func (s *server) write(maximum int) { s.set(func() { s.maximums = append(s.maximums, maximum) }) }

func (s *server) count() (requests int) {
	s.set(func() { requests, s.requests = s.requests, 0 })
	return requests
}

func (s *server) crd(version int) string {
	return fmt.Sprintf(`{"metadata":{"name":"widgets.example.com","uid":"u","resourceVersion":"%d"},"spec":{"group":"example.com","scope":"Namespaced",
"names":{"plural":"widgets","kind":"Widget"},"versions":[{"name":"v1","served":true,"storage":true,
"schema":{"openAPIV3Schema":{"maximum":%d}}}]}}`, version, s.maximums[version-1])
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.Lock()
	defer s.Unlock()
	s.requests++
	code, text := s.answer(r)
	body := io.NopCloser(strings.NewReader(text))
	if code == http.StatusOK && r.URL.Query().Has("watch") {
		reader, writer := io.Pipe()
		body = reader
		go func() { _ = writer.CloseWithError(s.stream(r, writer)) }()
	}
	header := http.Header{"Content-Type": {"application/json"}}
	if s.indexed != 0 {
		header.Set("Etag", fmt.Sprintf(`"%d"`, s.maximums[len(s.maximums)-1]))
	}
	return &http.Response{StatusCode: code, Header: header, Body: body, Request: r}, nil
}

func (s *server) answer(r *http.Request) (int, string) {
	version := len(s.maximums)
	maximum, query := s.maximums[version-1], r.URL.Query()
	exists := maximum != 0 && !strings.Contains(r.URL.RawQuery, "k8s.io")
	verb := "get"
	if query.Has("watch") {
		verb = "watch"
	} else if query.Has("fieldSelector") {
		verb = "list"
	}
	switch path := r.URL.Path; {
	case s.down:
		return http.StatusServiceUnavailable, ""
	case strings.HasPrefix(path, crdPath) && strings.Contains(s.forbidden, verb):
		return http.StatusForbidden, ""
	case path == crdPath && exists:
		return http.StatusOK, fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"},"items":[%s]}`, version, s.crd(version))
	case path == crdPath:
		return http.StatusOK, fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"},"items":[]}`, version)
	case path == crdPath+"/widgets.example.com" && exists:
		return http.StatusOK, s.crd(version)
	case path == "/apis/example.com", path == "/apis/networking.k8s.io":
		return http.StatusOK, `{"versions":[{"version":"v1"}]}`
	case path == "/apis/example.com/v1" && exists && !s.hidden:
		return http.StatusOK, `{"resources":[{"name":"widgets","kind":"Widget","namespaced":true,"verbs":["patch","create"]}]}`
	case path == "/apis/networking.k8s.io/v1":
		return http.StatusOK, `{"resources":[{"name":"ingresses","verbs":["create","patch"]}]}`
	case path == "/openapi/v3":
		return http.StatusOK, fmt.Sprintf(`{"paths":{"apis/example.com/v1":{"serverRelativeURL":"?hash=%d"}}}`, cmp.Or(s.indexed, version))
	case path == "/openapi/v3/apis/example.com/v1":
		return http.StatusOK, fmt.Sprintf(`{"info":{"title":"Kubernetes CRD Swagger"},"components":{"schemas":{"w":{"maximum":%d,
"x-kubernetes-group-version-kind":[{"group":"example.com","version":"v1","kind":"Widget"}]}}}}`, maximum)
	case strings.Contains(path, "/pods") && s.pods != "":
		return http.StatusOK, s.pods
	default:
		return http.StatusNotFound, ""
	}
}

func (s *server) stream(r *http.Request, w io.Writer) error {
	sent, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds"))
	opened := time.Now()
	var events string
	if r.URL.Query().Has("sendInitialEvents") {
		s.set(func() {
			sent = len(s.maximums)
			if s.maximums[sent-1] != 0 {
				events = `{"type":"ADDED","object":` + s.crd(sent) + `}`
			}
		})
		events += fmt.Sprintf(`{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%d","annotations":{"k8s.io/initial-events-end":"true"}}}}`, sent)
	}
	for end := opened.Add(time.Duration(seconds) * time.Second); r.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
		var down, stalled bool
		s.set(func() {
			for down, stalled = s.down, opened.Before(s.stalled); !down && !stalled && sent < len(s.maximums); sent++ {
				kind := map[int]string{0: "DELETED"}[s.maximums[sent]]
				events += fmt.Sprintf(`{"type":%q,"object":%s}`, cmp.Or(kind, "MODIFIED"), s.crd(sent+1))
			}
		})
		if down {
			return io.ErrUnexpectedEOF
		}
		if _, err := io.Copy(w, strings.NewReader(events)); err != nil || (!stalled && time.Now().After(end)) {
			return err
		}
		events = ""
	}
	return r.Context().Err()
}

// bench is a follower with one subject, which started a minute before it.
type bench struct {
	*testing.T
	*server
	view.Observers
	follower *Follower
	subject  *Subject
	facts    Facts
	events   chan view.Event
}

func (b *bench) Event(e view.Event) { b.events <- e }

// onBench runs a test in a bubble, which also fails it if a goroutine is left over.
func onBench(t *testing.T, forbidden string, test func(*bench)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &bench{
			T: t, server: &server{maximums: []int{10}, forbidden: forbidden},
			facts: Facts{Started: time.Now().Add(-time.Minute)}, events: make(chan view.Event, 100),
		}
		client, err := kube.New(&rest.Config{
			Host: "http://127.0.0.1:1", WrapTransport: func(http.RoundTripper) http.RoundTripper { return b.server },
		})
		if err != nil {
			t.Fatal(err)
		}
		log := slog.New(slog.DiscardHandler)
		b.follower = NewFollower(client, shadow.NewPool(client, log, pace.NewWaker()), log)
		defer time.Sleep(time.Second) // for the server's streams
		defer b.follower.Close()
		b.subject = b.open(spec.Subject{Name: "a"})
		test(b)
	})
}

func (b *bench) open(subject spec.Subject) *Subject {
	b.Helper()
	s := b.follower.Subject(subject.Name, b)
	if err := s.Configure(subject); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(s.Close)
	return s
}

// after lets time pass with the judge ticking, and returns the state then.
func (b *bench) after(d time.Duration) *view.Definition {
	for end := time.Now().Add(d); ; time.Sleep(500 * time.Millisecond) {
		synctest.Wait()
		if state := b.subject.State(widgets, b.facts, time.Now()); !time.Now().Before(end) {
			return state
		}
	}
}

// expect is after, and checks the state: "none", "drift" or "unknown", with " down" if it is not up.
func (b *bench) expect(d time.Duration, want string) *view.Definition {
	b.Helper()
	state, got := b.after(d), "none"
	switch {
	case state == nil:
		b.Fatalf("no definition, want %q", want)
	case !state.DriftKnown:
		got = "unknown"
	case state.Drift > 0:
		got = "drift"
	}
	if !state.Up {
		got += " down"
	}
	if got != want {
		b.Fatalf("got %q, want %q: %+v", got, want, state)
	}
	return state
}
