package render

import (
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/node"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

func TestTheClustersNameAndItsRunbooksReachEveryAlert(t *testing.T) {
	type endpoint struct {
		Relabelings []struct{ TargetLabel, Replacement string }
	}
	type object struct {
		Kind string
		Spec struct {
			PodMetricsEndpoints, Endpoints []endpoint
			Groups                         []struct {
				Rules []struct {
					Alert, Expr         string
					Labels, Annotations map[string]string
				}
			}
		}
	}
	const values = `{clusterName: eu-1, podMonitor: &on {enabled: true}, serviceMonitor: *on,
  prometheusRule: {enabled: true, runbookURL: "https://wiki.example.com/runbooks/"}}`
	alerts, endpoints := 0, 0
	for _, o := range decode[object](t, node.Output(t, helm(t, "helm", values, "template", "stalewatch"))) {
		for _, e := range append(o.Spec.PodMetricsEndpoints, o.Spec.Endpoints...) {
			endpoints++
			if len(e.Relabelings) != 2 || e.Relabelings[1].TargetLabel != "cluster" || e.Relabelings[1].Replacement != "eu-1" {
				t.Errorf("a %s has the relabelings %+v", o.Kind, e.Relabelings)
			}
		}
		for _, group := range o.Spec.Groups {
			for _, rule := range group.Rules {
				if strings.Contains(rule.Expr, "cluster, namespace, subject) ALERTS") {
					t.Errorf("this would not find its alert's past where series have no cluster: %s", rule.Expr)
				}
				if rule.Alert == "" {
					continue
				}
				alerts++
				if rule.Labels["cluster"] != "eu-1" || rule.Annotations["runbook_url"] != "https://wiki.example.com/runbooks/"+rule.Alert+".md" {
					t.Errorf("%s has the cluster %q, and links to %s", rule.Alert, rule.Labels["cluster"], rule.Annotations["runbook_url"])
				}
			}
		}
	}
	if alerts == 0 || endpoints != 2 {
		t.Errorf("%d alerts and %d endpoints", alerts, endpoints)
	}
	_, stderr, code := rig.Run(t, helm(t, "helm", `prometheusRule: {enabled: true, runbookURL: wiki}`, "template", "stalewatch"))
	if code == 0 || !strings.Contains(stderr, "runbookURL") {
		t.Errorf("with no URL, helm exited with %d: %s", code, stderr)
	}
}
