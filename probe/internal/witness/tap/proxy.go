package tap

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func newProxy(transport http.RoundTripper, logger *slog.Logger) http.Handler {
	return &httputil.ReverseProxy{
		// ReverseProxy drops these, expecting to replace them. The tap changes nothing.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.In.Header[name]; ok {
					r.Out.Header[name] = values
				}
			}
		},
		Transport:  transport,
		BufferPool: copyBuffers{},
		ErrorLog:   sparseLog(logger),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadGateway)
			// A failed write means that the client has gone.
			_ = json.NewEncoder(w).Encode(failure(http.StatusBadGateway, metav1.StatusReasonServiceUnavailable,
				"the stalewatch tap could not reach the API server: "+err.Error()))
		},
	}
}

func failure(code int32, reason metav1.StatusReason, message string) *metav1.Status {
	return &metav1.Status{
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: message,
	}
}

// observingTransport forwards every request, and has the tracker follow lists and watches.
type observingTransport struct {
	running  context.Context
	upstream http.RoundTripper
	tracker  *tracker
}

func (t *observingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	req, ok := parseRequest(r)
	if !ok {
		return t.upstream.RoundTrip(r)
	}
	ctx, cancel := context.WithCancel(r.Context())
	c := newCall(req, &t.tracker.traffic.budget, cancel)
	if !t.tracker.follow(c) {
		cancel()
		return t.upstream.RoundTrip(r)
	}
	resp, err := t.upstream.RoundTrip(r.WithContext(ctx))
	if err != nil {
		c.answer(reply{})
		c.end(endingOf(r.Context()))
		return nil, err
	}
	answer := replyOf(resp)
	if !answer.accepted() {
		c.answer(answer)
		c.finish(byServer)
		return resp, nil
	}
	b := &body{source: resp.Body, call: c, client: r.Context(), left: resp.ContentLength}
	if req.watch {
		if t.tracker.traffic.takeDoom(req) {
			// Nothing has been forwarded yet, so the 410 can go out uncompressed.
			resp.Header.Del("Content-Encoding")
			answer.gzip = false
			c.expire()
		}
		context.AfterFunc(ctx, func() { b.source.Close() })
		unhook := context.AfterFunc(t.running, func() { c.end(byServer) })
		context.AfterFunc(ctx, func() { unhook() })
	}
	c.answer(answer)
	resp.Body = b
	if conn, ok := b.source.(io.ReadWriteCloser); ok && answer.websocket {
		resp.Body = &socketBody{body: b, conn: conn}
	}
	return resp, nil
}

// chunkSize is what the proxy reads at a time.
const chunkSize = 32 << 10

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

type copyBuffers struct{}

func (copyBuffers) Get() []byte { return chunks.Get().(*[chunkSize]byte)[:] }

func (copyBuffers) Put(b []byte) {
	if cap(b) == chunkSize {
		chunks.Put((*[chunkSize]byte)(b[:chunkSize]))
	}
}

// sparseLog reports net/http's complaints, such as a client that does not trust ca.crt, without
// letting a client flood the log.
func sparseLog(logger *slog.Logger) *log.Logger {
	return log.New(&sparseWriter{logger, rate.Sometimes{First: 3, Interval: time.Minute}}, "", 0)
}

type sparseWriter struct {
	logger *slog.Logger
	limit  rate.Sometimes
}

func (w *sparseWriter) Write(line []byte) (int, error) {
	w.limit.Do(func() {
		w.logger.Warn("A connection through the tap failed", "err", strings.TrimSpace(string(line)))
	})
	return len(line), nil
}
