package proxy

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

var (
	errClientGone = errors.New("the client no longer takes the response")
	// errInterrupted says that a response was ended in good order, and the rest of it is still on its way.
	errInterrupted = errors.New("the response was interrupted")
)

// relayResponses passes on what one connection to the server sends, until that ends or is of no more use.
func (r *http1Relay) relayResponses(server net.Conn) {
	defer recoverAndLog(r.options.Log, func() {
		r.conn.reset()
		r.closeBoth()
	})
	in := bufio.NewReaderSize(server, readBuffer)
	var err error
	for err == nil {
		err = r.relayResponse(server, in)
	}
	switch {
	case errors.Is(err, errInterrupted):
		_ = server.Close()
	case errors.Is(err, errClientGone):
		r.closeBoth()
	default:
		r.serverEnded(server, err)
	}
}

// relayResponse passes on one response, which may be an interim one.
func (r *http1Relay) relayResponse(server net.Conn, in *bufio.Reader) error {
	if _, err := in.Peek(1); err != nil {
		return err
	}
	r.mu.Lock()
	x, replaced := r.current, r.server != server
	r.mu.Unlock()
	if replaced {
		return net.ErrClosed
	}
	if x == nil {
		return r.relayUnparsed(nil, in) // the answer to a malformed request, or a farewell such as 408
	}
	head, err := readHead(in)
	if err != nil {
		return r.relayUnparsed(head, in)
	}
	response, err := http.ReadResponse(headReader(head), x.Request) //nolint:bodyclose // it is given no body
	if err != nil {
		return r.relayUnparsed(head, in)
	}

	body := newBodyScanner(response.Body, response.TransferEncoding, response.ContentLength)
	switch {
	case response.StatusCode == http.StatusSwitchingProtocols:
		body.next = endlessContent
		x.upgraded.Store(true)
		x.settle()
		r.conn.reportEnd(http.StateHijacked)
	case response.StatusCode < http.StatusOK:
		return r.toClient(head)
	case response.Close && !x.Request.Close:
		r.conn.lost.Store(true)
	}
	x.response(response.StatusCode, response.Header)
	if err := r.relayBody(x, head, body, in); err != nil {
		return err
	}
	return r.finish(x)
}

// relayUnparsed passes on everything up to the end of the connection.
func (r *http1Relay) relayUnparsed(read []byte, in *bufio.Reader) error {
	if err := r.toClient(read); err != nil {
		return err
	}
	for {
		p, err := buffered(in)
		if err != nil {
			return err
		}
		if err := r.toClient(p); err != nil {
			return err
		}
		_, _ = in.Discard(len(p)) // they are buffered
	}
}

func (r *http1Relay) toClient(p []byte) error {
	if _, err := r.client.Write(p); err != nil {
		return errClientGone
	}
	return nil
}

// relayBody passes on a response's head and body. It returns nil if another response can follow.
func (r *http1Relay) relayBody(x *http1Exchange, head []byte, body *bodyScanner, in *bufio.Reader) error {
	if body.ended() || in.Buffered() == 0 {
		if err := r.passPiece(x, head, nil, body.ended()); err != nil {
			return err
		}
		head = nil
	}
	for !body.ended() {
		if x.interrupted() && body.canEnd() {
			return r.endInterrupted(x, head, body)
		}
		p, err := buffered(in)
		if err != nil && x.interrupted() && body.canEnd() {
			continue
		}
		if errors.Is(err, io.EOF) && body.next == endlessContent {
			x.received()
			x.endBy(ByServer)
		}
		if err != nil {
			return err
		}
		if x.upgraded.Load() && endsWithCloseFrame(p) {
			x.closedBy.CompareAndSwap(nil, new(ByServer))
		}
		length, content := body.scan(p, x.interrupted())
		if err := r.passPiece(x, joined(head, p[:length]), content, body.ended()); err != nil {
			return err
		}
		head = nil
		_, _ = in.Discard(length) // they are buffered
		time.Sleep(time.Until(x.slowedUntil()))
	}
	return nil
}

// passPiece writes bytes to the client, and then gives the hooks the content that was in them.
func (r *http1Relay) passPiece(x *http1Exchange, piece []byte, content [][]byte, isLast bool) error {
	if isLast {
		x.received()
	}
	x.beginWrite()
	if isLast {
		x.endBy(ByServer) // the hooks hear this after the write, by when the client may have hung up
	}
	err := r.toClient(piece)
	if err != nil || len(content) == 0 {
		x.responseBody(nil)
		return err
	}
	// The parts lie in order in one buffer that has served its purpose, so they can be joined in place.
	whole := content[0]
	for _, part := range content[1:] {
		whole = append(whole, part...)
	}
	x.responseBody(whole)
	return nil
}

func endsWithCloseFrame(p []byte) bool {
	const size = 4 // with a status and no reason, as the API server sends it
	return len(p) >= size && p[len(p)-size] == closeFrame && p[len(p)-size+1] == 2
}

// endInterrupted ends a body with the observer's last bytes.
func (r *http1Relay) endInterrupted(x *http1Exchange, head []byte, body *bodyScanner) error {
	x.endBy(ByServer)
	if err := r.toClient(joined(head, body.ending(x.lastBytes()))); err != nil {
		return err
	}
	if body.next == endlessContent {
		return io.EOF
	}
	return nil
}

// finish makes way for the next request. It returns an error if the connection to the server cannot take it.
func (r *http1Relay) finish(x *http1Exchange) error {
	defer x.settle()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = nil
	r.closeIfDrained()
	if x.interrupted() {
		r.retired = true
		return errInterrupted
	}
	return nil
}
