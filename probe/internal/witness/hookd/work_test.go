package hookd

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

func openReconciled(id int) string {
	return fmt.Sprintf(`{"type":"open","view":%d,"stage":"reconciled","path":"/api/v1/pods"}`, id)
}

func workLine(id int, report string) string {
	return fmt.Sprintf(`{"type":"work","view":%d,"work":{%s}}`, id, report)
}

// Each case is judged 100 s after the process started, with a limit of a minute.
func TestVerdictsOnWorkThatNoChangeWaitsFor(t *testing.T) {
	const failed = `"failed":1,"failedKeys":[{"key":"ns/broken","at":1000000}]`
	const whole = failed + `,"wholeSince":2000000,"lastFailure":10000000`
	for name, c := range map[string]struct {
		report    string
		recovered time.Duration
		want      string
	}{
		"one broken object":           {report: failed, want: "fresh  []"},
		"a reconcile within its time": {report: `"running":{"key":"ns/slow","at":50000000}`, want: "fresh  []"},
		"a reconcile that hangs":      {report: whole + `,"running":{"key":"ns/hung","at":3000000}`, want: "stale reconcile_hanging [ns/hung]"},
		"all fail":                    {report: whole, want: "stale reconcile_failing [ns/broken]"},
		"all fail, but not for long":  {report: failed + `,"wholeSince":50000000,"lastFailure":50000000`, want: "fresh  []"},
		"all failed during an outage": {report: whole, recovered: 20 * time.Second, want: "unknown reconcile_failing [ns/broken]"},
		"no success of late":          {report: failed + `,"doubtSince":2000000`, want: "unknown reconcile_failing [ns/broken]"},
	} {
		b := newBench(t)
		p := b.connected()
		b.now = 100 * time.Second
		p.send(openReconciled(2), workLine(2, c.report))
		now := epoch.Add(b.now)
		o := judge.Observation{
			ID: view.ID{Stage: view.StageReconciled}, Limit: time.Minute, Facts: judge.Facts{Queue: judge.Queue{Followed: true}},
			Evidence: ledger.Evidence{AsOf: now}, Reference: ledger.Trust{Verified: now, Limit: time.Minute},
		}
		if c.recovered > 0 {
			o.Reference.Recovered = epoch.Add(c.recovered)
		}
		for _, works := range b.subject.workByScope() {
			works[0].addTo(&o)
		}
		result := judge.Resource(judge.Round{Now: now}, []judge.Observation{o}, nil)[0]
		var keys []string
		for _, object := range result.Objects {
			keys = append(keys, object.Key)
		}
		if got := fmt.Sprintf("%s %s %v", result.Verdict, result.Cause, keys); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestFailingObjectsAreCountedOnce(t *testing.T) {
	b := newBench(t)
	p := b.connected()
	p.send(openReconciled(2), openReconciled(3))
	if got := failingObjects(b.subject.workByScope()); got != nil {
		t.Errorf("a library that says nothing of failures gives %+v", got)
	}
	p.send(workLine(2, `"failed":30,"failedKeys":[{"key":"ns/a"},{"key":"ns/b"}]`), workLine(3, `"failed":1,"failedKeys":[{"key":"ns/a"}]`))
	got := failingObjects(b.subject.workByScope())
	if len(got) != 1 || got[0].Resource != pods || got[0].Total() != 30 || len(got[0].Examples) != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestWorkOutOfRangeIsRefused(t *testing.T) {
	for _, report := range []string{
		`"failed":-1`, `"wholeSince":-1`, `"running":{"at":9223372036854775807}`,
		`"failedKeys":[{"key":"` + strings.Repeat("k", maxText+1) + `"}]`, `"failedKeys":[` + strings.Repeat("{},", maxEntries) + `{}]`,
	} {
		p := newBench(t).connected()
		p.send(workLine(1, report))
		if !p.ended || !strings.Contains(p.replies.String(), "refusal") {
			t.Errorf("accepted %.80s", report)
		}
	}
}

func TestAStandbyMustBeHeardFrom(t *testing.T) {
	b := newBench(t)
	if b.subject.standsBy(epoch) {
		t.Error("no process stands by")
	}
	p := b.dial(hello("P"), `{"type":"tick","standby":true}`)
	if !b.subject.standsBy(epoch) || b.subject.standsBy(epoch.Add(time.Second)) {
		t.Error("its word should count for as long as it is recent")
	}
	p.hangUp()
	if b.subject.standsBy(epoch) {
		t.Error("a process that has left stands by")
	}
}

func TestViewsBeyondTheCapAreCountedAndTheRestJudged(t *testing.T) {
	b := newBench(t)
	p := b.connected()
	var lines []string
	for id := 2; id <= maxViews+2; id++ {
		lines = append(lines, openReconciled(id))
	}
	p.send(append(lines, fmt.Sprintf(`{"type":"reads","view":%d,"reads":{}}`, maxViews+1), tick(0))...)
	gaps := b.subject.coverage(nil, false).gaps
	if p.ended || len(gaps) != 1 || !strings.Contains(gaps[0].Detail, "has 2 more") || slices.Contains(b.take(), "1 blind witness_down") {
		t.Fatalf("ended: %t; gaps: %+v", p.ended, gaps)
	}
	p.send(fmt.Sprintf(`{"type":"close","view":%d}`, maxViews+1), fmt.Sprintf(`{"type":"close","view":%d}`, maxViews+2))
	if gaps := b.subject.coverage(nil, false).gaps; len(gaps) > 0 {
		t.Errorf("gaps: %+v", gaps)
	}
}
