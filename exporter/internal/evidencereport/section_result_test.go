package evidencereport

import (
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/internal/view"
)

func TestTheResultDoesNotCallASubjectFreshThroughItsGap(t *testing.T) {
	gaps := []SubjectGap{
		{Subject: "stopped", Cause: view.CauseNotRunning, Duration: 60},
		{Subject: "stopped", Cause: view.CauseWitnessDown, Duration: 5},
	}
	for name, c := range map[string]struct {
		view            View
		fresh, unproven Seconds
		namesGap        bool
	}{
		"the gap is worse":    {View{Subject: "stopped", Fresh: 90, Unproven: 10}, 40, 60, true},
		"the view is worse":   {View{Subject: "stopped", Fresh: 30, Unproven: 70}, 30, 70, false},
		"mostly standby":      {View{Subject: "stopped", Fresh: 20, Standby: 80}, 0, 20, true},
		"a stale view stands": {View{Subject: "stopped", Fresh: 90, Stale: 10}, 90, 0, false},
		"another subject":     {View{Subject: "running", Fresh: 100}, 100, 0, false},
	} {
		row := resultRowOf(c.view, gaps)
		namesGap := strings.Contains(row.what, string(view.CauseNotRunning))
		if row.Fresh != c.fresh || row.Unproven != c.unproven || namesGap != c.namesGap {
			t.Errorf("%s: %q was fresh for %d and unproven for %d", name, row.what, row.Fresh, row.Unproven)
		}
	}
}
