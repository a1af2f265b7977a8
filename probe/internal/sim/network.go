package sim

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/socket"
)

// network connects hosts in memory. A write never blocks, because virtual time stands still while a
// goroutine waits for a mutex, and TLS and HTTP/2 hold one as they write.
type network struct {
	mu        sync.Mutex
	listeners map[string]*listener
}

// host is one run of a process. Its fields, and those of its connections, are under the network's lock.
type host struct {
	network *network
	conns   map[*conn]struct{}
	frozen  bool
	dead    bool
}

func (n *network) newHost() *host { return &host{network: n, conns: map[*conn]struct{}{}} }

func (n *network) isListening(address string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.listeners[address] != nil && n.listeners[address].isOpen()
}

func (h *host) listen(_, address string) (net.Listener, error) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	if old := h.network.listeners[address]; h.dead || old != nil && old.isOpen() {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Err: syscall.EADDRINUSE}
	}
	l := &listener{host: h, changed: sync.NewCond(&h.network.mu)}
	h.network.listeners[address] = l
	return l, nil
}

func (h *host) dial(ctx context.Context, _, address string) (net.Conn, error) {
	for sleep(ctx, time.Millisecond) && h.isFrozen() {
		sleep(ctx, 100*time.Millisecond)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	l := h.network.listeners[address]
	if h.dead || l == nil || !l.isOpen() {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	}
	ours := h.newConn()
	theirs := l.host.newConn()
	ours.peer = theirs
	theirs.peer = ours
	l.waiting = append(l.waiting, theirs)
	l.changed.Broadcast()
	return ours, nil
}

func (h *host) newConn() *conn {
	c := &conn{host: h, changed: sync.NewCond(&h.network.mu)}
	h.conns[c] = struct{}{}
	return c
}

func (h *host) isFrozen() bool {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	return h.frozen
}

// setFrozen stops or resumes all traffic of the host, as SIGSTOP and SIGCONT do.
func (h *host) setFrozen(frozen bool) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.frozen = frozen
	for c := range h.conns {
		c.wakeBoth()
	}
}

// kill closes every socket of the host at once, as the kernel does after SIGKILL.
func (h *host) kill() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.dead = true
	h.frozen = false
	for c := range h.conns {
		c.close()
	}
}

type listener struct {
	host    *host
	changed *sync.Cond
	waiting []*conn
	closed  bool
}

func (l *listener) isOpen() bool { return !l.closed && !l.host.dead }

func (l *listener) Accept() (net.Conn, error) {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	for len(l.waiting) == 0 && !l.closed {
		l.changed.Wait()
	}
	if l.closed {
		return nil, net.ErrClosed
	}
	c := l.waiting[0]
	l.waiting = l.waiting[1:]
	return c, nil
}

func (l *listener) Close() error {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	l.closed = true
	for _, c := range l.waiting {
		c.close()
	}
	l.changed.Broadcast()
	return nil
}

func (l *listener) Addr() net.Addr { return anyAddress() }

func anyAddress() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// conn is one end of a connection.
type conn struct {
	host    *host
	peer    *conn
	changed *sync.Cond

	unread    bytes.Buffer
	bytesRead int64
	deadline  time.Time
	timer     *time.Timer
	closed    bool
	// resets makes the peer get ECONNRESET in place of EOF.
	resets bool
	// blackholed is true once nothing passes in either direction, not even the news of a close.
	blackholed bool
}

func (c *conn) passes() bool { return !c.blackholed && !c.host.frozen && !c.peer.host.frozen }

func (c *conn) wakeBoth() {
	c.changed.Broadcast()
	c.peer.changed.Broadcast()
}

func (c *conn) Read(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		switch {
		case c.closed:
			return 0, net.ErrClosed
		case !c.deadline.IsZero() && !time.Now().Before(c.deadline):
			return 0, os.ErrDeadlineExceeded
		case !c.passes():
		case c.unread.Len() > 0:
			n, err := c.unread.Read(p)
			c.bytesRead += int64(n)
			return n, err
		case c.peer.closed && c.peer.resets:
			return 0, &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
		case c.peer.closed:
			return 0, io.EOF
		}
		c.changed.Wait()
	}
}

func (c *conn) Write(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	c.peer.changed.Broadcast()
	return c.peer.unread.Write(p)
}

func (c *conn) Close() error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	c.close()
	return nil
}

func (c *conn) close() {
	if !c.closed && c.unread.Len() > 0 {
		c.resets = true
	}
	c.closed = true
	if !c.host.frozen {
		delete(c.host.conns, c) // a frozen host still has to wake the peer when it thaws
	}
	c.wakeBoth()
}

// SetLinger is how the relay asks for a reset.
func (c *conn) SetLinger(int) error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	c.resets = true
	return nil
}

// ReadByPeer is what the tap would learn from the kernel.
func (c *conn) ReadByPeer() (int64, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	if c.peer.closed && c.passes() {
		return 0, socket.ErrClosed
	}
	return c.peer.bytesRead, nil
}

func (c *conn) blackhole() {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	c.blackholed = true
	c.peer.blackholed = true
}

func (c *conn) SetReadDeadline(deadline time.Time) error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	c.deadline = deadline
	if c.timer != nil {
		c.timer.Stop()
	}
	if deadline.After(time.Now()) {
		c.timer = time.AfterFunc(time.Until(deadline), func() {
			c.changed.L.Lock()
			defer c.changed.L.Unlock()
			c.changed.Broadcast()
		})
	}
	c.changed.Broadcast()
	return nil
}

func (c *conn) SetDeadline(deadline time.Time) error { return c.SetReadDeadline(deadline) }
func (c *conn) SetWriteDeadline(time.Time) error     { return nil }
func (c *conn) LocalAddr() net.Addr                  { return anyAddress() }
func (c *conn) RemoteAddr() net.Addr                 { return anyAddress() }

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err() == nil
}
