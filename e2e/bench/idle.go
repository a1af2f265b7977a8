package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const herd = 50

// flock is some sidecars that share a user, by which the audit log tells their requests apart.
type flock struct {
	what     string
	user     cluster.Access
	sidecars []*contender
}

func (b *bench) idleLoad(t rig.T) {
	b.progress("starting idle sidecars")
	c := cluster.Start(t, cluster.Options{Audit: true, Users: []string{"herd", "crd", "nocrd", "tap"}})
	s := openStore(t, c)
	s.fill(c, 100)
	widgets, few := c.Widgets(t), c.ConfigMaps(t, c.Namespace(t))
	widgets.Create("a", "b")
	few.Create("a", "b")
	var flocks []flock
	gather := func(what, user string, n int, start func(cluster.Access) *contender) {
		f := flock{what: what, user: c.User(t, user)}
		c.Grant(t, f.user, "", cluster.Rule("", "configmaps"), cluster.Rule(widgets.Group, widgets.Resource))
		for range n {
			f.sidecars = append(f.sidecars, start(f.user))
		}
		flocks = append(flocks, f)
	}
	watching := func(resource string) func(cluster.Access) *contender {
		return func(as cluster.Access) *contender { return startStalewatch(t, shadow, "", as, "--resource="+resource) }
	}
	gather("ConfigMaps, shadow alone", "herd", herd, watching("configmaps"))
	c.Grant(t, c.User(t, "crd"), "", cluster.Rule("apiextensions.k8s.io", "customresourcedefinitions"))
	gather("A custom resource, with the right to read CRDs", "crd", 5, watching(widgets.Name()))
	gather("A custom resource, without that right", "nocrd", 5, watching(widgets.Name()))
	gather("ConfigMaps, with the tap", "tap", 5, func(as cluster.Access) *contender {
		sidecar, via := startTap(t, as)
		sample.Start(t, c.Admin.Via(via.Server, via.CAFile), sample.Options{Watch: []*cluster.Objects{few}})
		return sidecar
	})
	scrapeAll := func() {
		for _, f := range flocks {
			for _, sidecar := range f.sidecars {
				await(t, sidecar.Process, shows(sidecar.url, sw.Equals("shadow_up", nil, 1)))
			}
		}
	}
	scrapeAll()

	// The first half minute has fewer checks than any later one.
	b.progress("counting requests for %s, after 30s", b.idle)
	time.Sleep(30 * time.Second)
	began := time.Now()
	for time.Since(began) < b.idle {
		scrapeAll()
		time.Sleep(min(15*time.Second, b.idle-time.Since(began)))
	}
	ended := time.Now()
	out := table{{"Scope", "Sidecars", "Requests a second, each", "Peak RSS, MiB"}}
	var worstRate, worstPeak float64
	for _, f := range flocks {
		requests := slices.DeleteFunc(c.AuditLog(t, f.user), func(e cluster.AuditEvent) bool { return e.Received.Before(began) || e.Received.After(ended) })
		rate := float64(len(requests)) / ended.Sub(began).Seconds() / float64(len(f.sidecars))
		var peaks series
		for _, sidecar := range f.sidecars {
			peaks = append(peaks, sidecar.PeakMiB())
		}
		worstRate, worstPeak = max(worstRate, rate), max(worstPeak, slices.Max(peaks))
		out = append(out, []string{f.what, fmt.Sprint(len(f.sidecars)), fmt.Sprintf("%.3f", rate), peaks.show("%.0f")})
	}
	out.print(fmt.Sprintf("Idle, at default settings (%s, counted in the audit log)", b.idle))
	b.atMost("Idle RSS, the largest", "%.0f MiB", worstPeak, 32)
	b.atMost("Idle requests a second for a scope, the most", "%.3f", worstRate, 0.15)
	b.relistInStep(t, c, s, flocks[0])
}

func (b *bench) relistInStep(t rig.T, c *cluster.Cluster, s *store, f flock) {
	restarted := time.Now()
	s.forceRelist(c)
	for _, sidecar := range f.sidecars {
		await(t, sidecar.Process, shows(sidecar.url, sw.AtLeast("shadow_relists_total", configMaps, 1)))
	}
	var lists []time.Time
	for _, e := range c.AuditLog(t, f.user) {
		firstPage := e.Verb == "list" && strings.Contains(e.RequestURI, "limit=2000") && !strings.Contains(e.RequestURI, "continue=")
		if e.Received.After(restarted) && (firstPage || strings.Contains(e.RequestURI, "sendInitialEvents=true")) {
			lists = append(lists, e.Received)
		}
	}
	if len(lists) < herd {
		t.Fatalf("the audit log has %d full lists for %d relists", len(lists), herd)
	}
	slices.SortFunc(lists, time.Time.Compare)
	busiest := 0
	for i, at := range lists {
		within, _ := slices.BinarySearchFunc(lists[i:], at.Add(time.Second), time.Time.Compare)
		busiest = max(busiest, within)
	}
	fmt.Printf("\nAfter an API server restart, %d sidecars that had started together sent %d full lists over %.1f s.\n",
		herd, len(lists), lists[len(lists)-1].Sub(lists[0]).Seconds())
	b.atMost(fmt.Sprintf("Relists in any one second, of %d sidecars", herd), "%.0f", float64(busiest), herd*2/5)
}
