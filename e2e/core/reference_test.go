package core

import (
	"encoding/pem"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var shadowUp = sw.Equals("shadow_up", widgets, 1)

func watchWidgets(t *testing.T, as cluster.Access, objects *cluster.Objects, flags ...string) *sw.Stalewatch {
	t.Helper()
	s := watch(t, as, append(flags, "--resource="+objects.Name(), "--namespace="+objects.Namespace)...)
	s.Eventually(shadowUp)
	return s
}

func TestShadowResumesAfterAShortOutage(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	proxy, objects := fault.Start(t, c), c.Widgets(t)
	objects.Create("a")
	s := watchWidgets(t, proxy.For(c.Admin), objects, "--audit-interval=0")
	proxy.AwaitWatch(t, fault.Match{Resource: "widgets"})
	admit := proxy.Refuse(fault.Match{}, http.StatusServiceUnavailable)
	proxy.Cut(fault.Match{})
	objects.Create("b")
	s.Eventually(blind)
	admit()
	s.Eventually(shadowUp, sw.Equals("shadow_objects", widgets, 2))
	s.Always(3*time.Second, sw.Equals("shadow_relists_total", widgets, 0))
	for _, r := range proxy.Requests(fault.Match{Resource: "widgets"}) {
		if r.Name != "" {
			t.Errorf("%s was read although the audit is off", r.URL)
		}
	}
}

func TestShadowFollowsANewCA(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	objects := c.Widgets(t)
	s := watchWidgets(t, c.Admin, objects)

	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	rig.Check(t, err)
	_, newCA := pem.Decode(chain)
	oldCA, err := os.ReadFile(c.Admin.CAFile)
	rig.Check(t, err)
	c.Stop()
	s.Eventually(blind)
	rig.Check(t, os.WriteFile(c.Admin.CAFile, append(oldCA, newCA...), 0o600))
	rig.Check(t, os.WriteFile(c.CertFile, chain, 0o600))
	rig.Check(t, os.WriteFile(c.KeyFile, key, 0o600))
	c.APIServer.Restart()
	s.Eventually(shadowUp)
}

// Such a server's bookmarks reach storage's version only while the resource has the latest write.
func TestAWatchCacheThatDoesNotFollowListsIsTrusted(t *testing.T) {
	t.Parallel()
	var options cluster.Options
	if strings.HasPrefix(os.Getenv("STALEWATCH_K8S"), "1.33.") { // 1.30 is like this anyway, and 1.34 cannot be
		options.Flags = []string{"--feature-gates=ConsistentListFromCache=false"}
	}
	c := cluster.Start(t, options)
	objects := c.Widgets(t)
	outside := c.Objects(t, objects.GroupVersionResource, "Widget", c.Namespace(t))
	outside.Create("x")
	// With a label selector, every verification takes a replay.
	s := watchWidgets(t, c.Admin, objects, "--selector=!absent")
	stop := churn(t, outside, "x", 100*time.Millisecond)
	s.Always(7*time.Second, shadowUp)
	stop()
	c.Namespace(t)
	s.Always(limit+4*time.Second, shadowUp)
}

func TestARevokedTokenIsNotALackOfRights(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	s := watchWidgets(t, c.ServiceAccount(t, objects.Namespace, "watcher", cluster.Rule(objects.Group, "widgets")), objects)
	rig.Check(t, c.Kube.CoreV1().ServiceAccounts(objects.Namespace).Delete(t.Context(), "watcher", metav1.DeleteOptions{}))
	s.Eventually(sw.Cause(widgets, "reference_unauthorized"))
}

func TestARepairedObjectStaysJudged(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	proxy, objects := fault.Start(t, c), c.Widgets(t)
	objects.Create("a")
	objects.Patch("a", `status: {observedGeneration: 1}`, "status")
	// The label selector leaves the repair to the audit.
	s := watchWidgets(t, proxy.For(c.Admin), objects, "--audit-interval=1s", "--selector=!absent")
	s.Eventually(sw.Fresh(reconciled))
	proxy.Drop(fault.Match{}, func(e fault.Event) bool { return e.Type == "MODIFIED" })
	objects.Update("a")
	s.Eventually(sw.Equals("shadow_repairs_total", widgets, 1))
	s.Always(2*time.Second, sw.NotVerdict(reconciled, "fresh"))
	s.Eventually(sw.Stale(reconciled))
}

func TestJudgingGoesOnWhileAReloadWaitsForTheCanary(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	proxy, objects := fault.Start(t, c), c.Widgets(t)
	config := func(interval string) string {
		return "subjects: [{name: sample, resources: [" + objects.Name() + "], namespaces: [" + objects.Namespace + "], " +
			"canary: {enabled: true, interval: " + interval + "}}]\nversion: 1"
	}
	file := rig.File(t, "config.yaml", config("100ms"))
	s := sw.Start(t, proxy.For(c.Admin), "--config.file="+file)
	s.Eventually(shadowUp, sw.AtLeast("canary_lag_seconds_count", canaryInShadow, 1))
	proxy.Hang(fault.Match{Resource: "configmaps"})
	rig.Check(t, os.WriteFile(file, []byte(config("200ms")), 0o600))
	s.Signal(syscall.SIGHUP)
	// The old canary now waits 6 s for its last write and its removal, which is longer than a verdict keeps.
	s.Always(7*time.Second, sw.Absent("cause", sw.Labels{"cause": "judge_stalled"}))
}
