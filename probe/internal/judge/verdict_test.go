package judge

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// Whatever the evidence, fresh needs a verified reference and a seeing witness, and a new accusation
// needs a confirmed difference older than the limit.
func TestJudgeKeepsItsPromises(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	ago := func() time.Time {
		if r.IntN(4) == 0 {
			return time.Time{}
		}
		return epoch().Add(-time.Duration(r.IntN(90)) * time.Second)
	}
	sometimes := func() bool { return r.IntN(4) == 0 }
	seen := map[view.Verdict]bool{}
	for range 50_000 {
		c := &Case{
			Round: Round{Now: epoch(), Leader: &view.Leader{Standby: r.IntN(10) == 0}}, Confirmed: ago(), WasStale: sometimes(),
			Observation: Observation{
				ID: view.ID{Stage: view.StageCached}, Grace: 5 * time.Second, Limit: time.Minute,
				Reference: ledger.Trust{Verified: ago(), Recovered: ago(), Limit: time.Minute},
				Evidence:  ledger.Evidence{AsOf: ago(), Resumed: sometimes(), Oldest: ago()}, Facts: Facts{WitnessDown: sometimes()},
			},
		}
		if sometimes() {
			c.Reference.Fault = view.CauseReferenceBlind
		}
		c.Evidence.Earliest = c.Evidence.Oldest
		e, verdict := c.Evidence, Decide(c).Verdict
		seen[verdict] = true
		seeing := c.Reference.Fault == "" && !c.Facts.WitnessDown && c.Now.Sub(c.Reference.Verified) <= c.Limit && c.Now.Sub(e.AsOf) <= c.Limit
		overdue := !e.Oldest.IsZero() && e.AsOf.Sub(e.Oldest) > c.Limit
		switch {
		case verdict != view.Stale && c.Standby() != (verdict == view.Standby),
			verdict == view.Fresh && (!seeing || overdue || e.Resumed),
			verdict == view.Stale && (!overdue || !c.WasStale && (!seeing || c.Confirmed.Sub(e.Oldest) < c.Limit-ConfirmWindow)),
			verdict != view.Stale && c.WasStale && overdue:
			t.Fatalf("%s for %+v", verdict, c)
		}
	}
	if len(seen) != len(view.Verdicts()) {
		t.Fatalf("only these verdicts came up: %v", seen)
	}
}

func TestAListUnderWayPutsOffAStaleVerdictOnlyForAMoment(t *testing.T) {
	for overdueBy, want := range map[time.Duration]view.Verdict{time.Second: view.Unknown, 3 * time.Second: view.Stale} {
		oldest := epoch().Add(-time.Minute - overdueBy)
		c := &Case{
			Round: Round{Now: epoch()}, Confirmed: epoch(),
			Observation: Observation{
				ID: view.ID{Stage: view.StageDelivered}, Limit: time.Minute, Facts: Facts{Refilling: true},
				Reference: ledger.Trust{Verified: epoch(), Limit: time.Minute},
				Evidence:  ledger.Evidence{AsOf: epoch(), Oldest: oldest, Earliest: oldest},
			},
		}
		if got := Decide(c).Verdict; got != want {
			t.Errorf("overdue by %s: %s, want %s", overdueBy, got, want)
		}
	}
}
