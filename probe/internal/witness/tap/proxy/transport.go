package proxy

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"
)

// Transport lets observers hear the responses that next gives, as the relay would tell of them. With it,
// the tests of an observer need no connections.
func Transport(next http.RoundTripper, log *slog.Logger, observers ...Observer) http.RoundTripper {
	return &observedTransport{next, log, observers}
}

type observedTransport struct {
	next      http.RoundTripper
	log       *slog.Logger
	observers []Observer
}

func (t *observedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(r.Context())
	x := &Exchange{Request: r, log: t.log, interrupt: cancel}
	x.begin(t.observers)
	resp, err := t.next.RoundTrip(r.WithContext(ctx))
	if err != nil {
		x.end(endingOf(r.Context()))
		cancel()
		return nil, err
	}
	x.response(resp.StatusCode, resp.Header)
	resp.Body = &observedBody{source: resp.Body, exchange: x, client: r.Context(), cancel: cancel, left: resp.ContentLength}
	return resp, nil
}

func endingOf(client context.Context) Ending {
	if client.Err() != nil {
		return ByClient
	}
	return ByNetwork
}

// observedBody gives the hooks each piece at the next Read, by when the client has it.
type observedBody struct {
	source   io.ReadCloser
	exchange *Exchange
	client   context.Context
	cancel   context.CancelFunc
	left     int64 // of a Content-Length; negative without one

	unheard []byte // a copy of the last piece, since the buffer is the caller's
	err     error  // held back until the piece that came with it is forwarded
	ended   bool
	last    []byte
}

func (b *observedBody) Read(p []byte) (int, error) {
	if len(b.unheard) > 0 {
		b.exchange.responseBody(b.unheard)
		b.unheard = b.unheard[:0]
		time.Sleep(time.Until(b.exchange.slowedUntil()))
	}
	if b.err == nil && !b.exchange.interrupted() {
		var n int
		n, b.err = b.source.Read(p)
		b.left -= int64(n)
		if b.err != nil || b.left == 0 {
			b.exchange.received()
		}
		if errors.Is(b.err, io.EOF) && b.client.Err() != nil {
			// The client left first, and the server answered that by ending the body in good order.
			b.err = b.client.Err()
		}
		if n > 0 || b.err == nil {
			b.unheard = append(b.unheard, p[:n]...)
			return n, nil
		}
	}
	if !b.ended {
		b.ended = true
		b.finish()
	}
	if len(b.last) == 0 {
		return 0, b.err
	}
	n := copy(p, b.last)
	b.last = b.last[n:]
	return n, nil
}

func (b *observedBody) finish() {
	x := b.exchange
	switch {
	case x.interrupted():
		x.end(ByServer)
		b.last = x.lastBytes()
		b.err = io.EOF
	case errors.Is(b.err, io.EOF):
		x.end(ByServer)
	default:
		x.end(endingOf(b.client))
	}
}

func (b *observedBody) Close() error {
	b.exchange.end(ByClient)
	defer b.cancel()
	return b.source.Close()
}
