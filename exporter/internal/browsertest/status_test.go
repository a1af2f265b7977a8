package browsertest

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/exporter/internal/web"
	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	longResource = "clusterexternalsecretpushconfigurations"
	longGroup    = "generators.external-secrets.platform.example.com"
	longName     = "sh.helm.release.v1.payments-gateway-ingress-certificate-rotation.v1284"
)

// WebDriver's codes for keys.
const tab, enter = "\ue004", "\ue007"

// sidecar serves the real endpoints from snapshots that the test chooses.
type sidecar struct {
	url      string
	history  *report.History
	snapshot atomic.Pointer[view.Snapshot]
	away     atomic.Bool
	// hanging leaves requests unanswered.
	hanging atomic.Bool
}

func startSidecar(t *testing.T, first *view.Snapshot) *sidecar {
	s := &sidecar{history: report.NewHistory(fixture.Now.Add(-time.Hour))}
	s.snapshot.Store(first)
	endpoints := web.NewServer(web.Options{
		Snapshot: s.snapshot.Load, History: s.history, Gatherer: prometheus.NewRegistry(), Logger: slog.New(slog.DiscardHandler),
		Pod: "payments-system/payments-operator-controller-manager-7c9f8b6d54-x2lqp",
	}).Handler
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.hanging.Load() {
			<-r.Context().Done()
			return
		}
		if s.away.Load() {
			http.Error(w, "no healthy upstream", http.StatusBadGateway)
			return
		}
		endpoints.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL + "/"
	return s
}

func (s *sidecar) addEpisode(id view.ID) {
	start := fixture.Now.Add(-30 * time.Minute)
	s.history.Event(view.Event{Kind: view.EpisodeEnded, ID: id, Episode: &view.Episode{
		Onset: start.Add(-3 * time.Minute), Start: start, End: start.Add(6 * time.Minute), Peak: 9 * time.Minute,
		Cause: view.CauseEventLost, Outcome: view.Fresh, Objects: []view.Object{{Key: "payments/" + longName, Reason: view.Ghost, Held: "8812345", Age: time.Minute}},
		BlastRadius: &view.BlastRadius{Changes: []view.Changes{{Resource: id.Resource, Verb: "patch", Count: 3, Keys: []string{"payments/" + longName}}}},
	}})
}

func healthy() *view.Snapshot {
	s := fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Fresh, Limit: time.Minute})
	s.Subjects[0].Resources[0].Shadow = view.ShadowState{Up: true, Objects: 40}
	return s
}

// everything has each verdict and each kind of finding, under long names.
func everything() *view.Snapshot {
	s := fixture.Snapshot(longName)
	subject := &s.Subjects[1]
	resource := &subject.Resources[1]
	resource.Resource = view.Resource{Group: longGroup, Name: longResource}
	for _, d := range view.Descriptors() {
		example := view.Example{Key: "payments/" + longName, Time: fixture.Now.Add(-time.Minute)}
		f := view.Finding{Kind: d.Kind, Resource: resource.Resource, Counts: d.ZeroCounts(), Examples: []view.Example{example}}
		if len(f.Counts) == 0 {
			f.Add(0, []string{"one", "other"}[:len(d.Labels)]...)
		}
		for labels := range f.Counts {
			f.Counts[labels] = 1
		}
		subject.Findings = append(subject.Findings, f)
	}
	return s
}

func TestStatusPageIsReadable(t *testing.T) {
	b := startBrowser(t)
	warned := healthy()
	warned.Subjects[0].Resources[0].Definition = &view.Definition{Up: true, Loosened: true}
	unknown := fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Unknown, Cause: view.CauseReferenceBlind, Limit: time.Minute})
	for name, snapshot := range map[string]*view.Snapshot{"healthy": healthy(), "warned": warned, "unknown": unknown, "everything": everything()} {
		s := startSidecar(t, snapshot)
		if name == "everything" {
			s.addEpisode(view.ID{Subject: "operator", Resource: view.Resource{Group: longGroup, Name: longResource}, Stage: view.StageDelivered})
		}
		b.emulate(390, "screen", "light")
		b.open(s.url)
		if !b.holds(`document.querySelector("main .banner").getBoundingClientRect().bottom < innerHeight / 2`) {
			t.Errorf("%s: the answer is not at the top of a phone's screen", name)
		}
		b.expectReadable("status-" + name)
	}
}

func TestStatusPageRefreshesAndKeepsWhatWasOpened(t *testing.T) {
	b := startBrowser(t)
	s := startSidecar(t, healthy())
	s.addEpisode(fixture.Widgets)
	b.open(s.url)
	const onEpisodes = `document.activeElement.parentElement.id === "episodes"`
	for presses := 0; !b.holds(onEpisodes); presses++ {
		if presses == 20 {
			t.Fatal("the list of episodes cannot be reached by keyboard")
		}
		b.press(tab)
	}
	b.press(enter)

	s.addEpisode(view.ID{Subject: "operator", Resource: view.Resource{Name: "secrets"}})
	s.snapshot.Store(fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Stale, Cause: view.CauseWatchSilent, Staleness: time.Hour}))
	b.await(`document.title.startsWith("stale") && document.querySelector("h1").textContent === "stale"`)
	if text := evaluate[string](b, "return document.body.innerText"); !strings.Contains(text, "2 episodes") || !strings.Contains(text, "kubectl delete") {
		t.Errorf("only a part of the page is new:\n%s", text)
	}
	if !b.holds(`document.getElementById("episodes").open && ` + onEpisodes) {
		t.Error("the refresh closed the list, or moved the focus")
	}
	b.expectQuietConsole()

	// An old verdict must not pass for a current one.
	const warns = `document.getElementById("lost").checkVisibility() === %t && document.title.startsWith(%q)`
	s.away.Store(true)
	b.await(fmt.Sprintf(warns, true, "no answer"))
	b.keep("status-no-answer.png", b.screenshot)
	s.snapshot.Store(healthy())
	s.away.Store(false)
	b.await(fmt.Sprintf(warns, false, "fresh"))
}

// inSight is true of an element that is wholly on the screen, with nothing over it.
func inSight(id string) string {
	return fmt.Sprintf(`(() => {
		const element = document.getElementById(%q), box = element.getBoundingClientRect();
		return element.checkVisibility() && box.top >= 0 && box.bottom <= innerHeight / 3 &&
			element.contains(document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2));
	})()`, id)
}

// withWrites is everything, with stale writes that tell one snapshot from another.
func withWrites(revived uint64) *view.Snapshot {
	s := everything()
	written := fixture.Now.Add(-5 * time.Minute)
	s.Subjects[1].Findings = append(s.Subjects[1].Findings, view.Finding{
		Kind: view.FindingStaleWrites, Resource: view.Resource{Name: "secrets"}, Last: fixture.Now,
		Counts: map[view.Labels]uint64{{"revived"}: revived, {"refused"}: 1},
		Examples: []view.Example{
			{Key: "payments/token", Verb: "update", Kind: "refused", Time: fixture.Now, Behind: 6 * time.Minute},
			{Key: "payments/token", Verb: "create", Kind: "revived", Time: written, Behind: time.Minute},
		},
	})
	return s
}

func TestAPageThatIsNotCurrentSaysSoWhereverItIsScrolled(t *testing.T) {
	b := startBrowser(t)
	s := startSidecar(t, withWrites(1))
	b.emulate(390, "screen", "light")
	b.open(s.url)
	const says = `document.body.innerText.includes("%d stale write%s, the latest at Mar 1 11:55:00 UTC, and 1 more refused")`
	b.await(fmt.Sprintf(says, 1, ""))

	evaluate[bool](b, `const heading = [...document.querySelectorAll("#wrong h3")].find((h) => h.textContent.startsWith("operator's secrets: 1 stale"));
		heading.scrollIntoView({block: "center"});
		getSelection().selectAllChildren(heading);
		return true`)
	s.snapshot.Store(withWrites(2))
	b.await(inSight("paused"))
	if !b.holds(`scrollY > innerHeight && getSelection().toString().includes("1 stale write") && document.querySelector("#wrong.paused")`) {
		t.Error("the page is not scrolled, the selection is gone, or the paused part is not marked")
	}
	b.keep("status-paused.png", b.visiblePart)
	evaluate[bool](b, `getSelection().removeAllRanges(); return true`)
	b.await(fmt.Sprintf(says, 2, "s") + ` && document.getElementById("paused").hidden && !document.querySelector(".paused")`)

	// A port-forward to a pod that has gone may neither answer nor refuse.
	s.hanging.Store(true)
	b.await(inSight("lost"))
	if !b.holds(`scrollY > innerHeight && document.getElementById("lost").innerText.includes("as of Mar 1 12:00:00 UTC")`) {
		t.Error("the page is not scrolled, or does not say how old it is")
	}
	b.keep("status-no-answer-scrolled.png", b.visiblePart)
	b.expectNoFaults("no answer", "light")
}
