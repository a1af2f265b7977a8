package judge

import (
	"cmp"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// definitionWindow is how long before the first missed change an edit of the definition still counts
// as its likely cause.
const definitionWindow = 2 * time.Minute

// oldWatchLife is how long an API server may go on serving a watch from before an edit.
const oldWatchLife = 10 * time.Second

// Causes are what the facts of a case mean. Decide picks the one that fits its verdict.
type Causes struct {
	// Unobservable, if set, says why nothing can be proven. NotFresh says why only staleness can.
	Unobservable, NotFresh view.Cause
	// Stale is the likeliest explanation, should the verdict be stale.
	Stale view.Cause
}

// Explain is the one place where a witness's facts become causes.
func Explain(c *Case) Causes {
	causes := Causes{Unobservable: c.Facts.unobservableCause(), Stale: c.staleCause()}
	e := &c.Evidence
	switch {
	case causes.Unobservable != "":
	case e.Opaque:
		causes.Unobservable = view.CauseOpaqueVersions
	case e.Unread:
		causes.Unobservable = view.CauseStarting
	}
	switch failure := c.Facts.failureCause(); {
	case failure != "":
		causes.NotFresh = failure
	case c.Facts.OnlyListed:
		causes.NotFresh = view.CauseListedNotWatched
	case e.NoVersion:
		causes.NotFresh = view.CauseNeverSynced
	case e.Starting || e.Unlisted:
		causes.NotFresh = view.CauseStarting
	case c.Facts.ImpossibleGeneration:
		causes.NotFresh = view.CauseImpossibleGeneration
	case e.Resumed:
		causes.NotFresh = view.CauseResumed
	case e.MayHaveSkipped:
		causes.NotFresh = view.CauseVersionRegression
	}
	return causes
}

func (f Facts) unobservableCause() view.Cause {
	switch {
	case f.Unreadable:
		return view.CauseUnreadable
	case f.WitnessDown:
		return view.CauseWitnessDown
	case f.Starting:
		return view.CauseStarting
	case f.NoWitness:
		return view.CauseNoWitness
	case f.NotWatched:
		return view.CauseNotWatched
	case f.OverCap:
		return view.CauseScopeCap
	case f.NoObservedGeneration:
		return view.CauseNoObservedGeneration
	case f.OtherManager:
		return view.CauseOtherManager
	default:
		return ""
	}
}

// failureCause names a failure that keeps a cache from being fresh even while it lacks nothing.
func (f Facts) failureCause() view.Cause {
	switch {
	case f.Unobservable():
		return ""
	case f.Denied:
		return view.CauseForbidden
	case f.Unsynced:
		return view.CauseNeverSynced
	case f.Failing:
		return view.CauseWatchFailing
	default:
		return ""
	}
}

// informerCause names what the witness saw go wrong with the informer, if anything.
func (f Facts) informerCause() view.Cause {
	switch {
	case f.Unobservable() || f.failureCause() != "":
		return f.failureCause()
	case f.Polls:
		return view.CauseLagging
	case f.Reopening:
		return view.CauseWatchSilent
	case f.WatchClosed:
		return view.CauseNotReopened
	case f.Stopped:
		return view.CauseInformerStopped
	case f.Blocked:
		return view.CauseHandlerBlocked
	default:
		return ""
	}
}

// Cause names what the facts alone say, if anything.
func (f Facts) Cause() view.Cause { return cmp.Or(f.unobservableCause(), f.informerCause()) }

func (c *Case) staleCause() view.Cause {
	if c.Stage == view.StageReconciled {
		return c.reconcileCause()
	}
	cause := c.cacheCause()
	if cause == view.CauseHandlerBlocked {
		// A handler is not to blame for what its store has lacked just as long.
		store := slices.IndexFunc(c.Others, func(o Observation) bool {
			return o.Stage == view.StageCached && o.Witness == c.Witness && o.Evidence.Age() > c.Evidence.Age()-time.Second
		})
		if store >= 0 {
			cause = c.Others[store].cacheCause()
		}
	}
	if cause == view.CauseWatchSilent && strandedByEdit(c.Definition, &c.Evidence) {
		return view.CauseDefinitionChanged
	}
	return cause
}

func (c *Case) reconcileCause() view.Cause {
	switch {
	case c.Leader != nil && c.Leader.Known && !c.Leader.Live:
		return view.CauseNoLeader
	case c.Facts.Unfinished:
		return view.CauseReconcileHanging
	case slices.ContainsFunc(c.Others, c.isHeldUpBy):
		return view.CauseCacheBehind
	case c.Facts.Queue.Followed:
		return c.queueCause()
	case c.Facts.Workers.cause() != "":
		return c.Facts.Workers.cause()
	case c.Facts.Attributed:
		return view.CauseReconcilerBehind
	default:
		return view.CauseNobodyReconciled
	}
}

// isHeldUpBy reports whether a cache has lacked a change for as long as the reconciler has been behind.
func (c *Case) isHeldUpBy(cache Observation) bool {
	return cache.Stage.IsCache() && !cache.Facts.Unobservable() && cache.hasCache() && !c.Standby() &&
		!cache.Evidence.Oldest.IsZero() && cache.Evidence.Oldest.Before(c.Evidence.Oldest.Add(time.Second))
}

// cacheCause explains a cache by what is known of it alone.
func (o *Observation) cacheCause() view.Cause {
	e := &o.Evidence
	switch seen := o.Facts.informerCause(); {
	case e.NotRead && o.Facts.failureCause() == "": // a process whose requests are refused is not frozen
		return view.CauseNotReading
	case seen != "":
		return seen
	case e.Unlisted || e.NoVersion:
		return view.CauseNeverSynced
	case e.Regressed:
		return view.CauseVersionRegression
	case o.Stage == view.StageHandled && !o.Facts.Unobservable():
		return view.CauseHandlerBlocked
	case e.NotSent:
		return view.CauseDeletionNotSent
	case e.Overtaken:
		return view.CauseEventLost
	case e.Receiving:
		return view.CauseLagging
	default:
		return view.CauseWatchSilent
	}
}

// strandedByEdit reports whether the cache fell silent with an edit of its definition.
func strandedByEdit(definition *view.Definition, e *ledger.Evidence) bool {
	return definition != nil && slices.ContainsFunc(definition.Recent, func(c view.DefinitionChange) bool {
		if e.Listed.After(c.Time) || e.LastReceived.After(c.Time.Add(oldWatchLife)) {
			return false // it has got over the edit
		}
		// Without the right to read CRDs, an edit is dated at the poll that found it.
		sinceChange := e.Oldest.Sub(c.Time)
		return sinceChange < definitionWindow && (sinceChange > -2*time.Second || definition.Source == view.SourceOpenAPI && sinceChange > -definitionWindow)
	})
}
