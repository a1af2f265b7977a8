package tap

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

// tracked is an informer of the subject: its state machine, and what that may not hold.
// The tracker's lock guards all but feed.
type tracked struct {
	// state is assigned only by step.
	state informer.State
	scope *scope
	// watch is nil between watches.
	watch *call
	feed  feed
	// firstRelist is the random time before which it is not made to list, or zero if none was drawn yet.
	firstRelist time.Time
}

// openUnsynced gives a scope the informer that stands for clients without a watch, unless it has it. That takes
// the place of one from before a restart, if there is any.
func (t *tracker) openUnsynced(s *scope) {
	if s.unsynced != nil && !s.unsyncedIsGuess {
		return
	}
	t.replacePredecessor(s)
	if s.unsynced == nil { // that can confirm a restart, which opens it too
		s.unsynced = t.newInformer(s)
	}
	s.unsyncedIsGuess = false
}

// newInformer makes one that is followed, but not judged while the cap on scopes is reached.
func (t *tracker) newInformer(s *scope) *tracked {
	capacity := informer.WithinLimits
	opened, err := t.sink.Open(s.Scope, view.StageDelivered)
	if err != nil { // the sink reports it
		opened = noCache{close: func() { t.sink.Withdraw(s.Scope) }}
		capacity = informer.OverCap
	}
	return &tracked{state: informer.New(capacity, time.Now()), scope: s, feed: feed{cache: opened}}
}

// step gives an event to an informer's state machine, and carries out the actions. The caller holds the lock.
func (t *tracker) step(i *tracked, event informer.Event, now time.Time) {
	var actions []informer.Action
	before := i.state.Outline()
	i.state, actions = informer.Step(i.state, event, now)
	if after := i.state.Outline(); after != before {
		// Selectors can hold the names of objects, so they stay out of the log.
		t.log.Debug("An informer has changed", "resource", i.scope.GroupResource(), "namespace", i.scope.Namespace,
			"informer", slices.Index(i.scope.informers, i), "state", after)
	}
	for _, a := range actions {
		t.perform(i, a, now)
	}
}

func (t *tracker) perform(i *tracked, a informer.Action, now time.Time) {
	cache, s := i.feed.cache, i.scope
	switch a.Kind {
	case informer.Replace:
		cache.Replace(a.Contents, a.Version, a.At)
	case informer.Merge:
		cache.Merge(a.Contents, a.Version, a.At)
	case informer.MayHaveTaken:
		cache.MayHaveTaken(a.Contents, a.Version, a.OutOfDate, a.At)
		i.feed.changes.Add(1)
	case informer.Repair:
		cache.Repair(a.Contents, a.Version, a.At)
		i.feed.changes.Add(1)
	case informer.Resume:
		cache.Resume(a.Version, a.At)
	case informer.Presume:
		cache.Presume(a.Version, a.At)
	case informer.Rewatch:
		cache.Rewatch(a.At)
	case informer.TakeBackUnread:
		cache.TakeBackUnread()
	case informer.Recall:
		cache.Recall(a.Notes)
	case informer.SetDoubt:
		cache.SetDoubt(a.Doubt)
	case informer.SetCondition:
		cache.SetCondition(i.state.Reported)
	case informer.Close:
		cache.Close()
	case informer.StartFeed:
		i.feed.restart(a.Version, a.At)
	case informer.Assess:
		t.step(i, informer.Assessed{Surroundings: t.surroundings(i, now)}, now)
	case informer.CountRelist:
		t.sink.Relist(s.Scope)
	case informer.WithdrawCopy:
		t.withdrawCopies(i)
	case informer.RecordRollback:
		s.rollback = rollback{from: a.Version, at: a.At}
	case informer.InheritRollback:
		if a.At.Sub(s.rollback.at) < informer.OverlapWindow {
			cache.Progress(s.rollback.from, a.At)
		}
	case informer.ExpireWatch:
		t.forced = forcedRelist{resource: s.GroupResource(), at: now}
		i.watch.expire()
	case informer.ExpireNextWatch:
		t.traffic.expireNextWatch(resumption{s.Scope, a.Version}, now)
	}
}

// surroundings gathers what an informer's condition depends on beyond its own state.
func (t *tracker) surroundings(i *tracked, now time.Time) informer.Surroundings {
	s := i.scope
	around := informer.Surroundings{
		Client: habit.Client{Habits: t.cfg.Habits},
		Tries:  s.tries,
		Subject: informer.Subject{
			Seen: t.known.seen, Gone: t.subjectGone(now), Connections: t.known.connections, Connected: t.known.connected,
			Restarted: t.restartedWhileAway,
		},
	}
	if i.watch != nil {
		around.Backlog = i.watch.queue.backlog(now)
		return around
	}
	around.Client = t.client(s, i.state.Reflector)
	around.MaxStaleness = t.sink.Limits(s.Scope).MaxStaleness
	around.Asking = slices.ContainsFunc(s.syncing, (*call).informerLike)
	around.Refill = s.refill()
	around.Replaced = slices.ContainsFunc(s.informers, func(other *tracked) bool { return other.state.Replaces(&i.state) })
	around.FromStartup = s.askedAtStartup
	around.OthersWatched = t.watching[s.GroupResource()]
	return around
}

// removeClosed forgets the informers that their state machines have closed.
func (s *scope) removeClosed() {
	s.informers = slices.DeleteFunc(s.informers, func(i *tracked) bool { return i.state.Phase == informer.Closed })
}
