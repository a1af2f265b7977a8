package core

import (
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestIncidentH1NothingChanges(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	s := newScene(t, c)
	in := incident.Play(t, "H1")
	// Versions outside the scope run ahead of the subject's, which is no fault of its own.
	elsewhere := c.Objects(t, s.widgets.GroupVersionResource, "Widget", c.Namespace(t))
	elsewhere.Create("busy")
	churn(t, elsewhere, "busy", time.Second)

	s.Always(5*limit/2, sw.Fresh(widgets), sw.Equals("staleness_seconds", widgets, 0), sw.Equals("shadow_up", widgets, 1))
	s.Now(sw.NoEpisode(widgets), sw.Equals("shadow_relists_total", widgets, 0),
		sw.AtLeast("shadow_last_verified_timestamp_seconds", widgets, float64(time.Now().Add(-limit-time.Second).Unix())))
	in.Quiet("metrics, status", "fresh with staleness 0 for 2.5 times the limit")
}

func TestIncidentH2HotObject(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t))
	in := incident.Play(t, "H2")
	stop := churn(t, s.widgets, "a", 100*time.Millisecond)
	s.Always(3*limit/2, sw.Fresh(widgets))
	stop()
	s.settle()
	s.Now(sw.NoEpisode(widgets), sw.AtLeast("freshness_lag_seconds_count", cached, 20))
	in.Quiet("metrics, status", "fresh throughout")
}

func TestEmbeddedServer(t *testing.T) {
	t.Parallel()
	s := newScene(t, cluster.Start(t, cluster.Options{Embedded: true}))
	resume := s.proxy.StallAll(subjectsTraffic)
	s.widgets.Update("a")
	s.AwaitReport(cached, "stale", "watch_silent", nil)
	resume()
	s.settle()
}
