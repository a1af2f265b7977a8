package footprint_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// trip is a controller, and the work that it has to do twice.
type trip struct {
	flags []string
	start func(as cluster.Access) *rig.Process
	// work is given a new namespace each time.
	work func(namespace string)
	// want is the state of some rights after the first time.
	want map[string]string
}

// run does the work with every right there is, and again under the role that was drafted from the log.
func (p trip) run(t *testing.T, c *cluster.Cluster, account cluster.Access) (role string) {
	allFresh := sw.Fresh(sw.Labels{"stage": "delivered"})
	c.Grant(t, account, "", cluster.Everything())
	s := startSidecar(t, account, p.flags...)
	controller := p.start(s.via(account))
	p.work(c.Namespace(t))
	s.Eventually(allFresh)
	s.await(p.want)
	controller.Terminate()
	role = draft(t, s.stop())
	if strings.Contains(role, `"*"`) || strings.Contains(role, "WARNING") {
		t.Fatalf("the draft has a wildcard or a gap:\n%s", role)
	}

	follow(t, c, account, role)
	wantNoWildcard(t, c, account)
	// As on a new cluster, the Lease has to be made again.
	rig.Check(t, c.Kube.CoordinationV1().Leases(account.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	s = startSidecar(t, account, p.flags...)
	controller = p.start(s.via(account))
	p.work(c.Namespace(t))
	s.Eventually(allFresh, sw.Equals("rights", sw.Labels{"state": "missing"}, 0), sw.Equals("rights_refusals_total", nil, 0))
	controller.Terminate()
	s.Terminate()
	answered := c.AuditLog(t, account)
	for _, e := range answered {
		if e.Response.Code == http.StatusForbidden {
			t.Errorf("%s was refused %s %s", e.UserAgent, e.Verb, e.RequestURI)
		}
	}
	if len(answered) == 0 || answered[0].Response.Code == 0 {
		t.Error("the audit log shows no answers")
	}
	t.Logf("%d requests in both rounds; the draft:\n%s", len(answered), role)
	return role
}

func TestRoundTripOfKubeControllerManager(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	account := c.ServiceAccount(t, c.Namespace(t), "manager")
	trip{
		start: func(as cluster.Access) *rig.Process {
			return c.ControllerManager(t, as, "--controllers=deployment-controller,replicaset-controller")
		},
		work: func(namespace string) { rollOut(t, c, namespace) },
		want: map[string]string{
			"create pods": "used", "delete pods": "used", "update deployments/status": "used", "* *": "unseen",
			"update deployments/finalizers": "needed", "update replicasets/finalizers": "needed", "get pods": "needed",
		},
	}.run(t, c, account)
}

// rollOut creates a Deployment, scales it down, and changes its image.
func rollOut(t *testing.T, c *cluster.Cluster, namespace string) {
	c.ServiceAccount(t, namespace, "default")
	deployments := c.Objects(t, appsv1.SchemeGroupVersion.WithResource("deployments"), "Deployment", namespace)
	awaitPods := func(count int, image string) {
		rig.Eventually(t, "the Deployment's pods", func() error {
			pods, err := c.Kube.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
			if err == nil && (len(pods.Items) != count || pods.Items[0].Spec.Containers[0].Image != image) {
				return fmt.Errorf("there are %d, want %d of %s", len(pods.Items), count, image)
			}
			return err
		})
	}
	deployments.CreateFrom("web", `{spec: {replicas: 3, strategy: {type: Recreate}, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: old}]}}}}`)
	awaitPods(3, "old")
	deployments.Patch("web", `{spec: {replicas: 1}}`)
	awaitPods(1, "old")
	deployments.Patch("web", `{spec: {template: {spec: {containers: [{name: web, image: new}]}}}}`)
	awaitPods(1, "new")
}

func TestRoundTripOfAnOperator(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	kind := c.Widgets(t)
	home := c.Namespace(t)
	account := c.ServiceAccount(t, home, "operator")
	role := trip{
		flags: []string{"--lease=" + home + "/operator", "--canary.enabled", "--canary.namespace=" + home, "--events.enabled"},
		start: func(as cluster.Access) *rig.Process {
			return rig.Start(t, rig.Command{Path: rig.Helper(t, "sample-operator"), Args: []string{
				"--kubeconfig=" + as.Kubeconfig(t), "--group=" + kind.Group, "--lease=" + home + "/operator",
			}})
		},
		work: func(namespace string) { operate(t, c, c.Objects(t, kind.GroupVersionResource, kind.Kind, namespace)) },
		want: map[string]string{
			"patch configmaps": "used", "delete configmaps": "used", "create roles": "used", "update leases": "used", "create events": "used",
			"create configmaps": "needed", "list widgets": "needed", "update widgets/finalizers": "needed", "list pods": "needed",
			"get widgets": "needed", "watch customresourcedefinitions": "needed", // by the sidecar
			"escalate roles": "", "bind roles": "", "get secrets": "",
		},
	}.run(t, c, account)

	clusterRole, roles, _ := strings.Cut(role, "kind: Role\n")
	if strings.Contains(clusterRole, `["leases"]`) || !strings.Contains(roles, `["leases"]`) {
		t.Errorf("the Lease belongs in a Role:\n%s", role)
	}
	if _, err := c.Kube.CoreV1().ConfigMaps(home).Get(t.Context(), "stalewatch-canary-"+home, metav1.GetOptions{}); !errors.IsNotFound(err) {
		t.Errorf("the sidecar could not remove its canary: %v", err)
	}
}

// operate has the operator set up one Widget, and then retire it.
func operate(t *testing.T, c *cluster.Cluster, widgets *cluster.Objects) {
	settings := c.Kube.CoreV1().ConfigMaps(widgets.Namespace)
	widgets.Create("shop")
	rig.Eventually(t, "the Widget to be ready", func() error {
		if ready, _, _ := unstructured.NestedBool(widgets.Get("shop").Object, "status", "ready"); !ready {
			return fmt.Errorf("it is %v", widgets.Get("shop"))
		}
		return nil
	})
	_, err := settings.Get(t.Context(), "shop", metav1.GetOptions{})
	rig.Check(t, err)
	_, err = c.Kube.RbacV1().RoleBindings(widgets.Namespace).Get(t.Context(), "shop", metav1.GetOptions{})
	rig.Check(t, err)

	widgets.Patch("shop", `{spec: {retired: true}}`)
	rig.Eventually(t, "the ConfigMap to go", func() error {
		if _, err := settings.Get(t.Context(), "shop", metav1.GetOptions{}); !errors.IsNotFound(err) {
			return fmt.Errorf("reading it gives %w", err)
		}
		return nil
	})
}
