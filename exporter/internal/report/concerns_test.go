package report

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

func TestAWarningIsNeverUnderAPlainGreenBanner(t *testing.T) {
	for name, spoil := range map[string]func(*view.Subject){
		"no live leader": func(s *view.Subject) { s.Leader = &view.Leader{Known: true} },
		"loosened":       func(s *view.Subject) { s.Resources[0].Definition = &view.Definition{Loosened: true} },
		"scopes dropped": func(s *view.Subject) { s.ScopesDropped = 2 },
		"witness down":   func(s *view.Subject) { s.Witnesses = []view.WitnessState{{Witness: view.WitnessHook}} },
		"a finding":      func(s *view.Subject) { s.Findings = []view.Finding{view.NewFinding(view.FindingDangling, 1)} },
	} {
		s := fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Fresh})
		if page := outputs(t, build(s, true))["html"]; !strings.Contains(page, "<title>fresh ·") || !strings.Contains(page, `"banner fresh"`) {
			t.Fatalf("the healthy page is not green:\n%s", page)
		}
		spoil(&s.Subjects[0])
		got := outputs(t, build(s, true))
		if !strings.Contains(got["html"], ", with 1 warning · stalewatch") || !strings.Contains(got["html"], `"banner warning"`) {
			t.Errorf("%s: the title or the banner hides the warning:\n%s", name, got["html"])
		}
		if !strings.HasSuffix(got["txt"], " 1 warning.\n") {
			t.Errorf("%s: the last line hides the warning:\n%s", name, got["txt"])
		}
	}
}

func TestEachPieceOfAdviceIsGivenOnce(t *testing.T) {
	const note = "Without the right to read CRDs, the writer cannot be seen."
	s := &view.Snapshot{Taken: fixture.Now}
	for _, name := range []string{"a", "b"} {
		subject := view.Subject{Name: name}
		for i := range 6 {
			id := view.ID{Subject: name, Resource: view.Resource{Name: fmt.Sprint("kind", i)}, Stage: view.StageDelivered}
			subject.Resources = append(subject.Resources, view.ResourceState{Resource: id.Resource, Results: []view.Result{
				{ID: id, Verdict: view.Stale, Cause: view.CauseLagging, Divergent: map[view.Reason]int{view.Ghost: 1}},
				{ID: id, Verdict: view.Unknown, Cause: view.CauseRecovering},
			}})
		}
		s.Subjects = append(s.Subjects, subject)
	}
	for i := range s.Subjects[0].Resources {
		s.Subjects[0].Resources[i].Definition = &view.Definition{Detail: strings.Repeat("It changed. ", i%2) + note}
	}
	got := outputs(t, Build(s, NewHistory(fixture.Now), true))
	for _, format := range []string{"txt", "html"} {
		for _, once := range []string{adviceFor(view.CauseLagging).explanation, adviceFor(view.CauseRecovering).action, note, "deleted in the cluster"} {
			if n := strings.Count(got[format], once); n != 1 {
				t.Errorf("%s has %q %d times", format, once, n)
			}
		}
		if n := strings.Count(got[format], "is stale at delivered"); n != 12 {
			t.Errorf("%s names %d stale views, want 12", format, n)
		}
	}
}

func TestAnEndedEpisodeStillNamesItsObjects(t *testing.T) {
	h := NewHistory(fixture.Now.Add(-time.Hour))
	h.Event(view.Event{Kind: view.EpisodeEnded, ID: fixture.Widgets, Episode: &view.Episode{
		End: fixture.Now, Outcome: view.Fresh, Objects: []view.Object{{Key: "shop/old-token", Reason: view.Ghost}},
	}})
	for _, names := range []bool{true, false} {
		for format, got := range outputs(t, Build(fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Fresh}), h, names)) {
			if strings.Contains(got, "old-token") != names {
				t.Errorf("%s, with names %t:\n%s", format, names, got)
			}
		}
	}
}

func TestARestartIsSuggestedOnlyWhereItHelps(t *testing.T) {
	for cause, want := range map[view.Cause]bool{view.CauseWatchSilent: true, view.CauseLagging: false, view.CauseNeverSynced: false} {
		for _, local := range []bool{true, false} {
			s := fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Stale, Cause: cause})
			s.Subjects[0].Local = local
			r := build(s, true)
			r.Pod = "shop/operator-0"
			if got := strings.Contains(outputs(t, r)["txt"], "kubectl delete pod/operator-0 -n shop"); got != (want && local) {
				t.Errorf("%s, in this pod %t: a restart is suggested: %t", cause, local, got)
			}
		}
	}
}

func TestAControllerThatIsNotRunningComesBeforeLesserWarnings(t *testing.T) {
	s := fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Fresh})
	s.Subjects[0].Findings = []view.Finding{view.NewFinding(view.FindingFailingObjects, 1)}
	s.Subjects = append(s.Subjects, view.Subject{Name: "dead", Resources: s.Subjects[0].Resources, Gaps: []view.Gap{{Cause: view.CauseNotRunning}}})
	r := build(s, true)
	if first := r.Concerns()[0].Cases[0].Title; first != "dead is not running" || !strings.Contains(r.Answer(), "No pod is ready for dead") {
		t.Errorf("the answer is %q, and the first concern %q", r.Answer(), first)
	}
}

func TestCommandsFromOutsideNameTheWorkload(t *testing.T) {
	s := fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Stale, Cause: view.CauseReconcileHanging})
	s.Subjects[0].Local = false
	s.Subjects[0].Workload = &view.Workload{Kind: "Deployment", Key: "shop/operator", Wanted: 1, Ready: 1}
	r := build(s, true)
	r.Pod = "stalewatch/standalone-0"
	want := []Command{
		{"Read the log of operator.", "kubectl logs deployment/operator -n shop --tail=200"},
		{"Restart operator.", "kubectl rollout restart deployment/operator -n shop"},
	}
	if got := r.Commands(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestANameStaysOneWordOfACommand(t *testing.T) {
	for _, name := range []string{"plain", "two words", "it's", "$(echo x)", "`echo x`", "a;echo x", "*", `back\slash"`} {
		out, err := exec.Command("sh", "-c", "printf '%s|' "+printable.ShellWord(name)).Output()
		if err != nil || string(out) != name+"|" {
			t.Errorf("%q became %q: %v", name, out, err)
		}
	}
}

func TestWhatIsOnlyALowerBoundSaysSo(t *testing.T) {
	full := make([]Object, view.MaxObjects)
	for want, got := range map[string]string{
		"at least 20 objects": listed(full, nil),
		"20 objects":          listed(full, map[view.Reason]int{view.Ghost: 20}),
		"20 of 31 objects":    listed(full, map[view.Reason]int{view.Ghost: 31}),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	unseen := Episode{PeakSeconds: 17}
	unseen.End = fixture.Now
	unseen.Outcome = view.Unknown
	if got := unseen.Sentence(); !strings.Contains(got, "by at least 17s") {
		t.Error(got)
	}
}
