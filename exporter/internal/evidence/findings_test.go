package evidence

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/internal/view"
)

func findingsLogged(t *testing.T, names bool, rounds ...[]view.Finding) []Finding {
	_, records := logged(t, Options{Interval: time.Second, ObjectNames: names}, func(l *Log) {
		for _, findings := range rounds {
			for range 3 * time.Second / tick {
				s := snapshot(fresh())
				s.Subjects[0].Findings = findings
				l.Judged(s)
				time.Sleep(tick)
			}
		}
	})
	var all []Finding
	for _, r := range records {
		if r.Type == TypeFinding {
			all = append(all, *r.Finding)
		}
	}
	return all
}

func TestCountersAreLoggedAsRisesThatAddUp(t *testing.T) {
	errors := func(n uint64) []view.Finding {
		return []view.Finding{{Kind: view.FindingWatchErrors, Counts: map[view.Labels]uint64{{"network"}: n}}}
	}
	rise := func(n uint64) Finding {
		return Finding{Kind: view.FindingWatchErrors, Total: n, Counts: map[string]uint64{"network": n}}
	}
	// It rises, goes away and comes back as it was, rises, and starts again.
	got := findingsLogged(t, false, errors(0), errors(3), nil, errors(3), errors(5), errors(1))
	if diff := cmp.Diff([]Finding{rise(3), rise(2), rise(1)}, got); diff != "" {
		t.Error(diff)
	}
}

func TestGaugesAreLoggedWhileTheyWarnAndNamedOnRequest(t *testing.T) {
	dangling := view.NewFinding(view.FindingDangling, 2)
	dangling.Examples = []view.Example{{Key: "shop/cart"}}
	unlogged := view.NewFinding(view.FindingRelists, 1)
	for _, names := range []bool{false, true} {
		standing := Finding{Kind: view.FindingDangling, Total: 2}
		if names {
			standing.Examples = []string{"shop/cart"}
		}
		want := []Finding{standing, standing, {Kind: view.FindingDangling}}
		got := findingsLogged(t, names, []view.Finding{dangling, unlogged}, []view.Finding{view.NewFinding(view.FindingDangling, 0)})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("with names %t: %s", names, diff)
		}
	}
}

func TestAFindingThatEndsBetweenTwoSummariesIsLogged(t *testing.T) {
	_, records := logged(t, Options{ObjectNames: true}, func(l *Log) {
		fight := view.NewFinding(view.FindingContested, 1)
		fight.Examples = []view.Example{{Key: "shop/cart", Since: time.Now(), Time: time.Now().Add(time.Second)}}
		for round := range 3 * time.Minute / tick {
			s := snapshot(fresh())
			switch {
			case round >= 10 && round < 20:
				s.Subjects[0].Findings = []view.Finding{fight, view.NewFinding(view.FindingRegressions, 2)}
			default:
				s.Subjects[0].Findings = []view.Finding{view.NewFinding(view.FindingContested, 0)}
			}
			l.Judged(s)
			time.Sleep(tick)
		}
	})
	var got []string
	for _, r := range records {
		if f := r.Finding; f != nil {
			got = append(got, fmt.Sprint(f.Kind, " ", f.Total, " ", f.Examples))
		}
	}
	want := []string{"contested_objects 1 [shop/cart]", "version_regressions_total 2 []", "contested_objects 0 []"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRefusedWritesDoNotCrowdOutAHarmfulOne(t *testing.T) {
	_, records := logged(t, Options{ObjectNames: true}, func(l *Log) {
		writes := view.Finding{Kind: view.FindingStaleWrites}
		for round := range 200 {
			e := view.Example{Key: "shop/cart", Time: time.Now(), Kind: string(view.WriteRefused)}
			if round == 150 {
				e.Kind = string(view.WriteRevived)
			}
			writes.Add(1, e.Kind)
			writes.Examples = append([]view.Example{e}, writes.Examples[:min(len(writes.Examples), view.MaxExamples-1)]...)
			s := snapshot(fresh())
			s.Subjects[0].Findings = []view.Finding{writes.Clone()}
			l.Judged(s)
			time.Sleep(tick)
		}
	})
	if f := records[2].Finding; f.Total != 200 || len(f.Examples) != maxListed || f.Examples[0] != "shop/cart; revived" {
		t.Errorf("the record is %+v", f)
	}
}
