package tap

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

// The tap cannot see processes. It suspects a restart when every connection closes and a list follows, but
// a process whose last watch has stopped can do the same. So the informers from before stay in doubt, until
// an informer that starts from nothing confirms the restart, or one that goes on from a version refutes it.

// startupTime is how soon after its first request a process has asked for everything that it always watches.
const startupTime = 10 * time.Second

func (t *tracker) noteRestart(now presence) {
	first := t.known.process == 0
	t.known.process = now.process
	t.sink.SetStarted(now.started)
	if first {
		return // it may be the process whose informers were restored
	}
	t.restartInDoubt = true
	for _, s := range t.order {
		t.forgetProcess(s, now)
	}
}

// forgetProcess drops what belonged to the process before the one that has just started.
func (t *tracker) forgetProcess(s *scope, subject presence) {
	started := subject.started
	for _, i := range s.informers {
		// A watch that is still being read belongs to the process that runs now.
		isBeingRead := i.watch != nil && !i.watch.received.Load() && !t.progressOf(i.watch).closed
		t.step(i, informer.ProcessRestarted{HasNewWatch: isBeingRead}, started)
	}
	s.removeClosed()
	t.dropUnsynced(s, started)
	s.listings = slices.DeleteFunc(s.listings, func(l *listing) bool { return l.Began.Before(started) })
	s.tries = informer.Tries{}
	s.rollback = rollback{}
	s.starting = startingInformers{}
	for _, i := range s.informers {
		if i.state.Process == informer.SeemsRestarted {
			s.starting.predecessors++
		}
	}
	if subject.turnedAway.After(subject.exited) {
		s.starting.triedUnseen(subject.exited, started)
	}
	s.asked = false
	s.answered = false
}

// noteProcess takes what a request shows of the process that makes it.
func (t *tracker) noteProcess(s *scope, c *call) {
	if c.startsReflector() {
		t.confirmRestart(true)
	}
	// An informer of client-go that names a version has had a list, and none has been asked for since the suspicion.
	hasHadList := c.clientGo && c.versioned() && (c.lists() || c.reflector)
	isEarlierReflector := func(i *tracked) bool { return i.state.Reflector && i.awaitsSuccessor() }
	if hasHadList && slices.ContainsFunc(s.informers, isEarlierReflector) {
		t.refuteRestart()
	}
	if s.asked {
		return
	}
	s.asked = true
	s.askedAtStartup = c.began.Sub(t.traffic.subject().started) < startupTime
	// The process that had this informer before our own restart would have gone on from a version.
	isRestoredReflector := func(i *tracked) bool { return i.state.Phase == informer.Restored && i.state.Reflector }
	if c.startsReflector() && slices.ContainsFunc(s.informers, isRestoredReflector) {
		t.restartedWhileAway = true
	}
}

// confirmRestart lets go of the informers of the earlier process. A list of another library proves less than a
// reflector's first one, so it leaves the reflectors in doubt until one of them is back.
func (t *tracker) confirmRestart(byReflector bool) {
	if !t.restartInDoubt {
		return
	}
	t.restartInDoubt = false
	for _, s := range t.order {
		for _, i := range s.informers {
			if i.state.Reflector && i.awaitsSuccessor() && !byReflector {
				t.restartInDoubt = true
				continue
			}
			t.step(i, informer.RestartConfirmed{}, time.Now())
		}
		s.removeClosed()
		t.reviewStarting(s, time.Now())
	}
}

// refuteRestart takes the informers from before a suspected restart for the running process's again.
func (t *tracker) refuteRestart() {
	t.restartInDoubt = false
	for _, s := range t.order {
		for _, i := range s.informers {
			t.step(i, informer.RestartRefuted{}, time.Now())
		}
		s.starting = startingInformers{}
	}
}

// replacePredecessor is called before a scope gets a new cache, which takes the place of one from before a
// suspected restart. If the client had closed that one's watch, its return confirms the restart.
func (t *tracker) replacePredecessor(s *scope) {
	n := slices.IndexFunc(s.informers, (*tracked).awaitsSuccessor)
	if n < 0 {
		return
	}
	predecessor := s.informers[n]
	t.step(predecessor, informer.RestartConfirmed{}, time.Now())
	s.removeClosed()
	t.confirmRestartBy(predecessor)
}

// confirmRestartBy takes an informer whose client is back with a new cache.
func (t *tracker) confirmRestartBy(i *tracked) {
	if i.state.Process == informer.SeemsRestarted && i.state.Ending.ClosedByClient() {
		t.confirmRestart(i.state.Reflector)
	}
}

// awaitsSuccessor reports whether a new list of its scope would fill another cache, and not this one again.
func (i *tracked) awaitsSuccessor() bool {
	// An outage alone can look like a restart, and a client that merges its lists then keeps some of its cache.
	mayOutliveList := i.state.Bare || i.state.Merges && !i.state.Ending.ClosedByClient()
	return i.state.Process == informer.SeemsRestarted && !mayOutliveList
}
