package core

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestAnotherManagerCannotAnswerForADeadController(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	statuses := map[string]string{
		"number": "status: {observedGeneration: %d}",
		"list":   `status: {conditions: [{type: Ready, status: "True", observedGeneration: %d}]}`,
	}
	for name, status := range statuses {
		objects.CreateFrom(name, "spec: {size: 0}")
		patchYAMLAs(t, "ours", objects, name, fmt.Sprintf(status, 1), "status")
	}
	named := watch(t, c.Admin, "--resource="+objects.Name(), "--status.field-manager=ours")
	unnamed := watch(t, c.Admin, "--resource="+objects.Name())
	named.Eventually(caughtUpByStatus)
	unnamed.Eventually(caughtUpByStatus)

	for name, status := range statuses {
		objects.Update(name)
		patchYAMLAs(t, "theirs", objects, name, fmt.Sprintf(status, 2), "status")
	}
	both := map[string]string{objects.Key("number"): "missing", objects.Key("list"): "missing"}
	named.AwaitReport(reconciled, "stale", "reconciler_behind", both)
	unnamed.AwaitReport(reconciled, "unknown", "other_manager", both)

	for name, status := range statuses {
		objects.Update(name)
		patchYAMLAs(t, "ours", objects, name, fmt.Sprintf(status, 3), "status")
	}
	named.Eventually(caughtUpByStatus)
	unnamed.Eventually(caughtUpByStatus)
}

// defineGatewayKind installs a kind with the names and the default status that the Gateway API gives it.
func defineGatewayKind(t *testing.T, c *cluster.Cluster, plural, kind, scope, namespace string) *cluster.Objects {
	resource := schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: plural}
	c.Definitions(t).CreateFrom(resource.GroupResource().String(), fmt.Sprintf(`
metadata: {annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: %s
  scope: %s
  names: {plural: %s, kind: %s}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            default: {conditions: [{type: Accepted, status: Unknown, reason: Pending, message: Waiting for controller}]}
`, resource.Group, scope, plural, kind))
	c.AwaitServed(t, resource)
	return c.Objects(t, resource, kind, namespace)
}

func TestNewObjectsOfAnAcceptedClassAreJudged(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	classes := defineGatewayKind(t, c, "gatewayclasses", "GatewayClass", "Cluster", "")
	gateways := defineGatewayKind(t, c, "gateways", "Gateway", "Namespaced", c.Namespace(t))
	classes.CreateFrom("ours", "spec: {controllerName: example.com/ours}")
	classes.Patch("ours", `status: {conditions: [{type: Accepted, status: "True", observedGeneration: 1}]}`, "status")
	classes.CreateFrom("orphan", "spec: {controllerName: example.com/nobody}")
	gateways.CreateFrom("of-orphan", "spec: {gatewayClassName: orphan}")
	gateways.CreateFrom("of-none", "spec: {gatewayClassName: none}")
	ofClasses, ofGateways := sw.View("gatewayclasses", "reconciled"), sw.View("gateways", "reconciled")
	s := watch(t, c.Admin, "--profile=gateway-api")
	s.Eventually(subjectIs("fresh"), sw.Equals("exempt_objects", ofClasses, 1), sw.Equals("exempt_objects", ofGateways, 2))

	gateways.CreateFrom("new", "spec: {gatewayClassName: ours}")
	classes.CreateFrom("second", "spec: {controllerName: example.com/ours}")
	s.AwaitReport(ofGateways, "stale", "nobody_reconciled", map[string]string{gateways.Key("new"): "missing"})
	s.AwaitReport(ofClasses, "stale", "nobody_reconciled", map[string]string{"second": "missing"})
}

func TestCheckDatesWhatWaitedBeforeItBegan(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	resource := schema.GroupVersionResource{Group: "source.toolkit.fluxcd.io", Version: "v1", Resource: "buckets"}
	buckets := c.Define(t, resource, "Bucket", c.Namespace(t))
	buckets.CreateFrom("waits", "spec: {size: 1}")
	flags := []string{"--profile=flux", "--namespace=" + buckets.Namespace}
	// An instance that runs tells when the object has waited for longer than the limit.
	watch(t, c.Admin, flags...).Eventually(sw.AtLeast("staleness_seconds", sw.View("buckets", "reconciled"), (limit + 3*time.Second).Seconds()))
	expectCheck(t, append(flags, "--kubeconfig="+c.Admin.Kubeconfig(t), "--max-reconcile-lag=10s", "--timeout=9s"), 1, buckets.Key("waits"))
}

// external-secrets records a generation only when a sync succeeds, and writes nothing when it fails as before.
func TestAFailingObjectThatIsEditedIsNotBlamed(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{}) // another test defines this kind in the shared one
	resource := schema.GroupVersionResource{Group: "external-secrets.io", Version: "v1", Resource: "externalsecrets"}
	secrets := c.Define(t, resource, "ExternalSecret", c.Namespace(t))
	view := sw.View("externalsecrets", "reconciled")
	secrets.CreateFrom("broken", "spec: {size: 0}")
	secrets.Patch("broken", `status: {syncedResourceVersion: 1-9f2c, conditions: [{type: Ready, status: "False", reason: SecretSyncedError}]}`, "status")
	s := watch(t, c.Admin, "--profile=external-secrets")
	s.Eventually(sw.Fresh(view), sw.Equals("failing_objects", nil, 1))

	secrets.Update("broken")
	s.AwaitReport(view, "unknown", "failure_unchanged", map[string]string{secrets.Key("broken"): "outdated"})
	secrets.CreateFrom("later", "spec: {size: 0}")
	secrets.Patch("later", `status: {syncedResourceVersion: 1-77ab, conditions: [{type: Ready, status: "True"}]}`, "status")
	s.Eventually(sw.Fresh(view), sw.Equals("failing_objects", nil, 1), sw.NoEpisode(nil))
}
