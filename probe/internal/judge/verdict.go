package judge

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// ConfirmWindow is how long before a difference outlasts the limit a direct read may confirm it, so
// that the verdict can go from fresh to stale with nothing in between.
const ConfirmWindow = 2 * time.Second

// statusConfirmWindow takes its place for the status witness, and is three rounds. That witness hears of a finished
// reconcile through our own watch, which can be late, so only the read shows that the subject is still behind.
const statusConfirmWindow = 750 * time.Millisecond

// refillWindow is a little more than the tap takes to accept a streaming list.
const refillWindow = 2500 * time.Millisecond

// Case is everything that the verdict on one cache, and its cause, depend on.
type Case struct {
	Observation
	Round
	// Confirmed is when a direct read last bore out the oldest differences.
	Confirmed time.Time
	WasStale  bool
	// These say since when the subject's lists or watches have failed, and since when it has been refilling, without a break.
	FailingSince, RefillingSince time.Time
	// Others are the round's observations of the same resource, and Definition is its CRD, if any.
	Others     []Observation
	Definition *view.Definition
}

// Ruling is a verdict with its reason.
type Ruling struct {
	Verdict view.Verdict
	Cause   view.Cause
	Detail  string
}

// Decide gives the verdict on one cache, whichever witness observed it.
func Decide(c *Case) Ruling {
	ruling := decideAsLeader(c)
	if ruling.Verdict == view.Unknown && c.isFreshDespiteFailures() {
		ruling = Ruling{Verdict: view.Fresh}
	}
	// A standby serves webhooks from its caches and takes the Lease with them, so what is proven counts.
	if c.Standby() && c.Stage.IsCache() && (ruling.Verdict != view.Stale || !c.hasCache()) {
		return Ruling{Verdict: view.Standby}
	}
	return ruling
}

// isFreshDespiteFailures is for a cache whose requests, or ours, have only just begun to fail. Whatever either
// side misses as a result cannot be overdue yet, so a restart of the API server need not change any verdict.
func (c *Case) isFreshDespiteFailures() bool {
	isBlind := c.Reference.Fault == view.CauseReferenceBlind
	// After an outage the subject is given the limit anew, since it may be waiting for its next try.
	failingFor := c.Now.Sub(pace.Later(c.FailingSince, c.Reference.Recovered))
	failsBriefly := c.Facts.isFailing() && failingFor <= c.Limit
	if !isBlind && !failsBriefly {
		return false
	}
	without := *c
	if isBlind {
		// Its last verification still has to be within the limit, and within this stage's own.
		without.Reference.Fault = ""
		without.Reference.Limit = min(c.Reference.Limit, c.Limit)
	}
	if failsBriefly {
		without.Facts.Failing = false
		without.Facts.Denied = false
	}
	return decideAsLeader(&without).Verdict == view.Fresh
}

// hasCache is false for an informer that has yet to start, or that was stopped when the replica stopped being the leader.
func (o *Observation) hasCache() bool {
	return !o.Evidence.Unlisted && !o.Evidence.NoVersion && (!o.Facts.Stopped || o.Facts.WatchClosed)
}

func decideAsLeader(c *Case) Ruling {
	e, ref := &c.Evidence, c.Reference
	causes := Explain(c)
	unknown := func(cause view.Cause, detail string) Ruling { return Ruling{view.Unknown, cause, detail} }
	stale := Ruling{view.Stale, causes.Stale, c.Facts.Detail}
	overdue := e.Age() > c.Limit

	switch {
	case ref.Fault == view.CauseNotServed:
		return unknown(ref.Fault, ref.Detail)
	case overdue && c.WasStale:
		return stale // losing sight of a proven fault does not cure it
	case (ref.Fault == view.CauseReferenceForbidden || ref.Fault == view.CauseReferenceUnauthorized) && causes.NotFresh == view.CauseForbidden:
		return unknown(causes.NotFresh, c.Facts.Detail) // a sidecar shares the subject's rights
	case ref.Fault != "":
		return unknown(ref.Fault, ref.Detail)
	case ref.Verified.IsZero() && causes.Unobservable != "":
		return unknown(causes.Unobservable, c.Facts.Detail) // there is no reference, since nothing could be set against it
	case c.Now.Sub(ref.Verified) > ref.Limit:
		return unknown(view.CauseReferenceBlind, "the reference was not verified within the limit")
	case causes.Unobservable != "":
		return unknown(causes.Unobservable, c.Facts.Detail)
	case c.Now.Sub(e.AsOf) > c.Limit:
		return unknown(view.CauseWitnessDown, "the last evidence is older than the limit")
	case overdue && !c.hasCache() && c.Now.Sub(c.LastStandby) <= c.Limit:
		return unknown(view.CauseStarting, "") // its informers start only now that it leads
	case overdue && !ref.Recovered.IsZero() && e.Since(ref.Recovered) <= c.Limit:
		return unknown(view.CauseRecovering, "")
	case overdue && c.Facts.Refilling && c.Now.Sub(pace.Later(c.due(), c.RefillingSince)) < refillWindow:
		return unknown(view.CauseUnconfirmed, "") // the list may have cured it
	case overdue && (e.Proven || c.isConfirmed()):
		return stale
	case overdue:
		return unknown(view.CauseUnconfirmed, "")
	case causes.NotFresh != "":
		return unknown(causes.NotFresh, c.Facts.Detail)
	case e.Since(e.AtRiskSince) > c.Limit:
		return unknown(c.Facts.Habit, c.Facts.Detail)
	case e.Since(e.AheadSince) > min(c.Grace+ConfirmWindow, c.Limit):
		return unknown(view.CauseReferenceBehind, "")
	case e.Since(e.Earliest) > c.Limit:
		return unknown(view.CauseAgeUnknown, "")
	default:
		return Ruling{Verdict: view.Fresh}
	}
}

// due is when the oldest difference can first count as stale.
func (c *Case) due() time.Time {
	if c.Reference.Recovered.After(c.Evidence.Oldest) {
		return c.Reference.Recovered.Add(c.Limit)
	}
	return c.Evidence.Oldest.Add(c.Limit)
}

// isConfirmed reports whether the last direct read is recent enough to blame the subject on.
func (c *Case) isConfirmed() bool { return !c.Confirmed.Before(c.confirmFrom()) }

// confirmFrom is the time from which a direct read counts.
func (c *Case) confirmFrom() time.Time {
	if c.Witness == view.WitnessStatus {
		return c.due().Add(-statusConfirmWindow)
	}
	return c.due().Add(-ConfirmWindow)
}
