package tap

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/socket"
)

const (
	// stuckAfter is how long bytes may lie unread before their events no longer count as delivered.
	stuckAfter = time.Second
	// rejectWindow is how soon client-go closes a watch after an event that it cannot decode.
	rejectWindow = 100 * time.Millisecond
	// goWindowStep is the most that Go's HTTP/2 client reads of a stream without telling the server.
	goWindowStep = 4 << 10
)

// piece is a part of a watch that was written to the client's socket.
type piece struct {
	call *call
	proxy.Sent
}

// progress is how far a client has read, in bytes of its connection and of one reply's body.
type progress struct {
	socket, body int64
	closed       bool
}

var readEverything = progress{socket: math.MaxInt64, body: math.MaxInt64}

func (p progress) covers(sent proxy.Sent) bool { return sent.Socket <= p.socket && sent.Body <= p.body }

// askKernel finds out how far the client of a call has read.
func (t *tracker) askKernel(c *call) progress {
	p := readEverything
	conn := c.exchange.Conn
	if conn == nil {
		return p
	}
	// Go's client empties the socket whether or not the program reads, but grants a window only if it does.
	if c.multiplexed && c.clientGo && !c.received.Load() {
		p.body = c.exchange.Acknowledged() + goWindowStep
	}
	read, err := socket.ReadByPeer(conn.Conn)
	switch {
	case err == nil:
		p.socket = read
	case errors.Is(err, socket.ErrClosed):
		p.closed = true
	default:
		t.warnOnce.Do(func() {
			t.log.Warn("The tap cannot see what the subject has read, so a frozen process will look fresh", "err", err)
		})
	}
	return p
}

// reviewReader tells the cache which of its events the client has read.
func (f *feed) reviewReader(progressOf func(*call) progress, now time.Time) {
	f.mu.Lock()
	if len(f.unread) == 0 {
		f.mu.Unlock()
		return
	}
	last := f.unread[len(f.unread)-1] // restart leaves only the pieces of one watch
	p := progressOf(last.call)
	// A closed socket no longer tells how much of it was read. Nor does anything tell whether client-go
	// gave up at an event of a watch that was over by then.
	mayHaveGivenUp := last.call.clientGo && last.call.received.Load() && p.covers(last.Sent)
	if f.stuck && (p.closed || mayHaveGivenUp) {
		f.mu.Unlock()
		f.cache.MayHaveRead()
		return
	}
	readBefore := last.At.Add(time.Nanosecond)
	mayLack := func(u piece) bool { return !p.covers(u.Sent) || u.call.clientGo && now.Sub(u.At) < rejectWindow }
	if first := slices.IndexFunc(f.unread, mayLack); first >= 0 {
		readBefore = f.unread[first].At
		f.unread = slices.Delete(f.unread, 0, first)
	} else {
		f.unread = nil
	}
	stuck := len(f.unread) > 0 && now.Sub(readBefore) > stuckAfter
	f.stuck = stuck
	f.mu.Unlock()
	f.cache.SetRead(readBefore, stuck)
}

// takeBackLast is called when client-go's informer closes its own watch. Events that it was stuck on
// may never reach its cache, and among those that had only just been sent may be one that it could not
// decode. It reports whether there were any.
func (f *feed) takeBackLast(closedAt time.Time) bool {
	f.mu.Lock()
	first := slices.IndexFunc(f.unread, func(u piece) bool { return f.stuck || closedAt.Sub(u.At) < rejectWindow })
	if first < 0 {
		f.mu.Unlock()
		return false
	}
	readBefore := f.unread[first].At
	f.unread = nil
	f.stuck = false
	f.changes.Add(1)
	f.mu.Unlock()
	f.cache.SetRead(readBefore, true)
	f.cache.TakeBackSome()
	return true
}

func (f *feed) isStuck() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.stuck
}
