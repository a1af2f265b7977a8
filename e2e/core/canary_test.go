package core

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var canaryInShadow = sw.Labels{"stage": "shadow"}

func count(t *testing.T, objects *cluster.Objects, want int) error {
	t.Helper()
	list, err := objects.Client.List(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
	if len(list.Items) != want {
		return fmt.Errorf("there are %d %s, want %d", len(list.Items), objects.Resource, want)
	}
	return nil
}

func TestCanaryExposesAStallOfAnIdleResource(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	proxy, maps := fault.Start(t, c), c.ConfigMaps(t, c.Namespace(t))
	maps.Create("bystander")
	untouched := maps.Get("bystander").GetResourceVersion()
	controller := sample.Start(t, proxy.For(c.Admin), sample.Options{Watch: []*cluster.Objects{maps}})
	s := watch(t, c.Admin, "--resource=configmaps", "--namespace="+maps.Namespace, controller.MetricsFlag(),
		"--canary.enabled", "--canary.interval=1s", "--canary.namespace="+maps.Namespace)
	view := sw.View("configmaps", "cached")
	s.Eventually(sw.Fresh(view), sw.AtLeast("canary_lag_seconds_count", canaryInShadow, 3), sw.AtLeast("canary_lag_seconds_count", view, 3))
	rig.Check(t, count(t, maps, 2))

	proxy.StallAll(subjectsTraffic)
	s.Eventually(sw.Stale(view))

	if code := s.Terminate(); code != 0 {
		t.Errorf("exit code %d, want 0", code)
	}
	rig.Check(t, count(t, maps, 1))
	if maps.Get("bystander").GetResourceVersion() != untouched {
		t.Error("the canary wrote to another object")
	}
}

func TestCanariesDoNotPileUpAfterCrashes(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	start := func(pod string) *sw.Stalewatch {
		s := sw.StartEnv(t, c.Admin, []string{"POD_NAME=" + pod, "POD_NAMESPACE=" + objects.Namespace},
			"--subject=sample", "--resource="+objects.Name(), "--namespace="+objects.Namespace,
			"--canary.enabled", "--canary.interval=1s", "--canary.resource="+objects.Name())
		s.Eventually(sw.AtLeast("canary_lag_seconds_count", canaryInShadow, 1))
		return s
	}
	// A container that restarts keeps its pod's name; a pod that is replaced does not.
	for _, pod := range []string{"sample-a", "sample-a", "sample-b", "sample-c"} {
		start(pod).Kill()
	}
	last := start("sample-d")
	rig.Eventually(t, "leftovers to go", func() error { return count(t, objects, 1) })
	last.Terminate()
	rig.Check(t, count(t, objects, 0))
}
