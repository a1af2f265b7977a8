package fault

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// heldFrames bounds a stalled watch's backlog; beyond it the API server feels the back pressure.
const heldFrames = 1 << 14

type frame struct {
	bytes []byte
	due   time.Time
	err   error // the stream's end, which a stall holds back too
}

// watchBody is the response body that the client gets. Writes matter only for a WebSocket.
type watchBody struct {
	*io.PipeReader
	io.Writer
}

func (p *Proxy) interceptWatch(resp *http.Response) error {
	ctx := resp.Request.Context()
	x := ctx.Value(exchangeKey{}).(*exchange)
	if x.Verb != "watch" || resp.StatusCode > http.StatusOK {
		return nil
	}
	var framing codec = opaque{}
	switch contentType := resp.Header.Get("Content-Type"); {
	case resp.StatusCode == http.StatusSwitchingProtocols:
	case strings.Contains(contentType, "json"):
		framing = jsonCodec{}
	case strings.Contains(contentType, "protobuf"):
		framing = protobufCodec{}
	}
	upstream, frames := resp.Body, make(chan frame, heldFrames)
	reader, writer := io.Pipe()
	toServer, _ := upstream.(io.Writer)
	resp.Body = watchBody{reader, toServer}
	context.AfterFunc(ctx, func() { upstream.Close() })
	go p.receive(ctx, x, framing, upstream, frames)
	go func() { writer.CloseWithError(p.deliver(ctx, x, framing, frames, writer)) }()
	return nil
}

// receive reads frames as fast as they come, so that a delay does not add up.
func (p *Proxy) receive(ctx context.Context, x *exchange, framing codec, upstream io.Reader, frames chan<- frame) {
	next := framing.split(upstream)
	listing := x.URL.Query().Get("sendInitialEvents") == "true"
	for {
		content, err := next()
		effect, _ := p.effectOn(x)
		due := time.Now().Add(effect.delay)
		if listing {
			listing = !bytes.Contains(content, []byte(metav1.InitialEventsAnnotationKey))
		} else {
			due = due.Add(effect.lag)
		}
		if err == nil && len(effect.drop) > 0 {
			event, ok := framing.event(content)
			if ok && slices.ContainsFunc(effect.drop, func(lose func(Event) bool) bool { return lose(event) }) {
				continue
			}
		}
		select {
		case frames <- frame{bytes: content, due: due, err: err}:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func (p *Proxy) deliver(ctx context.Context, x *exchange, framing codec, frames <-chan frame, client io.Writer) error {
	var head *frame
	var notBefore time.Time
	for {
		// At most one of these three is set: what the head of the queue waits for.
		var (
			arrived  <-chan frame
			due      <-chan time.Time
			released <-chan struct{}
		)
		switch effect, changed := p.effectOn(x); {
		case len(x.end) > 0: // held frames must not slip out if the stall is lifted just after
		case head == nil:
			arrived = frames
		case effect.stall:
			released = changed
		case time.Now().Before(head.due):
			due = time.After(time.Until(head.due))
		case head.err != nil:
			return head.err
		default:
			if _, err := client.Write(head.bytes); err != nil {
				return err
			}
			head = nil
			notBefore = time.Now().Add(effect.gap)
			continue
		}
		select {
		case f := <-arrived:
			head = &f
			if head.due.Before(notBefore) {
				head.due = notBefore
			}
		case <-due:
		case <-released:
		case status := <-x.end:
			if status == 0 {
				return io.EOF
			}
			_, err := client.Write(framing.failure(status))
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
