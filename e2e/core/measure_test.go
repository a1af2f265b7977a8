package core

import (
	"net/http"
	"path/filepath"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// TestMeasurements checks figures against a known truth. It is not parallel, so it runs before the
// other tests, whose load would add real lag.
func TestMeasurements(t *testing.T) {
	t.Run("delay of occasional changes", func(t *testing.T) { delayReadsAsLag(t, 730*time.Millisecond, 15) })
	t.Run("delay of ten changes a second", func(t *testing.T) { delayReadsAsLag(t, 100*time.Millisecond, 100) })
	t.Run("paused kube-controller-manager", pausedControllerManager)
}

func delayReadsAsLag(t *testing.T, interval time.Duration, changes float64) {
	t.Parallel()
	const delay = 2 * time.Second
	c := shared.Get(t)
	proxy, objects := fault.Start(t, c), c.Widgets(t)
	objects.Create("a")
	// The controller's address is needed first, but its way to the API server is through the tap.
	tap, dir, pages := rig.Address(t), t.TempDir(), rig.Address(t)
	s := watch(t, proxy.For(c.Admin), "--resource="+objects.Name(), "--namespace="+objects.Namespace,
		"--tap.listen-address="+tap, "--tap.dir="+dir, "--controller.metrics-url=http://"+pages+"/metrics")
	sample.Start(t, c.Admin.Via("https://"+tap, filepath.Join(dir, "ca.crt")),
		sample.Options{Watch: []*cluster.Objects{objects}, WriteStatus: true, Address: pages})
	views := []sw.Labels{sw.View("widgets", "delivered"), cached, reconciled}
	for _, view := range views {
		s.Eventually(sw.Fresh(view), sw.Equals("staleness_seconds", view, 0))
	}

	proxy.Delay(subjectsTraffic, delay)
	churn(t, objects, "a", interval)
	// What was sent before the delay must be out of the way before the first reading.
	s.Eventually(sw.AtLeast("freshness_lag_seconds_sum", reconciled, 2*delay.Seconds()))
	before := s.Metrics()
	for _, view := range views {
		counted := before.Sum("freshness_lag_seconds_count", view)
		after := s.Eventually(sw.AtLeast("freshness_lag_seconds_count", view, counted+changes))
		count := after.Sum("freshness_lag_seconds_count", view) - counted
		mean := (after.Sum("freshness_lag_seconds_sum", view) - before.Sum("freshness_lag_seconds_sum", view)) / count
		t.Logf("%s: mean lag %.3f s over %g changes", view["stage"], mean, count)
		if mean < 0.9*delay.Seconds() || mean > 1.1*delay.Seconds() {
			t.Errorf("%s: a delay of %s reads as %.3f s", view["stage"], delay, mean)
		}
		// Some change is always pending, yet the oldest is never much older than the delay.
		s.Now(sw.Fresh(view), sw.NoEpisode(view), sw.Between("staleness_seconds", view, 0, 3*delay.Seconds()))
	}
}

func pausedControllerManager(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	deployments := c.Objects(t, appsv1.SchemeGroupVersion.WithResource("deployments"), "Deployment", c.Namespace(t))
	deployments.CreateFrom("web", `
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}`)
	// The Lease is long enough to survive the pause.
	manager := c.ControllerManager(t, c.Admin, "--controllers=deployment", "--leader-elect=true",
		"--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=9m")
	s := sw.Start(t, c.Admin, "--profile=kube-controller-manager", "--subject=kcm", "--namespace="+deployments.Namespace, "--max-reconcile-lag=10s")
	view := sw.View("deployments", "reconciled")
	healthy := sw.All(sw.Fresh(view), sw.Equals("staleness_seconds", view, 0), sw.Divergent(view, 0, 0, 0, 0))
	s.Eventually(healthy, sw.Equals("leader_live", nil, 1))
	episodes := s.Metrics().Sum("episodes_total", view)

	manager.Pause()
	beforeWrite := time.Now()
	deployments.Patch("web", `spec: {replicas: 3}`)
	afterWrite := time.Now()
	s.Eventually(sw.AtLeast("staleness_seconds", view, 0.001))
	var worst float64
	rig.Always(t, limit+2*time.Second, "staleness to follow the clock", func() error {
		// The write and the scrape each take time, so the true age is known only between two bounds.
		least := time.Since(afterWrite).Seconds()
		m := s.Metrics()
		most := time.Since(beforeWrite).Seconds()
		got := m.Sum("staleness_seconds", view)
		worst = max(worst, least-got, got-most)
		if most < limit.Seconds() {
			rig.Check(t, sw.Fresh(view)(m))
		}
		return sw.Between("staleness_seconds", view, least-1, most+1)(m)
	})
	t.Logf("staleness was at most %.3f s off the clock", worst)
	s.AwaitReport(view, "stale", "reconciler_behind", map[string]string{deployments.Key("web"): "outdated"})
	s.Now(sw.Stale(view), sw.Equals("episodes_total", view, episodes+1), sw.Divergent(view, 0, 1, 0, 0))
	if status, _ := s.Get("/freshz"); status != http.StatusOK {
		t.Errorf("/freshz is %d, but a late reconciler must never restart a replica", status)
	}

	manager.Resume()
	s.Eventually(healthy)
}
