package main

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const (
	fleetControllers = 200
	// The chart's default limit, and what the chart derives from it.
	chartLimitMiB   = 256
	chartGoMemLimit = "GOMEMLIMIT=230MiB"

	fleetRole = `rules: [{apiGroups: [%s], resources: ["*/status"], verbs: [patch]}]`
	fleetPod  = `{serviceAccountName: %s, containers: [{name: manager, image: none, args: ["--metrics-bind-address=:%s"]}]}`
)

// fleet runs run --all, with its defaults, on a cluster of idle controllers that all have a Lease and a metrics page.
func (b *bench) fleet(t rig.T) {
	c := cluster.Start(t, cluster.Options{Audit: true, Users: []string{"fleet"}})
	etcd := openStore(t, c).etcd
	b.progress("%d CRDs, %s objects and %d controllers", clusterKinds, thousands(b.clusterObjects), fleetControllers)
	kinds := defineKinds(t, c, fleetControllers)
	for _, k := range kinds {
		k.store(t, etcd, 0, b.clusterObjects/clusterKinds)
	}
	for _, k := range kinds {
		k.awaitCached(t)
	}
	addControllers(t, c)
	user := c.User(t, "fleet")
	c.Grant(t, user, "", cluster.Rule("*", "*"))

	b.progress("starting run --all")
	started := time.Now()
	s := sw.StartEnv(t, user, []string{chartGoMemLimit}, "--all")
	allJudged := shows(s.URL,
		sw.Equals("subject_verdict", sw.Labels{"verdict": "fresh"}, fleetControllers),
		sw.Equals("shadow_objects", nil, float64(b.clusterObjects/clusterKinds*clusterKinds)),
		sw.Equals("witness_up", sw.Labels{"witness": "metrics"}, fleetControllers))
	const scrapeInterval = 15 * time.Second
	for err := allJudged(); err != nil; err = allJudged() {
		if time.Since(started) > patience {
			t.Fatalf("waiting for every controller to be judged: %v", err)
		}
		time.Sleep(scrapeInterval / 3)
	}
	toJudge := time.Since(started)
	kib, ms := scrape(t, s.URL, 3)

	b.progress("all are judged in %.0f MiB; counting requests for %s", s.PeakMiB(), b.fleetIdle)
	began, cpuBefore := time.Now(), s.CPUTime()
	scrapes, allFresh := 0, 0
	for time.Since(began) < b.fleetIdle {
		time.Sleep(min(scrapeInterval, b.fleetIdle-time.Since(began)))
		scrapes++
		if err := allJudged(); err == nil {
			allFresh++
		} else {
			b.progress("%v", err)
		}
	}
	ended, cpu := time.Now(), s.CPUTime()-cpuBefore

	perKind := 1 / ended.Sub(began).Minutes() / clusterKinds
	counts, total := countByPurpose(c.AuditLog(t, user), began, ended)
	out := table{{"Requests", "A minute, for each kind"}}
	for _, purpose := range slices.Sorted(maps.Keys(counts)) {
		out = append(out, []string{purpose, fmt.Sprintf("%.2f", float64(counts[purpose])*perKind)})
	}
	what := fmt.Sprintf("`run --all` on %d controllers, %d CRDs and %s objects", fleetControllers, clusterKinds, thousands(b.clusterObjects))
	out.print(what)
	fmt.Printf("\nAll were judged after %.0f s. It then used %.0f millicores. A scrape has %.0f KiB, and takes %.0f ms.\n",
		toJudge.Seconds(), 1000*cpu.Seconds()/ended.Sub(began).Seconds(), kib, ms)
	b.atMost(what+": peak RSS", "%.0f MiB", s.PeakMiB(), chartLimitMiB)
	b.atMost("All its requests, a minute for each idle kind", "%.2f", float64(total)*perKind, 3)
	b.verdict("Scrapes in which every controller was fresh", fmt.Sprint(allFresh), fmt.Sprint("all ", scrapes), allFresh == scrapes)
}

func countByPurpose(requests []cluster.AuditEvent, from, to time.Time) (counts map[string]int, total int) {
	counts = map[string]int{}
	for _, r := range requests {
		if r.Received.Before(from) || r.Received.After(to) {
			continue
		}
		purpose := "other"
		switch {
		case strings.HasSuffix(r.ObjectRef.APIGroup, ".example.com"):
			purpose = "custom kinds: " + r.Verb
		case slices.Contains([]string{"customresourcedefinitions", "leases", "deployments"}, r.ObjectRef.Resource):
			purpose = r.ObjectRef.Resource
		}
		counts[purpose]++
		total++
	}
	return counts, total
}

// addControllers gives each API group what discovery looks for: an account, a Deployment, and a pod that renews a
// Lease. No kubelet runs the pods, and one server on loopback answers for them all.
func addControllers(t rig.T, c *cluster.Cluster) {
	page := strings.Repeat("rest_client_request_duration_seconds_bucket{verb=\"GET\",le=\"1\"} 1\n", 1000) +
		"workqueue_adds_total{name=\"a\"} 1\nworkqueue_adds_total{name=\"b\"} 1\nworkqueue_adds_total{name=\"c\"} 1\n"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) }))
	t.Cleanup(server.Close)
	ip, port, err := net.SplitHostPort(server.Listener.Addr().String())
	rig.Check(t, err)

	home := c.Namespace(t)
	accounts := c.Objects(t, corev1.SchemeGroupVersion.WithResource("serviceaccounts"), "ServiceAccount", home)
	pods := c.Objects(t, corev1.SchemeGroupVersion.WithResource("pods"), "Pod", home)
	roles := c.Objects(t, rbacv1.SchemeGroupVersion.WithResource("clusterroles"), "ClusterRole", "")
	bindings := c.Objects(t, rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings"), "ClusterRoleBinding", "")
	workloads := c.Objects(t, appsv1.SchemeGroupVersion.WithResource("deployments"), "Deployment", home)
	leases := c.Objects(t, coordinationv1.SchemeGroupVersion.WithResource("leases"), "Lease", home)
	var names []string
	for i := range fleetControllers {
		name := fmt.Sprint("operator", i)
		pod, podSpec := name+"-7d9f8b6c5d-bbbbb", fmt.Sprintf(fleetPod, name, port)
		accounts.Create(name)
		roles.CreateFrom(name, fmt.Sprintf(fleetRole, name+".example.com"))
		bindings.CreateFrom(name, fmt.Sprintf("{roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %s}]}", name, home))
		workloads.CreateFrom(name, fmt.Sprintf("spec: {selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}}, spec: %s}}", name, podSpec))
		workloads.Patch(name, "status: {replicas: 1, readyReplicas: 1}", "status")
		pods.CreateFrom(pod, "spec: "+podSpec)
		pods.Patch(pod, fmt.Sprintf("status: {podIP: %s, podIPs: [{ip: %[1]s}]}", ip), "status")
		leases.CreateFrom(name, fmt.Sprintf("spec: {holderIdentity: %s_1, leaseDurationSeconds: 60}", pod))
		names = append(names, name)
	}

	// Real leaders renew every two seconds. Doing so less often spares the cores, and changes nothing for a reader.
	renewAll := func(ctx context.Context) {
		for _, name := range names {
			patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
			_, _ = leases.Client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}) // a failure shows in the verdicts
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	var renewing sync.WaitGroup
	t.Cleanup(renewing.Wait)
	t.Cleanup(stop)
	renewAll(ctx)
	renewing.Go(func() { wait.UntilWithContext(ctx, renewAll, 15*time.Second) })
}
