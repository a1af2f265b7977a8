// Package hook_test runs hooked controllers and the real binary against a real API server.
package hook_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var shared = cluster.NewShared(cluster.Options{})

func TestMain(m *testing.M) { shared.Main(m) }

const (
	limit = 10 * time.Second
	// pastLimit is long enough for a false episode to show.
	pastLimit = limit + 3*time.Second
)

var watches = fault.Match{Verb: "watch"}

// pod is a hooked controller and its sidecar. Only the controller goes through the proxy.
type pod struct {
	t               *testing.T
	cluster         *cluster.Cluster
	objects         *cluster.Objects
	proxy           *fault.Proxy
	socket          string
	grace           time.Duration
	sidecar         *sw.Stalewatch
	controller      *sample.Controller
	cached, handled sw.Labels
	both            sw.Labels
}

func configMaps(t *testing.T) *pod {
	t.Parallel()
	c := shared.Get(t)
	return newPod(t, c, c.ConfigMaps(t, c.Namespace(t)))
}

func widgets(t *testing.T) *pod {
	t.Parallel()
	c := shared.Get(t)
	return newPod(t, c, c.Widgets(t))
}

func newPod(t *testing.T, c *cluster.Cluster, objects *cluster.Objects) *pod {
	// The path of t.TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("", "hook")
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, os.RemoveAll(dir)) })
	both := sw.Resource(objects.Resource).With("witness", "hook")
	return &pod{
		t: t, cluster: c, objects: objects, proxy: fault.Start(t, c), socket: filepath.Join(dir, "hook.sock"), grace: 2 * time.Second,
		both: both, cached: both.With("stage", "cached"), handled: both.With("stage", "handled"),
	}
}

func (p *pod) startSidecar(flags ...string) *sw.Stalewatch {
	p.sidecar = sw.Start(p.t, p.cluster.Admin, append(flags,
		"--subject=hooked", "--hook.socket="+p.socket, "--max-staleness="+limit.String(), "--grace-period="+p.grace.String())...)
	return p.sidecar
}

func (p *pod) startController(o sample.Options) {
	o.Program, o.Watch, o.Env = "hooked", []*cluster.Objects{p.objects}, append(o.Env, "STALEWATCH_HOOK_SOCKET="+p.socket)
	p.controller = sample.Start(p.t, p.proxy.For(p.cluster.Admin), o)
}

// start runs both, and returns when both stages are fresh.
func (p *pod) start(controllerFlags ...string) *sw.Stalewatch {
	p.startSidecar()
	p.startController(sample.Options{Flags: controllerFlags})
	p.sidecar.Eventually(p.fresh())
	return p.sidecar
}

func (p *pod) fresh() sw.Condition { return sw.All(sw.Fresh(p.cached), sw.Fresh(p.handled)) }

// holds waits out the changes made so far, by the number of objects that they leave.
func (p *pod) holds(objects float64) sw.Condition {
	return sw.All(p.fresh(), sw.Equals("cache_objects", p.cached, objects), sw.Equals("staleness_seconds", p.both, 0))
}

// tell gives the controller one of its faults.
func (p *pod) tell(path string) {
	p.t.Helper()
	resp, err := http.Post(p.controller.URL+path, "", nil)
	rig.Check(p.t, err)
	rig.Check(p.t, resp.Body.Close())
	if resp.StatusCode != http.StatusOK {
		p.t.Fatalf("%s: %s", path, resp.Status)
	}
}

func names(prefix string, n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprintf("%s-%d", prefix, i)
	}
	return all
}

func (p *pod) awaitNoWatch() {
	rig.Eventually(p.t, "the watches to end", func() error {
		if open := p.proxy.Watches(watches); open > 0 {
			return fmt.Errorf("%d are open", open)
		}
		return nil
	})
}
