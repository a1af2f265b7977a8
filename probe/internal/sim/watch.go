package sim

import (
	"context"
	"io"
	"net/http"
	"slices"
	"time"
)

const (
	bookmarkInterval = time.Minute
	// lastBookmarkMargin is how long before a watch's timeout the server sends a bookmark.
	lastBookmarkMargin = 2 * time.Second
)

// watch is an open watch at the server. Its fields are under the world's lock.
type watch struct {
	request
	conn    *conn
	latency time.Duration
	wake    chan struct{}
	// position is the version up to which changes have been dealt with.
	position     int
	ends         time.Time
	nextBookmark time.Time

	// These are set by faults. A stalled watch sends nothing, and does not time out.
	stalled bool
	// ending makes it end, with an error event if endCode is set.
	ending  bool
	endCode int
}

func (x *watch) notify() {
	select {
	case x.wake <- struct{}{}:
	default:
	}
}

// end ends the watch in good order, with an error event unless code is 0.
func (x *watch) end(code int) {
	x.ending = true
	x.endCode = code
}

func (s *apiServer) serveWatch(w http.ResponseWriter, r *http.Request, req request, latency time.Duration) {
	x := &watch{request: req, conn: r.Context().Value(connKey{}).(*conn), latency: latency, wake: make(chan struct{}, 1)}
	ctx, send, finish := openStream(w, r, req.encoding)
	defer finish()

	s.mu.Lock()
	events := s.beginWatch(x)
	s.watches = append(s.watches, x)
	s.mu.Unlock()
	defer s.locked(func() {
		s.watches = slices.DeleteFunc(s.watches, func(other *watch) bool { return other == x })
	})
	send(events)

	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-x.wake:
		case <-timer.C:
		}
		s.mu.Lock()
		events, next := s.advance(x)
		s.mu.Unlock()
		if len(events) > 0 {
			send(events)
		}
		if next.IsZero() {
			return
		}
		timer.Reset(time.Until(next))
	}
}

// openStream answers a watch, over a WebSocket if the client asks for one. ctx ends when the client leaves.
func openStream(w http.ResponseWriter, r *http.Request, e encoding) (ctx context.Context, send func([]event), finish func()) {
	if r.Header.Get("Upgrade") == "" {
		contentType := e.contentType()
		if contentType == protobufType {
			contentType += ";stream=watch"
		}
		w.Header().Set("Content-Type", contentType)
		send = func(events []event) {
			for _, one := range events {
				_, _ = w.Write(e.frame(e.encodeEvent(one))) // a broken connection ends ctx
			}
			w.(http.Flusher).Flush()
		}
		return r.Context(), send, func() {}
	}

	socket, _, err := w.(http.Hijacker).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = socket.Read(make([]byte, len(clientClose))) // all that a client sends is its close
	}()
	_, _ = io.WriteString(socket, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
	send = func(events []event) {
		for _, one := range events {
			_, _ = socket.Write(socketMessage(e, e.encodeEvent(one)))
		}
	}
	finish = func() {
		_, _ = io.WriteString(socket, serverClose)
		socket.Close()
	}
	return ctx, send, finish
}

// beginWatch returns the events that a watch starts with.
func (s *apiServer) beginWatch(x *watch) []event {
	timeout := time.Duration(number(x.query.Get("timeoutSeconds"))) * time.Second
	if timeout == 0 {
		timeout = s.between(30*time.Minute, time.Hour, "timeout")
	}
	x.ends = time.Now().Add(timeout)
	x.scheduleBookmark()

	head := s.storage.head()
	x.position = number(x.query.Get("resourceVersion"))
	streaming := x.query.Has("sendInitialEvents")
	switch {
	case streaming && x.position > head:
		x.end(http.StatusGatewayTimeout)
		return nil
	case streaming, x.position == 0:
		x.position = head
	case x.position < s.storage.compacted:
		x.end(http.StatusGone)
		return nil
	default:
		return nil // a version beyond storage's is accepted too, and skips the changes up to it
	}
	var events []event
	omitted := s.rulesFor(x.request).omits
	for _, o := range s.storage.list(x.scope, head) {
		if o.key != omitted {
			events = append(events, event{kind: added, object: *o})
		}
	}
	if streaming {
		events = append(events, x.bookmark(true))
	}
	return events
}

func (x *watch) bookmark(endsList bool) event {
	return event{kind: bookmark, object: object{objectID: objectID{resource: x.resource}, version: x.position}, endsList: endsList}
}

func (x *watch) scheduleBookmark() {
	x.nextBookmark = time.Now().Add(bookmarkInterval)
	if last := x.ends.Add(-lastBookmarkMargin); last.After(time.Now()) && last.Before(x.nextBookmark) {
		x.nextBookmark = last
	}
}

// advance returns the events that are due, and when to look again. That time is zero if the watch is over.
func (s *apiServer) advance(x *watch) (events []event, next time.Time) {
	now := time.Now()
	rules := s.rulesFor(x.request)
	switch {
	case x.ending && x.endCode != 0:
		return []event{{kind: failed, code: x.endCode}}, time.Time{}
	case x.ending:
		return nil, time.Time{}
	case x.stalled || rules.stalls:
		return nil, now.Add(time.Hour)
	case !now.Before(x.ends):
		return nil, time.Time{}
	}
	for _, c := range changesAfter(s.storage.log, x.position) {
		e, inScope := x.eventOf(c)
		if due := c.at.Add(x.latency + rules.delay); inScope && due.After(now) {
			return events, due
		}
		x.position = c.version
		if inScope && !c.lost && c.key != rules.drops {
			events = append(events, e)
		}
	}
	if !now.Before(x.nextBookmark) {
		x.scheduleBookmark()
		if head := s.storage.head(); x.query.Has("allowWatchBookmarks") && head >= x.position {
			x.position = head
			events = append(events, x.bookmark(false))
		}
	}
	if x.ends.Before(x.nextBookmark) {
		return events, x.ends
	}
	return events, x.nextBookmark
}

// eventOf shows a change as the watch's scope sees it. Leaving a selector looks like a deletion.
func (x *watch) eventOf(c change) (e event, inScope bool) {
	before, after := x.filter(c.before), x.filter(c.after)
	switch {
	case before == nil && after == nil:
		return event{}, false
	case before == nil:
		return event{kind: added, object: *after}, true
	case after != nil:
		return event{kind: modified, object: *after}, true
	}
	last := *before
	last.version = c.version
	return event{kind: deleted, object: last}, true
}
