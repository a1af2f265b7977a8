package informer

import (
	"cmp"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

// Earlier tells package habit what a watch would go on from, if it were this informer's. connected is
// when the subject last went from no connection to one.
func (s *State) Earlier(w Watch, connected time.Time) habit.Earlier {
	fromVersion := w.From == habit.FromVersion
	switch {
	case s.Contents == Empty:
		return habit.NoCache
	case !fromVersion && (s.Uncertainty() != Certain || s.leftOut()):
		return habit.NoCache // there is nothing to carry over, or the last watch was only a wait
	case fromVersion && s.Phase == Restored && s.Version != w.Version:
		return habit.Interrupted
	case fromVersion && s.Ending.By == ByClientUnread:
		return habit.Interrupted // it goes on with no list, so it may have kept those events after all
	case s.Ending.ClosedByClient() || s.Process != Running:
		return habit.Closed
	case s.hadStopped(connected), s.Bare && s.Ending.By == ByNetwork && connected.After(s.EndedAt):
		return habit.Closed // a process with no watch open can be restarted unseen
	case s.Ending.Stuck && connected.After(s.EndedAt):
		return habit.Closed // and a frozen one often is
	default:
		return habit.Ended
	}
}

// hadStopped reports whether the informer had given up watching when the subject last connected anew.
// Stopped alone does not tell, since it is cleared as soon as the next watch is asked for.
func (s *State) hadStopped(connected time.Time) bool {
	stoppedBefore := s.Stopped && connected.After(s.EndedAt)
	stayedAway := s.Phase != Restored && connected.Sub(s.EndedAt) > ShortestPatience
	return stoppedBefore || stayedAway
}

func (t *transition) watchBegan(e WatchBegan) {
	w := e.Watch
	resendsAll := w.From != habit.FromVersion
	if resendsAll && t.Ending.ClosedByClient() {
		t.do(Action{Kind: TakeBackUnread}) // a bare watch does not send those deletions again
	}
	t.startWatch(w)
	t.applyReading(e)
	if e.ListKind != habit.NoList {
		t.Listed = true
	}
	if w.Reflector && w.ClientGo {
		t.ListStyle = cmp.Or(t.ListStyle, StyleMarked) // its first list went unseen
	}
	if resendsAll {
		t.do(Action{Kind: Rewatch, At: w.Began.Add(ShadowLag)})
	}
	if e.Reading.Doubt != "" {
		t.Doubt = e.Reading.Doubt
		t.do(Action{Kind: SetDoubt, Doubt: doubtAtStart(w)})
	}
	if t.Phase == Restored && e.Reading.Action == habit.Keep {
		t.goOnFromSavedCopy(w, e.Habits)
	}
	t.Phase = Watching
	t.do(Action{Kind: Assess})
}

// applyReading gives the cache the contents that a watch starts from.
func (t *transition) applyReading(e WatchBegan) {
	w := e.Watch
	switch e.Reading.Action {
	case habit.TakeList:
		t.takeList(e.List)
		// Before a bare watch, a list replaces the contents only if the user says so.
		mayBeOnlyARead := w.From == habit.FromNothing && e.Habits.PlainLists == ""
		if e.ListKind == habit.SameScope && !mayBeOnlyARead {
			t.LostGhosts = false
		}
	case habit.Presume:
		t.presume(w.Version, w.Began)
	case habit.Forget:
		if t.Phase == Unsynced && w.Restart != NoRecentRestart {
			t.Listed = true // it may have listed before the tap restarted
		}
		t.takeList(List{Version: w.Version, At: w.Began})
	default:
		if w.From != habit.FromVersion {
			t.do(Action{Kind: CountRelist})
		}
	}
}

// doubtAtStart covers what a watch may leave wrong from its start.
func doubtAtStart(w Watch) ledger.Doubt {
	if w.From == habit.FromVersion {
		return ledger.Doubt{Version: w.Version, Until: w.Began}
	}
	return ledger.Doubt{Until: w.Began.Add(ShadowLag), OnlyGhosts: true}
}

func (t *transition) snapshotAccepted(e SnapshotAccepted) {
	t.startWatch(e.Watch)
	t.takeList(e.Snapshot)
	t.Listed = e.Watch.From == habit.StreamingList
	if t.Listed {
		t.LostGhosts = false
		t.ListStyle = StyleMarked
	}
	t.Phase = Watching
	t.do(Action{Kind: Assess})
}

// startWatch is what every new watch does. It leaves the phase alone, since the caller still needs the old one.
func (t *transition) startWatch(w Watch) {
	if t.losesGhosts(w) {
		t.LostGhosts = true
	}
	// The tap makes an informer only once its watch has lasted.
	if asked := cmp.Or(w.FirstTried, w.Began); t.watches == 0 && asked.Before(t.created) {
		t.created = asked
	}
	t.watches++
	t.BeganAt = t.now
	t.Process = Running
	t.disconnectedAt = time.Time{}
	t.Accept = w.Accept
	t.Library = w.Library
	t.SingleName = w.SingleName
	t.Reflector = w.Reflector
	// A client that has never listed still has the ghosts of its bare watches when it resumes from a version.
	t.Bare = w.From == habit.FromNothing || (t.Bare && !t.Listed)
	t.do(Action{Kind: StartFeed, Version: w.Version, At: w.Began})
}

func (t *transition) watchEnded(e WatchEnded) {
	if t.Phase == Watching { // a restart of its process may have closed it already
		t.Phase = Idle
	}
	t.EndedAt = t.now
	t.firstEndedAt = cmp.Or(t.firstEndedAt, t.now)
	t.Ending = e.Ending
	t.Ending.WithError = e.Ending.Code != 0
	t.Version = e.Version
	if e.Ending.By == ByClientUnread {
		// There is no telling how many of the last events it kept, so none of them is blamed.
		t.doubtUpTo(view.CauseInformerClosed, e.Version, e.At)
	}
	if e.Ending.Forced {
		t.forcedEnd(e)
	}
}
