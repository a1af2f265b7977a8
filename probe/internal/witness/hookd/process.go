package hookd

import (
	"errors"
	"fmt"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

const (
	// silenceLimit is six missed heartbeats. It is well under the smallest staleness limit, so a silent
	// hook makes a view unknown before the missing reports could make it stale.
	silenceLimit = 3 * time.Second
	// wakeTime lets a process that was frozen read the events that waited for it.
	wakeTime = 2 * time.Second
	// readmitInterval is how often a view that the scope cap kept out asks again.
	readmitInterval = 30 * time.Second
)

const firstReport = "the hook's first report is still arriving"

const addTransport = "Add config.Wrap(hook.Transport) before the client is made. " +
	"Add other wrappers with config.Wrap too: setting config.WrapTransport removes the hook's."

// errResync ends a connection. The hook then reconnects, and begins by sending a snapshot of each view.
var errResync = errors.New("a view needs a snapshot")

// process is one run of the subject.
type process struct {
	id      string
	program string // the name of its executable, if it says
	sink    caches.Sink
	// start is when the process's clock read zero, by our clock. Each message gives an estimate, and we
	// keep the earliest, since that message was delayed least.
	start   time.Time
	session int // 0 while it is not connected
	leftAt  time.Time
	views   map[uint64]*reported

	reported  bool      // this session has completed a report
	asOf      time.Time // of the last complete report
	wakeEnd   time.Time
	readmitAt time.Time
	unscoped  int
	standby   bool // it has no informer, and waits for a Lease
	// excess counts the views that this session has open beyond maxViews. They are not judged.
	excess int
	// searches is false for a library too old to look for what it does not follow.
	searches    bool
	unseen      []unseen
	divergentAt time.Time
}

func newProcess(id string, start time.Time, to caches.Sink) *process {
	return &process{id: id, start: start, sink: to, views: map[uint64]*reported{}}
}

// begin starts a session, or with 0 ends one. The caches stay, so that a reconnection does not
// restart the clock of a difference.
func (p *process) begin(session int) {
	p.session = session
	p.reported = false
	p.excess = 0
	for _, v := range p.views {
		v.opened = false
		v.snapshot = nil
	}
}

// local converts a reading of the process's clock to our clock.
func (p *process) local(at micros, now time.Time) time.Time {
	if implied := now.Add(-at.duration()); implied.Before(p.start) {
		p.start = implied
	}
	return p.start.Add(at.duration())
}

func (p *process) tick(m *message, now time.Time) error {
	if !p.reported {
		// A session's first report is complete, so whatever it left out has gone.
		for id, v := range p.views {
			if !v.opened {
				p.closeView(id)
			}
		}
	}
	for _, v := range p.views {
		if v.cache != nil && v.state.Stopped && p.stoppedOnPurpose(v) {
			v.close()
		}
	}
	if !p.asOf.IsZero() && now.Sub(p.asOf) > silenceLimit {
		p.wakeEnd = now.Add(wakeTime)
	}
	p.reported = true
	p.asOf = p.local(m.At, now)
	p.unscoped = m.Unscoped
	p.standby = m.Standby
	for _, v := range p.views {
		if v.wantsSnapshot() {
			return errResync
		}
	}
	if now.Before(p.readmitAt) {
		return nil
	}
	p.readmitAt = now.Add(readmitInterval)
	var resync error
	for _, v := range p.views {
		if v.capped && v.admit() {
			resync = errResync
		}
	}
	return resync
}

func (p *process) apply(m *message, now time.Time) error {
	switch m.Type {
	case "open":
		return p.open(m)
	case "unseen":
		p.searches = true
		p.unseen = m.Unseen
		return nil
	case "reads", "work", "state", "snapshot", "objects", "synced", "relists", "failures", "close":
	default:
		return nil // from a newer library
	}
	v := p.views[m.View]
	if v == nil && p.excess > 0 {
		if m.Type == "close" {
			p.excess--
		}
		return nil
	}
	if v == nil || !v.opened {
		return fmt.Errorf("%w: %s for a view that is not open", errProtocol, m.Type)
	}
	if m.Type == "close" {
		p.closeView(m.View)
		return nil
	}
	return v.apply(m, func(at micros) time.Time { return p.local(at, now) })
}

// stoppedOnPurpose is false for the last informer of a named resource, which must stay watched.
func (p *process) stoppedOnPurpose(stopped *reported) bool {
	if !p.sink.StopsInformers() {
		return false
	}
	for _, v := range p.views {
		sameResource := v.scope.GroupResource() == stopped.scope.GroupResource()
		if sameResource && v.scope != stopped.scope && !v.state.Stopped && v.cache != nil {
			return true
		}
	}
	return !p.sink.Named(stopped.scope)
}

func (p *process) open(m *message) error {
	scope, ok := m.scope()
	stage := view.Stage(m.Stage)
	v := p.views[m.View]
	switch {
	case v == nil && len(p.views) >= maxViews:
		p.excess++
		return nil
	case v == nil:
		v = &reported{sink: p.sink, scope: scope, stage: stage, unscoped: !ok}
		p.views[m.View] = v
	case v.opened || v.scope != scope || v.stage != stage:
		return fmt.Errorf("%w: a view's number is in use", errProtocol)
	}
	v.open()
	return nil
}

// review tells each cache its condition, and returns that of the process.
func (p *process) review(now time.Time) status {
	var silence string
	switch {
	case p.session == 0:
		silence = "the hooked process has disconnected"
	case !p.reported:
		silence = firstReport
	case now.Sub(p.asOf) > silenceLimit || now.Before(p.wakeEnd):
		silence = "the hook's reports are late: the subject or stalewatch is frozen or short of CPU"
	}
	scoped := false
	for _, v := range p.views {
		v.review(silence)
		scoped = scoped || !v.unscoped
	}
	unscoped := p.unscopedInformers()
	switch {
	case silence != "":
		return status{detail: silence}
	case unscoped > 0:
		return status{scoped, fmt.Sprintf("informers left out because their scope is unknown: %d. %s", unscoped, addTransport)}
	default:
		return status{up: true}
	}
}

func (p *process) unscopedInformers() int {
	count := p.unscoped
	for _, v := range p.views {
		if v.unscoped && v.stage == view.StageCached {
			count++
		}
	}
	return count
}

func (p *process) closeView(id uint64) {
	p.views[id].close()
	delete(p.views, id)
}

func (p *process) close() {
	for id := range p.views {
		p.closeView(id)
	}
}
