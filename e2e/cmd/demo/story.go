package main

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

type demo struct {
	t          rig.T
	out        io.Writer
	cluster    *cluster.Cluster
	proxy      *fault.Proxy
	widgets    *cluster.Objects
	controller *sample.Controller
	stalewatch *sw.Stalewatch
	view       sw.Labels
	traffic    fault.Match // the controller's, not stalewatch's own
}

func setUp(t rig.T, out io.Writer) *demo {
	d := &demo{t: t, out: out, view: sw.View("widgets", "delivered"), traffic: fault.Match{Agent: sample.ClientGo}}
	d.say("\nStarting, all on loopback:  controller -> stalewatch's tap -> a network that we can break -> API server")
	d.cluster = cluster.Start(t, cluster.Options{Embedded: true})
	d.proxy = fault.Start(t, d.cluster)
	d.widgets = d.cluster.WidgetsIn(t, "example.com", "demo")
	// The API server keeps no managedFields for an object that began with no fields.
	d.widgets.CreateFrom("anvil", "spec: {colour: grey}")
	d.widgets.Create("bolt", "crank")

	tap, dir := rig.Address(t), t.TempDir()
	flags := []string{"--subject=widget-controller", "--max-staleness=10s", "--tap.heal-after=20s", "--tap.listen-address=" + tap, "--tap.dir=" + dir}
	d.say("  stalewatch run %s", strings.Join(flags, " "))
	d.stalewatch = sw.StartEnv(t, d.proxy.For(d.cluster.Admin), []string{"POD_NAME=widget-controller-0", "POD_NAMESPACE=demo"}, flags...)
	d.controller = sample.Start(t, d.cluster.Admin.Via("https://"+tap, filepath.Join(dir, "ca.crt")),
		sample.Options{Watch: []*cluster.Objects{d.widgets}, WriteStatus: true})
	d.stalewatch.Eventually(sw.Fresh(d.view))
	return d
}

func (d *demo) play() {
	d.say("\n1. All is well. The controller caches three Widgets, and follows a change.")
	d.widgets.Update("anvil")
	d.settle()
	d.follow(sw.Fresh(d.view))

	d.say("\n2. Its watch stalls, with the connection alive. We change bolt and create dial.")
	resume := d.proxy.Stall(d.traffic)
	d.widgets.Update("bolt")
	d.widgets.Create("dial")
	d.follow(sw.Stale(d.view))
	d.explain()

	d.say("\n3. The watch flows again.")
	resume()
	d.settle()
	d.follow(sw.Fresh(d.view))

	d.say("\n4. We delete crank, and that one event is lost. Later events arrive, so nothing looks stuck.")
	d.proxy.Drop(d.traffic, fault.Deletion("crank"))
	d.widgets.Delete("crank")
	d.widgets.Update("anvil")
	d.follow(sw.Stale(d.view))
	d.explain()

	d.say("\n5. Healing is on, so the tap will end that watch as the API server would, and the controller relists.")
	d.follow(sw.All(sw.Fresh(d.view), sw.AtLeast("heals_total", nil, 1)))
	d.controller.AwaitCurrent(d.widgets)
	d.say("   The ghost is gone, with no restart: the controller holds %s.", d.held())

	d.playStaleWrite()
	d.playFight()
}

// settle waits until the controller's own status writes have come back to it.
func (d *demo) settle() {
	d.stalewatch.Eventually(sw.Equals("staleness_seconds", sw.Resource("widgets"), 0))
	d.controller.AwaitCurrent(d.widgets)
}

// follow prints both sides' opinions every few seconds, until the condition holds.
func (d *demo) follow(until sw.Condition) {
	var printed time.Time
	rig.Eventually(d.t, "the demo's next step", func() error {
		m := d.stalewatch.Metrics()
		err := until(m)
		if err == nil || time.Since(printed) > 3*time.Second {
			printed = time.Now()
			health, _, healthErr := rig.Get(d.controller.URL + "/healthz")
			rig.Check(d.t, healthErr)
			freshz, _ := d.stalewatch.Get("/freshz")
			behind := "    ?"
			if seconds, known := m.Value("staleness_seconds", d.view); known {
				behind = fmt.Sprintf("%4.1fs", seconds)
			}
			d.say("   controller: /healthz %d, holds %-24s | stalewatch: %-7s %s behind, /freshz %d",
				health, d.held(), m.Verdict(d.view), behind, freshz)
		}
		return err
	})
}

func (d *demo) held() string {
	keys := slices.Sorted(maps.Keys(d.controller.Cache(d.widgets)))
	return strings.ReplaceAll(strings.Join(keys, " "), d.widgets.Key(""), "")
}

func (d *demo) explain() {
	v, err := d.stalewatch.Report().View(d.view)
	rig.Check(d.t, err)
	d.say("   From stalewatch's /api/v1/report:\n     cause     %s: %s", v.Cause, v.Explanation)
	for _, o := range v.Objects {
		d.say("     %-9s %s/%s", o.Reason, o.Namespace, o.Name)
	}
	d.say("     remedy    %s", v.Remedy)
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }
