package collector

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/view"
)

var shadowOfWidgets = view.ID{Subject: "operator", Resource: fixture.Widgets.Resource, Stage: view.StageShadow, Witness: view.WitnessNone}

func registryOf(s *view.Snapshot, lags *Lags) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(New(func() *view.Snapshot { return s }, lags))
	return registry
}

func page(t *testing.T, registry *prometheus.Registry) string {
	t.Helper()
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			t.Fatal(err)
		}
	}
	return text.String()
}

func observed() *Lags {
	lags := NewLags()
	lags.Lag(fixture.Widgets, view.Lag{Duration: 2 * time.Second, Count: 3})
	lags.CanaryLag(shadowOfWidgets, 20*time.Millisecond)
	return lags
}

func TestGoldenPage(t *testing.T) {
	registry := registryOf(fixture.Snapshot("private-name"), observed())
	got := page(t, registry)
	fixture.Golden(t, "testdata/metrics.txt", got)
	if strings.Contains(got, "private-name") {
		t.Error("a label holds an object's name")
	}
	if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
}

func TestMeasurementsAreAbsentUnlessMeasured(t *testing.T) {
	for _, verdict := range view.Verdicts() {
		got := page(t, registryOf(fixture.Of(view.Result{ID: fixture.Widgets, Verdict: verdict, Divergent: map[view.Reason]int{}}), NewLags()))
		for _, name := range []string{"stalewatch_staleness_seconds{", "stalewatch_divergent_objects{"} {
			if want := verdict == view.Fresh || verdict == view.Stale; strings.Contains(got, name) != want {
				t.Errorf("%s: presence of %s should be %v", verdict, name, want)
			}
		}
	}
}

func TestSubjectWithNothingResolvedIsUnknown(t *testing.T) {
	got := page(t, registryOf(&view.Snapshot{Subjects: []view.Subject{{Name: "a", Problems: []string{"no answer"}}}}, NewLags()))
	if !strings.Contains(got, `stalewatch_verdict{group="",resource="",stage="none",subject="a",verdict="unknown",witness="none"} 1`) {
		t.Error(got)
	}
}

func TestHistogramsAreAlsoNative(t *testing.T) {
	families, err := registryOf(fixture.Of(view.Result{ID: fixture.Widgets}), observed()).Gather()
	if err != nil {
		t.Fatal(err)
	}
	native := 0
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			native += len(metric.GetHistogram().GetPositiveDelta())
		}
	}
	if native != 2 {
		t.Errorf("%d native buckets, want one of each histogram", native)
	}
}

func TestHistogramsGoWithTheirView(t *testing.T) {
	lags := observed()
	lags.CanaryLag(fixture.Widgets, time.Second)
	present := fixture.Of(view.Result{ID: fixture.Widgets})
	for i := range 3 {
		present.Taken = present.Taken.Add(sweepInterval)
		lags.Judged(present)
		if got := page(t, registryOf(present, lags)); !strings.Contains(got, `witness="tap"} 6`) {
			t.Fatalf("sweep %d lost the observations of a view that is still there:\n%s", i, got)
		}
	}
	gone := &view.Snapshot{Taken: present.Taken}
	if got := page(t, registryOf(gone, lags)); got != "" {
		t.Errorf("series outlive their subject:\n%s", got)
	}
	for range 2 {
		gone.Taken = gone.Taken.Add(sweepInterval)
		lags.Judged(gone)
	}
	if n := testutil.CollectAndCount(lags.freshness.vec) + testutil.CollectAndCount(lags.canary.vec); n > 0 {
		t.Errorf("%d histograms were not freed", n)
	}
}

func TestOddTextStaysOneLabel(t *testing.T) {
	id := fixture.Widgets
	id.Subject, id.Resource.Name = "a\"} 1\nb", "\xff"
	if got := page(t, registryOf(fixture.Of(view.Result{ID: id}), NewLags())); !strings.Contains(got, `subject="a\"} 1\nb"`) {
		t.Errorf("the subject is not escaped:\n%s", got)
	}
}

type roundTripper func() (*http.Response, error)

func (f roundTripper) RoundTrip(*http.Request) (*http.Response, error) { return f() }

func request(own *Own, code int, err error) {
	transport := own.CountRequests(roundTripper(func() (*http.Response, error) {
		return &http.Response{StatusCode: code, Body: http.NoBody}, err
	}))
	response, _ := transport.RoundTrip(httptest.NewRequest(http.MethodGet, "https://api:6443/api", nil))
	response.Body.Close()
}

func TestOwnRequestsAreCountedEvenUnanswered(t *testing.T) {
	own := NewOwn(prometheus.NewRegistry())
	request(own, http.StatusForbidden, nil)
	request(own, 0, errors.New("refused"))
	for _, code := range []string{"403", "<error>"} {
		if n := testutil.ToFloat64(own.requests.WithLabelValues(code, "GET", "api:6443")); n != 1 {
			t.Errorf("code %s: %v requests", code, n)
		}
	}
}

func TestMetricsReference(t *testing.T) {
	snapshot := fixture.Snapshot("x")
	for _, d := range view.Descriptors() {
		finding := view.Finding{Kind: d.Kind}
		finding.Add(1, []string{"a", "b"}[:len(d.Labels)]...)
		snapshot.Subjects[0].Findings = append(snapshot.Subjects[0].Findings, finding)
	}
	registry := registryOf(snapshot, observed())
	own := NewOwn(registry)
	own.CountDiscovery()
	own.CountEvidence(func() uint64 { return 0 }, func() uint64 { return 0 })
	request(own, http.StatusOK, nil)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	// Scrape configurations attach these, and would rename ours.
	reserved := []string{"namespace", "pod", "container", "service", "endpoint", "job", "instance", "cluster", "controller"}
	table := "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
	for _, family := range families {
		var labels []string
		for _, pair := range family.GetMetric()[0].GetLabel() {
			if slices.Contains(reserved, pair.GetName()) {
				t.Errorf("%s has the label %s", family.GetName(), pair.GetName())
			}
			labels = append(labels, pair.GetName())
		}
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n",
			family.GetName(), strings.ToLower(family.GetType().String()), abbreviate(labels), family.GetHelp())
	}
	fixture.Generated(t, "../../../docs/metrics.md", table)
	for name := range New(nil, nil).descs {
		if !strings.Contains(table, "`"+prefix+name+"`") {
			t.Errorf("the fixture does not produce %s, so the reference lacks it", name)
		}
	}
}

func abbreviate(labels []string) string {
	var parts, covered []string
	if slices.Contains(labels, "stage") {
		parts, covered = []string{"V"}, viewLabels
	} else if slices.Contains(labels, "resource") {
		parts, covered = []string{"R"}, resourceLabels
	}
	for _, label := range labels {
		if !slices.Contains(covered, label) {
			parts = append(parts, "`"+label+"`")
		}
	}
	return strings.Join(parts, ", ")
}
