package fault

import (
	"io"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Wire is the network between a client and the API server. Unlike a Proxy it passes bytes without
// reading them, so TLS and HTTP/2 run from end to end, and its faults hit every connection.
type Wire struct {
	t       rig.T
	address string
	// delay is added in each direction.
	delay time.Duration
	// frozen is held for writing while nothing passes.
	frozen sync.RWMutex

	mu       sync.Mutex
	target   string
	listener net.Listener
	conns    map[*net.TCPConn]struct{}
}

// StartWire starts a wire to the server of an identity, with a round-trip time, and ends it with t.
func StartWire(t rig.T, to cluster.Access, roundTrip time.Duration) *Wire {
	t.Helper()
	w := &Wire{t: t, address: rig.Address(t), delay: roundTrip / 2, conns: map[*net.TCPConn]struct{}{}}
	w.Redirect(to.Server)
	w.listen()
	t.Cleanup(func() { w.Refuse() })
	return w
}

// For returns the same identity, over the wire.
func (w *Wire) For(a cluster.Access) cluster.Access { return a.Via("https://"+w.address, a.CAFile) }

// Redirect resets the connections, and leads new ones to another server.
func (w *Wire) Redirect(server string) {
	target, err := url.Parse(server)
	rig.Check(w.t, err)
	w.mu.Lock()
	w.target = target.Host
	w.mu.Unlock()
	w.Reset()
}

// Reset resets the connections. New ones work.
func (w *Wire) Reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for conn := range w.conns {
		reset(conn)
	}
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // if it fails, the connection is closed already
	_ = conn.Close()
}

// Refuse resets the connections, and has new ones refused.
func (w *Wire) Refuse() (lift func()) {
	w.listener.Close()
	w.Reset()
	return w.listen
}

// Freeze holds back every byte, so that requests time out. Lifting it delivers them.
func (w *Wire) Freeze() (lift func()) {
	w.frozen.Lock()
	return w.frozen.Unlock
}

func (w *Wire) listen() {
	listener, err := net.Listen("tcp", w.address)
	rig.Check(w.t, err)
	w.listener = listener
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go w.connect(client.(*net.TCPConn))
		}
	}()
}

func (w *Wire) connect(client *net.TCPConn) {
	w.mu.Lock()
	w.conns[client] = struct{}{}
	target := w.target
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.conns, client)
	}()
	server, err := net.Dial("tcp", target)
	if err != nil {
		reset(client)
		return
	}
	go w.pass(server, client)
	w.pass(client, server)
}

// pass closes both connections once from has ended, and all that it sent has arrived.
func (w *Wire) pass(to io.WriteCloser, from io.ReadCloser) {
	type packet struct {
		data []byte
		due  time.Time
	}
	const packetSize, inFlight = 32 << 10, 1024
	packets := make(chan packet, inFlight)
	go func() {
		defer close(packets)
		for buffer := make([]byte, packetSize); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			packets <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(w.delay)}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		w.awaitThaw()
		if _, err := to.Write(p.data); err != nil {
			from.Close()
		}
	}
	to.Close()
	from.Close()
}

func (w *Wire) awaitThaw() {
	w.frozen.RLock()
	defer w.frozen.RUnlock()
}
