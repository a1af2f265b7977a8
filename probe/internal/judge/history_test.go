package judge

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

func TestCountersOutlastARestart(t *testing.T) {
	h := NewHistory(view.Observers{}, slog.New(slog.DiscardHandler))
	round := func(second int64, results ...view.Result) []view.Result {
		h.Update(&view.Snapshot{
			Taken: time.Unix(second, 0), Subjects: []view.Subject{{Resources: []view.ResourceState{{Results: results}}}},
		})
		return results
	}
	round(0, view.Result{Verdict: view.Stale})
	round(1, view.Result{Verdict: view.Stale})
	round(2)
	r := round(4, view.Result{Verdict: view.Fresh})[0]
	if r.Episodes != 1 || r.Spent != (view.TimeSpent{Stale: time.Second, Unknown: 3 * time.Second}) {
		t.Fatalf("%+v", r)
	}
	if round(5 + int64(recordLife.Seconds())); len(h.records) != 0 {
		t.Fatal("a view that is long gone is still remembered")
	}
}
