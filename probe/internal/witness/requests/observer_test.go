package requests

import (
	"bytes"
	"compress/gzip"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

const path = "/api/v1/namespaces/ns/secrets/a"

type onFinished func(*Request)

func (onFinished) Began(*Request)        {}
func (f onFinished) Finished(r *Request) { f(r) }

func newTestObserver() *Observer { return NewObserver(slog.New(slog.DiscardHandler)) }

// send plays a request up to the headers of its answer.
func send(o *Observer, method, target, body string, code int, header ...string) *proxy.Hooks {
	hooks := o.Observe(&proxy.Exchange{Request: httptest.NewRequest(method, target, nil)})
	if hooks == nil {
		return nil
	}
	for rest := body; rest != ""; rest = rest[min(len(rest), 32<<10):] {
		hooks.RequestBody([]byte(rest[:min(len(rest), 32<<10)]))
	}
	answer := http.Header{"Content-Type": {"application/json"}}
	for i := 0; i < len(header); i += 2 {
		answer.Set(header[i], header[i+1])
	}
	hooks.Response(code, answer)
	return hooks
}

// drain does what Run would have done by now.
func drain(o *Observer, l Listener) {
	for len(o.notices) > 0 {
		o.pass(<-o.notices, []Listener{l})
	}
}

func TestARefusedWriteArrivesWhole(t *testing.T) {
	o := newTestObserver()
	body := `{"dryRun":["All"],"preconditions":{"uid":"u"}}`
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, `{"kind":"Status","message":"no"}`)
	_ = zipper.Close()
	hooks := send(o, http.MethodDelete, path, body, http.StatusForbidden, "Content-Encoding", "gzip")
	hooks.ResponseBody(zipped.Bytes(), proxy.Sent{})
	hooks.End(proxy.ByServer)

	heard := 0
	drain(o, onFinished(func(r *Request) {
		heard++
		carried, err := r.Preconditions()
		if r.Verb != "delete" || r.Name != "a" || !r.DryRun || string(r.Body) != body || carried.UID != "u" || err != nil || r.Refusal.Message != "no" {
			t.Errorf("got %+v, %+v, %v", r, carried, err)
		}
	}))
	if heard != 1 {
		t.Errorf("heard of it %d times", heard)
	}
}

func TestAWatchIsFinishedOnceItHasBegun(t *testing.T) {
	o := newTestObserver()
	hooks := send(o, http.MethodGet, "/api/v1/secrets?watch=1", "", http.StatusOK)
	heard := 0
	count := onFinished(func(*Request) { heard++ })
	drain(o, count)
	early := heard
	hooks.ResponseBody([]byte("{}"), proxy.Sent{})
	hooks.End(proxy.ByClient)
	drain(o, count)
	if early != 1 || heard != 1 || o.buffers.held.Load() != 0 {
		t.Errorf("heard of it %d and then %d times, and hold %d bytes", early, heard, o.buffers.held.Load())
	}
}

func TestAListenerThatFallsBehindCostsBodiesAndThenRequests(t *testing.T) {
	o := newTestObserver()
	const large, extra = 20, 7
	for n := range maxOpen + extra {
		body := "{}"
		if n < large {
			body = strings.Repeat(" ", 1<<20)
		}
		if hooks := send(o, http.MethodPut, path, body, http.StatusOK); hooks != nil {
			hooks.End(proxy.ByServer)
		}
	}
	held := o.buffers.held.Load()
	heard, lost := 0, 0
	drain(o, onFinished(func(r *Request) {
		heard++
		if r.BodyLost {
			lost++
		}
		if r.BodyLost != (r.Body == nil) {
			t.Fatal("a part of a body passed for the whole")
		}
	}))
	if dropped, last := o.Dropped(); dropped != extra || last.IsZero() || heard != maxOpen || lost == 0 || held > maxHeld {
		t.Errorf("dropped %d, heard %d, lost %d bodies, held %d bytes", dropped, heard, lost, held)
	}
	if o.buffers.held.Load() != 0 || o.open.Load() != 0 {
		t.Error("not everything was released")
	}
}

func TestAPanicInAListenerIsCounted(t *testing.T) {
	o := newTestObserver()
	send(o, http.MethodGet, path, "", http.StatusOK).End(proxy.ByServer)
	drain(o, onFinished(func(*Request) { panic("a bug") }))
	if dropped, _ := o.Dropped(); dropped != 1 || o.open.Load() != 0 {
		t.Errorf("dropped %d, with %d open", dropped, o.open.Load())
	}
}
