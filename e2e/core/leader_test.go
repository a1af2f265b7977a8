package core

import (
	"net/http"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// replica starts a leader-elected controller whose informers run only while it leads.
func replica(t *testing.T, c *cluster.Cluster, objects *cluster.Objects, identity string) *sample.Controller {
	t.Helper()
	return replicaWith(t, c, objects, "lock", identity)
}

func replicaWith(t *testing.T, c *cluster.Cluster, objects *cluster.Objects, lease, identity string) *sample.Controller {
	t.Helper()
	return sample.Start(t, c.Admin, sample.Options{
		Watch: []*cluster.Objects{objects}, WriteStatus: true, Unsynced: true,
		Flags: []string{"--lease=" + objects.Key(lease), "--identity=" + identity + "_6f1c", "--informers-on-leader"},
	})
}

func TestIncident19AbandonedLease(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	objects.Create("a")
	controller := replica(t, c, objects, "only")
	s := watch(t, c.Admin, "--resource="+objects.Name(), "--lease="+objects.Key("lock"))
	s.Eventually(sw.Fresh(reconciled), sw.Equals("staleness_seconds", reconciled, 0), sw.Equals("leader_live", nil, 1))
	in := incident.Play(t, "19")
	in.Controller(controller.URL)
	in.Default(incident.Pod{Cluster: c, Watches: objects, URL: controller.URL})

	controller.Resign()
	in.Begin()
	objects.Update("a")
	in.Stale(s, reconciled, incident.Expected{Cause: "no_leader", Objects: map[string]string{objects.Key("a"): "outdated"}})
	s.Now(sw.Equals("leader_live", nil, 0))
	in.Also("`leader_live` 0")

	controller.Restart()
	s.Eventually(sw.Fresh(reconciled), sw.Equals("leader_live", nil, 1))
}

func TestIncidentH5Standby(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	objects.Create("a")
	in := incident.Play(t, "H5")
	leader := replica(t, c, objects, "first")
	leader.AwaitCurrent(objects)
	second := replica(t, c, objects, "second")

	flags := []string{"--subject=sample", "--max-staleness=10s", "--resource=" + objects.Name(), "--namespace=" + objects.Namespace, second.MetricsFlag()}
	pod := []string{"POD_NAME=second", "POD_NAMESPACE=" + objects.Namespace}
	sidecars := []*sw.Stalewatch{
		sw.StartEnv(t, c.Admin, pod, append(flags, "--lease="+objects.Key("lock"))...),
		sw.StartEnv(t, c.Admin, pod, flags...), // knows only the subject's own leader gauge
	}
	for _, s := range sidecars {
		s.Eventually(sw.Verdict(cached, "standby"))
	}
	objects.Update("a")
	sidecars[0].Always(limit+3*time.Second, sw.Verdict(cached, "standby"))
	for _, s := range sidecars {
		s.Now(sw.Verdict(cached, "standby"), sw.NoEpisode(widgets))
		if status, _ := s.Get("/freshz"); status != http.StatusOK {
			t.Errorf("/freshz is %d on a standby", status)
		}
	}

	leader.Kill()
	for _, s := range sidecars {
		s.Eventually(sw.Fresh(cached))
		s.Now(sw.NoEpisode(cached))
	}
	in.Quiet("metrics", "standby, by the Lease or by the leader gauge; fresh after taking over")
}
