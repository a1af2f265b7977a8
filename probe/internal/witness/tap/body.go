package tap

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// body passes a reply on. The proxy reads again only after it has written what it read before, so
// each chunk is queued for the observer at the next Read: forward first, parse afterwards.
type body struct {
	source io.ReadCloser
	call   *call
	client context.Context
	left   int64 // of a Content-Length; negative without one
	hungUp atomic.Bool

	unforwarded []byte
	err         error // held back until the chunk that came with it is forwarded

	conclude sync.Once
	farewell []byte
}

func (b *body) Read(p []byte) (int, error) {
	if b.unforwarded != nil {
		b.call.queue.push(b.unforwarded, time.Now())
		b.unforwarded = nil
	}
	if b.err == nil && !b.call.expired.Load() {
		var n int
		n, b.err = b.source.Read(p)
		if b.left -= int64(n); b.err != nil || b.left == 0 {
			b.call.received.Store(true)
		}
		if n > 0 || b.err == nil {
			b.unforwarded = b.call.queue.clone(p[:n])
			return n, nil
		}
	}
	b.conclude.Do(b.finish)
	if len(b.farewell) == 0 {
		return 0, b.err
	}
	n := copy(p, b.farewell)
	b.farewell = b.farewell[n:]
	return n, nil
}

func (b *body) finish() {
	c := b.call
	switch {
	case b.hungUp.Load():
		c.finish(byClient)
	case errors.Is(b.err, io.EOF), c.expired.Load():
		c.finish(byServer)
	default:
		c.finish(endingOf(b.client))
	}
	switch {
	case c.expired.Load():
		b.farewell, b.err = farewell(c), io.EOF
	case c.watch && c.multiplexed:
		// A client that loses its connection resumes its watch, but one whose stream is reset relists.
		b.err = io.EOF
	}
}

// Close before the end of the reply means that the proxy could not write to the client.
func (b *body) Close() error {
	b.call.end(byClient)
	return b.source.Close()
}

// socketBody is the body of a WebSocket watch, to which the client can write too.
type socketBody struct {
	*body
	conn io.Writer
}

func (s *socketBody) Read(p []byte) (int, error) {
	n, err := s.body.Read(p)
	const closeFrameSize = 4 // with a status and no reason, as the API server sends it
	if n >= closeFrameSize && p[n-closeFrameSize] == finalFrame|opClose && p[n-closeFrameSize+1] == 2 && !s.hungUp.Load() {
		s.call.dismissed.Store(true)
	}
	return n, err
}

func (s *socketBody) Write(p []byte) (int, error) {
	if len(p) > 0 && p[0] == finalFrame|opClose {
		s.hungUp.Store(true)
	}
	return s.conn.Write(p)
}

// CloseWrite is how the proxy says that the client closed its end.
func (s *socketBody) CloseWrite() error {
	s.hungUp.Store(true)
	s.call.cancel()
	return nil
}
