package hook

import (
	"io"
	"maps"
	"slices"
	"time"
)

const (
	heartbeatInterval = 500 * time.Millisecond
	// A handler that has been inside one call this long is reported as blocked.
	blockedAfter = time.Second
)

// session is what one connection has been told.
type session struct {
	reporter *reporter
	out      *encoder
	told     map[*view]*told
	tickedAt time.Duration
	ticked   bool
	buffer   [128]change
}

type told struct {
	state   state
	current bool // the view was there in the latest report
	// calls is the handler's count, and has been the same since callsAt.
	calls   uint64
	callsAt time.Duration
}

func newSession(r *reporter, w io.Writer) *session {
	return &session{reporter: r, out: newEncoder(w), told: map[*view]*told{}}
}

func (s *session) greet() error {
	s.out.send(message{Type: "hello", Protocols: []int{protocol}, Process: s.reporter.process, At: s.reporter.clock().Microseconds()})
	return s.out.flush()
}

// report sends all that changed, and then a tick: the sidecar now knows everything up to that time.
func (s *session) report() error {
	now, unscoped := s.reporter.clock(), 0
	for _, t := range s.reporter.refresh() {
		status := t.takeStatus()
		if status.unscoped {
			unscoped++
		}
		if status.scope == (scope{}) {
			continue
		}
		for _, v := range status.views {
			s.reportView(v, status, now)
		}
		s.reportCounts(status.views[0].id, status.counts)
	}
	s.closeMissing()
	if s.ticked && !s.out.pending && now-s.tickedAt < heartbeatInterval {
		return nil
	}
	s.ticked, s.tickedAt = true, now
	s.out.send(message{Type: "tick", At: now.Microseconds(), Unscoped: unscoped})
	return s.out.flush()
}

func (s *session) reportView(v *view, status status, now time.Duration) {
	t := s.told[v]
	if t == nil {
		t = &told{callsAt: now}
		s.told[v] = t
		s.out.send(message{
			Type: "open", View: v.id, Stage: v.stage,
			Path: status.scope.path, LabelSelector: status.scope.labelSelector, FieldSelector: status.scope.fieldSelector,
		})
	}
	t.current = true
	if calls := v.calls.Load(); calls != t.calls {
		t.calls, t.callsAt = calls, now
	}
	state := state{Stopped: status.stopped, Blocked: t.calls%2 == 1 && now-t.callsAt >= blockedAfter, Failing: status.failing}
	switch {
	case status.mixed:
		state.Untracked = "scope"
	case v.table == nil:
		state.Untracked = "handlers"
	}
	if !state.equal(t.state) {
		t.state = state
		s.out.send(message{Type: "state", View: v.id, state: state})
	}
	if state.Untracked == "" && v.synced.Load() {
		s.reportObjects(v)
	}
}

func (s *session) reportObjects(v *view) {
	contents, version, needed := v.table.snapshot()
	if !needed {
		v.table.drain(s.buffer[:], func(changes []change) { s.out.sendObjects(v.id, changes) })
		return
	}
	takenAt := s.reporter.clock()
	s.out.send(message{Type: "snapshot", View: v.id})
	s.out.sendObjects(v.id, contents)
	s.out.send(message{Type: "synced", View: v.id, Version: version, At: takenAt.Microseconds()})
}

func (s *session) reportCounts(id uint64, c counts) {
	if c.relists > 0 {
		s.out.send(message{Type: "relists", View: id, Count: c.relists})
	}
	for _, code := range slices.Sorted(maps.Keys(c.failures)) {
		s.out.send(message{Type: "failures", View: id, Code: code, Count: c.failures[code]})
	}
}

func (s *session) closeMissing() {
	var missing []uint64
	for v, t := range s.told {
		if !t.current {
			missing = append(missing, v.id)
			delete(s.told, v)
		}
		t.current = false
	}
	slices.Sort(missing)
	for _, id := range missing {
		s.out.send(message{Type: "close", View: id})
	}
}

// end makes the next session start from snapshots.
func (s *session) end() {
	for v := range s.told {
		if v.table != nil {
			v.table.unfollow()
		}
	}
}
