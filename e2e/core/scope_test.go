package core

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestSelectorsAndNamespaces(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	first := c.Widgets(t)
	second := c.Objects(t, first.GroupVersionResource, "Widget", c.Namespace(t))
	outside := c.Objects(t, first.GroupVersionResource, "Widget", c.Namespace(t))
	const selected = `metadata: {labels: {tier: gold}}`
	for _, objects := range []*cluster.Objects{first, second, outside} {
		objects.CreateFrom("a", selected)
		objects.CreateFrom("excluded", selected)
		objects.Create("unlabelled")
	}
	s := watch(t, c.Admin, "--resource="+first.Name(), "--namespace="+first.Namespace, "--namespace="+second.Namespace,
		"--selector=tier=gold", "--field-selector=metadata.name!=excluded")
	s.Eventually(sw.Equals("shadow_objects", widgets, 2), sw.Equals("shadow_up", widgets, 1))
	first.Patch("unlabelled", selected)
	s.Eventually(sw.Equals("shadow_objects", widgets, 3))
	second.Patch("a", `metadata: {labels: {tier: null}}`)
	s.Eventually(sw.Equals("shadow_objects", widgets, 2))
}

// The audit's GET finds an object that has left the selector, and must not take it for a missed one.
func TestLeavingTheSelectorRaisesNothing(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	for _, name := range []string{"stays", "leaves"} {
		objects.CreateFrom(name, `metadata: {labels: {tier: gold}}`)
	}
	controller := sample.Start(t, c.Admin, sample.Options{Watch: []*cluster.Objects{objects}, WriteStatus: true, Flags: []string{"--selector=tier=gold"}})
	s := watch(t, c.Admin, "--resource="+objects.Name(), "--namespace="+objects.Namespace, "--selector=tier=gold",
		"--audit-interval=1s", controller.MetricsFlag())
	s.Eventually(sw.Fresh(cached), sw.Fresh(reconciled))

	objects.Patch("leaves", `{metadata: {labels: {tier: null}}, spec: {size: 1}}`)
	churn(t, objects, "leaves", time.Second)
	s.Always(limit+3*time.Second, sw.Fresh(widgets))
	s.Now(sw.Equals("shadow_objects", widgets, 1), sw.Equals("shadow_repairs_total", widgets, 0), sw.NoEpisode(widgets))
}

func TestResourceInstalledLate(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	group := cluster.Unique("late") + ".example.com"
	s := watch(t, c.Admin, "--resource=widgets."+group)
	s.Eventually(sw.Unknown(nil))

	objects := c.WidgetsIn(t, group, c.Namespace(t))
	objects.Create("a")
	objects.Patch("a", `status: {observedGeneration: 1}`, "status")
	s.Eventually(sw.Fresh(reconciled), sw.Equals("shadow_objects", widgets, 1))

	c.Uninstall(t, objects.Name())
	s.Eventually(sw.Unknown(widgets), sw.Cause(widgets, "not_served"))
}

func TestEverySpellingFindsTheResource(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	s := watch(t, c.Admin, "--namespace="+c.Namespace(t), "--resource=cm,StatefulSet,daemonset.apps",
		"--resource=apps/v1/ReplicaSet", "--resource=cronjobs.v1.batch", "--resource=v1/Service", "--resource=nodes")
	want := []string{"configmaps", "cronjobs", "daemonsets", "nodes", "replicasets", "services", "statefulsets"}
	s.Eventually(shadowed(want...), sw.Equals("shadow_up", nil, float64(len(want))))
}

func TestDiscoveryFromRights(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	account := c.ServiceAccount(t, objects.Namespace, "controller",
		cluster.Rule(objects.Group, "widgets"),
		cluster.Rule("apps", "daemonsets"),
		cluster.Rule("", "secrets"),                   // never chosen from rights alone
		cluster.Rule("coordination.k8s.io", "leases"), // for leader election, not a cache
		cluster.Rule("batch", "*"),                    // a wildcard says nothing of what is watched
		cluster.Rule("absent.example.com", "things"),
		cluster.Rule("", "pods", "get", "list"))

	s := watch(t, account)
	s.Eventually(shadowed("daemonsets", "widgets"), sw.Equals("shadow_up", nil, 2))
	for _, word := range []string{"widgets", "daemonsets", "secrets", "leases", "batch", "things"} {
		if !strings.Contains(s.Stderr(), word) {
			t.Errorf("the log does not say whether %s was chosen or left out", word)
		}
	}

	capped := watch(t, account, "--max-discovered=1")
	capped.Eventually(sw.Equals("shadow_up", nil, 1))
	if n := len(capped.Metrics().Select("shadow_up", nil)); n != 1 {
		t.Errorf("%d resources are shadowed with a cap of 1", n)
	}
}

func TestMissingRightIsUnknownUntilGranted(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	objects.Create("a")
	objects.Patch("a", `status: {observedGeneration: 1}`, "status")
	account := c.ServiceAccount(t, objects.Namespace, "watcher")
	s := watch(t, account, "--resource="+objects.Name(), "--namespace="+objects.Namespace)
	s.Eventually(blind, sw.Cause(widgets, "reference_forbidden"))

	c.Grant(t, account, objects.Namespace, cluster.Rule(objects.Group, "widgets"))
	s.Eventually(sw.Fresh(reconciled))
}

// shadowed holds if exactly these resources, given in order, have a shadow.
func shadowed(want ...string) sw.Condition {
	return func(m sw.Metrics) error {
		var got []string
		for _, s := range m.Select("shadow_up", nil) {
			got = append(got, s.Labels["resource"])
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("shadows are %v, want %v", got, want)
		}
		return nil
	}
}
