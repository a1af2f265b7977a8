package core

import (
	"net/http"
	"os"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var metricsWitness = sw.Labels{"witness": "metrics"}

func TestMetricsWitnessOverHTTPS(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	proxy, objects := fault.Start(t, c), c.Widgets(t)
	objects.Create("a")
	controller := sample.Start(t, proxy.For(c.Admin), sample.Options{Watch: []*cluster.Objects{objects}, TLS: c, Flags: []string{"--metrics-token=right"}})
	token := rig.File(t, "token", "wrong\n")
	// No --resource: the gauge's labels tell what the controller caches.
	flags := []string{"--subject=sample", "--max-staleness=10s", "--namespace=" + objects.Namespace, controller.MetricsFlag(), "--controller.token-file=" + token}
	pod := []string{"POD_NAME=sample-0", "POD_NAMESPACE=" + objects.Namespace}
	s := sw.StartEnv(t, c.Admin, pod, append(flags, "--controller.ca-file="+c.Admin.CAFile)...)
	untrusting := sw.Start(t, c.Admin, flags...)
	down := sw.All(sw.Equals("witness_up", metricsWitness, 0), sw.NotVerdict(nil, "fresh"))
	s.Eventually(down)

	rig.Check(t, os.WriteFile(token, []byte("right\n"), 0o600)) // tokens rotate
	s.Eventually(sw.Equals("witness_up", metricsWitness, 1), sw.Fresh(cached))

	proxy.StallAll(subjectsTraffic)
	objects.Update("a")
	s.AwaitReport(cached, "stale", "watch_silent", nil)
	if status, _ := s.Get("/freshz"); status != http.StatusServiceUnavailable {
		t.Errorf("/freshz is %d while this pod's cache is stale", status)
	}
	untrusting.Now(down)
}

func TestRestartOfTheSubjectEndsStaleness(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t))
	s.proxy.Stall(subjectsTraffic)
	s.widgets.Delete("a")
	s.Eventually(sw.Stale(cached))

	s.controller.Kill()
	s.Eventually(sw.Equals("witness_up", metricsWitness, 0))
	s.Now(sw.NotVerdict(cached, "fresh"))
	s.controller.Restart()
	s.settle()
	s.Now(sw.Equals("episodes_total", cached, 1))
}

func TestControllerWithoutTheGaugeHasNoCacheVerdict(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	objects.Create("a")
	controller := sample.Start(t, c.Admin, sample.Options{Program: sample.Runtime, Watch: []*cluster.Objects{objects}, WriteStatus: true})
	s := watch(t, c.Admin, "--resource="+objects.Name(), controller.MetricsFlag())
	s.Eventually(sw.Fresh(reconciled), sw.Equals("witness_up", metricsWitness, 1), sw.Absent("verdict", cached), sw.Absent("staleness_seconds", cached))
}
