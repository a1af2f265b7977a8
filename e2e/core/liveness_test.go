package core

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func subjectIs(verdict string) sw.Condition {
	return sw.Equals("subject_verdict", sw.Labels{"verdict": verdict}, 1)
}

func gap(cause string) sw.Condition { return sw.Equals("coverage_gaps", sw.Labels{"cause": cause}, 1) }

// ownProfile gives the flags for a subject whose profile has these widgets, and the Lease "lock".
func ownProfile(t *testing.T, w *cluster.Objects) []string {
	config := fmt.Sprintf(`version: 1
profiles:
- name: own
  lease: {namespace: %s, name: lock}
  resources: [{name: %s, status: {observedGeneration: [status.observedGeneration]}}]
subjects: [{name: sample, profile: own, maxStaleness: 10s, maxReconcileLag: 10s}]
`, w.Namespace, w.Name())
	return []string{"--config.file=" + rig.File(t, "config.yaml", config)}
}

func leaveLease(t *testing.T, c *cluster.Cluster, namespace string, renewed time.Time) {
	leases := c.Objects(t, coordinationv1.SchemeGroupVersion.WithResource("leases"), "Lease", namespace)
	leases.CreateFrom("lock", fmt.Sprintf(`spec: {holderIdentity: gone_1, leaseDurationSeconds: 2, renewTime: %q}`,
		renewed.UTC().Format("2006-01-02T15:04:05.000000Z")))
}

func reconcile(w *cluster.Objects, name string) {
	w.CreateFrom(name, "spec: {size: 1}")
	w.Patch(name, "status: {observedGeneration: 1}", "status")
}

func TestWitnessThatWasAskedForMustWork(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	reconcile(w, "a")
	for witness, settings := range map[string]string{
		"tap":     fmt.Sprintf("{listenAddress: %q, dir: %q}", rig.Address(t), t.TempDir()),
		"metrics": fmt.Sprintf("{url: %q}", "http://"+rig.Address(t)+"/metrics"),
	} {
		config := fmt.Sprintf("version: 1\nprofiles: [{name: own, resources: [{name: %s}]}]\nsubjects: [{name: sample, profile: own, %s: %s}]\n",
			w.Name(), witness, settings)
		s := sw.Start(t, c.Admin, "--config.file="+rig.File(t, "config.yaml", config))
		s.Eventually(sw.Fresh(reconciled), subjectIs("unknown"), gap("witness_down"))
		if status, _ := s.Get("/freshz"); status != http.StatusOK {
			t.Errorf("%s: /freshz is %d, although a restart would cure nothing", witness, status)
		}
		if stdout, _, code := sw.Command(t, "check", "--url="+s.URL); code != 2 || !strings.Contains(stdout, witness) {
			t.Errorf("%s: check exits with %d:\n%s", witness, code, stdout)
		}
	}
}

func TestCheckNeedsASignOfLife(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	longAgo := time.Now().Add(-7 * time.Minute)
	named := func(_ *testing.T, w *cluster.Objects) []string {
		return []string{"--resource=" + w.Name(), "--lease=" + w.Key("lock")}
	}
	for name, test := range map[string]struct {
		prepare func(*testing.T, *cluster.Objects)
		flags   func(*testing.T, *cluster.Objects) []string
		code    int
		text    string
	}{
		"stopped long ago": {func(t *testing.T, w *cluster.Objects) {
			reconcile(w, "a")
			leaveLease(t, c, w.Namespace, longAgo)
		}, named, 2, "no_leader"},
		"stopped after its last work": {func(t *testing.T, w *cluster.Objects) {
			reconcile(w, "a")
			leaveLease(t, c, w.Namespace, time.Now())
		}, ownProfile, 2, "no_sign_of_life"},
		"never started":    {func(*testing.T, *cluster.Objects) {}, ownProfile, 2, "no_sign_of_life"},
		"elects no leader": {func(_ *testing.T, w *cluster.Objects) { reconcile(w, "a") }, ownProfile, 0, "fresh"},
		"leads, and is idle": {func(t *testing.T, w *cluster.Objects) {
			replica(t, c, w, "only")
			rig.Eventually(t, "the Lease", func() error {
				_, err := c.Kube.CoordinationV1().Leases(w.Namespace).Get(t.Context(), "lock", metav1.GetOptions{})
				return err
			})
		}, ownProfile, 0, "fresh"},
		"has outlived a Lease": {func(t *testing.T, w *cluster.Objects) {
			leaveLease(t, c, w.Namespace, longAgo)
			reconcile(w, "a")
		}, ownProfile, 0, "fresh"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := c.Widgets(t)
			test.prepare(t, w)
			args := append([]string{"check", "--output=json", "--kubeconfig=" + c.Admin.Kubeconfig(t)}, test.flags(t, w)...)
			stdout, stderr, code := sw.Command(t, args...)
			if code != test.code || !strings.Contains(stdout, `"`+test.text+`"`) || strings.Contains(stdout, `"problems"`) {
				t.Errorf("exit code %d, want %d with %s and no problem:\n%s\n%s", code, test.code, test.text, stderr, stdout)
			}
		})
	}
}

// The sidecar's controller is a shard with a Lease of its own, and another workload holds the profile's.
func TestAnotherWorkloadsLeaseMakesNoStandby(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	w.Create("a")
	replica(t, c, w, "ctl-7d9f-aaaaa").AwaitCurrent(w)
	shard := sample.Start(t, c.Admin, sample.Options{Watch: []*cluster.Objects{w}})
	config := fmt.Sprintf(`version: 1
profiles: [{name: own, lease: {namespace: %s, name: lock}, resources: [{name: %s}]}]
subjects: [{name: sample, profile: own, sidecar: true, maxStaleness: 10s, metrics: {url: %q}}]
`, w.Namespace, w.Name(), shard.URL+"/metrics")
	start := func(pod string) *sw.Stalewatch {
		return sw.StartEnv(t, c.Admin, []string{"POD_NAME=" + pod, "POD_NAMESPACE=" + w.Namespace}, "--config.file="+rig.File(t, "config.yaml", config))
	}
	other, sibling := start("ctl-shard1-5c4b-bbbbb"), start("ctl-7d9f-bbbbb")
	sibling.Eventually(sw.Verdict(cached, "standby"), sw.Equals("leader_live", nil, 1))
	other.Eventually(sw.Fresh(cached), subjectIs("fresh"))
	other.Always(3*time.Second, sw.Fresh(cached), subjectIs("fresh"), sw.Absent("leader_live", nil))
}

func TestStandbyWithAStaleCacheIsStale(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w, proxy := c.Widgets(t), fault.Start(t, c)
	w.Create("a")
	replica(t, c, w, "ctl-2").AwaitCurrent(w)
	standby := sample.Start(t, proxy.For(c.Admin), sample.Options{Watch: []*cluster.Objects{w}})
	s := watch(t, c.Admin, "--resource="+w.Name(), "--lease="+w.Key("lock"), "--lease.identity=ctl", standby.MetricsFlag())
	s.Eventually(sw.Verdict(cached, "standby"), subjectIs("standby"), shadowUp, sw.Equals("shadow_objects", widgets, 1))
	proxy.AwaitWatch(t, subjectsTraffic)
	lift := proxy.StallAll(subjectsTraffic)
	w.Delete("a")
	s.Eventually(sw.Stale(cached), subjectIs("stale"))
	lift()
	s.Eventually(sw.Verdict(cached, "standby"))
}

func TestLateStatusPointsToTheStalledWatch(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t))
	s.proxy.StallAll(subjectsTraffic)
	s.widgets.Update("a")
	s.AwaitReport(reconciled, "stale", "cache_behind", map[string]string{s.widgets.Key("a"): "outdated"})
}
