package core

import (
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestImpossibleGenerationProvesNothing(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	for name, observed := range map[string]string{"hash": `"5864795846"`, "restored": "3"} {
		w.CreateFrom(name, "spec: {size: 1}")
		w.Patch(name, "status: {observedGeneration: "+observed+"}", "status")
	}
	s := watch(t, c.Admin, "--resource="+w.Name())
	s.Eventually(sw.Unknown(reconciled), sw.Cause(reconciled, "impossible_generation"))
	w.Update("hash", "hash", "hash", "restored", "restored")
	w.Delete("hash")
	// Generation 3 is reached now, but by edits alone.
	s.Always(3*time.Second, sw.Unknown(reconciled))
	w.Update("restored")
	w.Patch("restored", "status: {observedGeneration: 4}", "status")
	s.Eventually(sw.Fresh(reconciled))
}

func TestUsualPausesAndK3s(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{}) // the shared one may have another test's Lease for this profile
	w := c.Widgets(t)
	reconcile(w, "a")
	w.CreateFrom("suspended", "spec: {suspend: true}")
	w.CreateFrom("paused", "spec: {paused: true}")
	watch(t, c.Admin, "--resource="+w.Name()).
		Eventually(sw.Fresh(reconciled), sw.Equals("exempt_objects", reconciled, 2), sw.Equals("staleness_seconds", reconciled, 0))

	budgets := c.Objects(t, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), "PodDisruptionBudget", w.Namespace)
	budgets.CreateFrom("a", "spec: {minAvailable: 1}")
	_, err := budgets.Client.Patch(t.Context(), "a", types.MergePatchType,
		[]byte(`{"status":{"observedGeneration":1}}`), metav1.PatchOptions{FieldManager: "k3s"}, "status")
	rig.Check(t, err)
	stdout, stderr, code := sw.Command(t, "check", "--kubeconfig="+c.Admin.Kubeconfig(t), "--profile=kube-controller-manager", "--namespace="+w.Namespace)
	if code != 0 {
		t.Errorf("exit code %d:\n%s\n%s", code, stderr, stdout)
	}
}

func TestAnswerWithoutAGenerationIsNotBlamed(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	c.ControllerManager(t, c.Admin, "--controllers=deployment,replicaset,disruption,resourcequota,serviceaccount")
	namespace := c.Namespace(t)
	core := func(resource, kind string) *cluster.Objects {
		return c.Objects(t, corev1.SchemeGroupVersion.WithResource(resource), kind, namespace)
	}
	deployments := c.Objects(t, appsv1.SchemeGroupVersion.WithResource("deployments"), "Deployment", namespace)
	budgets := c.Objects(t, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), "PodDisruptionBudget", namespace)
	const deployment = `spec: {replicas: 0, selector: {matchLabels: {app: a}},
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: one}]}}}`
	await := func(objects *cluster.Objects, name string, path ...string) {
		rig.Eventually(t, name+" to have a status", func() error {
			if _, found, _ := unstructured.NestedFieldNoCopy(objects.Get(name).Object, path...); !found {
				return errors.New("it has none")
			}
			return nil
		})
	}
	deployments.CreateFrom("edited", deployment)
	await(deployments, "edited", "status", "observedGeneration")
	flags := []string{"--profile=kube-controller-manager", "--namespace=" + namespace}
	before := watch(t, c.Admin, flags...)
	before.Eventually(subjectIs("fresh"))

	quotas := core("resourcequotas", "ResourceQuota")
	quotas.CreateFrom("none", `spec: {hard: {count/replicasets.apps: "0"}}`)
	await(quotas, "none", "status", "used")
	deployments.CreateFrom("new", deployment)
	deployments.Patch("edited", `spec: {template: {spec: {containers: [{name: c, image: two}]}}}`)
	core("pods", "Pod").CreateFrom("unscaled", `{metadata: {labels: {app: b}, ownerReferences: [
  {apiVersion: v1, kind: ConfigMap, name: owner, uid: "1", controller: true}]}, spec: {containers: [{name: c, image: c}]}}`)
	budgets.CreateFrom("a", "spec: {maxUnavailable: 1, selector: {matchLabels: {app: b}}}")

	answered := sw.All(
		sw.Equals("exempt_objects", sw.View("deployments", "reconciled"), 2),
		sw.Equals("exempt_objects", sw.View("poddisruptionbudgets", "reconciled"), 1), subjectIs("fresh"))
	before.Eventually(answered)
	watch(t, c.Admin, flags...).Eventually(answered) // it has only the objects' times to go by
	before.Always(limit+2*time.Second, sw.NoEpisode(nil))
	before.Eventually(answered)
}
