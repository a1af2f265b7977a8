package tap

import (
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

// attach finds or makes the informer that a watch feeds. It returns nil if the watch's first events
// are the contents: the caller collects those, and calls attachSnapshot.
func (t *tracker) attach(c *call) *tracked {
	s := t.enter(c)
	defer t.mu.Unlock()
	watch, from := t.watchOf(s, c), t.originOf(s, c)
	start := habit.Start{From: watch.From, List: from.listKind, SingleName: c.singleName}
	if from.informer != nil {
		start.Earlier = from.informer.state.Earlier(watch, t.traffic.subject().connected)
	}
	reading := t.client(s, c.reflector).OnWatch(start)
	if reading.Action == habit.TakeEvents {
		return nil
	}
	began := informer.WatchBegan{Watch: watch, Reading: reading, ListKind: from.listKind, Habits: t.cfg.Habits}
	if reading.Action == habit.TakeList {
		list := from.list
		if from.listKind == habit.OtherList || c.bare() {
			list = list.clone() // other watches may go on from it too
		}
		began.List = s.takeListing(list)
	}
	if from.list != nil && !isVersion(from.list.askedFrom) || c.bare() {
		s.starting.synced()
	}
	confused := t.forgetLookAlikes(s, c, from.informer)
	i := t.assign(s, c, from.informer)
	t.step(i, began, time.Now())
	if confused && reading.Action == habit.Keep {
		t.step(i, informer.Confused{Version: c.version}, time.Now())
	}
	return i
}

// attachSnapshot is attach for a watch whose first events have been collected.
func (t *tracker) attachSnapshot(c *call, snapshot *listing) *tracked {
	s := t.enter(c)
	defer t.mu.Unlock()
	watch := t.watchOf(s, c)
	if !c.versioned() {
		s.starting.synced()
	}
	refilled := s.refilledBy(c)
	t.forgetLookAlikes(s, c, refilled)
	i := t.assign(s, c, refilled)
	s.tries = informer.Tries{} // the watch has lasted already
	t.step(i, informer.SnapshotAccepted{Watch: watch, Snapshot: s.takeListing(snapshot)}, time.Now())
	return i
}

// forgetLookAlikes is called before a watch is given to i, which may be nil. If it could as well be another
// informer's, nobody knows any more which of the two copies is that one's. It reports whether there was such an informer.
func (t *tracker) forgetLookAlikes(s *scope, c *call, i *tracked) bool {
	if i == nil || c.bare() { // bare watches replace nothing, so between them the copies keep every ghost
		return false
	}
	others := s.lookAlikes(c, i)
	for _, other := range others {
		version := other.state.Version
		if ledger.Newer(i.state.Version, version) {
			version = i.state.Version
		}
		t.step(other, informer.Confused{Version: version}, time.Now())
	}
	return len(others) > 0
}

// assign gives a watch to an informer, which it makes if i is nil.
func (t *tracker) assign(s *scope, c *call, i *tracked) *tracked {
	s.untrack(c)
	if i == nil && len(s.informers) == 0 {
		t.confirmRestart(c.reflector) // no earlier process had this informer
	}
	if i == nil {
		t.openUnsynced(s)
		i = s.unsynced
		s.unsynced = nil
		s.informers = append(s.informers, i)
	}
	if c.bare() {
		t.confirmRestartBy(i)
	}
	i.watch = c
	s.answered = true
	t.reviewStarting(s, time.Now())
	return i
}

// watchOf describes a watch to the state machine.
func (t *tracker) watchOf(s *scope, c *call) informer.Watch {
	w := informer.Watch{
		Version: c.version, Began: c.began, Accept: c.accept,
		SingleName: c.singleName, Reflector: c.reflector, ClientGo: c.clientGo, Library: c.library,
	}
	if s.starting.mayBeBackingOff(c.began) {
		w.FirstTried = s.starting.first
	}
	switch {
	case c.streaming:
		w.From = habit.StreamingList
	case c.snapshot:
		w.From = habit.FromNothing
	}
	switch {
	case !t.mayHaveInterrupted(c.began):
		w.Restart = informer.NoRecentRestart
	case t.lostBareCaches:
		w.Restart = informer.RecentRestartWithLoss
	default:
		w.Restart = informer.RecentRestart
	}
	return w
}
