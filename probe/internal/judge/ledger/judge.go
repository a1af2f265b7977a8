package ledger

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// ConfirmWindow is how long before a difference outlasts the limit a direct read may confirm it, so
// that the verdict can go from fresh to stale with nothing in between.
const ConfirmWindow = 2 * time.Second

// Case is everything that a verdict depends on.
type Case struct {
	Query
	Evidence Evidence
	Limit    time.Duration
	// Confirmed is when a direct read last bore out the oldest differences.
	Confirmed time.Time
	WasStale  bool
	Standby   bool
}

// Ruling is a verdict with its reason.
type Ruling struct {
	Verdict view.Verdict
	Cause   view.Cause
	Detail  string
}

// Judge gives the verdict on one cache, whichever witness the evidence is from.
func Judge(c Case) Ruling {
	e, ref := &c.Evidence, c.Reference
	unknown := func(cause view.Cause, detail string) Ruling { return Ruling{view.Unknown, cause, detail} }
	stale := Ruling{view.Stale, e.Cause, e.Detail}
	overdue := e.Age() > c.Limit

	switch {
	case c.Standby:
		return Ruling{Verdict: view.Standby}
	case ref.Fault == view.CauseNotServed:
		return unknown(ref.Fault, ref.Detail)
	case overdue && c.WasStale:
		return stale // losing sight of a proven fault does not cure it
	case ref.Fault == view.CauseReferenceForbidden && e.Partial == view.CauseForbidden:
		return unknown(e.Partial, e.Detail) // a sidecar shares the subject's rights
	case ref.Fault != "":
		return unknown(ref.Fault, ref.Detail)
	case c.Now.Sub(ref.Verified) > ref.Limit:
		return unknown(view.CauseReferenceBlind, "the reference was not verified within the limit")
	case e.Blind != "":
		return unknown(e.Blind, e.Detail)
	case c.Now.Sub(e.AsOf) > c.Limit:
		return unknown(view.CauseWitnessDown, "the last evidence is older than the limit")
	case overdue && !ref.Recovered.IsZero() && e.Since(ref.Recovered) <= c.Limit:
		return unknown(view.CauseRecovering, "")
	case overdue && (e.Proven || c.IsConfirmed()):
		return stale
	case overdue:
		return unknown(view.CauseUnconfirmed, "")
	case e.Partial != "":
		return unknown(e.Partial, e.Detail)
	case e.Since(e.Lead) > min(c.Grace+ConfirmWindow, c.Limit):
		return unknown(view.CauseReferenceBehind, "")
	case e.Since(e.Earliest) > c.Limit:
		return unknown(view.CauseAgeUnknown, "")
	default:
		return Ruling{Verdict: view.Fresh}
	}
}

// Due is when the oldest difference can first count as stale.
func (c *Case) Due() time.Time {
	if c.Reference.Recovered.After(c.Evidence.Oldest) {
		return c.Reference.Recovered.Add(c.Limit)
	}
	return c.Evidence.Oldest.Add(c.Limit)
}

// IsConfirmed reports whether the last direct read is recent enough to accuse on.
func (c *Case) IsConfirmed() bool { return !c.Confirmed.Before(c.Due().Add(-ConfirmWindow)) }
