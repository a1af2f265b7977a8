package shadow

import (
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// pendingCheck is a verification that has not succeeded yet.
type pendingCheck struct {
	began    time.Time // zero if there is none
	head     string    // storage's version, once known
	answered time.Time
}

// mayBeBacklog reports whether an event on the open watch may have been held up on its way. Taking
// such an event for new would restart its age, and keep a stalled subject fresh past the limit.
func (s *Shadow) mayBeBacklog(version string, now time.Time) bool {
	const transit = time.Second // what a healthy request or event may take
	c := &s.pending
	switch {
	case s.catchingUp, s.pool.pauses.wasPaused(now):
		return true
	case now.Sub(s.verified) > idleInterval(s.limit())*11/10+replayTimeout:
		return true
	case c.head != "":
		// Storage had it a while ago, or the replay is stuck and this watch may have been too.
		since := now.Sub(c.answered)
		return since > transit && ledger.Reached(c.head, version) || since > replayTimeout+transit
	default:
		return !c.began.IsZero() && now.Sub(c.began) > transit
	}
}

// maybeLateBy returns for how long an event may have been held up without our noticing. A hold-up can go
// unseen for no more than a busy scope's interval, also where an idle scope was verified longer ago.
func (s *Shadow) maybeLateBy(suspected time.Duration, now time.Time) time.Duration {
	unverified := now.Sub(s.verified)
	return max(min(suspected, unverified), unverified-verifyInterval(s.limit())-replayTimeout)
}

// burstDetector notices the one trace that a hold-up between two checks leaves: after a silence, several events
// come closer together than separate writes do.
type burstDetector struct {
	quietFrom, began, last time.Time
	packed                 int
}

// note takes an event's arrival, and returns for how long it may have been held up.
func (r *burstDetector) note(now time.Time) time.Duration {
	const (
		silence  = 1500 * time.Millisecond
		window   = 250 * time.Millisecond
		together = 500 * time.Microsecond
	)
	if gap := now.Sub(r.last); gap > silence {
		*r = burstDetector{quietFrom: r.last, began: now}
	} else if gap < together {
		r.packed++
	}
	r.last = now
	if r.packed < 2 || now.Sub(r.began) > window {
		return 0
	}
	return now.Sub(r.quietFrom)
}

// pauseDetector notices that our own process has not been running, as under a freeze or a hard CPU limit.
type pauseDetector struct {
	mu            sync.Mutex
	last, resumed time.Time
}

const missedBeats = 2 * time.Second

// Beat must be called at least once a second, or never.
func (p *Pool) Beat(now time.Time) {
	p.pauses.mu.Lock()
	defer p.pauses.mu.Unlock()
	if !p.pauses.last.IsZero() && now.Sub(p.pauses.last) > missedBeats {
		p.pauses.resumed = now
	}
	p.pauses.last = now
}

func (p *pauseDetector) wasPaused(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.last.IsZero() && now.Sub(p.last) > missedBeats || now.Sub(p.resumed) < time.Second
}
