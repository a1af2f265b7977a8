package informer

import (
	"net/http"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

// transition is one call of Step: the state as it changes, and the actions so far.
type transition struct {
	State
	now     time.Time
	actions []Action
}

func (t *transition) do(a Action) { t.actions = append(t.actions, a) }

// Step returns the state of an informer after an event, and what must be done about it.
func Step(s State, event Event, now time.Time) (State, []Action) {
	t := transition{State: s, now: now}
	switch e := event.(type) {
	case WatchBegan:
		t.watchBegan(e)
	case SnapshotAccepted:
		t.snapshotAccepted(e)
	case WatchEnded:
		t.watchEnded(e)
	case WatchRefused:
		t.watchRefused(e)
	case ListKept:
		t.takeList(e.List)
	case RetryFailed:
		t.retryFailed(e)
	case ListedBeside:
		t.listedBeside(e)
	case RefillBegan:
		t.refillBegan(e)
	case Polled:
		t.polled(e)
	case KeptTrying:
		t.keptTrying(e)
	case MayBeStarting:
		t.report(caches.Condition{Facts: judge.Facts{Unsynced: true, Detail: detailOthersStarting}, DoubtAll: true})
	case ProcessRestarted:
		t.processRestarted(e)
	case RestartConfirmed:
		t.restartConfirmed()
	case RestartRefuted:
		t.restartRefuted()
	case Loaded:
		t.loaded(e)
	case ReadFailed:
		t.readError = e.Err
	case Confused:
		t.takeList(List{Version: e.Version, At: now})
	case MemoryChecked:
		t.memoryChecked(e)
	case Admitted:
		t.admitted()
	case DoubtCleared:
		t.Doubt = ""
	case Reviewed:
		t.reviewed(&e.Surroundings)
	case Assessed:
		t.report(t.condition(&e.Surroundings, now))
	case RetentionChecked:
		t.retentionChecked(e)
	case HealOrdered:
		t.healOrdered(e)
	case RelistOrdered:
		t.relistOrdered()
	case Dropped:
		t.close()
	}
	return t.State, t.actions
}

// report tells the judge of a condition, unless it has it already.
func (t *transition) report(c caches.Condition) {
	if c != t.Reported {
		t.Reported = c
		t.do(Action{Kind: SetCondition})
	}
}

func (t *transition) close() {
	t.Phase = Closed
	t.do(Action{Kind: Close})
}

func (t *transition) retryFailed(e RetryFailed) {
	if e.Began.After(t.retriedAt) {
		t.retriedAt = e.Began
	}
}

// refillBegan does not wait for the next review, since the client can write before that.
func (t *transition) refillBegan(e RefillBegan) {
	if t.Phase == Watching {
		return
	}
	c := t.Reported
	c.Refill = e.Refill
	t.report(c)
}

// processRestarted keeps the cache in doubt. A process whose last watch has stopped, and that then lists
// something, looks the same as a new one, and may still read its cache.
func (t *transition) processRestarted(e ProcessRestarted) {
	wasNoCache := !t.Bare && (t.SingleName || t.Reported.Hidden)
	switch {
	case e.HasNewWatch:
		t.created = t.now
		t.firstEndedAt = time.Time{}
	case t.Phase == Watching || wasNoCache:
		t.close()
	case t.Reported.Hidden:
		t.Process = Exited
		t.EndedAt = t.now
	default:
		t.Process = SeemsRestarted
		t.do(Action{Kind: Assess})
	}
}

// restartConfirmed closes the informer, unless it is one of bare watches. What such a client has made of
// its objects can outlive its process, so its cache is kept for its next watch.
func (t *transition) restartConfirmed() {
	switch {
	case t.Process != SeemsRestarted:
	case t.Bare:
		t.Process = Exited
		t.EndedAt = t.now
	default:
		t.close()
	}
}

func (t *transition) restartRefuted() {
	if t.Process == SeemsRestarted {
		t.Process = Running
		t.do(Action{Kind: Assess})
	}
}

// memoryChecked leaves the contents unknown when the memory is back, since only a new list can restore them.
func (t *transition) memoryChecked(e MemoryChecked) {
	switch {
	case e.Shed:
		t.Capacity = Shed
		t.Contents = Unknown
	case t.Capacity == Shed:
		t.Capacity = WithinLimits
	}
}

// admitted starts with a new cache, which has missed the list and has been told no condition.
func (t *transition) admitted() {
	t.Capacity = WithinLimits
	t.Contents = Unknown
	t.Reported = caches.Condition{}
}

func (t *transition) reviewed(around *Surroundings) {
	if t.Phase != Watching && around.Subject.Connections == 0 {
		t.noteNoConnection()
	}
	t.report(t.condition(around, t.now))
	if t.Phase != Restored { // until it watches again, the file knows better
		t.Stopped = t.Reported.Stopped && !t.Reported.WitnessDown
	}
}

// noteNoConnection is for an informer without a watch, while the subject has no connection at all.
func (t *transition) noteNoConnection() {
	wouldResume := t.Reflector && !t.Ending.ClosedByClient() && !t.Stopped
	if wouldResume || t.CutOff() {
		t.disconnectedAt = t.now
	}
	switch {
	case t.OfEarlierProcess(): // only its next watch changes that
	case t.Bare && !t.Ending.Forced && t.now.Sub(t.EndedAt) >= RestartGap:
		t.Process = MayHaveExited
	default:
		t.Process = Running
	}
}

// retentionChecked closes an informer that is of no more interest.
func (t *transition) retentionChecked(e RetentionChecked) {
	if t.Phase == Watching {
		return
	}
	if e.Tries.Failing() && !e.Tries.last.Before(t.EndedAt) {
		t.Ending.Code = e.Tries.code
	}
	resourceGone := t.Ending.Code == http.StatusNotFound || e.Unserved
	gaveUpWithResource := t.Reported.Stopped && resourceGone && !e.Named

	// A subject can wait on any number of single names, and each would count against the cap on scopes.
	hidden := t.Reported.Hidden && t.Phase != Restored
	crowdsOutOthers := e.CapReached && t.Process != Exited
	notWorthKeeping := hidden && (t.SingleName || t.Capacity == OverCap || crowdsOutOthers)

	longAgo := t.now.Sub(t.EndedAt) > Retention && t.now.Sub(t.disconnectedAt) > Retention

	if gaveUpWithResource || notWorthKeeping || (t.Reported.Hidden && longAgo) {
		t.close()
	}
}
