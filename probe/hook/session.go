package hook

import (
	"context"
	"io"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"
)

const (
	heartbeatInterval = 500 * time.Millisecond
	readsInterval     = 500 * time.Millisecond
	// A handler that has been inside one call this long is reported as blocked.
	blockedAfter = time.Second
)

// session is what one connection has been told.
type session struct {
	reporter *reporter
	wants    wants
	out      *encoder
	sent     map[*view]*sentView
	tickedAt time.Duration
	ticked   bool
	buffer   [128]change

	unseen     atomic.Pointer[[]unseen] // from the latest search
	sentUnseen []unseen                 // nil until the first is sent
}

type sentView struct {
	state   state
	current bool // the view was there in the latest report
	// calls is the handler's count, and has been the same since callsAt.
	calls   uint64
	callsAt time.Duration
	// reads is the last report of a store's reads, or nil. It went out at readsAt.
	reads   *readReport
	readsAt time.Duration
	work    *workReport // the last one sent of a reconciled view, or nil
}

func newSession(r *reporter, w io.Writer) *session {
	return &session{reporter: r, out: newEncoder(w), sent: map[*view]*sentView{}}
}

func (s *session) greet() error {
	r := s.reporter
	s.out.send(message{Type: "hello", Protocols: []int{protocol}, Process: r.process, Program: r.program, At: r.clock().Microseconds()})
	return s.out.flush()
}

// startSearching returns after the first search, so that no report passes for complete without one.
func (s *session) startSearching(ctx context.Context) {
	search := func() (gap time.Duration) {
		found, gap := s.reporter.search.run()
		s.unseen.Store(&found)
		return gap
	}
	gap := search()
	go func() {
		for {
			select {
			case <-time.After(gap):
				gap = search()
			case <-ctx.Done():
				return
			}
		}
	}()
}

// report sends all that changed, and then a tick: the sidecar now knows everything up to that time.
func (s *session) report() error {
	now := s.reporter.clock()
	s.reporter.work.scan(now)
	unscoped := 0
	trackers := s.reporter.refresh()
	for _, t := range trackers {
		status := t.takeStatus()
		if status.unscoped {
			unscoped++
		}
		if status.scope != (scope{}) {
			s.reportInformer(t, status, now)
		}
	}
	s.closeMissing()
	s.reportUnseen()
	if s.ticked && !s.out.pending && now-s.tickedAt < heartbeatInterval {
		return nil
	}
	s.ticked = true
	s.tickedAt = now
	// A replica that has informers is judged by them: it may elect a leader for only a part of its work.
	standby := len(trackers) == 0 && s.reporter.election.standsBy(now)
	s.out.send(message{Type: "tick", At: now.Microseconds(), Unscoped: unscoped, Standby: standby})
	return s.out.flush()
}

func (s *session) reportInformer(t *tracker, status status, now time.Duration) {
	for _, v := range status.views {
		state := state{Stopped: status.stopped, Blocked: s.open(v, status.scope, now).isBlocked(v, now), Failing: status.failing}
		switch {
		case status.untracked != "":
			state.Untracked = status.untracked
		case status.mixed:
			state.Untracked = "scope"
		case v.table == nil:
			state.Untracked = "handlers"
		}
		s.reportView(v, state, v.synced.Load())

		p := v.reconciled.Load()
		if p == nil || !s.wants.Reconciled {
			continue
		}
		if working, found := s.reporter.work.status(p); working {
			state.Stuck = found.stuck
			s.open(p.view, status.scope, now)
			s.reportView(p.view, state, v.synced.Load())
			s.reportWork(p.view, &found.report)
		}
	}
	s.reportCounts(t.cached.id, status.counts)
	if s.wants.Reads {
		s.reportReads(t, status.hasHandlers, now)
	}
}

// open declares the view unless the connection knows it, and keeps it from being closed in this report.
func (s *session) open(v *view, scope scope, now time.Duration) *sentView {
	sent := s.sent[v]
	if sent == nil {
		sent = &sentView{callsAt: now}
		s.sent[v] = sent
		s.out.send(message{
			Type: "open", View: v.id, Stage: v.stage,
			Path: scope.path, LabelSelector: scope.labelSelector, FieldSelector: scope.fieldSelector,
		})
	}
	sent.current = true
	return sent
}

func (sent *sentView) isBlocked(v *view, now time.Duration) bool {
	calls := v.calls.Load()
	if calls != sent.calls {
		sent.calls = calls
		sent.callsAt = now
	}
	return calls%2 == 1 && now-sent.callsAt >= blockedAfter
}

func (s *session) reportView(v *view, state state, synced bool) {
	sent := s.sent[v]
	if !state.equal(sent.state) {
		sent.state = state
		s.out.send(message{Type: "state", View: v.id, state: state})
	}
	if state.Untracked == "" && synced {
		s.reportObjects(v)
	}
}

func (s *session) reportWork(v *view, report *workReport) {
	if sent := s.sent[v]; !reflect.DeepEqual(report, sent.work) {
		sent.work = report
		s.out.send(message{Type: "work", View: v.id, Work: report})
	}
}

func (s *session) reportReads(t *tracker, hasHandlers bool, now time.Duration) {
	reads := t.reads.Load()
	if reads == nil {
		return
	}
	objectsRead := t.store.markRead(reads.returned.take())
	sent := s.sent[t.cached]
	if sent.reads != nil && now-sent.readsAt < readsInterval {
		return
	}
	report := &readReport{readCounts: reads.take(), ObjectsRead: objectsRead, Scans: reads.takeScans(), StaleKeys: reads.takeStaleKeys()}
	// An informer that has a handler would be there without the read.
	if !hasHandlers {
		report.StartedBy = t.startedBy.place()
	}
	unchanged := sent.reads != nil && report.ObjectsRead == sent.reads.ObjectsRead && report.StartedBy == sent.reads.StartedBy
	if unchanged && report.readCounts == (readCounts{}) && len(report.Scans)+len(report.StaleKeys) == 0 {
		return
	}
	sent.reads = report
	sent.readsAt = now
	s.out.send(message{Type: "reads", View: t.cached.id, Reads: report})
}

func (s *session) reportUnseen() {
	found := s.unseen.Load()
	isAlreadySent := found != nil && s.sentUnseen != nil && slices.Equal(*found, s.sentUnseen)
	if found == nil || isAlreadySent {
		return
	}
	s.sentUnseen = *found
	s.out.send(message{Type: "unseen", Unseen: *found})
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
	for v, sent := range s.sent {
		if !sent.current {
			missing = append(missing, v.id)
			s.forget(v)
		}
		sent.current = false
	}
	slices.Sort(missing)
	for _, id := range missing {
		s.out.send(message{Type: "close", View: id})
	}
}

// forget makes the view start from a snapshot, should it be reported again.
func (s *session) forget(v *view) {
	delete(s.sent, v)
	if v.table != nil {
		v.table.unfollow()
	}
}

// end makes the next session start from snapshots.
func (s *session) end() {
	for v := range s.sent {
		s.forget(v)
	}
}
