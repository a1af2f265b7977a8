package discover

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// replica stands for a pod of a controller: its object in the cluster, and its metrics page on loopback.
type replica struct {
	name, url string
	answer    atomic.Pointer[http.HandlerFunc]
	requests  atomic.Int64
}

func startReplica(t *testing.T, c *cluster.Cluster, namespace, name, ip, port string) *replica {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, port))
	rig.Check(t, err)
	r := &replica{name: name}
	r.reconcilesFor(0)
	server := &httptest.Server{Listener: listener, Config: &http.Server{ReadHeaderTimeout: time.Minute}}
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		if request.Header.Get("Authorization") != "" {
			t.Errorf("%s was sent a credential", name)
		}
		(*r.answer.Load())(w, request)
	})
	server.Start()
	t.Cleanup(server.Close)
	r.url = server.URL + "/metrics"
	addPod(t, c, namespace, name, ip)
	return r
}

func addPod(t *testing.T, c *cluster.Cluster, namespace, name, ip string) {
	pods := c.Objects(t, corev1.SchemeGroupVersion.WithResource("pods"), "Pod", namespace)
	pods.CreateFrom(name, "spec: {serviceAccountName: operator, containers: [{name: manager, image: none}]}")
	pods.Patch(name, fmt.Sprintf("status: {phase: Running, podIP: %s, podIPs: [{ip: %[1]s}]}", ip), "status")
}

func (r *replica) answers(handler http.HandlerFunc) { r.answer.Store(&handler) }

// reconcilesFor serves one queue, and an informer that seems far behind, as one with a selector does.
func (r *replica) reconcilesFor(seconds int) {
	r.answers(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `workqueue_adds_total{name="widget"} 1
workqueue_longest_running_processor_seconds{name="widget"} %d
informer_store_resource_version{group="till.example.com",version="v1",resource="widgets"} 1
`, seconds)
	})
}

// election renews a Lease in the name of whichever pod the test says.
type election struct {
	holder atomic.Pointer[string]
	// end stops renewing, and leaves the Lease lapsed.
	end func()
}

func (e *election) elect(pod string) { e.holder.Store(&pod) }

func startElection(t *testing.T, c *cluster.Cluster, namespace, pod string) *election {
	const name = "1f2e.example.com"
	leases := c.Objects(t, coordinationv1.SchemeGroupVersion.WithResource("leases"), "Lease", namespace)
	leases.CreateFrom(name, "spec: {leaseDurationSeconds: 15}")
	e := &election{}
	e.elect(pod)
	renew := func(ctx context.Context, at time.Time) error {
		patch := fmt.Appendf(nil, `{"spec":{"holderIdentity":"%s_1","renewTime":%q}}`, *e.holder.Load(), at.UTC().Format(metav1.RFC3339Micro))
		_, err := leases.Client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "manager"})
		return err
	}
	ctx, stop := context.WithCancel(t.Context())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) { _ = renew(t.Context(), time.Now()) }, time.Second) // the next try will do
	})
	t.Cleanup(renewing.Wait)
	e.end = func() {
		stop()
		renewing.Wait()
		rig.Check(t, renew(t.Context(), time.Now().Add(-20*time.Second)))
	}
	return e
}

func TestRunAllFollowsALeaderUntilItHasVanished(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	home := c.Namespace(t)
	_, err := c.Kube.CoreV1().Namespaces().Patch(t.Context(), home, types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"team":"payments"}}}`), metav1.PatchOptions{})
	rig.Check(t, err)
	widgets := c.WidgetsIn(t, "till.example.com", home)
	writeStatusAs(t, "manager", widgets, "one")
	c.ServiceAccount(t, home, "operator", cluster.Rule(widgets.Group, "widgets/status", "patch"))
	_, port, err := net.SplitHostPort(rig.Address(t))
	rig.Check(t, err)
	workloads := addWorkload(t, c, home, "till")
	workloads.Patch("till", fmt.Sprintf(`spec: {template: {spec: {containers: [{name: manager, image: none, args: ["--metrics-bind-address=:%s"]}]}}}`, port))
	first := startReplica(t, c, home, "till-7d9f8b6c5d-bbbbb", "127.0.0.1", port)
	second := startReplica(t, c, home, "till-7d9f8b6c5d-ccccc", "127.0.0.2", port)
	lease := startElection(t, c, home, first.name)

	// This one elects no leader.
	vault := c.WidgetsIn(t, "vault.example.com", c.Namespace(t))
	writeStatusAs(t, "vault", vault, "one")
	c.ServiceAccount(t, vault.Namespace, "operator", cluster.Rule(vault.Group, "widgets/status", "patch"))
	vaultWorkloads := addWorkload(t, c, vault.Namespace, "vault")

	aggregateToView(t, c, cluster.Rule(widgets.Group, "widgets"), cluster.Rule(vault.Group, "widgets"))
	f := startFleet(t, c, "standalone: {all: true, interval: 1s, subjects: [], defaults: {maxStaleness: 10s, maxReconcileLag: 3s}}")
	till, queues := named("till"), named("till").With("resource", "work-queues")
	pageIsRead := sw.Equals("witness_up", till.With("witness", "metrics"), 1)
	f.Eventually(subjectIs("till", "fresh"), subjectIs("vault", "fresh"), pageIsRead, sw.Absent("verdict", till.With("stage", "cached")))

	t.Log("A reconcile hangs in the leader, with no change waiting")
	first.reconcilesFor(3600)
	f.Eventually(subjectIs("till", "stale"), sw.Cause(queues, "reconcile_hanging"))
	if n := second.requests.Load(); n > 0 {
		t.Errorf("the standby's page was read %d times", n)
	}

	t.Log("The Lease moves, and the old leader's page no longer counts")
	lease.elect(second.name)
	f.Eventually(subjectIs("till", "fresh"), pageIsRead, sw.Fresh(queues))
	askedBefore := first.requests.Load()

	t.Log("A page that is closed is no gap, and its redirect is not followed")
	second.answers(http.RedirectHandler(first.url, http.StatusFound).ServeHTTP)
	noPage := sw.All(subjectIs("till", "fresh"), sw.Absent("witness_up", till.With("witness", "metrics")), sw.Absent("coverage_gaps", till))
	f.Eventually(noPage)
	_, report := f.Get("/api/v1/report")
	contains(t, report, "work queues are not judged", "answered 302")

	t.Log("A Lease that names a pod of another workload leads nowhere")
	addPod(t, c, home, "shop-7d9f8b6c5d-ddddd", "127.0.0.1")
	lease.elect("shop-7d9f8b6c5d-ddddd")
	rig.Eventually(t, "the hint", func() error {
		if _, report := f.Get("/api/v1/report"); !strings.Contains(report, "is no pod of the workload") {
			return fmt.Errorf("the report is %s", report)
		}
		return nil
	})
	f.Now(noPage)
	if n := first.requests.Load() - askedBefore; n > 0 {
		t.Errorf("the old leader's page was read %d more times", n)
	}

	t.Log("Both are uninstalled while stalewatch is away, and their objects remain")
	f.Kill()
	lease.elect(second.name)
	lease.end()
	workloads.Delete("till")
	vaultWorkloads.Delete("vault")
	f.Restart()
	vanished := func(subject string) sw.Condition {
		return sw.All(subjectIs(subject, "unknown"), sw.Fresh(named(subject)),
			sw.Equals("coverage_gaps", named(subject).With("cause", "no_sign_of_life"), 1))
	}
	asBefore := sw.Equals("subject_info", sw.Labels{"subject": "till", "team": "payments", "workload_namespace": home}, 1)
	f.Eventually(vanished("till"), vanished("vault"), asBefore)
	f.Always(2*time.Second, vanished("till"), vanished("vault"), asBefore)
	contains(t, verdictsOf(t, run(t, c.Admin, 2, "check", "--all", "--output=json")), "till=unknown")

	t.Log("One is installed again")
	addWorkload(t, c, vault.Namespace, "vault")
	f.Eventually(subjectIs("vault", "fresh"), vanished("till"))
}
