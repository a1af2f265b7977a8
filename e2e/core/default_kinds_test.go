package core

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// injected starts stalewatch as plain injection does, in a pod of the named workload.
func injected(t *testing.T, account cluster.Access, namespace, workload string, flags ...string) *sw.Stalewatch {
	t.Helper()
	env := []string{"POD_NAME=" + workload + "-7d9f8b6c5d-x2x9z", "POD_NAMESPACE=" + namespace}
	return sw.StartEnv(t, account, env, append(flags, "--subject="+workload, "--workload=none", "--max-staleness=10s", "--max-reconcile-lag=10s")...)
}

func TestKindsThatAreOnlyGuessedDoNotDecideTheVerdict(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := startWorker(t, c.Widgets(t))
	namespace := w.objects.Namespace
	w.create(t, "a", "spec: {size: 1}", "True")
	maps := c.ConfigMaps(t, namespace)
	maps.CreateFrom("held", "data: {a: b}")
	patchYAMLAs(t, workersManager, maps, "held", "metadata: {finalizers: ["+workersFinalizer+"]}")
	account := c.ServiceAccount(t, namespace, "operator")
	c.Grant(t, account, namespace,
		cluster.Rule(w.objects.Group, "widgets"), cluster.Rule(w.objects.Group, "widgets/status", "patch"), cluster.Rule("", "configmaps"))
	s := injected(t, account, namespace, "shop")
	s.Eventually(subjectIs("fresh"), sw.Equals("shadow_up", sw.Resource("configmaps"), 1), sw.Absent("verdict", sw.Resource("configmaps")))
	expectCheck(t, []string{"--url=" + s.URL}, 0, "only the tap or the hook can judge: configmaps.")

	maps.Delete("held")
	s.Eventually(subjectIs("unknown"), sw.Cause(sw.Resource("configmaps"), "deletion_unanswered"))
}

func TestKindsAreFoundUnderWildcardRights(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := startWorker(t, c.Widgets(t))
	namespace, group := w.objects.Namespace, w.objects.Group
	w.create(t, "a", "spec: {size: 1}", "True")
	define := func(plural, kind string) *cluster.Objects {
		return c.Define(t, schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}, kind, namespace)
	}
	// Gadgets have another controller, which is late. Nobody has touched the one Sprocket.
	gadgets, sprockets := define("gadgets", "Gadget"), define("sprockets", "Sprocket")
	gadgets.CreateFrom("late", "spec: {size: 0}")
	patchYAMLAs(t, "gadget-controller", gadgets, "late", "status: {observedGeneration: 1}", "status")
	gadgets.Update("late")
	sprockets.CreateFrom("new", "spec: {size: 0}")
	sprockets.Patch("new", "status: {observedGeneration: -1}", "status")
	account := c.ServiceAccount(t, namespace, "operator", cluster.Rule(group, "*", "*"), cluster.Rule("coordination.k8s.io", "leases"))

	byName := injected(t, account, namespace, workersManager)
	byName.Eventually(subjectIs("fresh"), sw.Fresh(reconciled), shadowed("widgets"))

	leases := c.Objects(t, coordinationv1.SchemeGroupVersion.WithResource("leases"), "Lease", namespace)
	leases.CreateFrom("lock", "spec: {holderIdentity: release-7d9f8b6c5d-x2x9z_1, leaseDurationSeconds: 60}")
	byLease := injected(t, account, namespace, "release", "--lease="+leases.Key("lock"))
	byLease.Eventually(func(m sw.Metrics) error {
		renewed := time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")
		patchYAMLAs(t, workersManager, leases, "lock", fmt.Sprintf("spec: {renewTime: %q}", renewed))
		return sw.All(subjectIs("fresh"), shadowed("widgets"))(m)
	})

	page := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(response, "workqueue_depth{name=\"sprocket\"} 0\nworkqueue_adds_total{name=\"sprocket\"} 0\n")
	}))
	t.Cleanup(page.Close)
	byQueue := injected(t, account, namespace, "another-name", "--controller.metrics-guess="+page.URL+"/metrics")

	w.stop()
	w.objects.Patch("a", "spec: {size: 2}")
	byName.AwaitReport(reconciled, "stale", "reconciler_behind", map[string]string{w.objects.Key("a"): "outdated"})
	byLease.Eventually(sw.Stale(reconciled))
	byQueue.Eventually(sw.Stale(sw.View("sprockets", "reconciled")), shadowed("sprockets"))
}
