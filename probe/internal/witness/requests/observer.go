// Package requests tells listeners of every request that passes the tap. The request path only copies
// bytes; one goroutine does all the reading, and when it falls behind, requests pass unobserved.
package requests

import (
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

const (
	// maxOpen caps the requests that are under way or wait for the listeners.
	maxOpen = 4096
	// answerHead is what is copied of a list, and of an object in protobuf, whose metadata comes first.
	answerHead = 128 << 10
)

// Listener hears of requests, on one goroutine. Each Began is followed by one Finished.
type Listener interface {
	// Began is called soon after the request was sent. Until Finished, it may read only the fields
	// down to Request.Began.
	Began(*Request)
	// Finished is called once the answer has passed; for a watch or another stream, once it has begun.
	Finished(*Request)
}

// Observer passes requests on to its listeners.
type Observer struct {
	log      *slog.Logger
	panicLog rate.Sometimes
	buffers  buffers
	// notices has room for both notices of every open request, so sending never waits.
	notices chan notice
	open    atomic.Int64

	dropped     atomic.Uint64
	lastDropped atomic.Pointer[time.Time]
}

type notice struct {
	request  *Request
	finished bool
}

// NewObserver makes an observer, which needs Run.
func NewObserver(log *slog.Logger) *Observer {
	return &Observer{log: log, panicLog: rate.Sometimes{Interval: time.Minute}, notices: make(chan notice, 2*maxOpen)}
}

// Dropped counts the requests that the listeners did not hear of, and says when the last of them began.
func (o *Observer) Dropped() (count uint64, last time.Time) {
	if at := o.lastDropped.Load(); at != nil {
		last = *at
	}
	return o.dropped.Load(), last
}

func (o *Observer) drop() {
	o.lastDropped.Store(new(time.Now()))
	o.dropped.Add(1)
}

// Observe is a proxy.Observer.
func (o *Observer) Observe(x *proxy.Exchange) *proxy.Hooks {
	if o.open.Add(1) > maxOpen {
		o.open.Add(-1)
		o.drop()
		return nil
	}
	r := newRequest(x.Request, &o.buffers)
	o.notices <- notice{request: r}

	finished := false
	finish := func() {
		if !finished {
			finished = true
			o.notices <- notice{request: r, finished: true}
		}
	}
	return &proxy.Hooks{
		RequestBody: func(p []byte) {
			if !finished && r.IsWrite() {
				r.body.add(p)
			}
		},
		Response: func(status int, header http.Header) {
			r.noteResponse(status, header)
			if r.answer.limit == 0 {
				finish()
			}
		},
		ResponseBody: func(p []byte, _ proxy.Sent) {
			if !finished {
				r.answer.add(p)
			}
		},
		End: func(proxy.Ending) { finish() },
	}
}

func (r *Request) noteResponse(status int, header http.Header) {
	r.Answered = time.Now()
	r.answering.Store(true)
	r.Code = status
	r.AnswerType = header.Get("Content-Type")
	r.Warnings = slices.Clone(header["Warning"])
	r.gzipped = header.Get("Content-Encoding") == "gzip"
	r.answer.expected, _ = strconv.ParseInt(header.Get("Content-Length"), 10, 64) // 0 if there is none
	switch {
	case status >= http.StatusBadRequest:
		r.answer.limit = maxStatus
	case !r.WellFormed || r.isStream():
	case r.Verb == "list", r.Verb == "deletecollection", wire.EncodingOf(r.AnswerType) == wire.Protobuf:
		r.answer.limit = answerHead
	default:
		r.answer.limit = maxBody
	}
}

// Run calls the listeners until ctx ends.
func (o *Observer) Run(ctx context.Context, listeners ...Listener) {
	for {
		select {
		case <-ctx.Done():
			return
		case n := <-o.notices:
			o.pass(n, listeners)
		}
	}
}

func (o *Observer) pass(n notice, listeners []Listener) {
	if !n.finished {
		for _, l := range listeners {
			o.guard(l.Began, n.request)
		}
		return
	}
	o.guard((*Request).complete, n.request)
	for _, l := range listeners {
		o.guard(l.Finished, n.request)
	}
	n.request.release()
	o.open.Add(-1)
}

// guard keeps a fault in the analysis from ending the process that carries the subject's traffic.
func (o *Observer) guard(call func(*Request), r *Request) {
	defer func() {
		if recover() != nil {
			o.drop()
			// The panic's value is left out, since it could quote a body.
			o.panicLog.Do(func() {
				o.log.Error("A request could not be analysed; please report this", "stack", string(debug.Stack()))
			})
		}
	}()
	call(r)
}
