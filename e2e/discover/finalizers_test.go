package discover

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

func TestCheckAllJudgesDeletionsOfKindsWithoutAGeneration(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	namespace := c.Namespace(t)
	patch := func(manager string, objects *cluster.Objects, patch string, subresource ...string) {
		_, err := objects.Client.Patch(t.Context(), "one", types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager}, subresource...)
		rig.Check(t, err)
	}
	const finalizer = `{"metadata":{"finalizers":["example.com/cleanup"]}}`

	// "shop" reports a generation on its Widgets, and holds a ConfigMap. "vault" reports none at all.
	ofShop, maps, ofVault := c.WidgetsIn(t, "shop.example.com", namespace), c.ConfigMaps(t, namespace), c.WidgetsIn(t, "vault.example.com", namespace)
	ofShop.CreateFrom("one", withSpec)
	patch("shop", ofShop, `{"status":{"observedGeneration":1}}`, "status")
	maps.CreateFrom("one", "data: {a: b}")
	patch("shop", maps, finalizer)
	ofVault.CreateFrom("one", withSpec)
	patch("vault", ofVault, `{"status":{"phase":"Open"}}`, "status")
	patch("vault", ofVault, finalizer)

	check := []string{"check", "--all", "--max-reconcile-lag=5s", "--namespace=" + namespace}
	expect(t, "with nothing deleted", verdictsOf(t, run(t, c.Admin, 0, append(check, "--output=json")...)), "shop=fresh")
	contains(t, run(t, c.Admin, 0, "discover", "--output=config", "--namespace="+namespace), "name: configmaps", "onlyDeletions: true")

	maps.Delete("one")
	ofVault.Delete("one")
	report := run(t, c.Admin, 2, append(check, "--output=json")...)
	expect(t, "with both deleted", verdictsOf(t, report), "shop=unknown vault=unknown")
	contains(t, run(t, c.Admin, 2, check...), "deletion_unanswered", namespace+"/one; held by the finalizer example.com/cleanup for ")
}
