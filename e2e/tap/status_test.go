package tap_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func patchAsManager(t *testing.T, manager string, objects *cluster.Objects, name, patch string, subresource ...string) {
	t.Helper()
	_, err := objects.Client.Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager}, subresource...)
	rig.Check(t, err)
}

// The controller reconciles Widgets, and only reads Gadgets, whose own controller is late.
func TestStatusIsJudgedForTheKindsThatTheTapFinds(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		account func(*testing.T, *cluster.Cluster, *cluster.Objects) cluster.Access
		// manager wrote the Widget's status before the controller last started.
		manager, cause string
	}{
		"known by its name": {
			func(_ *testing.T, c *cluster.Cluster, _ *cluster.Objects) cluster.Access { return c.Admin },
			"gotk-" + sample.ClientGo, "reconciler_behind",
		},
		"known by its role": {
			func(t *testing.T, c *cluster.Cluster, w *cluster.Objects) cluster.Access {
				return c.ServiceAccount(t, w.Namespace, "operator",
					cluster.Rule(w.Group, "widgets"), cluster.Rule(w.Group, "widgets/status", "patch"), cluster.Rule(w.Group, "gadgets"))
			},
			"another-name", "nobody_reconciled",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			w := c.Widgets(t)
			gadgets := c.Define(t, schema.GroupVersionResource{Group: w.Group, Version: "v1", Resource: "gadgets"}, "Gadget", w.Namespace)
			for objects, manager := range map[*cluster.Objects]string{w: test.manager, gadgets: "gadget-controller"} {
				objects.CreateFrom("a", "spec: {size: 0}")
				patchAsManager(t, manager, objects, "a", `{"status":{"observedGeneration":1}}`, "status")
			}
			gadgets.Update("a")
			gadgets.CreateFrom("held", "spec: {size: 0}")
			patchAsManager(t, sample.ClientGo, gadgets, "held", `{"metadata":{"finalizers":["example.com/cleanup"]}}`)

			s := startSidecarAs(t, test.account(t, c, w), "--max-reconcile-lag="+limit.String())
			controller := sample.Start(t, s.subject, sample.Options{Watch: []*cluster.Objects{w, gadgets}})
			ofWidgets, ofGadgets := sw.View("widgets", "reconciled"), sw.View("gadgets", "reconciled")
			s.Eventually(sw.Fresh(ofWidgets), sw.Fresh(delivered(gadgets)), sw.Equals("subject_verdict", sw.Labels{"verdict": "fresh"}, 1))

			w.Update("a")
			s.AwaitReport(ofWidgets, "stale", test.cause, map[string]string{w.Key("a"): "outdated"})
			s.Now(sw.Fresh(delivered(w)), sw.Absent("verdict", ofGadgets))

			// Its finalizer on the other kind is its own work, and its death takes no view away.
			gadgets.Delete("held")
			s.AwaitReport(ofGadgets, "unknown", "deletion_unanswered", map[string]string{gadgets.Key("held"): "terminating"})
			controller.Kill()
			s.Always(limit/4, sw.Stale(ofWidgets), sw.Equals("stuck_deletions", resource(gadgets), 1))
		})
	}
}

func TestEachScopeHasItsOwnLimit(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	strict, lax := c.ConfigMaps(t, c.Namespace(t)), c.ConfigMaps(t, c.Namespace(t))
	faults := fault.Start(t, c)
	s := &sidecar{address: rig.Address(t), dir: t.TempDir()}
	s.Stalewatch = sw.Start(t, faults.For(c.Admin), "--config.file="+rig.File(t, "config.yaml", fmt.Sprintf(`version: 1
subjects:
- name: subject
  tap: {listenAddress: %q, dir: %q}
  resources:
  - {name: configmaps, namespaces: [%s], maxStaleness: 10s}
  - {name: configmaps, namespaces: [%s], maxStaleness: 1h}
`, s.address, s.dir, strict.Namespace, lax.Namespace)))
	s.subject = s.via(c.Admin)
	s.controller(t, strict, sample.Options{})
	s.controller(t, lax, sample.Options{})

	faults.StallAll(subjectOnly)
	lax.Create("first")
	strict.Create("second")
	s.Eventually(sw.Stale(delivered(strict)), sw.Equals("max_staleness_seconds", delivered(strict), limit.Seconds()))
}
