package judge

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// Whatever the evidence, fresh needs a verified reference and a seeing witness, and a new accusation
// also needs a working reference and a confirmed difference older than the limit.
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
		seeing := !c.Facts.WitnessDown && c.Now.Sub(c.Reference.Verified) <= c.Limit && c.Now.Sub(e.AsOf) <= c.Limit
		overdue := !e.Oldest.IsZero() && e.AsOf.Sub(e.Oldest) > c.Limit
		switch {
		case verdict != view.Stale && c.Standby() != (verdict == view.Standby),
			verdict == view.Fresh && (!seeing || overdue || e.Resumed),
			verdict == view.Stale && (!overdue || !c.WasStale && (!seeing || c.Reference.Fault != "" || c.Confirmed.Sub(e.Oldest) < c.Limit-ConfirmWindow)),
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

func TestAFailureChangesNoVerdictUntilItCouldHideAnOverdueChange(t *testing.T) {
	ago := func(seconds time.Duration) time.Time { return epoch().Add(-seconds * time.Second) }
	for name, test := range map[string]struct {
		change func(*Case)
		want   view.Cause // empty for fresh
	}{
		"our requests have just begun to fail": {func(c *Case) { c.Reference.Fault = view.CauseReferenceBlind }, ""},
		"our last verification has run out": {func(c *Case) {
			c.Reference.Fault = view.CauseReferenceBlind
			c.Reference.Verified = ago(61)
		}, view.CauseReferenceBlind},
		"our rights were withdrawn": {func(c *Case) { c.Reference.Fault = view.CauseReferenceForbidden }, view.CauseReferenceForbidden},
		"a change falls due while we are blind": {func(c *Case) {
			c.Reference.Fault = view.CauseReferenceBlind
			c.Evidence.Oldest = ago(61)
		}, view.CauseReferenceBlind},
		"its watches have just begun to fail": {func(c *Case) { c.Facts.Failing = true }, ""},
		"its watches have failed for the limit": {func(c *Case) {
			c.Facts.Failing = true
			c.FailingSince = ago(61)
		}, view.CauseWatchFailing},
		"its watches failed through an outage that has just ended": {func(c *Case) {
			c.Facts.Failing = true
			c.FailingSince = ago(300)
			c.Reference.Recovered = ago(20)
		}, ""},
		"it has been refused for the limit": {func(c *Case) {
			c.Facts = Facts{Failing: true, Denied: true}
			c.FailingSince = ago(61)
		}, view.CauseForbidden},
		"it is refused, and has never synced": {func(c *Case) { c.Facts = Facts{Failing: true, Denied: true, Unsynced: true} }, view.CauseForbidden},
		"its watches fail, and its list went unseen": {func(c *Case) {
			c.Facts.Failing = true
			c.Evidence.Resumed = true
		}, view.CauseWatchFailing},
	} {
		c := &Case{
			Round: Round{Now: epoch()}, FailingSince: ago(5),
			Observation: Observation{
				ID: view.ID{Stage: view.StageDelivered}, Limit: time.Minute,
				Reference: ledger.Trust{Verified: ago(30), Limit: time.Minute}, Evidence: ledger.Evidence{AsOf: epoch()},
			},
		}
		test.change(c)
		want := Ruling{Verdict: view.Unknown, Cause: test.want}
		if test.want == "" {
			want.Verdict = view.Fresh
		}
		if got := Decide(c); got != want {
			t.Errorf("%s: %+v, want %+v", name, got, want)
		}
	}
}
