package report

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/view"
)

// reportOfWrites has one open episode and one stale write, both on an object of this name.
func reportOfWrites(name string, names bool) *Report {
	secrets := view.Resource{Name: "secrets"}
	radius := &view.BlastRadius{Changes: []view.Changes{{Resource: secrets, Verb: "patch", Count: 7, Keys: []string{"shop/" + name}}}}
	snapshot := fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Stale, Cause: view.CauseWatchSilent, BlastRadius: radius})
	snapshot.Subjects[0].Findings = []view.Finding{{
		Kind: view.FindingStaleWrites, Resource: secrets, Counts: map[view.Labels]uint64{{"revived"}: 1, {"refused"}: 40},
		Examples: []view.Example{{Key: "shop/" + name, Time: fixture.Now, Verb: "patch", Kind: "revived", Behind: time.Minute}},
	}}
	history := NewHistory(fixture.Now.Add(-time.Hour))
	history.Event(view.Event{Kind: view.EpisodeStarted, ID: fixture.Widgets, Episode: &view.Episode{Onset: fixture.Now, Start: fixture.Now}})
	history.Judged(snapshot)
	return Build(snapshot, history, names)
}

func TestWritesAreNamedOnlyWhereObjectsAreAndStayText(t *testing.T) {
	for _, names := range []bool{true, false} {
		r := reportOfWrites("private<b>\x1b[2J", names)
		for format, write := range map[string]func(io.Writer) error{"json": r.WriteJSON, "text": r.WriteText, "html": r.WriteHTML} {
			var out strings.Builder
			if err := write(&out); err != nil {
				t.Fatal(err)
			}
			text := out.String()
			if strings.Contains(text, "private") != names || strings.Contains(text, "\x1b") || format == "html" && strings.Contains(text, "private<b>") {
				t.Errorf("%s, with names %t:\n%s", format, names, text)
			}
			// Refused writes did no harm, and are no part of the warning.
			if !strings.Contains(text, "1 stale write") || format != "json" && !strings.Contains(text, "made 7 changes") {
				t.Errorf("%s lacks the counts:\n%s", format, text)
			}
		}
	}
}

func TestAnEpisodeWithoutWritesDoesNotShowAnEarlierOnes(t *testing.T) {
	var earlier, current Episode
	earlier.Onset = fixture.Now.Add(-time.Hour)
	earlier.End = fixture.Now.Add(-time.Minute)
	earlier.Writes = []Writes{{Resource: "secrets", Verb: "patch", Count: 1}}
	current.Onset = fixture.Now
	current.Writes = []Writes{}
	r := &Report{Episodes: []Episode{current, earlier}}
	if got := r.LatestWrites(); len(got) != 1 || got[0].Changed() != "Meanwhile the controller changed nothing." {
		t.Errorf("got %+v", got)
	}
}
