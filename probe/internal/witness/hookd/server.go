// Package hookd is the sidecar's end of the hook. It turns the reports of a subject's informers into
// caches: one at the cached stage for each store, one at the handled stage for each handler, and
// one at the reconciled stage for each handler that adds to a hooked queue.
package hookd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

const (
	maxConnections = 8
	maxSocketPath  = 103 // the least of the platforms' limits
	helloTimeout   = 10 * time.Second
	// idleTimeout frees the connection of a frozen subject, which reconnects when it wakes.
	idleTimeout    = time.Minute
	reviewInterval = 250 * time.Millisecond
)

// Server listens on the hook's socket.
type Server struct {
	subject *subject
	stop    context.CancelFunc
	running sync.WaitGroup
}

func start(socket string, countsReads bool, to caches.Sink, log *slog.Logger) (*Server, error) {
	listener, err := listen(socket)
	if err != nil {
		return nil, fmt.Errorf("listen on the hook's socket %s: %w", socket, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{subject: newSubject(to, countsReads, log, time.Now), stop: stop}
	s.running.Go(func() { s.accept(ctx, listener) })
	s.running.Go(func() {
		defer listener.Close()
		for pace.Sleep(ctx, reviewInterval, nil) {
			s.subject.review()
		}
	})
	return s, nil
}

// Close removes the socket and closes every cache.
func (s *Server) Close() {
	s.stop()
	s.running.Wait()
	s.subject.close()
}

func listen(path string) (net.Listener, error) {
	if len(path) > maxSocketPath {
		return nil, fmt.Errorf("a socket's path can have at most %d bytes", maxSocketPath)
	}
	if path == "" || path[0] == '@' {
		return nil, errors.New("give the path of a file")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if err := removeLeftover(path); err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	// The subject may run as any user. Access is limited by the socket's folder, and by which containers mount it.
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// removeLeftover removes the socket of a sidecar that was killed, and nothing else.
func removeLeftover(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return errors.New("something that is not a socket is there")
	}
	if conn, err := net.DialTimeout("unix", path, time.Second); err == nil {
		return errors.Join(errors.New("another process listens there; give each subject its own socket"), conn.Close())
	}
	return os.Remove(path)
}

func (s *Server) accept(ctx context.Context, listener net.Listener) {
	slots := semaphore.NewWeighted(maxConnections)
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(reviewInterval) // out of descriptors, most likely
		case !slots.TryAcquire(1):
			s.subject.refuse(&timedConn{Conn: conn}, fmt.Errorf("%w: more than %d connections", errProtocol, maxConnections))
			conn.Close()
		default:
			s.running.Go(func() {
				defer slots.Release(1)
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				s.subject.serve(&timedConn{Conn: conn, helloBy: time.Now().Add(helloTimeout)})
			})
		}
	}
}

// timedConn bounds every read and write. The first write is the answer to the hello.
type timedConn struct {
	net.Conn
	helloBy time.Time
}

func (c *timedConn) Read(p []byte) (int, error) {
	deadline := c.helloBy
	if deadline.IsZero() {
		deadline = time.Now().Add(idleTimeout)
	}
	if err := c.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c *timedConn) Write(p []byte) (int, error) {
	c.helloBy = time.Time{}
	if err := c.SetWriteDeadline(time.Now().Add(helloTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
