package core

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// blind is what every view must show while there is no reference to judge by.
var blind = sw.All(sw.Unknown(widgets), sw.Equals("shadow_up", widgets, 0),
	sw.Absent("staleness_seconds", widgets), sw.Absent("divergent_objects", widgets))

// The subject and the shadow go deaf together, so they agree with each other and are both wrong.
func TestFrozenShadowGivesNoFalseGreen(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		freeze  func(*fault.Proxy, fault.Match) func()
		escapes bool // a new watch gets round the fault
	}{
		"open watch":     {freeze: (*fault.Proxy).Stall, escapes: true},
		"half-open link": {freeze: (*fault.Proxy).Blackhole, escapes: true},
		"every watch":    {freeze: (*fault.Proxy).StallAll},
		"every request":  {freeze: (*fault.Proxy).Hang},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, shared.Get(t))
			resumeSubject := s.proxy.StallAll(subjectsTraffic)
			resumeShadow := test.freeze(s.proxy, shadowsTraffic)
			s.widgets.Create("unseen")
			changed := time.Now()

			rig.Always(t, limit+6*time.Second, "no fresh verdict on old evidence", func() error {
				if time.Since(changed) < limit+time.Second {
					return nil
				}
				return sw.NotVerdict(widgets, "fresh")(s.Metrics())
			})
			if !test.escapes {
				resumeShadow()
			}
			s.Eventually(sw.Equals("shadow_objects", widgets, 3), sw.Equals("shadow_up", widgets, 1), sw.Stale(widgets))
			resumeSubject()
			s.settle()
		})
	}
}

func TestThrottledFirstListIsRetried(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	proxy, objects := fault.Start(t, c), c.Widgets(t)
	objects.Create("a")
	admit := proxy.Refuse(fault.Match{Resource: "widgets"}, http.StatusTooManyRequests)
	s := watch(t, proxy.For(c.Admin), "--resource="+objects.Name())
	s.Eventually(blind)
	s.Always(5*time.Second, blind)
	if n := len(proxy.Requests(fault.Match{Resource: "widgets"})); n > 50 {
		t.Errorf("%d requests went to a server that asks for patience", n)
	}
	admit()
	s.Eventually(sw.Equals("shadow_up", widgets, 1), sw.Equals("shadow_objects", widgets, 1))
}

func TestIncident8WatchCacheLosesADelete(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t), "--audit-interval=1s")
	in := incident.Play(t, "8")
	in.Controller(s.controller.URL)
	in.Default(incident.Pod{Cluster: shared.Get(t), Watches: s.widgets, Via: s.proxy, URL: s.controller.URL})
	s.proxy.Drop(fault.Match{}, fault.Deletion("a"))
	in.Begin()
	s.widgets.Delete("a")
	s.widgets.Update("b")

	s.Eventually(sw.Equals("shadow_objects", widgets, 1), sw.Equals("shadow_repairs_total", widgets, 1))
	in.Found("shadow", "the audit removes the ghost from the reference")
	if _, ghost := s.controller.Cache(s.widgets)[s.widgets.Key("a")]; !ghost {
		t.Error("the delete was not lost")
	}
}

func TestIncident6RestoredEtcd(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	s := newScene(t, c)
	in := incident.Play(t, "6")
	in.Default(incident.Pod{Cluster: c, Watches: s.widgets, URL: s.controller.URL}) // its account must be in the backup
	backup := c.Backup()
	s.widgets.Create("lost-1", "lost-2")
	s.widgets.Delete("b")
	// Enough versions that the restarted server's own writes do not make up for them.
	filler := c.ConfigMaps(t, s.widgets.Namespace)
	filler.Create("filler")
	for range 300 {
		filler.Update("filler")
	}
	s.widgets.Update("a")
	s.settle()
	s.Eventually(sw.Equals("shadow_objects", widgets, 3))
	in.Controller(s.controller.URL)

	// Whether client-go relists after an outage is a matter of timing: keep it on its old cache.
	resume := s.proxy.Hang(subjectsTraffic)
	c.Restore(backup)
	in.Begin()
	s.Eventually(sw.Equals("shadow_objects", widgets, 2), sw.AtLeast("shadow_relists_total", widgets, 1))
	in.Found("shadow", "the reference lists again")
	s.AwaitReport(cached, "stale", "version_regression", nil)
	in.Also("then `cached` stale by the metrics witness: `version_regression`")

	s.controller.Kill()
	resume()
	s.controller.Restart()
	s.settle()
}

func TestIncidentH6APIServerRestarts(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	s := newScene(t, c)
	in := incident.Play(t, "H6")
	elsewhere := c.Objects(t, s.widgets.GroupVersionResource, "Widget", c.Namespace(t))

	// Both watches miss some versions, which are then compacted away: resuming gets a real 410.
	resume := s.proxy.StallAll(fault.Match{})
	elsewhere.Create("x", "y")
	compacted, err := strconv.ParseFloat(elsewhere.Get("y").GetResourceVersion(), 64)
	rig.Check(t, err)
	c.Compact()
	c.Stop()
	resume()
	s.Eventually(blind)
	if status, _ := s.Get("/freshz"); status != http.StatusOK {
		t.Errorf("/freshz is %d while the verdict is unknown", status)
	}

	late := watch(t, c.Admin, "--resource="+s.widgets.Name(), "--namespace="+s.widgets.Namespace)
	late.Now(sw.NotVerdict(nil, "fresh"), sw.NotVerdict(nil, "stale"))
	s.Now(blind)

	c.Restart()
	// A change made while the controller backs off would make it truly stale.
	rig.Within(t, 3*rig.Patience, "the controller to relist", func() error {
		m, err := sw.Scrape(nil, s.controller.URL+"/metrics")
		rig.Check(t, err)
		return sw.AtLeast("informer_store_resource_version", widgets, compacted)(m)
	})
	s.widgets.Update("a")
	s.Eventually(sw.AtLeast("shadow_relists_total", widgets, 1)) // the reference has its own back-off
	s.settle()
	s.Now(sw.NoEpisode(widgets), sw.Equals("shadow_objects", widgets, 2))
	late.Eventually(sw.Fresh(reconciled), sw.NoEpisode(widgets))
	in.Quiet("metrics, status", "unknown while the server is away, then fresh after a 410; no episode")
}
