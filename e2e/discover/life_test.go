package discover

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// statusSchema replaces the schema of a kind's status.
func statusSchema(t *testing.T, c *cluster.Cluster, objects *cluster.Objects, status string) {
	c.Definitions(t).Patch(objects.Name(), fmt.Sprintf(`spec: {versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true}, status: %s}}}}]}`, status))
}

// makeReady does a kubelet's part for the pods of a Deployment, and waits until that shows.
func makeReady(t *testing.T, c *cluster.Cluster, namespace, name string) {
	t.Helper()
	pods := c.Objects(t, schema.GroupVersionResource{Version: "v1", Resource: "pods"}, "Pod", namespace)
	all, err := pods.Client.List(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
	for _, pod := range all.Items {
		pods.Patch(pod.GetName(), `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`, "status")
	}
	rig.Eventually(t, name+" to be ready", func() error {
		workload, err := c.Kube.AppsV1().Deployments(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && workload.Status.ReadyReplicas == 0 {
			err = fmt.Errorf("its status is %+v", workload.Status)
		}
		return err
	})
}

func TestControllersThatDoNotRun(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	namespace := c.Namespace(t)
	workloads := deployments(t, c, namespace)
	withReady := func(ready int) string {
		return fmt.Sprintf("status: {replicas: 1, readyReplicas: %d}", ready)
	}

	// Flux's definition and Deployment, with nothing behind them.
	kustomizations := c.Define(t, schema.GroupVersionResource{Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Resource: "kustomizations"},
		"Kustomization", namespace)
	statusSchema(t, c, kustomizations, "{type: object, default: {observedGeneration: -1}, properties: {observedGeneration: {type: integer}}}")
	workloads.CreateFrom("kustomize-controller", fmt.Sprintf(deployment, "proxy"))
	for _, name := range []string{"a", "b", "c"} {
		kustomizations.CreateFrom(name, withSpec)
	}
	// Only the schema tells of this one, and the third kind is plain configuration.
	unheard := c.WidgetsIn(t, "unheard.example.com", namespace)
	statusSchema(t, c, unheard, "{type: object, properties: {observedGeneration: {type: integer}}}")
	unheard.CreateFrom("a", withSpec)
	c.WidgetsIn(t, "settings.example.com", namespace).CreateFrom("a", withSpec)

	// This one has done its work, and is known by its account.
	idle := c.WidgetsIn(t, "idle.example.com", c.Namespace(t))
	writeStatusAs(t, "worker", idle, "a")
	c.ServiceAccount(t, idle.Namespace, "operator", cluster.Rule(idle.Group, "widgets/status", "patch"))
	idleWorkloads := deployments(t, c, idle.Namespace)
	idleWorkloads.CreateFrom("engine", fmt.Sprintf(deployment, "proxy"))
	idleWorkloads.Patch("engine", withReady(1), "status")

	check := func(args ...string) string {
		return run(t, c.Admin, 1, append([]string{"check", "--all", "--max-reconcile-lag=3s"}, args...)...)
	}
	rig.Eventually(t, "the default to apply", func() error {
		if kustomizations.Get("a").Object["status"] == nil {
			return fmt.Errorf("%s has no status", kustomizations.Key("a"))
		}
		return nil
	})
	t.Run("never started", func(t *testing.T) {
		report := check("--output=json")
		expect(t, "verdicts", verdictsOf(t, report), "flux-kustomize-controller=stale unheard.example.com=unknown engine=fresh")
		contains(t, report, `"kustomizations"`, `"not_running"`, "Deployment "+workloads.Key("kustomize-controller")+" has had no ready replica")
	})
	t.Run("the config names the workload", func(t *testing.T) {
		config := run(t, c.Admin, 0, "discover", "--output=config")
		contains(t, config, fmt.Sprintf("workload: {kind: Deployment, namespace: %s, name: engine}", idle.Namespace),
			fmt.Sprintf("workload: {namespace: %s}", namespace))
		run(t, c.Admin, 0, "--config.check", "--config.file="+rig.File(t, "config.yaml", config))
	})
	t.Run("idle, with no ready pod", func(t *testing.T) {
		idleWorkloads.Patch("engine", withReady(0), "status")
		contains(t, check(), "LAST SIGN OF LIFE", "ago (write)", "Deployment "+idleWorkloads.Key("engine")+" has had no ready replica", "0 fresh")
	})
}
