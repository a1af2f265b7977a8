package informer

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

// These say why the tap can see nothing of the subject.
const (
	DetailUnused = "no request has come through the tap"
	DetailGone   = "the subject closed its watches and its connections"
)

const (
	detailRepeating      = "the subject lists again and again, and keeps no watch"
	detailOthersStarting = "informers were failing to start, and not all of them have tried again yet"
	detailLostGhosts     = "stalewatch has lost its copy of this cache. Watches from no version never repeat a deletion, " +
		"so any object may be left in it: replace the pod, or set --tap.bare-watches=clear if each watch starts with nothing"
)

// Surroundings is what an informer's condition depends on beyond its own state.
type Surroundings struct {
	// Client needs only its Habits while the informer has a watch.
	Client  habit.Client
	Tries   Tries
	Subject Subject
	// Backlog is how far the parser of the open watch trails the traffic.
	Backlog time.Duration

	// The rest is needed only for an informer without a watch.
	MaxStaleness time.Duration
	// Asking is true if the scope has an open request that only an informer makes, and that has reached none yet.
	Asking bool
	Refill caches.Refill
	// Replaced is true if another informer has taken its place, and OthersWatched if the resource has an open watch.
	Replaced, OthersWatched bool
	// FromStartup is true if the subject asked for the scope as its process started.
	FromStartup bool
}

// Subject is what the tap's connections show of the subject.
type Subject struct {
	// Seen is true once it has made a request, and Gone while it seems to have exited.
	Seen, Gone  bool
	Connections int
	// Restarted is true if its process is known to be another than in the tap's last run.
	Restarted bool
	// Connected is when it last went from no connection to one.
	Connected time.Time
}

// condition is what the judge should know of the informer beyond its objects.
func (s *State) condition(around *Surroundings, now time.Time) caches.Condition {
	var c caches.Condition
	if s.Phase == Watching {
		c.Facts = s.watchingFacts(around, now)
	} else {
		c = s.idleCondition(around, now)
	}
	if s.LostGhosts && s.Bare && around.Client.BareWatches != spec.BareWatchesClear {
		c.Incomplete = true
		c.Detail = cmp.Or(c.Detail, detailLostGhosts)
	}
	if s.readError != nil {
		c.Unreadable = true
		c.Detail = s.readError.Error()
	}
	if !c.DoubtAll {
		c.Habit = s.Doubt
	}
	if c.Habit == "" && s.Phase == Restored && !c.Hidden {
		c.Habit = view.CauseResumed
	}
	return c
}

func (s *State) watchingFacts(around *Surroundings, now time.Time) judge.Facts {
	age := now.Sub(s.BeganAt)
	switch {
	case around.Backlog > MaxBacklog && age > MaxBacklog:
		return judge.Facts{Unreadable: true, Detail: ErrOverflow.Error()}
	case around.Tries.informerLike >= Persistent && age < Settle:
		return around.Tries.facts() // each of the last watches was accepted too, and then failed
	default:
		return judge.Facts{}
	}
}

// idleCondition describes an informer that has no watch.
func (s *State) idleCondition(around *Surroundings, now time.Time) caches.Condition {
	tries := &around.Tries
	overdue := now.Sub(s.EndedAt) > around.patience()
	tried := !tries.last.Before(s.EndedAt) && (tries.informerLike > 1 || tries.Failing())
	trying := (tried && tries.ongoing(now)) || around.Asking
	persists := tries.informerLike >= Persistent

	c := caches.Condition{Refill: around.Refill}
	switch {
	case trying && tries.Failing() && (tried || persists):
		c.Facts = tries.facts()
	case trying && persists, s.cannotResync(tries, now):
		c.Facts = judge.Facts{Unsynced: true, Detail: detailRepeating}
	case trying:
		c.Reopening = overdue
	case overdue:
		c.Facts = judge.Facts{WatchClosed: true, Stopped: true, Detail: s.Ending.detail()}
	default:
		c.JustClosed = s.Ending.ClosedByClient() || s.SingleName
	}

	switch {
	case s.Process == Exited:
		c.Hidden = true
	case s.Process == SeemsRestarted:
		c = caches.Condition{Facts: judge.Facts{Stopped: true, Habit: view.CauseInformerClosed}, DoubtAll: true}
		c.Hidden = around.Client.StopsInformers
	case s.Phase == Restored && !trying:
		s.describeRestored(&c, around.Subject, now)
	case c.Stopped:
		reading := around.Client.OnStop(s.stop(around))
		c.Hidden = reading.Action == habit.LeaveOut
		c.DoubtAll = reading.Doubt != ""
		c.Habit = reading.Doubt
	}

	c.MayBeEmptySince = s.mayBeEmptySince(around, now)

	switch {
	case around.Subject.Gone:
		c.WitnessDown = true
		c.Detail = DetailGone
	case s.Phase == Restored && !around.Subject.Seen:
		c.WitnessDown = true
		c.Detail = DetailUnused
	}
	return c
}

// mayBeEmptySince is about an informer that could not reach the tap for a while, or whose failing tries name no
// version. Its process may have been restarted unseen, and then it holds nothing. Its next try can show that, so
// until one is overdue the cache cannot be fresh for longer than the limit. The result is zero if none of this applies.
func (s *State) mayBeEmptySince(around *Surroundings, now time.Time) time.Time {
	subject := around.Subject
	failsFromNothing := around.Tries.Failing() && around.Tries.fromNothing && around.Tries.ongoing(now)
	nextTryWithin := ShortestPatience
	if s.Reflector {
		nextTryWithin = LongestBackoff
	}
	triedSinceReconnect := s.retriedAt.After(subject.Connected)
	mayBeBackingOff := subject.Connections == 0 || now.Sub(subject.Connected) < nextTryWithin && !triedSinceReconnect
	switch {
	case !mayBeBackingOff && !failsFromNothing:
		return time.Time{}
	case s.Phase == Restored:
		return s.loadedAt.Add(-ledger.AgeUnknown) // nobody knows for how long the tap was down
	case s.Ending.By == ByNetwork || failsFromNothing:
		return s.EndedAt
	default:
		return time.Time{}
	}
}

// patience is how long any client may take to come back, since nothing can turn stale within half the
// limit. A cache that is stale already keeps its cause meanwhile.
func (around *Surroundings) patience() time.Duration { return around.MaxStaleness / 2 }

// cannotResync reports whether a reflector closed its own watch, was answered when it listed again, and
// still has no watch. That is what client-go does about an object that it cannot decode. Its tries can
// be a minute apart, so waiting for several would leave its cache fresh for too long.
func (s *State) cannotResync(tries *Tries, now time.Time) bool {
	closedItsWatch := s.Phase != Restored && s.Reflector && s.Ending.ClosedByClient()
	// A streaming list that is closed young counts as a try itself, and that alone is no second list.
	listedSince := tries.informerLike > 0 && !tries.Failing() && tries.last.Sub(s.EndedAt) > CloseDelay
	stillWithoutWatch := now.Sub(tries.first) >= Settle && now.Sub(tries.lastFruitless) < LongestBackoff
	return closedItsWatch && listedSince && stillWithoutWatch
}

// describeRestored is for a restored informer whose client shows no sign of wanting a watch.
func (s *State) describeRestored(c *caches.Condition, subject Subject, now time.Time) {
	withinBackoff := now.Sub(s.loadedAt) < LongestBackoff || now.Sub(s.disconnectedAt) < LongestBackoff
	switch {
	case !s.Stopped && s.Reflector && withinBackoff:
		c.DoubtAll = true // it may be waiting for its next try, and meanwhile gets no changes
	case subject.Restarted && !withinBackoff, !s.Stopped && s.SingleName:
		c.Hidden = true
	default:
		c.DoubtAll = true // it may have died with the connection, or with its process
		c.Habit = view.CauseInformerClosed
	}
}

// stop describes to package habit an informer that no longer asks for a watch.
func (s *State) stop(around *Surroundings) habit.Stop {
	reconnectedWithoutIt := around.Subject.Connections > 0 && s.retriedAt.Before(around.Subject.Connected)
	return habit.Stop{
		Closed:        s.Ending.ClosedByClient(),
		Failed:        s.Ending.Code != 0 || s.CutOff(),
		TimedOut:      s.Ending.By == ByTimeout,
		Renewed:       s.watches > 1,
		Brief:         s.EndedAt.Sub(s.BeganAt) < around.patience(),
		SingleName:    s.SingleName,
		FromStartup:   around.FromStartup,
		Replaced:      around.Replaced,
		OthersWatched: around.OthersWatched,
		LeftBehind:    s.CutOff() && reconnectedWithoutIt,
	}
}

func (e Ending) detail() string {
	switch {
	case e.Code != 0:
		return fmt.Sprintf("the last watch ended with %d %s", e.Code, http.StatusText(e.Code))
	case e.ClosedByClient():
		return "the subject closed its last watch"
	case e.By == ByTimeout:
		return "the last watch ran into the timeout that the subject had asked for"
	default:
		return ""
	}
}

func (e KeptTrying) condition() caches.Condition {
	if e.Reading.Doubt == view.CauseListedNotWatched {
		return caches.Condition{Facts: judge.Facts{OnlyListed: true, Habit: e.Reading.Doubt}, DoubtAll: true}
	}
	facts := e.Tries.facts()
	facts.Unsynced = true
	switch {
	case facts.Failing: // the failure is the detail
	case e.Hangs:
		facts.Detail = "the subject's first list does not finish"
	default:
		facts.Detail = detailRepeating
	}
	return caches.Condition{Facts: facts, DoubtAll: e.Reading.Doubt != "", Refill: e.Refill}
}
