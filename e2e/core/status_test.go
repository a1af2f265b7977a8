package core

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// define installs a loose stand-in for a real controller's kind. The test writes its status.
func define(t *testing.T, c *cluster.Cluster, kind, group string) *cluster.Objects {
	t.Helper()
	resource := schema.GroupVersionResource{Group: group, Version: "v1", Resource: strings.ToLower(kind) + "s"}
	return c.Define(t, resource, kind, "")
}

// profiles starts one stalewatch with a subject for each profile.
func profiles(t *testing.T, c *cluster.Cluster, namespace string, names ...string) *sw.Stalewatch {
	t.Helper()
	config := fmt.Sprintf("version: 1\ndefaults: {maxReconcileLag: 10s, namespaces: [%s]}\nsubjects:\n", namespace)
	for _, name := range names {
		config += fmt.Sprintf("- {name: %s, profile: %[1]s, lease: {namespace: %s, name: none}}\n", name, namespace)
	}
	return sw.Start(t, c.Admin, "--config.file="+rig.File(t, "config.yaml", config))
}

func TestIncidentsOfStatus(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	kinds := map[string]*cluster.Objects{
		"flux":             define(t, c, "Kustomization", "kustomize.toolkit.fluxcd.io"),
		"cert-manager":     define(t, c, "Certificate", "cert-manager.io"),
		"external-secrets": define(t, c, "ExternalSecret", "external-secrets.io"),
		"kro":              define(t, c, "ResourceGraphDefinition", "kro.run"),
		"argo-rollouts":    define(t, c, "Rollout", "argoproj.io"),
	}
	in := func(t *testing.T, profile, namespace string) (*cluster.Objects, sw.Labels) {
		kind := kinds[profile]
		return c.Objects(t, kind.GroupVersionResource, kind.Kind, namespace), sw.View(kind.Resource, "reconciled")
	}
	t.Run("H3", func(t *testing.T) { exemptObjects(t, c, in) })
	t.Run("H4", func(t *testing.T) { observedGenerations(t, c, in) })
}

// kindOf returns the writer and the view for a profile's kind.
type kindOf func(t *testing.T, profile, namespace string) (*cluster.Objects, sw.Labels)

func exemptObjects(t *testing.T, c *cluster.Cluster, kind kindOf) {
	t.Parallel()
	in, namespace := incident.Play(t, "H3"), c.Namespace(t)
	flux, fluxView := kind(t, "flux", namespace)
	secrets, secretsView := kind(t, "external-secrets", namespace)
	graphs, graphsView := kind(t, "kro", namespace)
	flux.CreateFrom("suspended", `spec: {suspend: true}`)
	flux.CreateFrom("terminating", `metadata: {finalizers: [example.com/hold]}`)
	flux.Delete("terminating")
	secrets.CreateFrom("once", `spec: {refreshPolicy: CreatedOnce}`)
	secrets.CreateFrom("never", `spec: {refreshInterval: 0s}`)
	graphs.CreateFrom("paused", `metadata: {annotations: {kro.run/reconcile: suspended}}`)

	s := profiles(t, c, namespace, "flux", "external-secrets", "kro")
	var exempt []sw.Condition
	for _, e := range []struct {
		view  sw.Labels
		count float64
	}{{fluxView, 2}, {secretsView, 2}, {graphsView, 1}} {
		exempt = append(exempt, sw.Fresh(e.view), sw.Equals("staleness_seconds", e.view, 0), sw.Equals("exempt_objects", e.view, e.count))
	}
	s.Eventually(exempt...)
	flux.Update("suspended", "terminating")
	s.Always(limit+2*time.Second, exempt...)
	in.Quiet("status", "counted as exempt; fresh")

	flux.Patch("suspended", `spec: {suspend: false}`)
	s.Eventually(sw.Equals("exempt_objects", fluxView, 1), sw.AtLeast("staleness_seconds", fluxView, 0.001))
}

func observedGenerations(t *testing.T, c *cluster.Cluster, kind kindOf) {
	t.Parallel()
	in, namespace := incident.Play(t, "H4"), c.Namespace(t)
	statuses := map[string]string{
		"argo-rollouts":    `status: {observedGeneration: "%d"}`,
		"flux":             `status: {observedGeneration: -1, conditions: [{type: Ready, observedGeneration: %d}]}`,
		"cert-manager":     `status: {conditions: [{type: Issuing, observedGeneration: 1}, {type: Ready, observedGeneration: %d}]}`,
		"external-secrets": `status: {syncedResourceVersion: "%d-9f86d081"}`,
		"kro":              `status: {conditions: [{type: Ready, observedGeneration: %d}]}`,
	}
	each := func(f func(objects *cluster.Objects, view sw.Labels, status string)) {
		for profile, status := range statuses {
			objects, view := kind(t, profile, namespace)
			f(objects, view, status)
		}
	}
	each(func(objects *cluster.Objects, _ sw.Labels, status string) {
		objects.CreateFrom("a", `spec: {size: 0}`)
		objects.Patch("a", fmt.Sprintf(status, 1), "status")
	})
	s := profiles(t, c, namespace, "argo-rollouts", "flux", "cert-manager", "external-secrets", "kro")
	each(func(_ *cluster.Objects, view sw.Labels, _ string) {
		s.Eventually(sw.Fresh(view), sw.Equals("staleness_seconds", view, 0))
	})
	// Reading it correctly includes seeing when it is behind.
	each(func(objects *cluster.Objects, view sw.Labels, status string) {
		objects.Patch("a", `spec: {size: 1}`)
		s.Eventually(sw.AtLeast("staleness_seconds", view, 0.001))
		objects.Patch("a", fmt.Sprintf(status, 2), "status")
		s.Eventually(sw.Fresh(view), sw.Equals("staleness_seconds", view, 0), sw.Equals("freshness_lag_seconds_count", view, 1))
	})
	s.Now(sw.NoEpisode(nil))
	in.Quiet("status", "read from a string, from conditions beside -1, and from `<generation>-<hash>`")
}

func TestKindWithoutObservedGenerationIsUnknown(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	jobs := c.Objects(t, batchv1.SchemeGroupVersion.WithResource("jobs"), "Job", c.Namespace(t))
	s := watch(t, c.Admin, "--resource=jobs", "--namespace="+jobs.Namespace)
	jobs.CreateFrom("once", `spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}`)
	view := sw.Resource("jobs")
	s.Eventually(sw.Equals("shadow_objects", view, 1), sw.Unknown(view))
	s.Always(limit+2*time.Second, sw.Unknown(view), sw.Absent("staleness_seconds", view))
}

func TestOnlyTheFieldManagersObjectsAreJudged(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	for _, manager := range []string{"ours", "theirs"} {
		objects.CreateFrom(manager, `spec: {size: 0}`) // managers are not tracked on an object made empty
		_, err := objects.Client.Patch(t.Context(), manager, types.MergePatchType,
			[]byte(`{"status":{"observedGeneration":1}}`), metav1.PatchOptions{FieldManager: manager}, "status")
		rig.Check(t, err)
	}
	ours := watch(t, c.Admin, "--resource="+objects.Name(), "--status.field-manager=ours")
	anybody := watch(t, c.Admin, "--resource="+objects.Name())
	ours.Eventually(sw.Fresh(reconciled))
	anybody.Eventually(sw.Fresh(reconciled))

	objects.Update("ours", "theirs")
	ours.AwaitReport(reconciled, "stale", "reconciler_behind", map[string]string{objects.Key("ours"): "outdated"})
	anybody.AwaitReport(reconciled, "stale", "nobody_reconciled",
		map[string]string{objects.Key("ours"): "outdated", objects.Key("theirs"): "outdated"})
}
