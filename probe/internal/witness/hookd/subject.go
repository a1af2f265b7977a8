package hookd

import (
	"encoding/json"
	"errors"
	"io"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

var errSuperseded = errors.New("the process has a newer connection")

// subject is every process that reports on one socket: usually one, and two around a restart.
type subject struct {
	sink        caches.Sink
	log         *slog.Logger
	now         func() time.Time
	countsReads bool

	mu        sync.Mutex
	processes []*process // in the order in which they first connected
	sessions  int
	refusal   string // why we last refused a connection; a working report clears it
	warnedAt  time.Time
	status    status
	reads     map[view.Resource]*readTotals
}

type status struct {
	up     bool
	detail string
}

func newSubject(to caches.Sink, countsReads bool, log *slog.Logger, now func() time.Time) *subject {
	s := &subject{sink: to, log: log, now: now, countsReads: countsReads, reads: map[view.Resource]*readTotals{}}
	s.review()
	return s
}

// serve reads one connection to its end.
func (s *subject) serve(conn io.ReadWriter) {
	if err := s.read(conn); errors.Is(err, errProtocol) {
		s.refuse(conn, err)
	}
}

func (s *subject) read(conn io.ReadWriter) error {
	in := newReader(conn)
	hello, err := in.next()
	if err != nil {
		return err
	}
	if err := hello.checkHello(); err != nil {
		return err
	}
	out := json.NewEncoder(conn)
	welcome := reply{Type: "welcome", Protocol: protocol, Wants: wants{Reconciled: true, Reads: s.countsReads, Unseen: true}}
	if err := out.Encode(welcome); err != nil {
		return err
	}
	p, session := s.connect(hello)
	defer s.disconnect(p, session)
	for {
		m, err := in.next()
		if err != nil {
			return err
		}
		if err := s.apply(p, session, m); err != nil {
			return err
		}
		if m.Type != "tick" {
			continue
		}
		for _, message := range s.divergenceReplies(p) {
			if err := out.Encode(message); err != nil {
				return err
			}
		}
	}
}

func (s *subject) refuse(conn io.Writer, reason error) {
	_ = json.NewEncoder(conn).Encode(reply{Type: "refusal", Reason: reason.Error()}) // only the peer's log needs it
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = reason.Error()
	// A refused hook tries again twice a second.
	if now := s.now(); now.Sub(s.warnedAt) > time.Minute {
		s.warnedAt = now
		s.log.Warn("Refused a connection to the hook's socket", "err", reason)
	}
	s.reviewLocked()
}

func (s *subject) connect(hello *message) (p *process, session int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	if i := slices.IndexFunc(s.processes, func(p *process) bool { return p.id == hello.Process }); i >= 0 {
		p = s.processes[i]
	} else {
		p = newProcess(hello.Process, now.Add(-hello.At.duration()), s.sink)
		p.program = hello.Program
		s.processes = append(s.processes, p)
		s.sink.SetStarted(p.start)
		s.log.Info("A hooked process connected", "uptime", hello.At.duration().Round(time.Second))
	}
	s.sessions++
	p.begin(s.sessions)
	s.reviewLocked()
	return p, s.sessions
}

func (s *subject) disconnect(p *process, session int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.session == session {
		p.begin(0)
		p.leftAt = s.now()
		s.reviewLocked()
	}
}

func (s *subject) apply(p *process, session int, m *message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.session != session {
		return errSuperseded
	}
	if m.Type != "tick" {
		err := p.apply(m, s.now())
		if v := p.views[m.View]; err == nil && m.Type == "reads" && v != nil {
			s.addReads(v, m.Reads)
		}
		return err
	}
	if err := p.tick(m, s.now()); err != nil {
		return err
	}
	s.reviewLocked()
	return nil
}

// review notices silence, which no message announces.
func (s *subject) review() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reviewLocked()
}

// dropOutlived forgets the newest process if it has exited while an older one keeps reporting. That
// happens when someone runs the controller's binary with kubectl exec.
func (s *subject) dropOutlived() {
	last := len(s.processes) - 1
	if last < 1 || s.processes[last].session != 0 {
		return
	}
	gone, survivor := s.processes[last], s.processes[last-1]
	if survivor.asOf.Sub(gone.leftAt) > silenceLimit {
		gone.close()
		s.processes = slices.Delete(s.processes, last, last+1)
		s.sink.SetStarted(survivor.start)
	}
}

func (s *subject) reviewLocked() {
	// The views of a process that has disconnected stay unknown until a newer process connects.
	for i := len(s.processes) - 2; i >= 0; i-- {
		if p := s.processes[i]; p.session == 0 {
			p.close()
			s.processes = slices.Delete(s.processes, i, i+1)
		}
	}
	s.dropOutlived()
	next := status{detail: "no process has connected; is the hook built in, and is STALEWATCH_HOOK_SOCKET set?"}
	for i, p := range s.processes {
		if own := p.review(s.now()); i == 0 || next.up {
			next = own
		}
	}
	if next.up {
		s.refusal = ""
	} else if s.refusal != "" {
		next.detail = s.refusal
	}
	if next != s.status {
		s.status = next
		s.sink.SetUp(next.up, next.detail)
	}
}

// standsBy reports whether every process has said, no earlier than since, that it waits for a Lease.
func (s *subject) standsBy(since time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.processes {
		if !p.standby || !p.reported || p.asOf.Before(since) {
			return false
		}
	}
	return len(s.processes) > 0
}

// programs names the executables of the processes, which is how managedFields names their writes by default.
func (s *subject) programs() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var names []string
	for _, p := range s.processes {
		if p.program != "" && !slices.Contains(names, p.program) {
			names = append(names, p.program)
		}
	}
	return names
}

// views yields the views of every process. The caller holds mu.
func (s *subject) views() iter.Seq[*reported] {
	return func(yield func(*reported) bool) {
		for _, p := range s.processes {
			for _, v := range p.views {
				if !yield(v) {
					return
				}
			}
		}
	}
}

func (s *subject) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.processes {
		p.close()
	}
	s.processes = nil
}
