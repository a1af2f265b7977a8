package evidence

import (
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
