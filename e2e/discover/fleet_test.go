package discover

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// fleet is the chart's standalone mode, with the rights, the flags and the config file that the chart renders.
type fleet struct {
	*sw.Stalewatch
	account cluster.Access
	config  string
}

func startFleet(t *testing.T, c *cluster.Cluster, values string) fleet {
	t.Helper()
	c.ControllerManager(t, c.Admin, "--controllers=clusterrole-aggregation")
	home := c.Namespace(t)
	manifests, stderr, code := rig.Run(t, rig.Command{Path: rig.Program(t, "helm"), Args: []string{
		"template", "stalewatch", filepath.Join(rig.Root(t), "charts", "stalewatch"), "--namespace=" + home,
		"--set=injector.enabled=false", "--values=" + rig.File(t, "values.yaml", values),
	}})
	if code != 0 {
		t.Fatal(stderr)
	}
	f := fleet{account: c.ServiceAccount(t, home, "stalewatch-standalone")}
	var flags []string
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var o unstructured.Unstructured
		err := decoder.Decode(&o.Object)
		if errors.Is(err, io.EOF) {
			break
		}
		rig.Check(t, err)
		switch kind := o.GetKind(); {
		case strings.Contains(kind, "Role"):
			resource := rbacv1.SchemeGroupVersion.WithResource(strings.ToLower(kind) + "s")
			_, err := c.Dynamic.Resource(resource).Namespace(o.GetNamespace()).Create(t.Context(), &o, metav1.CreateOptions{})
			rig.Check(t, err)
		case kind == "ConfigMap":
			content, _, _ := unstructured.NestedString(o.Object, "data", "config.yaml")
			f.config = rig.File(t, "config.yaml", content)
		case kind == "Deployment":
			containers, _, _ := unstructured.NestedSlice(o.Object, "spec", "template", "spec", "containers")
			flags, _, _ = unstructured.NestedStringSlice(containers[0].(map[string]any), "args")
		}
	}
	flags = slices.DeleteFunc(flags, func(flag string) bool { return flag == "run" || strings.HasPrefix(flag, "--config.file=") })
	f.Stalewatch = sw.Start(t, f.account, append(flags, "--config.file="+f.config)...)
	return f
}

// aggregateToView does what a well-packaged operator does for the readers of its kinds.
func aggregateToView(t *testing.T, c *cluster.Cluster, rules ...rbacv1.PolicyRule) string {
	t.Helper()
	role, err := c.Kube.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "viewer-", Labels: map[string]string{"rbac.authorization.k8s.io/aggregate-to-view": "true"}},
		Rules:      rules,
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	return role.Name
}

// addWorkload stands for the Deployment that runs as the account "operator", with a ready pod.
func addWorkload(t *testing.T, c *cluster.Cluster, namespace, name string) *cluster.Objects {
	t.Helper()
	workloads := deployments(t, c, namespace)
	workloads.CreateFrom(name, fmt.Sprintf(deployment, "proxy"))
	workloads.Patch(name, "status: {replicas: 1, readyReplicas: 1}", "status")
	return workloads
}

func named(subject string) sw.Labels { return sw.Labels{"subject": subject} }

func subjectIs(subject, verdict string) sw.Condition {
	return sw.Equals("subject_verdict", named(subject).With("verdict", verdict), 1)
}

func TestRunAllFollowsTheClusterWithTheChartsRights(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Audit: true})
	f := startFleet(t, c, `standalone: {all: true, interval: 1s, teamLabel: owner, ignore: [noisy], defaults: {maxStaleness: 10s},
  subjects: [{name: till, maxReconcileLag: 4s}]}`)
	f.Eventually(sw.Equals("discovery_successful", nil, 1), sw.Absent("subject_info", nil))
	f.AwaitLogged("no controller of that name was found", 1)

	// It is installed afterwards, and its field manager is the one that every kubebuilder project has.
	till := startOperator(t, c, "manager", "till.example.com")
	_, err := c.Kube.CoreV1().Namespaces().Patch(t.Context(), till.objects.Namespace, types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"owner":"payments"}}}`), metav1.PatchOptions{})
	rig.Check(t, err)
	workloads := addWorkload(t, c, till.objects.Namespace, "till")
	awaitStatus(t, till.objects, "one")

	t.Log("A kind that it may not read is a gap, with the rule to add")
	f.Eventually(sw.Cause(named("unreadable/till.example.com"), "reference_forbidden"), subjectIs("unreadable/till.example.com", "unknown"))
	f.AwaitLogged("{apiGroups: [till.example.com], resources: [widgets], verbs: [get, list, watch]}", 1)
	_, report := f.Get("/api/v1/report")
	contains(t, report, "resources: [widgets], verbs: [get, list, watch]")

	t.Log("What it aggregates into view is judged, under its workload's name")
	viewer := aggregateToView(t, c, cluster.Rule("till.example.com", "widgets"), cluster.Rule("noisy.example.com", "widgets"))
	writeStatusAs(t, "noisy", c.WidgetsIn(t, "noisy.example.com", "default"), "a")
	f.Eventually(subjectIs("till", "fresh"), sw.Equals("subject_info", nil, 1),
		sw.Equals("subject_info", sw.Labels{"subject": "till", "team": "payments", "workload": "till"}, 1))

	t.Log("It stalls, by the limit of its entry, and stays one episode while others come")
	till.Pause()
	till.objects.Update("one")
	oneEpisode := sw.All(subjectIs("till", "stale"), sw.Equals("episodes_total", named("till"), 1))
	f.Eventually(oneEpisode)
	aggregateToView(t, c, cluster.Rule("vault.example.com", "widgets"))
	vault := c.WidgetsIn(t, "vault.example.com", "default")
	writeStatusAs(t, "vault", vault, "a")
	f.Eventually(subjectIs("vault", "fresh"))
	f.Now(oneEpisode, sw.Absent("subject_info", named("noisy")))
	till.Resume()
	f.Eventually(subjectIs("till", "fresh"))

	t.Log("A bad config file changes nothing, and a good one refines what was found")
	rig.Check(t, os.WriteFile(f.config, []byte("{version: 1, subjects: [{name: vault, profile: nonsense}]}"), 0o600))
	f.Eventually(sw.Equals("config_last_reload_successful", nil, 0))
	f.Always(2*time.Second, sw.Equals("config_last_reload_successful", nil, 0), subjectIs("vault", "fresh"))
	rig.Check(t, os.WriteFile(f.config, []byte(
		"{version: 1, defaults: {maxStaleness: 10s}, subjects: [{name: vault, team: safety}, {name: till, maxReconcileLag: 4s}]}"), 0o600))
	f.Eventually(sw.Equals("subject_info", named("vault").With("team", "safety"), 1), subjectIs("vault", "fresh"))

	t.Log("A discovery that fails removes nothing")
	both := sw.All(sw.Equals("subject_info", named("till").With("team", "payments"), 1), sw.Equals("subject_info", named("vault"), 1))
	c.Stop()
	f.Eventually(sw.Equals("discovery_successful", nil, 0), both)
	c.Restart()
	f.Always(3*time.Second, both)
	f.Eventually(sw.Equals("discovery_successful", nil, 1), subjectIs("till", "fresh"), sw.Equals("episodes_total", named("till"), 1))

	t.Log("It vanishes while its object remains")
	till.Kill()
	workloads.Delete("till")
	vanished := sw.All(subjectIs("till", "unknown"), sw.AtLeast("coverage_gaps", named("till").With("cause", "no_sign_of_life"), 1), both)
	f.Eventually(vanished)
	f.Always(3*time.Second, vanished)

	t.Log("It is let go with its last object, and the other with its definition")
	till.objects.Delete("one")
	c.Uninstall(t, vault.Name())
	f.Eventually(sw.Absent("subject_info", nil))

	t.Log("It only reads, and can read neither Secrets nor what Kubernetes itself puts into view")
	for _, request := range c.AuditLog(t, f.account) {
		if request.ObjectRef.Resource == "secrets" || !slices.Contains([]string{"get", "list", "watch"}, request.Verb) {
			t.Errorf("%s %s", request.Verb, request.RequestURI)
		}
	}
	client, err := kubernetes.NewForConfig(f.account.Config())
	rig.Check(t, err)
	for _, resource := range []string{"secrets", "configmaps", "pods"} {
		if err := client.CoreV1().RESTClient().Get().Resource(resource).Do(t.Context()).Error(); !apierrors.IsForbidden(err) {
			t.Errorf("listing %s: %v", resource, err)
		}
	}
	if strings.Contains(f.Stderr(), viewer) {
		t.Errorf("it warns of the harmless role %s", viewer)
	}
	f.AwaitLogged("The ClusterRole "+aggregateToView(t, c, cluster.Rule("", "secrets"))+" lets every role that aggregates view read Secrets", 1)
}

func TestAHundredInstallsAndRemovalsLeakNothing(t *testing.T) {
	t.Parallel()
	const operators, rounds = 20, 5
	const group = "fleet.example.com"
	c := cluster.Start(t, cluster.Options{})
	aggregateToView(t, c, cluster.Rule(group, "*"))
	f := startFleet(t, c, "standalone: {all: true, interval: 1s, subjects: []}")
	var kinds []*cluster.Objects
	for i := range operators {
		resource := schema.GroupVersionResource{Group: group, Version: "v1", Resource: fmt.Sprintf("kind%ds", i)}
		objects := c.Define(t, resource, fmt.Sprintf("Kind%d", i), c.Namespace(t))
		c.ServiceAccount(t, objects.Namespace, "operator", cluster.Rule(group, resource.Resource+"/status", "patch"))
		kinds = append(kinds, objects)
	}
	// No other client of this cluster watches these kinds, or one definition by its name.
	watches := func() (open int) {
		page, err := c.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
		rig.Check(t, err)
		for line := range strings.Lines(string(page)) {
			isOurs := strings.Contains(line, group) || strings.Contains(line, `resource="customresourcedefinitions"`)
			if strings.HasPrefix(line, "apiserver_longrunning_requests{") && isOurs {
				var n int
				_, err := fmt.Sscan(line[strings.LastIndex(line, " "):], &n)
				rig.Check(t, err)
				open += n
			}
		}
		return open
	}
	// Only our own series are counted, since each new status code adds one to those of the client.
	series := func(m sw.Metrics) int {
		return len(slices.DeleteFunc(slices.Clone(m), func(s sw.Sample) bool { return !strings.HasPrefix(s.Name, "stalewatch_") }))
	}
	idle := f.Eventually(sw.Equals("discovery_successful", nil, 1))
	idleWatches := watches()

	for round := range rounds {
		nameOf := func(i int) string { return fmt.Sprintf("operator-%d-%d", round, i) }
		var allFresh []sw.Condition
		for i, objects := range kinds {
			addWorkload(t, c, objects.Namespace, nameOf(i))
			writeStatusAs(t, fmt.Sprintf("worker%d", i), objects, "one")
			allFresh = append(allFresh, subjectIs(nameOf(i), "fresh"))
		}
		f.Eventually(allFresh...)
		rig.Eventually(t, "a watch for each kind", func() error {
			if open := watches(); open < idleWatches+operators {
				return fmt.Errorf("%d are open", open)
			}
			return nil
		})
		for i, objects := range kinds {
			objects.Delete("one")
			deployments(t, c, objects.Namespace).Delete(nameOf(i))
		}
		f.Eventually(sw.Absent("subject_info", nil))
	}
	rig.Eventually(t, "all to be as before", func() error {
		m := f.Metrics()
		// A few goroutines come and go with each discovery and scrape. One lost for each install would be a hundred.
		goroutines, before := m.Sum("go_goroutines", nil), idle.Sum("go_goroutines", nil)
		if open := watches(); open > idleWatches || series(m) != series(idle) || goroutines > before+3 {
			return fmt.Errorf("watches %d to %d, series %d to %d, goroutines %g to %g", idleWatches, open, series(idle), series(m), before, goroutines)
		}
		t.Logf("goroutines: %g before, %g after; resident: %.0f MiB", before, goroutines, m.Sum("process_resident_memory_bytes", nil)/(1<<20))
		return nil
	})
}
