//go:build newest

package core

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// Only the newest kube-controller-manager exports the version of its informers' stores.
func TestMetricsWitnessReadsTheControllerManagersGauges(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	proxy, port := fault.Start(t, c), rig.Port(t)
	deployments := c.Objects(t, appsv1.SchemeGroupVersion.WithResource("deployments"), "Deployment", c.Namespace(t))
	deployments.CreateFrom("web", `spec: {replicas: 0, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: none}]}}}`)
	c.ControllerManager(t, proxy.For(c.Admin), "--controllers=deployment", fmt.Sprint("--secure-port=", port),
		"--tls-cert-file="+c.CertFile, "--tls-private-key-file="+c.KeyFile, "--authorization-always-allow-paths=/metrics")
	// No --resource: the gauges name what it caches.
	s := watch(t, c.Admin, fmt.Sprintf("--controller.metrics-url=https://127.0.0.1:%d/metrics", port), "--controller.ca-file="+c.Admin.CAFile)
	s.Eventually(sw.Fresh(sw.View("deployments", "cached")), sw.Fresh(sw.View("replicasets", "cached")), sw.Fresh(sw.View("pods", "cached")))

	// A named scope is exact, and so gets no allowance for bookmarks.
	named := watch(t, c.Admin, "--resource=deployments.apps",
		fmt.Sprintf("--controller.metrics-url=https://127.0.0.1:%d/metrics", port), "--controller.ca-file="+c.Admin.CAFile)
	view := sw.View("deployments", "cached")
	named.Eventually(sw.Fresh(view))
	resume := proxy.StallAll(fault.Match{Resource: "deployments"})
	deployments.Update("web")
	named.Eventually(sw.Stale(view))
	resume()
	named.Eventually(sw.Fresh(view))
}
