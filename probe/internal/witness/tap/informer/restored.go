package informer

import (
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

func (t *transition) loaded(e Loaded) {
	t.takeList(e.List)
	t.do(Action{Kind: Recall, Notes: e.Notes})
	// The client may have been sent more after the copy was saved. Its next watch can prove otherwise.
	t.do(Action{Kind: SetDoubt, Doubt: ledger.Doubt{Until: t.now}})
	t.Phase = Restored
	t.Traits = e.Traits
	t.watches = 1
	t.loadedAt = t.now
	t.EndedAt = t.now
	if e.ClosedByClient {
		t.Ending.By = ByClient
	}
	t.do(Action{Kind: Assess})
}

// watchRefused uses that a watch shows where the client is, even if the server turns it down.
func (t *transition) watchRefused(e WatchRefused) {
	if t.Phase == Restored && t.provesSavedCopy(e.Watch) {
		t.trustSavedCopy()
	}
}

// goOnFromSavedCopy decides whether the differences from before a watch can be blamed on the client.
func (t *transition) goOnFromSavedCopy(w Watch, habits spec.Habits) {
	if t.provesSavedCopy(w) {
		t.trustSavedCopy()
		return
	}
	t.Doubt = view.CauseWatchRestarted
	doubt := ledger.Doubt{Until: w.Began.Add(ShadowLag), ExceptSkipped: habits.BareWatches == spec.BareWatchesKeep}
	t.do(Action{Kind: SetDoubt, Doubt: doubt})
}

// provesSavedCopy reports whether a watch shows that the client holds just what was saved. A watch from no
// version shows nothing: the client may have got more deletions before the tap restarted, or restarted too.
func (s *State) provesSavedCopy(w Watch) bool {
	return !s.OutlivesLists() && w.From == habit.FromVersion && w.Version == s.Version
}

// OutlivesLists reports whether some of the cache can survive the client's next list or watch. A saved copy
// is then the only record of that, and so it is kept even where it may be out of date.
func (s *State) OutlivesLists() bool { return s.Bare || s.Merges }

// trustSavedCopy ends the doubt that came with loading, but not one that the copy was saved with.
func (t *transition) trustSavedCopy() {
	var doubt ledger.Doubt
	if t.Doubt != "" {
		doubt = ledger.Doubt{Until: t.loadedAt, ExceptSkipped: true}
	}
	t.do(Action{Kind: SetDoubt, Doubt: doubt})
}

// losesGhosts reports whether a watch goes on with a bare cache of which the tap has lost its copy, or a part of it.
func (s *State) losesGhosts(w Watch) bool {
	switch {
	case s.Contents == Empty:
		return w.From == habit.FromNothing && !w.SingleName && w.Restart == RecentRestartWithLoss
	case !s.Bare || s.leftOut():
		return false
	case s.Phase == Restored && w.From == habit.FromVersion && w.Version != s.Version:
		return true
	default:
		return s.Uncertainty() != Certain
	}
}

// WorthSaving reports whether the informer should have a file for the tap's next run.
func (s *State) WorthSaving() bool {
	// An open watch of one name needs no copy to be known again, unless it is an informer's.
	onlyWaits := s.SingleName && !s.Reflector && !s.Bare && !s.Reported.DoubtAll
	return s.Capacity != OverCap && !onlyWaits && !s.leftOut()
}

// SavedAsClosed reports whether its file should say that the client closed the last watch.
func (s *State) SavedAsClosed() bool {
	return s.OfEarlierProcess() || (s.Phase != Watching && s.Ending.ClosedByClient())
}

// leftOut reports whether the informer is hidden because it is no cache, and not because of a restart.
func (s *State) leftOut() bool {
	return s.Reported.Hidden && s.Phase != Restored && !s.OfEarlierProcess()
}
