package proxy

import (
	"cmp"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// Observer is told of each request before it is forwarded. It returns nil if it wants to hear no more.
type Observer func(*Exchange) *Hooks

// Hooks hear how one exchange goes on. Any may be nil. They run in the request path, one at a time,
// so they must not wait, and they must copy the bytes that they want to keep. After a hook panics,
// only End is called, with ByPanic.
type Hooks struct {
	// RequestBody gets each piece of the request's body.
	RequestBody func(p []byte)
	// Response gets the final status and headers, before the client does.
	Response func(status int, header http.Header)
	// Received says that the server has sent everything, before the client gets the last of it.
	Received func()
	// ResponseBody gets each piece of the body, still compressed, after it was written to the client.
	// After an upgrade it gets what the server sends.
	ResponseBody func(p []byte, sent Sent)
	// End is called once, last, also if there was no response.
	End func(by Ending)
}

// Sent says when a piece of a response was handed to the client's socket, and how far it reaches.
type Sent struct {
	At time.Time
	// Socket is the connection's Written just after the piece.
	Socket int64
	// Body is the length of the body up to the piece's end.
	Body int64
}

// Ending says who ended an exchange.
type Ending int

// The endings.
const (
	ByServer Ending = iota // or by Interrupt
	ByNetwork
	ByClient
	ByPanic // the exchange goes on, unheard by the hooks that panicked
)

// Exchange is one request and its response.
type Exchange struct {
	// Request has the method, URL, headers and protocol version, and no body. It must not be changed.
	// Once the observers have been told of it, only the method and the URL are sure to be left.
	Request *http.Request
	// Conn is the client's connection. It is nil in tests that have none.
	Conn *Conn

	acknowledged atomic.Int64
	resumeAt     atomic.Pointer[time.Time]
	last         atomic.Pointer[func() []byte]
	interrupt    func()
	log          *slog.Logger

	mu    sync.Mutex
	hooks []*Hooks
	sent  int64
	// writing is true from beginWrite to responseBody, and lateEnd is an end that came meanwhile.
	writing bool
	lateEnd *Ending
}

// Acknowledged is how much of the body an HTTP/2 client has sent window updates for.
// Go's client does so as the program reads, in steps of 4 KiB; others wait for half their window, or
// grant more than they have read. It stays 0 for HTTP/1.
func (x *Exchange) Acknowledged() int64 { return x.acknowledged.Load() }

// Interrupt ends a response that has begun, as if the server had. Once the hooks have heard End,
// last is asked for bytes to append to the body; it may wait. Interrupt itself does not wait, and
// may be called from a hook.
func (x *Exchange) Interrupt(last func() []byte) {
	if x.last.CompareAndSwap(nil, &last) {
		x.interrupt()
	}
}

// Slow puts the rest of the response off by a further d, and holds up no other exchange. It does not wait,
// and is for the ResponseBody hook. An HTTP/2 server can still send what the stream's window allows.
func (x *Exchange) Slow(d time.Duration) {
	from := time.Now()
	if until := x.slowedUntil(); until.After(from) {
		from = until
	}
	x.resumeAt.Store(new(from.Add(d)))
}

// slowedUntil is zero for an exchange that was never slowed.
func (x *Exchange) slowedUntil() time.Time {
	if until := x.resumeAt.Load(); until != nil {
		return *until
	}
	return time.Time{}
}

func (x *Exchange) interrupted() bool { return x.last.Load() != nil }

func (x *Exchange) lastBytes() []byte { return (*x.last.Load())() }

func (x *Exchange) begin(observers []Observer) {
	for _, observe := range observers {
		x.guard(func() {
			if hooks := observe(x); hooks != nil {
				x.hooks = append(x.hooks, hooks)
			}
		})
	}
}

// guard keeps a panic in an observer from ending the process.
func (x *Exchange) guard(f func()) (ok bool) {
	defer recoverAndLog(x.log, func() {})
	f()
	return true
}

// recoverAndLog must be deferred. It calls then after a panic.
func recoverAndLog(log *slog.Logger, then func()) {
	if value := recover(); value != nil {
		log.Error("Recovered from a panic in the tap; please report it", "panic", value, "stack", string(debug.Stack()))
		then()
	}
}

func (x *Exchange) tell(call func(*Hooks)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for i, hooks := range x.hooks {
		if hooks != nil && !x.guard(func() { call(hooks) }) {
			x.hooks[i] = nil
			x.tellEnd(hooks, ByPanic)
		}
	}
}

func (x *Exchange) tellEnd(hooks *Hooks, by Ending) {
	if hooks != nil && hooks.End != nil {
		x.guard(func() { hooks.End(by) })
	}
}

func (x *Exchange) requestBody(p []byte) {
	x.tell(func(h *Hooks) {
		if h.RequestBody != nil {
			h.RequestBody(p)
		}
	})
}

func (x *Exchange) response(status int, header http.Header) {
	x.tell(func(h *Hooks) {
		if h.Response != nil {
			h.Response(status, header)
		}
	})
}

func (x *Exchange) received() {
	x.tell(func(h *Hooks) {
		if h.Received != nil {
			h.Received()
		}
	})
}

// beginWrite holds back End until responseBody. A client that has what it wants can hang up so
// quickly that the hooks would otherwise never hear the last piece that it got.
func (x *Exchange) beginWrite() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.writing = true
}

// responseBody is called by one goroutine at a time.
func (x *Exchange) responseBody(p []byte) {
	x.sent += int64(len(p))
	sent := Sent{At: time.Now(), Body: x.sent}
	if x.Conn != nil {
		sent.Socket = x.Conn.Written()
	}
	x.tell(func(h *Hooks) {
		if h.ResponseBody != nil && len(p) > 0 {
			h.ResponseBody(p, sent)
		}
	})
	x.mu.Lock()
	x.writing = false
	lateEnd := x.lateEnd
	x.mu.Unlock()
	if lateEnd != nil {
		x.end(*lateEnd)
	}
}

// end does nothing the second time.
func (x *Exchange) end(by Ending) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.writing {
		x.lateEnd = cmp.Or(x.lateEnd, &by)
		return
	}
	for _, hooks := range x.hooks {
		x.tellEnd(hooks, by)
	}
	x.hooks = nil
}
