package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/node"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// monitoring describes each of the Prometheus Operator's objects in a few words.
func monitoring(t *testing.T, values string) []string {
	type monitor struct {
		Kind     string
		Metadata metav1.ObjectMeta
		Spec     struct {
			NamespaceSelector       struct{ MatchNames []string }
			ScrapeClassicHistograms bool
		}
	}
	var all []string
	for _, m := range decode[monitor](t, node.Output(t, helm(t, "helm", values, "template", "stalewatch"))) {
		if strings.HasSuffix(m.Kind, "Monitor") || m.Kind == "PrometheusRule" {
			all = append(all, fmt.Sprint(m.Kind, " in ", m.Metadata.Namespace, " ", m.Spec.NamespaceSelector.MatchNames, " ", m.Spec.ScrapeClassicHistograms))
		}
	}
	slices.Sort(all)
	return all
}

func TestMonitorsAndRulesCanLiveBesideTheirPods(t *testing.T) {
	got := monitoring(t, `{podMonitor: {enabled: true, perNamespace: true, namespaces: [shop, home, shop]}, prometheusRule: {enabled: true, perNamespace: true}}`)
	want := []string{"PodMonitor in home [home] false", "PodMonitor in shop [shop] false", "PrometheusRule in home [] false", "PrometheusRule in shop [] false"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	_, stderr, code := rig.Run(t, helm(t, "helm", `podMonitor: {enabled: true, perNamespace: true}`, "template", "stalewatch"))
	if code == 0 || !strings.Contains(stderr, "podMonitor.namespaces") {
		t.Errorf("with no namespaces, helm exited with %d: %s", code, stderr)
	}
}

func TestMonitorsCanKeepClassicHistograms(t *testing.T) {
	got := monitoring(t, `{podMonitor: &both {enabled: true, scrapeClassicHistograms: true}, serviceMonitor: *both}`)
	if want := []string{"PodMonitor in home [] true", "ServiceMonitor in home [] true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
