package discover

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const deployment = `spec: {replicas: 1, selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}},
  spec: {serviceAccountName: operator, containers: [{name: manager, image: none}, {name: %s, image: none}]}}}`

func TestWholeCluster(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Audit: true, Users: []string{"sre"}})
	sre := c.User(t, "sre")
	c.Grant(t, sre, "", cluster.Everything())
	c.ControllerManager(t, c.Admin, "--leader-elect=true", "--controllers=deployment,replicaset",
		"--leader-elect-lease-duration=2m", "--leader-elect-renew-deadline=100s")
	queues := startOperator(t, c, "manager", "queues.example.com", "--lease=default/1f2e.example.com", "--identity=queues-7d9f8b6c5d-x2x9z_1")
	caches := startOperator(t, c, "manager", "caches.example.com")
	backups := startOperator(t, c, "backup-operator", "backups.example.org")
	c.Grant(t, queues.account, "", cluster.Rule("", "secrets"))
	c.Grant(t, caches.account, "default", cluster.Rule("rbac.authorization.k8s.io", "rolebindings", "create"))
	c.Secrets(t, queues.objects.Namespace).CreateFrom("password", "stringData: {password: hidden}")
	// No kubelet runs these. They stand for the operators' workloads, and give kube-controller-manager its objects.
	for name, o := range map[string]operator{"queues": queues, "caches": caches} {
		second := map[string]string{"queues": "proxy", "caches": "stalewatch"}[name]
		workloads := deployments(t, c, o.objects.Namespace)
		workloads.CreateFrom(name, fmt.Sprintf(deployment, second))
		awaitStatus(t, workloads, name)
	}
	for _, o := range []operator{queues, caches, backups} {
		awaitStatus(t, o.objects, "one")
	}
	rig.Eventually(t, "the pods", func() error {
		pods, err := c.Kube.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
		if err == nil && len(pods.Items) < 2 {
			err = fmt.Errorf("there are %d", len(pods.Items))
		}
		return err
	})
	for name, o := range map[string]operator{"queues": queues, "caches": caches} {
		makeReady(t, c, o.objects.Namespace, name)
	}
	silent := c.WidgetsIn(t, "silent.example.net", "default")
	silent.CreateFrom("one", withSpec)
	silent.Patch("one", "status: {phase: Ready}", "status")

	t.Run("all are found", func(t *testing.T) {
		f := decode[found](t, run(t, sre, 0, "discover", "--output=json"))
		manager := f.controller(t, "kube-controller-manager")
		expect(t, "its profile and Lease", []any{manager.Profile, manager.Lease}, "[kube-controller-manager kube-system/kube-controller-manager guess=false]")
		if kinds := manager.judged(); !slices.Contains(kinds, "deployments.apps") || !slices.Contains(kinds, "replicasets.apps") {
			t.Errorf("its kinds: %v", kinds)
		}
		describe := func(name string) []any {
			o := f.controller(t, name)
			return []any{o.judged(), o.Risk, o.ReadsSecrets, o.ChangesRBAC, o.Sidecar, o.Lease, o.Workload, o.Account}
		}
		expect(t, "queues", describe("queues"), fmt.Sprintf(
			"[[widgets.queues.example.com] high all none no default/1f2e.example.com guess=true %s/queues guess=false %[1]s/operator guess=false]", queues.objects.Namespace))
		expect(t, "caches", describe("caches")[:5], "[[widgets.caches.example.com] medium none some yes]")
		expect(t, "backups", describe("backup-operator")[:7], "[[widgets.backups.example.org] low none none unknown none none]")
		if risks := fmt.Sprint(f.Controllers[0].Risk, " ", f.Controllers[len(f.Controllers)-1].Risk); risks != "high low" || len(f.Warnings) > 0 {
			t.Errorf("the risks run %s, with the warnings %q", risks, f.Warnings)
		}
		contains(t, run(t, sre, 0, "discover"), "(guess)", "patch deployment queues", "port-forward deployment/caches")
	})

	const healthy = "backup-operator=fresh caches=fresh kube-controller-manager=fresh queues=fresh"
	const oneStopped = "caches=stale backup-operator=fresh kube-controller-manager=fresh queues=fresh"
	config := rig.File(t, "config.yaml", run(t, sre, 0, "discover", "--output=config"))
	run(t, sre, 0, "--config.check", "--config.file="+config)
	s := sw.Start(t, sre, "--config.file="+config, "--max-reconcile-lag=15s")
	runSays := func(want string) {
		rig.Eventually(t, "run to agree", func() error {
			if _, report := s.Get("/api/v1/report"); verdictsOf(t, report) != want {
				return fmt.Errorf("it says %s", verdictsOf(t, report))
			}
			return nil
		})
	}

	t.Run("all are healthy", func(t *testing.T) {
		expect(t, "verdicts", verdictsOf(t, run(t, sre, 0, "check", "--all", "--output=json")), healthy)
		runSays(healthy)
	})
	t.Run("one is stopped", func(t *testing.T) {
		caches.Kill()
		caches.objects.Update("one")
		text := run(t, sre, 1, "check", "--all", "--max-reconcile-lag=15s")
		if rows := strings.Split(text, "\n"); !slices.Equal(strings.Fields(rows[1])[:2], []string{"caches", "stale"}) {
			t.Errorf("the first row does not blame it:\n%s", text)
		}
		contains(t, text, "Controllers: 1 stale, 0 unknown, 3 fresh", caches.objects.Key("one"), "no observed generation:", silent.Name())
		runSays(oneStopped)
	})
	t.Run("an old change needs no wait", func(t *testing.T) {
		object := caches.objects.Get("one")
		entries := object.GetManagedFields()
		for i := range entries {
			entries[i].Time = new(metav1.NewTime(entries[i].Time.Add(-time.Hour)))
			if entries[i].Subresource == "" {
				entries[i].Manager += "-earlier" // the API server ignores an update of the times alone
			}
		}
		object.SetManagedFields(entries)
		_, err := caches.objects.Client.Update(t.Context(), object, metav1.UpdateOptions{})
		rig.Check(t, err)
		// The limit is five minutes, so at this timeout only the object's own times can give a verdict.
		expect(t, "verdicts", verdictsOf(t, run(t, sre, 1, "check", "--all", "--timeout=50s", "--output=json")), oneStopped)
	})
	t.Run("it only reads, and no Secret", func(t *testing.T) {
		for _, request := range c.AuditLog(t, sre) {
			if request.ObjectRef.Resource == "secrets" || !slices.Contains([]string{"get", "list", "watch"}, request.Verb) {
				t.Errorf("%s %s", request.Verb, request.RequestURI)
			}
		}
	})
}

func writeStatusAs(t *testing.T, manager string, objects *cluster.Objects, name string) {
	t.Helper()
	objects.CreateFrom(name, withSpec)
	_, err := objects.Client.Patch(t.Context(), name, types.MergePatchType, []byte(`{"status":{"observedGeneration":1}}`),
		metav1.PatchOptions{FieldManager: manager}, "status")
	rig.Check(t, err)
}

func TestRoughCluster(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	t.Run("with nothing to judge", func(t *testing.T) {
		contains(t, run(t, c.Admin, 2, "check"), "stalewatch check --all")
		contains(t, run(t, c.Admin, 2, "check", "--all"), "No controller can be judged")
		run(t, c.Admin, 1, "discover", "--output=config")
	})

	// Two controllers share a kind, and a third object is nobody's.
	gateways := c.WidgetsIn(t, "gateways.example.com", c.Namespace(t))
	writeStatusAs(t, "north", gateways, "a")
	writeStatusAs(t, "south", gateways, "b")
	gateways.CreateFrom("unclaimed", withSpec)
	broken := c.WidgetsIn(t, "broken.example.com", "default")
	writeStatusAs(t, "converter", broken, "a")
	c.Definitions(t).Patch(broken.Name(), fmt.Sprintf(`spec:
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://%s/convert"}}}
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: &any {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - {name: v2, served: true, storage: false, subresources: {status: {}}, schema: *any}`, rig.Address(t)))
	c.Objects(t, schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}, "APIService", "").
		CreateFrom("v1.dead.example.com", `spec: {group: dead.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1,
			insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}`)

	t.Run("with a dead API and a dead webhook", func(t *testing.T) {
		rig.Eventually(t, "both to be named", func() error {
			warnings := fmt.Sprint(decode[found](t, run(t, c.Admin, 0, "discover", "--output=json")).Warnings)
			if !strings.Contains(warnings, "dead.example.com/v1") || !strings.Contains(warnings, broken.Name()) {
				return fmt.Errorf("the warnings are %s", warnings)
			}
			return nil
		})
		text := run(t, c.Admin, 0, "check", "--all", "--max-reconcile-lag=1s")
		contains(t, text, "Warning: Could not see "+broken.Name(), "Controllers: 0 stale, 0 unknown, 2 fresh")
	})
	t.Run("with rights in one namespace, as kubectl's plugin", func(t *testing.T) {
		tenant := c.ServiceAccount(t, gateways.Namespace, "tenant")
		c.Grant(t, tenant, gateways.Namespace, cluster.Rule(gateways.Group, gateways.Resource))
		contains(t, run(t, tenant, 2, "check", "--all"), gateways.Name(), "try --namespace")

		plugin := renamed(t, rig.Stalewatch(t), "kubectl-stalewatch")
		kubectl := func(args ...string) string {
			stdout, stderr, code := rig.Run(t, rig.Command{
				Path: rig.Kubernetes(t, "", "kubectl"), Args: append([]string{"stalewatch"}, args...),
				Env: []string{"PATH=" + strings.TrimSuffix(plugin, "/kubectl-stalewatch"), "KUBECONFIG=" + tenant.Kubeconfig(t)},
			})
			expect(t, stderr, code, "0")
			return stdout
		}
		contains(t, kubectl("--help"), "usage: kubectl stalewatch")
		contains(t, kubectl("check", "--all", "-n", gateways.Namespace), "north", "clusterroles.rbac.authorization.k8s.io", "no right to list them")
	})
}
