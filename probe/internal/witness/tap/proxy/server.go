// Package proxy is the forwarding half of the tap: a TLS pass-through that lets observers listen in.
//
// Each connection of a client gets one connection to the API server, with the same HTTP version. The
// relay never answers for the server. What ends one of the two connections ends the other, so the
// client meets the same failures as it would directly, and deals with them in its own way.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/time/rate"

	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

const (
	http1Protocol = "http/1.1"
	// acceptPause is the wait after a failure to accept, as when the process has too many open files.
	acceptPause = 50 * time.Millisecond
)

// Options say how a server is to relay.
type Options struct {
	Upstream    *Upstream
	Certificate tls.Certificate
	Observers   []Observer
	// ConnState hears StateActive when a connection is used, and StateClosed when the client closes it.
	// One that was upgraded, or that the server or the network ended, gets StateHijacked instead.
	ConnState func(net.Conn, http.ConnState)
	// MaxConnections bounds the buffers in total, and can change. Further clients wait for a turn. If it is
	// nil or returns 0, there is no bound.
	MaxConnections func() int
	Log            *slog.Logger
}

// protocolRelay carries one connection, in one version of HTTP.
type protocolRelay interface {
	// run returns once the client's connection is closed.
	run()
	// retire has further requests use a new connection to the server, and drain closes the client's once it
	// is idle. Neither waits.
	retire()
	drain()
}

// Server is a running relay.
type Server struct {
	options  Options
	listener net.Listener
	// stopAccepting returns once no further connection will be served.
	stopAccepting func()
	serving       sync.WaitGroup
	// oneEnded is woken when a connection has ended.
	oneEnded pace.Waker
	// These keep a client from flooding the log.
	logFailure, logFull rate.Sometimes

	mu sync.Mutex
	// conns has the open connections. The relay is nil during the handshake.
	conns map[*Conn]protocolRelay
}

// Serve relays the listener's connections until Close.
func Serve(listener net.Listener, options Options) *Server {
	s := &Server{
		options: options, listener: listener, oneEnded: pace.NewWaker(), conns: map[*Conn]protocolRelay{},
		logFailure: rate.Sometimes{First: 3, Interval: time.Minute}, logFull: rate.Sometimes{Interval: time.Minute},
	}
	s.stopAccepting = pace.Go(s.accept)
	return s
}

func (s *Server) accept(ctx context.Context) {
	for ctx.Err() == nil {
		socket, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.noteFailure(err)
			pace.Sleep(ctx, acceptPause, nil)
			continue
		}
		c := newConn(socket, s.options.ConnState)
		if !s.awaitSlot(ctx) {
			c.reset()
			return
		}
		s.setRelay(c, nil)
		s.serving.Go(func() { s.serve(c) })
	}
}

// awaitSlot waits until one more connection is allowed. It reports false if ctx ends first.
func (s *Server) awaitSlot(ctx context.Context) bool {
	for s.options.MaxConnections != nil {
		s.mu.Lock()
		open := len(s.conns)
		s.mu.Unlock()
		if limit := s.options.MaxConnections(); limit == 0 || open < limit {
			break
		}
		s.logFull.Do(func() {
			s.options.Log.Warn("The tap has no room for more connections, so new ones wait: raise the memory limit", "connections", open)
		})
		if !pace.Sleep(ctx, time.Second, s.oneEnded) {
			return false
		}
	}
	return true
}

func (s *Server) setRelay(c *Conn, r protocolRelay) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c] = r
}

func (s *Server) serve(c *Conn) {
	defer s.forget(c)
	defer recoverAndLog(s.options.Log, c.reset)
	client, err := s.handshake(c)
	if err != nil {
		s.noteFailure(err)
		if c.server != nil {
			_ = c.server.Close()
		}
		return
	}
	var r protocolRelay
	if client.ConnectionState().NegotiatedProtocol == http2.NextProtoTLS {
		r = newFrameRelay(c, client, c.server, &s.options)
	} else {
		r = newHTTP1Relay(c, client, c.server, &s.options)
	}
	c.server = nil // the relay may replace it
	s.setRelay(c, r)
	r.run()
}

func (s *Server) forget(c *Conn) {
	_ = c.Close()
	c.reportEnd(http.StateClosed)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	s.oneEnded.Wake()
}

// handshake is all that has a deadline. Watches and upgrades last for hours, and it is for the server to
// close an idle connection.
func (s *Server) handshake(c *Conn) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout+handshakeTimeout)
	defer cancel()
	client := tls.Server(c, &tls.Config{GetConfigForClient: s.connect})
	err := client.HandshakeContext(ctx)
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok && notTLS.Conn != nil {
		// The API server says as much.
		_, _ = io.WriteString(c, "HTTP/1.0 400 Bad Request\r\n\r\nThis port takes HTTPS only.\n")
	}
	if err != nil {
		return nil, fmt.Errorf("TLS handshake with %s: %w", c.RemoteAddr(), err)
	}
	return client, nil
}

func (s *Server) noteFailure(err error) {
	s.logFailure.Do(func() { s.options.Log.Warn("A connection through the tap failed", "err", err) })
}

// connect reaches the API server in the middle of the client's handshake. The client has then sent no
// request, so a failure leaves it free to try again, and it is offered only what the server speaks.
func (s *Server) connect(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	c := hello.Conn.(*Conn)
	server, protocol, err := s.options.Upstream.dial(hello.Context(), hello.SupportedProtos)
	if err != nil {
		c.reset()
		return nil, fmt.Errorf("could not reach the API server: %w", err)
	}
	c.server = server
	return &tls.Config{
		Certificates: []tls.Certificate{s.options.Certificate}, MinVersion: tls.VersionTLS12, NextProtos: []string{protocol},
		DynamicRecordSizingDisabled: true, // small records only help where packets can be lost
		SessionTicketsDisabled:      true, // each connection has settings of its own, so no ticket could be used
		// An API server asks in the same way, and a client that has no certificate sends none.
		ClientAuth: tls.RequestClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			c.hasCertificate.Store(len(state.PeerCertificates) > 0)
			return nil
		},
	}, nil
}

func (s *Server) eachRelay(do func(protocolRelay)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.conns {
		if r != nil {
			do(r)
		}
	}
}

// Renew has further requests use new connections to the API server. Those under way keep theirs.
func (s *Server) Renew() { s.eachRelay(protocolRelay.retire) }

// Close stops listening, and cuts the requests that have not finished after the grace period.
func (s *Server) Close(grace time.Duration) {
	_ = s.listener.Close() // it can only fail if it is closed already
	s.stopAccepting()
	s.eachRelay(protocolRelay.drain)
	finished := make(chan struct{})
	go func() {
		s.serving.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(grace):
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		c.lost.Store(true)
		_ = c.Close()
	}
}
