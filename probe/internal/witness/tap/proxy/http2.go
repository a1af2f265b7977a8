package proxy

import (
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/http2"
)

const (
	// defaultWindow is a stream's window until the client's settings say otherwise.
	defaultWindow = 65535
	// pingPatience is how long a client's ping must have gone unanswered for us to believe that the
	// client closes the connection because of the network.
	pingPatience = 2 * time.Second
)

// frameRelay passes the frames of an HTTP/2 connection on. Stream numbers, windows, pings
// and GOAWAY thus run from end to end: a client that does not read holds up the server, and costs us
// no memory, and one that is told to go away knows which of its requests it can send again.
type frameRelay struct {
	conn           *Conn
	client, server *peer
	options        *Options
	updates        windowUpdates

	// pingedAt is when the client sent a ping that nothing has followed from the server, or nil.
	pingedAt     atomic.Pointer[time.Time]
	streamWindow atomic.Int64
	// ownBytes is the data that we sent the client ourselves, and that it has yet to send a window update for.
	ownBytes atomic.Int64
	retired  atomic.Bool
	draining atomic.Bool
	// mayRetire is true from the server's first settings to the first GOAWAY. The client's lock guards it.
	mayRetire bool

	mu      sync.Mutex
	streams map[uint32]*stream
}

// stream is an exchange whose response has not ended. The client's lock guards its fields.
type stream struct {
	*Exchange
	id       uint32
	answered bool
	left     int64 // of a Content-Length; negative without one
	spent    int64 // of its window
}

func newFrameRelay(conn *Conn, client, server net.Conn, options *Options) *frameRelay {
	r := &frameRelay{conn: conn, client: newPeer(client), server: newPeer(server), options: options, streams: map[uint32]*stream{}}
	r.updates.server = r.server
	r.streamWindow.Store(defaultWindow)
	return r
}

// run returns once either connection has ended, and both are closed.
func (r *frameRelay) run() {
	var once sync.Once
	var ending Ending
	stop := func(by Ending, err error) {
		once.Do(func() {
			ending = by
			r.hangUp(by, err)
		})
	}
	var responses sync.WaitGroup
	responses.Go(func() {
		defer recoverAndLog(r.options.Log, func() { stop(ByNetwork, nil) })
		stop(r.relayResponses())
	})
	func() {
		defer recoverAndLog(r.options.Log, func() { stop(ByNetwork, nil) })
		stop(r.relayRequests())
	}()
	responses.Wait()
	r.endStreams(0, ending)
}

func (r *frameRelay) hangUp(by Ending, err error) {
	if by != ByClient {
		r.conn.lost.Store(true)
	}
	if by == ByNetwork && errors.Is(err, syscall.ECONNRESET) {
		r.conn.reset()
	}
	r.client.conn.Close()
	r.server.conn.Close()
}

// next reads a frame. A malformed one that only concerns a stream resets that stream on both sides.
func (r *frameRelay) next(from *peer) (http2.Frame, error) {
	for {
		frame, err := from.ReadFrame()
		if headers, ok := frame.(*http2.MetaHeadersFrame); ok && err == nil && headers.Truncated {
			return nil, http2.ErrFrameTooLarge
		}
		bad, isStreamError := errors.AsType[http2.StreamError](err)
		if !isStreamError {
			return frame, err
		}
		r.client.send(func() error { return r.client.WriteRSTStream(bad.StreamID, bad.Code) })
		if r.endStream(bad.StreamID, ByNetwork) {
			r.server.send(func() error { return r.server.WriteRSTStream(bad.StreamID, bad.Code) })
		}
	}
}

func (r *frameRelay) relayRequests() (Ending, error) {
	_, err := io.CopyN(r.server.conn, r.client.conn, int64(len(http2.ClientPreface)))
	for err == nil {
		var frame http2.Frame
		frame, err = r.next(r.client)
		if err == nil && r.noteFromClient(frame) {
			r.server.send(func() error { return r.server.forward(frame) })
		}
	}
	if pinged := r.pingedAt.Load(); pinged != nil && time.Since(*pinged) > pingPatience {
		return ByNetwork, nil
	}
	return ByClient, err
}

// noteFromClient reports whether the frame is to be passed on.
func (r *frameRelay) noteFromClient(frame http2.Frame) bool {
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		if f.PseudoValue("method") != "" { // or else they are trailers
			r.open(f)
		}
	case *http2.DataFrame:
		if s := r.stream(f.StreamID); s != nil && len(f.Data()) > 0 {
			s.requestBody(f.Data())
		}
	case *http2.RSTStreamFrame:
		r.endStream(f.StreamID, ByClient)
	case *http2.WindowUpdateFrame:
		return r.noteWindowUpdate(f)
	case *http2.PingFrame:
		if !f.IsAck() {
			r.pingedAt.CompareAndSwap(nil, new(time.Now()))
		}
	case *http2.SettingsFrame:
		r.client.obey(f)
		if size, ok := f.Value(http2.SettingInitialWindowSize); ok {
			r.streamWindow.Store(int64(size))
		}
	}
	return true
}

func (r *frameRelay) noteWindowUpdate(f *http2.WindowUpdateFrame) bool {
	var notBefore time.Time
	if f.StreamID == 0 {
		// The server never sent our own bytes, so the window updates for them are not for the server.
		ours := min(r.ownBytes.Load(), int64(f.Increment))
		r.ownBytes.Add(-ours)
		f.Increment -= uint32(ours)
	} else if s := r.stream(f.StreamID); s != nil {
		s.acknowledged.Add(int64(f.Increment))
		notBefore = s.slowedUntil()
	}
	if f.Increment > 0 {
		f.Increment = r.updates.add(f.StreamID, f.Increment, r.streamWindow.Load(), notBefore)
	}
	return f.Increment > 0
}

// open tells the observers of a request, and addresses it to the API server.
func (r *frameRelay) open(f *http2.MetaHeadersFrame) {
	r.options.ConnState(r.conn, http.StateActive)
	target, err := url.ParseRequestURI(f.PseudoValue("path"))
	if err != nil {
		target = &url.URL{} // the server refuses it
	}
	header := headerOf(f)
	request := &http.Request{
		Method: f.PseudoValue("method"), URL: target, Proto: "HTTP/2.0", ProtoMajor: 2, Header: header, ContentLength: contentLength(header),
	}
	s := &stream{id: f.StreamID, Exchange: &Exchange{Request: request, Conn: r.conn, log: r.options.Log}}
	s.interrupt = func() { go r.interrupt(s) }
	s.begin(r.options.Observers)
	s.Request = &http.Request{Method: request.Method, URL: request.URL} // a watch would hold its headers for hours
	r.mu.Lock()
	r.streams[s.id] = s
	r.mu.Unlock()

	for i, field := range f.Fields {
		switch field.Name {
		case ":authority":
			f.Fields[i].Value = r.options.Upstream.Host()
		case ":path":
			f.Fields[i].Value = r.options.Upstream.pathPrefix() + field.Value
		}
	}
}

func headerOf(f *http2.MetaHeadersFrame) http.Header {
	header := make(http.Header, len(f.Fields))
	for _, field := range f.RegularFields() {
		header.Add(field.Name, field.Value)
	}
	return header
}

func contentLength(header http.Header) int64 {
	length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
	if err != nil {
		return -1
	}
	return length
}

func (r *frameRelay) relayResponses() (Ending, error) {
	for {
		frame, err := r.next(r.server)
		if err != nil {
			return ByNetwork, err
		}
		r.pingedAt.Store(nil)
		if settings, ok := frame.(*http2.SettingsFrame); ok {
			r.server.obey(settings)
		}
		unwanted, err := r.toClient(frame)
		if err != nil {
			return ByClient, err
		}
		if unwanted > 0 {
			// The client will send no window update for data that it never got.
			r.server.send(func() error { return r.server.WriteWindowUpdate(0, unwanted) })
		}
	}
}

// toClient passes a frame of the server's on, unless its stream has ended. It then returns how much
// of the connection's window the frame took.
func (r *frameRelay) toClient(frame http2.Frame) (unwanted uint32, err error) {
	r.client.Lock()
	defer r.client.Unlock()
	switch f := frame.(type) {
	case *http2.DataFrame:
		s := r.stream(f.StreamID)
		if s == nil || s.interrupted() {
			return f.Length, nil
		}
		return 0, r.passData(s, f)
	case *http2.MetaHeadersFrame:
		s := r.stream(f.StreamID)
		if s == nil || s.interrupted() {
			return 0, nil
		}
		return 0, r.passHeaders(s, f)
	case *http2.RSTStreamFrame:
		r.endStream(f.StreamID, ByNetwork)
	case *http2.GoAwayFrame:
		r.mayRetire = false
		r.conn.lost.Store(true)
		r.endStreams(f.LastStreamID, ByNetwork)
	case *http2.SettingsFrame:
		r.mayRetire = !r.conn.lost.Load()
	}
	return 0, r.client.forward(frame)
}

func (r *frameRelay) passHeaders(s *stream, f *http2.MetaHeadersFrame) error {
	status, _ := strconv.Atoi(f.PseudoValue("status")) // trailers have none
	if status >= http.StatusOK {
		header := headerOf(f)
		s.answered = true
		s.left = contentLength(header)
		s.response(status, header)
	}
	if f.StreamEnded() {
		s.received()
	}
	err := r.client.writeHeaders(f)
	if err == nil && f.StreamEnded() {
		r.endStream(s.id, ByServer)
	}
	return err
}

func (r *frameRelay) passData(s *stream, f *http2.DataFrame) error {
	s.spent += int64(f.Length)
	s.left -= int64(len(f.Data()))
	if f.StreamEnded() || s.left == 0 {
		s.received()
	}
	s.beginWrite()
	err := r.client.writeData(f)
	if err != nil {
		s.responseBody(nil)
		return err
	}
	s.responseBody(f.Data())
	if f.StreamEnded() {
		r.endStream(s.id, ByServer)
	}
	return nil
}

func (r *frameRelay) stream(id uint32) *stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.streams[id]
}

// endStream reports whether the stream was open.
func (r *frameRelay) endStream(id uint32, by Ending) bool {
	s := r.take(id)
	if s == nil {
		return false
	}
	s.end(by)
	r.closeIfDrained()
	return true
}

func (r *frameRelay) take(id uint32) *stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.streams[id]
	delete(r.streams, id)
	return s
}

// endStreams ends the streams that were opened after the given one.
func (r *frameRelay) endStreams(after uint32, by Ending) {
	r.mu.Lock()
	ids := slices.Collect(maps.Keys(r.streams))
	r.mu.Unlock()
	for _, id := range ids {
		if id > after {
			r.endStream(id, by)
		}
	}
}
