// Package judge runs the judge on one cache over time: it remembers the last verdict, and orders the
// direct reads that must confirm a difference before it counts.
package judge

import (
	"context"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// sample is how many of the oldest differences are read. The rest are counted on their word.
const sample = 3

// Round is one pass of the judge over a subject.
type Round struct {
	Now     time.Time
	Standby bool
	// Shared has the views that several caches contribute to.
	Shared map[view.ID]bool
}

// Finding is the verdict on one cache, in the one shape that all witnesses give.
type Finding struct {
	view.ID
	ledger.Ruling
	Scope    kube.Scope
	Evidence ledger.Evidence
	Limit    time.Duration
	Shadow   *shadow.Shadow // nil if there is none
	Dangling bool
}

// Trial is the judging of one cache. It is guarded by its shadow's lock.
type Trial struct {
	ID     view.ID
	Shadow *shadow.Handle
	// Whole makes direct reads fetch whole objects.
	Whole bool
	// Lacks says whether a direct read bears out that the subject lacks something.
	Lacks func(ledger.Suspect, shadow.Reading) bool
	// Overrule, if set, is called when a direct read shows that a witness's lead is no lead.
	Overrule func(before time.Time)

	onset           time.Time // zero unless stale
	confirmed, read time.Time
	reading         bool
	pause           time.Duration
	failures        int
}

// StaleSince returns when the oldest change was seen, if the last verdict was stale.
func (t *Trial) StaleSince() (time.Time, bool) { return t.onset, !t.onset.IsZero() }

// Judge takes the evidence and gives the verdict. The shadow must be locked.
func (t *Trial) Judge(round Round, grace, limit time.Duration, evidence func(ledger.Query) ledger.Evidence) Finding {
	c := ledger.Case{
		Query: ledger.Query{
			Now: round.Now, Grace: min(grace, max(limit-ledger.ConfirmWindow, 0)), Keys: round.Shared[t.ID], Reference: t.Shadow.Trust(),
		},
		Limit: limit, Confirmed: t.confirmed, WasStale: !t.onset.IsZero(), Standby: round.Standby && t.ID.Stage.IsCache(),
	}
	c.Evidence = evidence(c.Query)
	ruling := ledger.Judge(c)
	if t.onset = (time.Time{}); ruling.Verdict == view.Stale {
		t.onset = c.Evidence.Oldest
	}
	if t.shouldRead(&c) {
		t.reading, t.read = true, c.Now
		go t.confirm(c)
	}
	return Finding{ID: t.ID, Ruling: ruling, Scope: t.Shadow.Scope(), Evidence: c.Evidence, Limit: limit, Shadow: t.Shadow.Shadow}
}

func (t *Trial) shouldRead(c *ledger.Case) bool {
	e, since := &c.Evidence, c.Now.Sub(t.read)
	switch {
	case t.reading || since < t.pause || c.Reference.Fault != "" || e.Blind != "" || c.Standby:
		return false
	case e.Since(e.Lead) > c.Grace && since > time.Second:
		return true
	case len(e.Suspects) == 0:
		return false
	case c.WasStale:
		return since > c.Limit // in case the reference has gone wrong since
	case !c.Now.Before(c.Due().Add(-ledger.ConfirmWindow)):
		return !c.IsConfirmed()
	default:
		return t.confirmed.Before(e.Oldest) && since > 10*time.Second // it has begun to count as divergence
	}
}

func (t *Trial) confirm(c ledger.Case) {
	e := &c.Evidence
	suspects := e.Suspects[:min(len(e.Suspects), sample)]
	confirmed := len(suspects) > 0
	for _, suspect := range suspects {
		reading, err := t.Shadow.Read(context.Background(), suspect.Key, t.Whole)
		confirmed = confirmed && err == nil && t.Lacks(suspect, reading)
	}
	overruled := false
	if e.Since(e.Lead) > c.Grace {
		reading, err := t.Shadow.Read(context.Background(), e.Leader.Key, false)
		overruled = err == nil && reading.Agrees && reading.State != e.Leader.Held
	}

	t.Shadow.Lock()
	defer t.Shadow.Unlock()
	if overruled {
		t.Overrule(c.Now.Add(-c.Grace))
	}
	if confirmed {
		t.confirmed = c.Now
	}
	if t.failures++; confirmed || overruled {
		t.failures = 0
	}
	t.reading, t.pause = false, pace.Backoff(t.failures+1, c.Limit/4)
}
