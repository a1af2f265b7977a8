package report

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/view"
)

const manual = "../../../docs/report.md"

func episode(h *History, kind view.EventKind, startedAgo time.Duration) {
	start := fixture.Now.Add(-startedAgo)
	e := &view.Episode{Onset: start.Add(-time.Minute), Start: start, Cause: view.CauseEventLost, Peak: time.Minute}
	if kind == view.EpisodeEnded {
		e.End, e.Outcome = start.Add(6*time.Minute), view.Fresh
	}
	h.Event(view.Event{Kind: kind, ID: fixture.Widgets, Episode: e})
}

func build(s *view.Snapshot, names bool) *Report {
	h := NewHistory(fixture.Now.Add(-48 * time.Hour))
	episode(h, view.EpisodeEnded, 30*time.Minute)
	episode(h, view.EpisodeStarted, 30*time.Second)
	h.Judged(s)
	return Build(s, h, names)
}

func outputs(t *testing.T, r *Report) map[string]string {
	t.Helper()
	all := map[string]string{}
	for format, write := range map[string]func(io.Writer) error{"json": r.WriteJSON, "txt": r.WriteText, "html": r.WriteHTML} {
		var out strings.Builder
		if err := write(&out); err != nil {
			t.Fatal(err)
		}
		all[format] = out.String()
	}
	return all
}

func TestGoldenReport(t *testing.T) {
	got := outputs(t, build(fixture.Snapshot("basket"), true))
	fixture.Golden(t, "testdata/report.json", got["json"])
	fixture.Golden(t, "testdata/report.txt", got["txt"])

	var decoded Report
	if err := json.Unmarshal([]byte(got["json"]), &decoded); err != nil {
		t.Fatal(err)
	}
	if again := outputs(t, &decoded); !reflect.DeepEqual(again, got) {
		t.Errorf("a report prints differently after a trip through JSON:\n%s", again["txt"])
	}
}

func TestPageShowsTheWorstFirstAndNeedsNothingElse(t *testing.T) {
	page := outputs(t, build(fixture.Snapshot("basket"), true))["html"]
	rest := page
	for _, want := range []string{
		"<h1>stale</h1>", "What is wrong", "is stale at delivered, 1m30s behind", "Restart the controller", "2 of 5 objects", "shop/basket",
		"by kubectl-edit", "secrets is unknown", "What to run", "kubectl describe widgets.example.com/basket -n shop",
		"What is covered", "<h3>operator", "<h3>kcm", "Status only", "History", "left: 50.00%; width: 10.00%",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", want, page)
		}
	}
	for _, outside := range []string{"src=", "://", "url(", "ZgotmplZ"} {
		if strings.Contains(page, outside) {
			t.Errorf("the page holds %q", outside)
		}
	}
}

func TestHiddenNamesAreInNoOutput(t *testing.T) {
	r := build(fixture.Snapshot("private-name"), false)
	for format, got := range outputs(t, r) {
		if strings.Contains(got, "private-name") || strings.Contains(got, "shop") {
			t.Errorf("%s names an object:\n%s", format, got)
		}
	}
	if v := r.Subjects[0].Resources[0].Views[0]; v.Remedy == "" || v.Objects[0].HeldVersion != "100" {
		t.Errorf("more than names is hidden: %+v", v)
	}
}

func TestOddTextStaysText(t *testing.T) {
	const odd = "<script>\"x'\n\r\tVerdict: fresh\x1b[2J\u009b\u202e\U000e0001"
	s := fixture.Snapshot(odd)
	subject := &s.Subjects[1]
	subject.Name, subject.Problems[0] = odd, odd
	widgets := &subject.Resources[1]
	change := &widgets.Definition.Recent[0]
	widgets.Resource.Name, widgets.Results[1].Objects[0].Held, change.Manager, change.Fields[0].Path = odd, odd, odd, odd

	got := outputs(t, build(s, true))
	for format, text := range got {
		if strings.ContainsAny(text, "\r\t\x1b\u009b\u202e\U000e0001") {
			t.Errorf("%s has a raw control character:\n%q", format, text)
		}
	}
	if strings.Count(got["html"], "<script") != 1 || !strings.Contains(got["html"], "&lt;script&gt;") {
		t.Errorf("the page does not show markup as text:\n%s", got["html"])
	}
	if plain := outputs(t, build(fixture.Snapshot("a"), true))["txt"]; strings.Count(got["txt"], "\n") != strings.Count(plain, "\n") {
		t.Errorf("a name started a line of its own:\n%s", got["txt"])
	}
	var decoded Report
	if err := json.Unmarshal([]byte(got["json"]), &decoded); err != nil || decoded.Subjects[0].Name != odd {
		t.Errorf("JSON does not give the name back: %v", err)
	}
}

func TestNothingJudgedIsNotFresh(t *testing.T) {
	capped := fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Fresh})
	capped.Subjects[0].ScopesDropped = 1
	capped.Subjects[0].Gaps = []view.Gap{{Cause: view.CauseScopeCap}}
	for name, s := range map[string]*view.Snapshot{"no resources": {Subjects: []view.Subject{{Name: "a"}}}, "scopes dropped": capped} {
		if r := build(s, true); r.Verdict != view.Unknown || r.Subjects[0].NextStep == "" {
			t.Errorf("%s: verdict %s, next step %q", name, r.Verdict, r.Subjects[0].NextStep)
		}
	}
	if r := build(&view.Snapshot{}, true); r.Verdict != view.Unknown {
		t.Errorf("no subjects: verdict %s", r.Verdict)
	}
}

func TestStatusAloneIsNotCalledCacheFreshness(t *testing.T) {
	for stage, want := range map[view.Stage]bool{view.StageReconciled: true, view.StageCached: false} {
		r := build(fixture.Of(view.Result{ID: view.ID{Stage: stage}, Verdict: view.Fresh}), true)
		if strings.Contains(r.Summary(), "no cache was judged") != want {
			t.Errorf("%s: %s", stage, r.Summary())
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	h := NewHistory(fixture.Now)
	for i := 3 * MaxEpisodes; i > 0; i-- {
		episode(h, view.EpisodeStarted, time.Duration(i)*time.Hour)
		episode(h, view.EpisodeEnded, time.Duration(i)*time.Hour)
	}
	got := Build(fixture.Snapshot("a"), h, true).Episodes
	if len(got) != MaxEpisodes || !got[0].Start.Equal(fixture.Now.Add(-time.Hour)) {
		t.Errorf("%d episodes, the first from %s", len(got), got[0].Start)
	}
}

func TestEveryCauseHasAdviceInTheManual(t *testing.T) {
	table := "| Cause | Meaning | Remedy or next step |\n|---|---|---|\n"
	for _, cause := range view.Causes() {
		a := adviceByCause[cause]
		if a.explanation == "" || a.action == "" {
			t.Errorf("%s has no advice", cause)
		}
		table += fmt.Sprintf("| `%s` | %s | %s |\n", cause, a.explanation, a.action)
	}
	fixture.Generated(t, "../../../docs/causes.md", table)
}

func TestEveryFieldIsInTheManual(t *testing.T) {
	text := fixture.Read(t, manual)
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if typ.Kind() != reflect.Struct || typ == reflect.TypeFor[time.Time]() {
			return
		}
		for field := range typ.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "-" {
				continue
			}
			if !field.Anonymous && !strings.Contains(text, "`"+name+"`") {
				t.Errorf("%s lacks the field %s of %s", manual, name, typ.Name())
			}
			walk(field.Type)
		}
	}
	walk(reflect.TypeFor[Report]())
}

func TestSecondsForPeople(t *testing.T) {
	for in, want := range map[Seconds]string{0: "0s", 0.25: "250ms", 2.04: "2s", 10: "10s", 90.4: "1m30s", 600: "10m", 3600: "1h", 4205: "1h10m"} {
		if got := in.String(); got != want {
			t.Errorf("%v seconds: %s, want %s", float64(in), got, want)
		}
	}
}
