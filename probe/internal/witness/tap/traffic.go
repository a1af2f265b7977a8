package tap

import (
	"cmp"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

const (
	// exitWindow is how close together the last watch and the last connection of a process that exits
	// are closed.
	exitWindow = 2 * time.Second
	// idleHold is less than client-go keeps an idle connection, so closing one sooner hints at an exit.
	idleHold = time.Minute
)

// traffic is what the forwarding half knows: which calls are open, and whether the subject is
// there. Its lock is in the request path, so nothing slow happens under it.
type traffic struct {
	budget     budget
	unobserved unobservedWatches

	mu       sync.Mutex
	calls    map[view.Resource][]*call
	open     int
	sequence uint64
	closed   bool
	expiring map[resumption]time.Time
	inUse    map[net.Conn]bool
	presence
	dropped time.Time // when the client last closed a watch
	// lastShared is when a multiplexed call last began or ended.
	lastShared time.Time
	// backOverHTTP1 is when the subject started afresh over HTTP/1 after it had left, until its next multiplexed call.
	backOverHTTP1 time.Time
	// hungUp is when the client last closed a connection.
	hungUp time.Time
}

// presence describes the subject's process.
type presence struct {
	seen        bool
	connections int
	// connected is when it last went from no connection to one.
	connected time.Time
	// disconnected is when its last connection ended.
	disconnected time.Time
	// turnedAway is when a connection last failed before its first request, as the API server was out of reach.
	turnedAway time.Time
	// left is when it closed every connection soon after a multiplexed call. That makes a new process
	// only once a new list follows.
	left time.Time
	// gone is since when the process seems to have exited.
	gone time.Time
	// exited is when the process before this one ended.
	exited time.Time
	// process counts its starts, and started is the time of the last.
	process int
	started time.Time
	// missed counts the calls that passed unobserved.
	missed int
}

// lastExit is when a process of the subject last ended, as far as can be told by now.
func (p presence) lastExit(now time.Time) time.Time {
	switch {
	case p.connections > 0:
		return p.exited
	case !p.gone.IsZero() && now.Sub(p.gone) >= informer.RestartGap:
		return p.gone
	case !p.left.IsZero() && now.Sub(p.left) >= informer.ShortestPatience:
		return p.left
	default:
		return p.exited
	}
}

type resumption struct {
	scope   kube.Scope
	version string
}

// connectionChanged counts a connection only once it is in use. By then the closing of a killed
// process's connections has been seen, however quickly the next one started.
func (t *traffic) connectionChanged(conn net.Conn, state http.ConnState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch state {
	case http.StateActive:
		t.seen = true
		if len(t.inUse) == 0 {
			t.connected = time.Now()
		}
		t.inUse[conn] = true
	case http.StateHijacked, http.StateClosed: // a WebSocket watch shows as an open call instead
		if state == http.StateHijacked && !t.inUse[conn] {
			t.turnedAway = time.Now()
		}
		delete(t.inUse, conn)
	}
	now := time.Now()
	if t.connections > 0 && len(t.inUse) == 0 {
		t.disconnected = now
	}
	t.connections = len(t.inUse)
	if state == http.StateClosed {
		t.hungUp = now
	}
	// A connection that a heal has retired ends as hijacked, and can be the last that an exit closes.
	if t.connections > 0 || now.Sub(t.hungUp) > informer.CloseDelay {
		return
	}
	if t.left.IsZero() && now.Sub(t.lastShared) < idleHold {
		t.left = now
	}
	t.noteExit(now)
}

// noteExit is called when a connection or a watch has closed, which happens in either order.
func (t *traffic) noteExit(now time.Time) {
	if t.connections > 0 || !t.gone.IsZero() || now.Sub(t.dropped) > exitWindow {
		return
	}
	for _, calls := range t.calls {
		if slices.ContainsFunc(calls, func(c *call) bool { return !c.received.Load() }) {
			return
		}
	}
	t.gone = now
}

// begin admits a call for observation, and has observe started unless the tap is closed or has maxCalls open.
func (t *traffic) begin(c *call, maxCalls int, observe func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || t.open >= maxCalls {
		t.missed++
		return false
	}
	afresh := !c.watch || c.snapshot
	// A process that goes on from a version is the one that was there before.
	t.countProcess(c, afresh && !c.versioned())
	if afresh {
		maps.DeleteFunc(t.expiring, func(r resumption, _ time.Time) bool { return r.scope == c.scope })
	}
	t.open++
	t.sequence++
	c.sequence = t.sequence
	c.process = t.process
	t.calls[c.scope.GroupResource()] = append(t.calls[c.scope.GroupResource()], c)
	observe()
	return true
}

// countProcess takes a call as it begins, and counts a new process if the call seems to be its first.
func (t *traffic) countProcess(c *call, fromNothing bool) {
	keepsNoConnection := !c.multiplexed && !c.startsReflector() && c.began.Sub(t.gone) < informer.RestartGap
	justCameBack := c.began.Sub(t.backOverHTTP1) < startupTime
	hadLeft := !t.left.IsZero() || justCameBack
	exited := (hadLeft && c.multiplexed) || (!t.gone.IsZero() && !keepsNoConnection)
	switch {
	case t.process == 0 || (fromNothing && exited):
		t.process++
		t.started = c.began
		if justCameBack {
			t.started = t.backOverHTTP1
		}
		t.exited = cmp.Or(t.gone, t.left, t.started)
		t.backOverHTTP1 = time.Time{}
	case c.multiplexed:
		t.backOverHTTP1 = time.Time{}
	case fromNothing && !t.left.IsZero():
		t.backOverHTTP1 = c.began
	}
	if !t.gone.IsZero() {
		t.gone = time.Time{}
		t.dropped = time.Time{}
	}
	t.left = time.Time{}
	if c.multiplexed {
		t.lastShared = c.began
	}
}

// retire forgets a call that has been observed to its end.
func (t *traffic) retire(c *call, dropped bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open--
	t.calls[c.scope.GroupResource()] = slices.DeleteFunc(t.calls[c.scope.GroupResource()], func(o *call) bool { return o == c })
	if len(t.calls[c.scope.GroupResource()]) == 0 {
		delete(t.calls, c.scope.GroupResource())
	}
	if c.multiplexed {
		t.lastShared = c.endedAt
	}
	if dropped {
		t.dropped = c.endedAt
		t.noteExit(time.Now())
	}
}

// before returns the calls that c may go on from, and that are not fully observed: the earlier ones of
// its scope and, for a watch, the earlier lists of its resource.
func (t *traffic) before(c *call) []*call {
	t.mu.Lock()
	defer t.mu.Unlock()
	var earlier []*call
	for _, o := range t.calls[c.scope.GroupResource()] {
		if o.sequence < c.sequence && (o.scope == c.scope || c.watch && !o.watch) {
			earlier = append(earlier, o)
		}
	}
	return earlier
}

func (t *traffic) subject() presence {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.presence
}

// close admits no more calls, and returns those that are open.
func (t *traffic) close() (open []*call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	for _, calls := range t.calls {
		open = append(open, calls...)
	}
	return open
}

// expireNextWatch has the next watch from this version answered with 410.
func (t *traffic) expireNextWatch(r resumption, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for old, since := range t.expiring {
		if now.Sub(since) > informer.LongestBackoff {
			delete(t.expiring, old)
		}
	}
	t.expiring[r] = now
}

func (t *traffic) takeExpiry(req request) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := resumption{req.scope, req.version}
	since, found := t.expiring[r]
	if req.snapshot || !found {
		return false
	}
	delete(t.expiring, r)
	return time.Since(since) <= informer.LongestBackoff
}
