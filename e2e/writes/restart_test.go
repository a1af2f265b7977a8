package writes_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestARestartThatGoesBackInTimeMakesWritesStale(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]float64{"its list is behind": 1, "its list is current": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			maps := c.ConfigMaps(t, c.Namespace(t))
			maps.Create("replaced", "other")
			s := startSidecar(t, c, neverStale, "--grace-period=5m")
			controller := sample.Start(t, s.subject, sample.Options{Watch: []*cluster.Objects{maps}})
			s.Eventually(sw.Fresh(delivered(maps)))
			old := maps.ListVersion()
			maps.Delete("replaced")
			maps.Create("replaced")
			controller.AwaitCurrent(maps)

			if want == 0 {
				old = maps.ListVersion()
			}
			s.faults.ReplayList(subjectOnly, old)
			s.stall()
			controller.Restart()
			regressions := sw.Equals("version_regressions_total", sw.Resource(maps.Resource), want)
			// A further change, which the reference has once it counts three objects, is an ordinary race.
			maps.Update("replaced")
			maps.Create("last")
			s.Eventually(regressions, sw.Equals("shadow_objects", nil, 3))

			rig.Check(t, s.client(maps).Delete(t.Context(), "replaced", metav1.DeleteOptions{}))
			s.Eventually(requests("delete", "ok", 1), kinds("stale_writes_total", map[string]float64{"hit_replacement": want}),
				kinds("racing_writes_total", map[string]float64{"overwrote": 1 - want}))
			s.Always(time.Second, regressions)
		})
	}
}
