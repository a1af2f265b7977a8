package core

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// deploy makes a Deployment. Nothing runs its pods, so a test says how many are ready.
func deploy(t *testing.T, c *cluster.Cluster, namespace, name string) (deployments *cluster.Objects, setReady func(int)) {
	deployments = c.Objects(t, appsv1.SchemeGroupVersion.WithResource("deployments"), "Deployment", namespace)
	deployments.CreateFrom(name, `spec: {replicas: 1, selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}},
  spec: {containers: [{name: manager, image: none, readinessProbe: {httpGet: {port: 8081}}}]}}}`)
	return deployments, func(ready int) {
		deployments.Patch(name, fmt.Sprintf("status: {observedGeneration: 1, replicas: 1, readyReplicas: %d}", ready), "status")
	}
}

func mayReadDeployments(w *cluster.Objects, c *cluster.Cluster) incident.Pod {
	return incident.Pod{Cluster: c, Watches: w, AlsoMay: cluster.Rule("apps", "deployments", "get")}
}

func checkSays(t *testing.T, s *sw.Stalewatch, code int, wanted ...string) {
	t.Helper()
	stdout, _, got := sw.Command(t, "check", "--url="+s.URL)
	for _, want := range wanted {
		if got != code || !strings.Contains(stdout, want) {
			t.Errorf("check exits with %d, want %d and %q:\n%s", got, code, want, stdout)
		}
	}
}

func TestIncident23ControllerNeverStarted(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	reconcile(w, "a") // by the release that this one replaces
	in := incident.Play(t, "23")
	in.Begin()
	deploy(t, c, w.Namespace, incident.Workload)
	s := in.OnlyDefault(mayReadDeployments(w, c))
	s.Eventually(sw.Fresh(reconciled), subjectIs("unknown"))
	rig.Eventually(t, "the gap", func() error {
		m := s.Metrics()
		rig.Check(t, subjectIs("unknown")(m))
		return gap("not_running")(m)
	})
	in.Found("workload", "gap `not_running`; never fresh")
	checkSays(t, s, 2, "Deployment "+w.Key(incident.Workload)+" has had no ready replica")
}

func TestIncident24NoReadyPod(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	reconcile(w, "a")
	deployments, setReady := deploy(t, c, w.Namespace, incident.Workload)
	setReady(1)
	in := incident.Play(t, "24")
	s := in.OnlyDefault(mayReadDeployments(w, c))
	s.Eventually(subjectIs("fresh"))
	checkSays(t, s, 0, "with 1 of 1 ready", "ago, when a pod of it was ready")

	in.Begin()
	began := time.Now()
	setReady(0)
	s.Eventually(gap("not_running"), subjectIs("unknown"), sw.Fresh(reconciled))
	in.Found("workload", "gap `not_running`")
	if time.Since(began) < limit {
		t.Errorf("the gap came after %s, and a restart is allowed the whole limit", time.Since(began))
	}

	deployments.Patch(incident.Workload, "spec: {replicas: 0}")
	s.Eventually(gap("scaled_to_zero"), sw.Equals("coverage_gaps", nil, 1), subjectIs("unknown"))
	deployments.Patch(incident.Workload, "spec: {replicas: 1}")
	setReady(1)
	s.Eventually(subjectIs("fresh"))
}

func TestASidecarUsesWhateverItMayRead(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	t.Run("its pod", func(t *testing.T) {
		t.Parallel()
		w := c.Widgets(t)
		reconcile(w, "a")
		s := incident.StartDefault(t, incident.Pod{Cluster: c, Watches: w, AlsoMay: cluster.Rule("", "pods", "get")})
		pods := c.Objects(t, corev1.SchemeGroupVersion.WithResource("pods"), "Pod", w.Namespace)
		pods.CreateFrom(incident.PodName, "spec: {serviceAccountName: "+incident.Workload+", containers: [{name: manager, image: none}]}")
		s.Eventually(sw.Fresh(reconciled), gap("no_sign_of_life"))
		pods.Patch(incident.PodName, "status: {containerStatuses: [{name: manager, ready: true, image: none, imageID: '', restartCount: 0}]}", "status")
		s.Eventually(subjectIs("fresh"))
	})
	t.Run("a Lease that its workload left behind", func(t *testing.T) {
		t.Parallel()
		w := c.Widgets(t)
		reconcile(w, "a")
		earlier := replica(t, c, w, incident.Workload+"-5c4b6d7f9-bbbbb")
		earlier.AwaitCurrent(w)
		s := incident.StartDefault(t, incident.Pod{Cluster: c, Watches: w, AlsoMay: cluster.Rule("coordination.k8s.io", "leases")})
		s.Eventually(subjectIs("fresh"), signAfter(time.Now()))
		earlier.Kill()
		// Nothing says that this Lease elects a leader, so its lapse must not page.
		s.Eventually(gap("no_sign_of_life"), sw.Absent("leader_live", nil))
	})
	t.Run("neither", func(t *testing.T) {
		t.Parallel()
		w := c.Widgets(t)
		reconcile(w, "a")
		s := incident.StartDefault(t, incident.Pod{Cluster: c, Watches: w})
		s.Eventually(subjectIs("fresh"), sw.AtLeast(lastSign, nil, 1))
		checkSays(t, s, 0, "The readiness of the workload is not known", "403", "ago, when it wrote a status")
	})
}

func TestANamedWorkloadThatCannotBeRead(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	reconcile(w, "a")
	flags := []string{"--resource=" + w.Name(), "--workload=" + w.Key("deployment/absent")}
	forbidden := watch(t, c.ServiceAccount(t, w.Namespace, "outsider", cluster.Rule(w.Group, w.Resource)), flags...)
	absent := watch(t, c.Admin, flags...)
	forbidden.Eventually(subjectIs("fresh"))
	checkSays(t, forbidden, 0, "read the Deployment "+w.Key("absent"), "403")
	absent.Eventually(sw.Fresh(reconciled), gap("no_sign_of_life"))
	checkSays(t, absent, 2, "read the Deployment "+w.Key("absent"), "404")
}

func TestAProfilesLeaseAndWorkloadAreFoundInAnotherNamespace(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w, name := c.Widgets(t), cluster.Unique("ctl")
	reconcile(w, "a")
	replicaWith(t, c, w, name, "only")
	_, setReady := deploy(t, c, w.Namespace, name)
	setReady(1)
	// These are the rights that the chart derives.
	leases, deployments := cluster.Rule("coordination.k8s.io", "leases", "get", "list"), cluster.Rule("apps", "deployments", "get", "list")
	leases.ResourceNames = []string{name}
	deployments.ResourceNames = []string{name}
	outsider := c.ServiceAccount(t, c.Namespace(t), "stalewatch", cluster.Rule(w.Group, w.Resource), leases, deployments)
	config := fmt.Sprintf(`version: 1
profiles: [{name: own, lease: {name: %s}, workload: {name: %[1]s}, resources: [%s]}]
subjects: [{name: sample, profile: own, maxStaleness: 10s}]
`, name, w.Name())
	s := sw.Start(t, outsider, "--config.file="+rig.File(t, "config.yaml", config))
	s.Eventually(subjectIs("fresh"), sw.Equals("leader_live", nil, 1))
	checkSays(t, s, 0, "(Lease "+w.Key(name)+")", "Deployment "+w.Key(name))
}
