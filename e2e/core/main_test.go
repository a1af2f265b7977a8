// Package core tests the shadow, the judge and the witnesses that are outside the request path.
package core

import (
	"context"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const limit = 10 * time.Second

var (
	shared = cluster.NewShared(cluster.Options{})

	widgets    = sw.Resource("widgets")
	cached     = sw.View("widgets", "cached")
	reconciled = sw.View("widgets", "reconciled")

	subjectsTraffic = fault.Match{Agent: sample.ClientGo}
	shadowsTraffic  = fault.Match{Agent: "stalewatch"}
)

func TestMain(m *testing.M) { shared.Main(m) }

// watch starts stalewatch with the shortest limits.
func watch(t *testing.T, as cluster.Access, flags ...string) *sw.Stalewatch {
	t.Helper()
	return sw.Start(t, as, append([]string{"--subject=sample", "--max-staleness=10s", "--max-reconcile-lag=10s"}, flags...)...)
}

// scene is a sample controller under the metrics and status witnesses. Both go through the proxy.
type scene struct {
	*sw.Stalewatch
	proxy      *fault.Proxy
	widgets    *cluster.Objects
	controller *sample.Controller
}

// newScene returns when both witnesses find the Widgets "a" and "b" fresh.
func newScene(t *testing.T, c *cluster.Cluster, flags ...string) *scene {
	t.Helper()
	s := &scene{proxy: fault.Start(t, c), widgets: c.Widgets(t)}
	s.widgets.Create("a", "b")
	s.controller = sample.Start(t, s.proxy.For(c.Admin), sample.Options{Watch: []*cluster.Objects{s.widgets}, WriteStatus: true})
	s.Stalewatch = watch(t, s.proxy.For(c.Admin),
		append(flags, "--resource="+s.widgets.Name(), "--namespace="+s.widgets.Namespace, s.controller.MetricsFlag())...)
	s.settle()
	s.proxy.AwaitWatch(t, subjectsTraffic)
	s.proxy.AwaitWatch(t, shadowsTraffic)
	return s
}

// settle waits until nothing is in flight, the controller's own status writes included.
func (s *scene) settle() {
	caughtUp := sw.All(sw.Fresh(cached), sw.Fresh(reconciled), sw.Equals("staleness_seconds", widgets, 0))
	s.Eventually(caughtUp)
	s.controller.AwaitCurrent(s.widgets)
	s.Eventually(caughtUp)
}

// churn updates one object at every interval, until stop is called or the test ends.
func churn(t *testing.T, objects *cluster.Objects, name string, interval time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for tick := time.Tick(interval); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
			if err := objects.TryUpdate(name); err != nil {
				t.Errorf("updating %s: %v", name, err)
				return
			}
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}
