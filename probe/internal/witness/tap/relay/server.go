// Package relay is the forwarding half of the tap: a TLS pass-through that lets observers listen in.
//
// Each connection of a client gets one connection to the API server, with the same HTTP version. The
// relay never answers for the server. What ends one of the two connections ends the other, so the
// client meets the same failures as it would directly, and deals with them in its own way.
package relay

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/time/rate"
)

const http1Protocol = "http/1.1"

// Options say how a server is to relay.
type Options struct {
	Upstream    *Upstream
	Certificate tls.Certificate
	Observers   []Observer
	// ConnState hears StateActive when a connection is used, and StateClosed when the client closes it.
	// One that was upgraded, or that the server or the network ended, gets StateHijacked instead.
	ConnState func(net.Conn, http.ConnState)
	// MaxConnections bounds the buffers in total. Further clients wait for a turn. 0 is no bound.
	MaxConnections int
	Log            *slog.Logger
}

// Server is a running relay.
type Server struct {
	options Options
	http    *http.Server
	served  chan struct{}

	mu sync.Mutex
	// conns has the connections that have reached the API server.
	conns map[*Conn]struct{}
}

// Serve relays the listener's connections until Close.
func Serve(tcp net.Listener, options Options) *Server {
	s := &Server{options: options, served: make(chan struct{}), conns: map[*Conn]struct{}{}}
	errorLog := sparseLog(options.Log)
	s.http = &http.Server{
		Handler:      newHTTP1Proxy(options, errorLog),
		TLSConfig:    &tls.Config{GetConfigForClient: s.connect},
		TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){http2.NextProtoTLS: s.serveHTTP2},
		// Watches and upgrades last for hours, so only the handshake and the headers have a deadline.
		ReadHeaderTimeout: dialTimeout + handshakeTimeout,
		IdleTimeout:       10 * time.Minute,
		ConnState:         s.connectionChanged,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, connOf(c))
		},
		ErrorLog: errorLog,
	}
	go func() {
		defer close(s.served)
		err := s.http.ServeTLS(newListener(tcp, options.MaxConnections, options.Log), "", "")
		if !errors.Is(err, http.ErrServerClosed) {
			options.Log.Error("The tap stopped serving", "err", err)
		}
	}()
	return s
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
	c.pair(server, s.options.Upstream)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c] = struct{}{}
	return &tls.Config{
		Certificates: []tls.Certificate{s.options.Certificate}, MinVersion: tls.VersionTLS12, NextProtos: []string{protocol},
		DynamicRecordSizingDisabled: true, // small records only help where packets can be lost
	}, nil
}

func (s *Server) serveHTTP2(_ *http.Server, client *tls.Conn, _ http.Handler) {
	c := connOf(client)
	r := newFrameRelay(c, client, c.takeServer(), &s.options)
	c.frames.Store(r)
	r.run()
}

func (s *Server) connectionChanged(conn net.Conn, state http.ConnState) {
	c := connOf(conn)
	if state == http.StateClosed || state == http.StateHijacked {
		c.unpair()
		s.mu.Lock()
		delete(s.conns, c)
		s.mu.Unlock()
	}
	if state == http.StateClosed && c.lost.Load() {
		state = http.StateHijacked
	}
	s.options.ConnState(c, state)
}

// Renew has further requests use new connections to the API server. Those under way keep theirs.
func (s *Server) Renew() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		c.http1.CloseIdleConnections()
		if r := c.frames.Load(); r != nil {
			r.retire()
		}
	}
}

// Close stops listening, and cuts the requests that have not finished after the grace period.
func (s *Server) Close(grace time.Duration) {
	s.mu.Lock()
	for c := range s.conns {
		if r := c.frames.Load(); r != nil {
			r.drain()
		}
	}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // it can only fail on the listener, which is closed already
	}
	<-s.served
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
