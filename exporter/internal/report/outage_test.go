package report

import (
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/view"
)

func TestAnOutageLeadsAlsoIfNothingWasFoundYet(t *testing.T) {
	for _, subjects := range [][]view.Subject{nil, {{Name: "operator"}}} {
		r := build(&view.Snapshot{Subjects: subjects, Unreachable: true}, true)
		if concerns := r.Concerns(); len(concerns) != 1 || concerns[0].Why != adviceAPIServerAway.explanation {
			t.Errorf("with %d subjects, the concerns are %+v", len(subjects), concerns)
		}
	}
}

func TestAnOutageLeadsTheReport(t *testing.T) {
	stale := view.Result{ID: fixture.Widgets, Verdict: view.Stale, Cause: view.CauseWatchSilent}
	blind := view.Result{ID: fixture.Widgets, Verdict: view.Unknown, Cause: view.CauseReferenceBlind}
	forbidden := view.Result{ID: fixture.Widgets, Verdict: view.Unknown, Cause: view.CauseReferenceForbidden}
	resource := func(shadow view.ShadowState, result view.Result) view.ResourceState {
		return view.ResourceState{Resource: result.Resource, Shadow: shadow, Results: []view.Result{result}}
	}
	down, up := view.ShadowState{Blind: true}, view.ShadowState{Up: true}

	for name, test := range map[string]struct {
		resources []view.ResourceState
		away      bool
	}{
		"all blind":                {[]view.ResourceState{resource(down, blind), resource(down, blind)}, true},
		"stale before the outage":  {[]view.ResourceState{resource(down, stale)}, true},
		"away since the start":     {[]view.ResourceState{resource(view.ShadowState{}, blind)}, true},
		"one resource blind":       {[]view.ResourceState{resource(down, blind), resource(up, stale)}, false},
		"our own rights are short": {[]view.ResourceState{resource(view.ShadowState{}, forbidden)}, false},
	} {
		s := fixture.Of()
		s.Subjects[0].Resources = test.resources
		r := build(s, true)
		r.Pod = "shop/operator-0"
		page := outputs(t, r)["html"]
		if got := strings.Contains(page, "<h1>API server away</h1>"); got != test.away {
			t.Errorf("%s: the banner tells of an outage: %t", name, got)
		}
		if !test.away {
			continue
		}
		if first := r.Concerns()[0]; first.Why != adviceAPIServerAway.explanation {
			t.Errorf("%s: the first concern is %+v", name, first)
		}
		if strings.Contains(page, "kubectl delete") || !strings.Contains(page, "/readyz") {
			t.Errorf("%s: the commands are %q", name, r.Commands())
		}
	}
}
