package report

import (
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/view"
)

func ago(d time.Duration) time.Time { return fixture.Now.Add(-d) }

func TestFindingsSayWhenAndAccountForEveryCase(t *testing.T) {
	write := func(kind string, age time.Duration) view.Example {
		return view.Example{Key: "shop/a", Verb: "patch", Kind: kind, Time: ago(age)}
	}
	writes := func(examples ...view.Example) view.Finding {
		f := view.Finding{Kind: view.FindingStaleWrites, Last: examples[0].Time, Examples: examples}
		for _, e := range examples {
			f.Add(1, e.Kind)
		}
		return f
	}
	fights := func(total uint64, examples ...view.Example) view.Finding {
		f := view.NewFinding(view.FindingContested, total)
		f.Examples = examples
		return f
	}
	going := view.Example{Key: "shop/a", Since: ago(time.Hour), Time: ago(time.Second), PerMinute: 6}
	over := view.Example{Key: "shop/b", Since: ago(time.Hour), Time: ago(time.Minute), PerMinute: 6, Ended: true}
	for name, c := range map[string]struct {
		finding       view.Finding
		warning       bool
		summary, last string
	}{
		"writes of both sorts": {
			writes(write("refused", 0), write("revived", time.Minute), write("overwrote", 2*time.Minute)), true,
			"2 stale writes, the latest at Mar 1 11:59:00 UTC, and 1 more refused", "patch shop/a; overwrote; at Mar 1 11:58:00 UTC",
		},
		"a refusal long after the harm": {
			writes(write("refused", 0), write("revived", 3*time.Hour)), false, "2 stale writes", "patch shop/a; revived; at Mar 1 09:00:00 UTC",
		},
		"a fight": {fights(1, going), true, "1 contested object", "shop/a; 6.0 changes a minute; since Mar 1 11:00:00 UTC"},
		"one of two is over": {
			fights(2, going, over), true,
			"2 contested objects, 1 of them still going on", "shop/b; from Mar 1 11:00:00 until Mar 1 11:59:00 UTC, and now over",
		},
		"many are over": {
			fights(200, over), false,
			"200 contested objects until Mar 1 11:59:00 UTC, and none since", "shop/b; from Mar 1 11:00:00 until Mar 1 11:59:00 UTC, and now over",
		},
	} {
		got := builder{names: true, now: fixture.Now}.finding(c.finding)
		if got.Warning != c.warning || got.Summary != c.summary || got.Examples[len(got.Examples)-1] != c.last {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAnEpisodeThatEndsInAMomentOfDoubtIsSeenToCatchUp(t *testing.T) {
	history := NewHistory(ago(time.Hour))
	sentence := func(verdict view.Verdict) string {
		snapshot := fixture.Of(view.Result{ID: fixture.Widgets, Verdict: verdict})
		history.Judged(snapshot)
		return Build(snapshot, history, true).Episodes[0].Sentence()
	}
	episode := &view.Episode{Onset: ago(time.Minute), Start: ago(time.Minute), End: ago(time.Second), Peak: time.Minute, Outcome: view.Unknown}
	history.Event(view.Event{Kind: view.EpisodeEnded, ID: fixture.Widgets, Episode: episode})
	if got := sentence(view.Unknown); !strings.Contains(got, "not seen to catch up") {
		t.Errorf("while the view is unknown: %s", got)
	}
	if got := sentence(view.Fresh); !strings.Contains(got, "then caught up, as seen at Mar 1 12:00:00") {
		t.Errorf("once it is fresh: %s", got)
	}
}
