package main

import (
	"fmt"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/load"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func (b *bench) million(t rig.T) {
	n, out := b.synthetic, table{{"Case", "Peak RSS, MiB"}}
	row := func(c *contender, format string, args ...any) float64 {
		peak := c.PeakMiB()
		out = append(out, []string{fmt.Sprintf(format, args...), fmt.Sprintf("%.0f", peak)})
		return peak
	}
	const roomy = "--memory-limit=256Mi"
	b.progress("%s synthetic objects", thousands(n))
	b.within(t, func(t rig.T) {
		access := load.StartStream(t, n).Access
		c := startStalewatch(t, shadow, "", access, "--resource=configmaps", roomy)
		c.await(t, n)
		b.atMost("Peak RSS with "+thousands(n)+" synthetic objects", "%.0f MiB", row(c, "%s objects, shadow alone", thousands(n)), 256)
		c.Kill()

		c, via := startTap(t, access, roomy)
		follow(t, via, load.StalledAgent)
		c.await(t, n)
		b.atMost("The same with the tap", "%.0f MiB", row(c, "%s objects, with the tap", thousands(n)), 256)
	})

	b.progress("%s stalled changes", thousands(n))
	b.within(t, func(t rig.T) {
		objects, delivered := n/100, sw.View("configmaps", "delivered")
		s := load.StartStream(t, objects)
		c, via := startTap(t, s.Access, "--max-staleness=10s")
		follow(t, via, load.StalledAgent)
		c.await(t, objects)
		// In steps, so that the shadow keeps up, and the changes are spread over time as real ones are.
		stall := func(changes int) {
			for range changes / objects {
				s.Change(objects)
				time.Sleep(150 * time.Millisecond)
			}
			sent := float64(time.Now().UnixMilli()) / 1000
			await(t, c.Process, shows(c.url, sw.Stale(delivered), sw.Divergent(delivered, 0, float64(objects), 0, 0),
				sw.AtLeast("shadow_last_verified_timestamp_seconds", configMaps, sent)))
		}
		const what = "%s objects, their subject stalled through %s changes"
		stall(n / 5)
		early := row(c, what, thousands(objects), thousands(n/5))
		stall(n)
		late := row(c, what, thousands(objects), thousands(n/5+n))
		b.atMost("Peak RSS after "+thousands(n)+" more stalled changes over that before", "%.2f", late/early, 1.1)
	})
	out.print("From a synthetic stream, not an API server")
}

// follow starts a subject that lists and watches, and keeps nothing.
func follow(t rig.T, as cluster.Access, agent string) *load.Client {
	config := as.Config()
	config.UserAgent = agent
	client := load.NewClient(t, config)
	client.Follow()
	return client
}
