package shadow

import (
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// write is one change in storage.
type write struct {
	name    string
	version int
	deleted bool
	lost    bool // the watch cache never got it
	padding int
}

func (w write) String() string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"uid":"u","resourceVersion":"%d"}%s}`, w.name, w.version, strings.Repeat(" ", w.padding))
}

// server plays an API server with a watch cache, in memory and on synctest's clock.
type server struct {
	sync.Mutex
	writes   []write
	revision int

	down         bool      // connections are refused
	refuse       int       // every request gets this status
	forbidGet    bool      // only lists and watches are allowed
	deafBefore   time.Time // watches opened before then deliver nothing and never end
	starting     bool      // /readyz fails
	noStreaming  bool
	lazyCache    bool // the cache's version is that of its last event
	stuckAt      int  // the cache takes nothing after this version, if set
	listDuration time.Duration

	requests        map[string]int // by kind: get, watch, list, check, replay
	listing, atOnce int
}

func (s *server) set(change func()) {
	s.Lock()
	defer s.Unlock()
	change()
}

func (s *server) write(w write) {
	s.set(func() {
		s.revision++
		w.version = s.revision
		s.writes = append(s.writes, w)
	})
}

func (s *server) put(names ...string) {
	for _, name := range names {
		s.write(write{name: name})
	}
}

// restore takes storage back to a revision.
func (s *server) restore(revision int) {
	s.set(func() {
		s.revision = revision
		s.writes = slices.DeleteFunc(s.writes, func(w write) bool { return w.version > revision })
	})
}

// count returns the requests since the last call.
func (s *server) count() (requests map[string]int) {
	s.set(func() { requests, s.requests = s.requests, map[string]int{} })
	return requests
}

func (s *server) objects(cached bool) map[string]write {
	objects := map[string]write{}
	for _, w := range s.writes {
		switch {
		case cached && w.lost:
		case w.deleted:
			delete(objects, w.name)
		default:
			objects[w.name] = w
		}
	}
	return objects
}

func kindOf(r *http.Request) string {
	query := r.URL.Query()
	limit, _ := strconv.Atoi(query.Get("limit"))
	switch verb := kube.ParseRequest(r.Method, r.URL).Verb; {
	case query.Has("sendInitialEvents"), limit >= 500:
		return "list"
	case query.Get("timeoutSeconds") == "3":
		return "replay"
	case limit > 0:
		return "check"
	case verb == "list":
		return "get"
	default:
		return verb
	}
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.delay(kindOf(r))
	s.Lock()
	defer s.Unlock()
	if s.down {
		return nil, syscall.ECONNREFUSED
	}
	s.requests[kindOf(r)]++
	code, text := s.answer(r)
	header := http.Header{"Content-Type": {"application/json"}}
	if code == http.StatusTooManyRequests {
		header.Set("Retry-After", "8")
	}
	body := io.NopCloser(strings.NewReader(text))
	if code == http.StatusOK && r.URL.Query().Has("watch") {
		reader, writer := io.Pipe()
		body = reader
		from, err := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
		if err != nil {
			from = s.revision
		}
		go func() { _ = writer.CloseWithError(s.stream(r, writer, text, from)) }()
	}
	return &http.Response{StatusCode: code, Header: header, Body: body, Request: r}, nil
}

func (s *server) delay(kind string) {
	var d time.Duration
	s.set(func() {
		if kind == "check" && s.stuckAt > 0 {
			d = cacheTimeout
		}
		if kind == "list" {
			d = s.listDuration
			s.listing++
			s.atOnce = max(s.atOnce, s.listing)
		}
	})
	time.Sleep(d)
	if kind == "list" {
		s.set(func() { s.listing-- })
	}
}

func (s *server) answer(r *http.Request) (int, string) {
	info, query := kube.ParseRequest(r.Method, r.URL), r.URL.Query()
	var items []string
	cached := s.objects(true)
	for _, name := range slices.Sorted(maps.Keys(cached)) {
		if info.Name == "" || info.Name == name {
			items = append(items, cached[name].String())
		}
	}
	switch {
	case r.URL.Path == "/readyz" && s.starting:
		return http.StatusInternalServerError, ""
	case s.refuse != 0:
		return s.refuse, ""
	case info.Verb == "get" && s.forbidGet:
		return http.StatusForbidden, ""
	case info.Verb == "get":
		if w, ok := s.objects(false)[info.Name]; ok {
			return http.StatusOK, w.String()
		}
		return http.StatusNotFound, ""
	case info.Verb == "list":
		var more string
		if limit, err := strconv.Atoi(query.Get("limit")); err == nil && limit < len(items) {
			items, more = items[:limit], "more"
		}
		return http.StatusOK, fmt.Sprintf(`{"metadata":{"resourceVersion":"%d","continue":%q},"items":[%s]}`, s.revision, more, strings.Join(items, ","))
	case !query.Has("sendInitialEvents"):
		return http.StatusOK, ""
	case s.noStreaming:
		return http.StatusUnprocessableEntity, ""
	}
	var events strings.Builder
	for _, item := range items {
		events.WriteString(`{"type":"ADDED","object":` + item + `}`)
	}
	return http.StatusOK, events.String() + bookmark(s.revision, `"k8s.io/initial-events-end":"true"`)
}

func bookmark(version int, annotation string) string {
	return fmt.Sprintf(`{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%d","annotations":{%s}}}}`, version, annotation)
}

// since returns the events after a version, and the version that the cache has reached.
func (s *server) since(version int) (events string, reached int) {
	reached = s.revision
	if s.lazyCache {
		reached = s.writes[len(s.writes)-1].version
	}
	if s.stuckAt > 0 {
		reached = s.stuckAt
	}
	for _, w := range s.writes {
		if w.version > version && w.version <= reached && !w.lost {
			events += fmt.Sprintf(`{"type":%q,"object":%s}`, map[bool]string{true: "DELETED", false: "MODIFIED"}[w.deleted], w)
		}
	}
	return events, max(reached, version)
}

func (s *server) stream(r *http.Request, w io.Writer, initial string, sent int) error {
	seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds"))
	opened := time.Now()
	left := func() time.Duration { return time.Duration(seconds)*time.Second - time.Since(opened) }
	if _, err := io.Copy(w, strings.NewReader(initial)); err != nil {
		return err
	}
	for ; r.Context().Err() == nil; time.Sleep(250 * time.Millisecond) {
		s.Lock()
		events, reached := s.since(sent)
		down, deaf := s.down || s.refuse != 0, opened.Before(s.deafBefore)
		s.Unlock()
		switch {
		case down:
			return io.ErrUnexpectedEOF
		case deaf:
			continue
		case left() <= 0:
			return nil
		case left() == 2*time.Second:
			events += bookmark(reached, "")
		}
		sent = reached
		if _, err := io.Copy(w, strings.NewReader(events)); err != nil {
			return err
		}
	}
	return r.Context().Err()
}

// bench is a pool on a server whose revision also moves with other resources.
type bench struct {
	*testing.T
	*server
	pool *Pool
}

// onBench runs a test in a bubble, which also fails it if a goroutine is left over.
func onBench(t *testing.T, test func(*bench)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &bench{T: t, server: &server{revision: 1, requests: map[string]int{}}}
		client, err := kube.New(&rest.Config{
			Host: "http://127.0.0.1:1", WrapTransport: func(http.RoundTripper) http.RoundTripper { return b.server },
		})
		if err != nil {
			t.Fatal(err)
		}
		b.pool = NewPool(client, slog.New(slog.DiscardHandler), pace.NewWaker())
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for the server's streams
		test(b)
	})
}

// start returns a shadow that has listed.
func (b *bench) start(need Need) *Handle {
	b.Helper()
	h := b.pool.Acquire(kube.Scope{Version: "v1", Resource: "things"}, need)
	b.Cleanup(h.Release)
	b.pass(2 * time.Second)
	b.expectCurrent(h)
	b.count()
	return h
}

// pass lets time go by, with a write to some other resource every second.
func (b *bench) pass(d time.Duration) {
	for range d / time.Second {
		b.set(func() { b.revision++ })
		time.Sleep(time.Second)
	}
	synctest.Wait()
}

func state(h *Handle) (up bool, relists, repairs uint64) {
	s, _ := h.State(time.Now())
	return s.Up, s.Relists, s.Repairs
}

func isUp(h *Handle) bool {
	up, _, _ := state(h)
	return up
}

// matches reports whether the reference equals storage.
func (b *bench) matches(h *Handle) bool {
	want, got := map[string]string{}, map[string]string{}
	b.set(func() {
		for name, w := range b.objects(false) {
			want[name] = strconv.Itoa(w.version)
		}
	})
	h.Do(func() {
		for key := range h.ref.Objects().All() {
			got[key] = h.ref.Objects().Get(key).Version
		}
	})
	return maps.Equal(got, want)
}

func (b *bench) expectCurrent(h *Handle) {
	b.Helper()
	if !isUp(h) || !b.matches(h) {
		b.Fatalf("the reference equals storage: %v; trust: %+v", b.matches(h), h.Trust())
	}
}

// recorder is a follower and an inspector.
type recorder struct {
	changes []ledger.Change
	objects map[string]string
}

func (r *recorder) Changed(c ledger.Change)             { r.changes = append(r.changes, c) }
func (r *recorder) Listed(*ledger.Reference, time.Time) {}
func (r *recorder) BeginList()                          { r.objects = map[string]string{} }
func (r *recorder) EndList()                            {}

func (r *recorder) Inspect(key string, object []byte, _ ledger.Stamp) {
	r.objects[key] = string(object)
}
