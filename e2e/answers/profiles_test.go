package answers

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// install defines a kind with a real controller's names, and a schema that takes anything.
func install(t *testing.T, c *cluster.Cluster, name, kind string) *cluster.Objects {
	plural, group, _ := strings.Cut(name, ".")
	c.Definitions(t).CreateFrom(name, fmt.Sprintf(`metadata: {annotations: {api-approved.kubernetes.io: unapproved}}
spec: {group: %s, scope: Namespaced, names: {plural: %s, kind: %s}, versions: [{
		name: v1, served: true, storage: true, subresources: {status: {}},
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`, group, plural, kind))
	t.Cleanup(func() { c.Definitions(t).Delete(name) })
	resource := schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}
	c.AwaitServed(t, resource)
	return c.Objects(t, resource, kind, c.Namespace(t))
}

// Each profile must read its controller's way of writing status: of three objects, one is current,
// one is late, and one is late but paused.
func TestProfiles(t *testing.T) {
	t.Parallel()
	const inConditions = "{conditions: [{type: Ready, observedGeneration: 1}]}"
	for profile, p := range map[string]struct{ resource, kind, status, pause string }{
		"flux": {
			"kustomizations.kustomize.toolkit.fluxcd.io", "Kustomization",
			"{observedGeneration: -1, conditions: [{type: Ready, observedGeneration: 1}]}", "spec: {suspend: true}",
		},
		"external-secrets": {
			"externalsecrets.external-secrets.io", "ExternalSecret", "{syncedResourceVersion: 1-9f2c}", "spec: {refreshPolicy: CreatedOnce}",
		},
		"kro": {
			"resourcegraphdefinitions.kro.run", "ResourceGraphDefinition", inConditions, "metadata: {annotations: {kro.run/reconcile: suspended}}",
		},
		"prometheus-operator": {"alertmanagers.monitoring.coreos.com", "Alertmanager", inConditions, "spec: {paused: true}"},
		"crossplane":          {"providers.pkg.crossplane.io", "Provider", inConditions, `metadata: {annotations: {crossplane.io/paused: "true"}}`},
		"cluster-api":         {"machines.cluster.x-k8s.io", "Machine", "{observedGeneration: 1}", `metadata: {annotations: {cluster.x-k8s.io/paused: ""}}`},
		"gateway-api":         {"gateways.gateway.networking.k8s.io", "Gateway", inConditions, ""},
		"cert-manager":        {"certificates.cert-manager.io", "Certificate", inConditions, ""},
		"argo-rollouts":       {"rollouts.argoproj.io", "Rollout", `{observedGeneration: "1"}`, ""},
	} {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			objects := install(t, c, p.resource, p.kind)
			for _, name := range []string{"current", "late", "paused"} {
				objects.CreateFrom(name, "spec: {size: 1}")
				objects.Patch(name, "status: "+p.status, "status")
			}
			s := sw.Start(t, c.Admin, "--profile="+profile, "--max-reconcile-lag=6s")
			// The profile's other kinds are not installed, and must not show as unknown.
			all := sw.Labels{"subject": profile}
			s.Eventually(sw.Fresh(all))

			exempt := 0.0
			if p.pause != "" {
				objects.Patch("paused", p.pause)
				objects.Patch("paused", "spec: {size: 2}")
				exempt = 1
			}
			objects.Patch("late", "spec: {size: 2}")
			s.Eventually(sw.Stale(all), sw.Equals("exempt_objects", all, exempt))
			v, err := s.Report().View(sw.View(objects.Resource, "reconciled"))
			if err != nil || len(v.Objects) != 1 || v.Objects[0].Name != "late" {
				t.Errorf("%v: late objects: %+v", err, v.Objects)
			}
		})
	}
}
