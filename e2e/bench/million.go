package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func (b *bench) million(t rig.T) {
	n, out := b.synthetic, table{{"Case", "Peak RSS, MiB"}}
	row := func(t rig.T, c *contender, format string, args ...any) float64 {
		peak := peakMiB(t, c.Process)
		out = append(out, []string{fmt.Sprintf(format, args...), fmt.Sprintf("%.0f", peak)})
		return peak
	}
	b.progress("%s synthetic objects", thousands(n))
	b.within(t, func(t rig.T) {
		_, access := startStream(t, n)
		c := startStalewatch(t, shadow, "", access, "--resource=configmaps")
		c.await(t, n)
		b.atMost("Peak RSS with "+thousands(n)+" synthetic objects", "%.0f MiB", row(t, c, "%s objects, shadow alone", thousands(n)), 256)
		c.Kill()

		c, via := startTap(t, access)
		follow(t, via)
		c.await(t, n)
		b.atMost("The same with the tap", "%.0f MiB", row(t, c, "%s objects, with the tap", thousands(n)), 256)
	})

	b.progress("%s stalled changes", thousands(n))
	b.within(t, func(t rig.T) {
		objects, delivered := n/100, sw.View("configmaps", "delivered")
		s, access := startStream(t, objects)
		c, via := startTap(t, access, "--max-staleness=10s")
		follow(t, via)
		c.await(t, objects)
		// In steps, so that the shadow keeps up, and the changes are spread over time as real ones are.
		stall := func(changes int) {
			for range changes / objects {
				s.head.Add(int64(objects))
				time.Sleep(150 * time.Millisecond)
			}
			sent := float64(time.Now().UnixMilli()) / 1000
			await(t, c.Process, shows(c.url, sw.Stale(delivered), sw.Divergent(delivered, 0, float64(objects), 0, 0),
				sw.AtLeast("shadow_last_verified_timestamp_seconds", configMaps, sent)))
		}
		const what = "%s objects, their subject stalled through %s changes"
		stall(n / 5)
		early := row(t, c, what, thousands(objects), thousands(n/5))
		stall(n)
		late := row(t, c, what, thousands(objects), thousands(n/5+n))
		b.atMost("Peak RSS after "+thousands(n)+" more stalled changes over that before", "%.2f", late/early, 1.1)
	})
	out.print("From a synthetic stream, not an API server")
}

// follow is a subject that lists and watches, and keeps nothing.
func follow(t rig.T, as cluster.Access) {
	config := as.Config()
	config.UserAgent = stalledAgent
	client, err := rest.HTTPClientFor(config)
	rig.Check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, as.Server+"/api/v1/configmaps?watch=true&allowWatchBookmarks=true"+
		"&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&timeoutSeconds=3600", nil)
	rig.Check(t, err)
	req.Header.Set("Accept", "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
	resp, err := client.Do(req) //nolint:bodyclose // the goroutine below closes it
	rig.Check(t, err)
	go func() {
		defer resp.Body.Close()
		_, _ = io.Copy(io.Discard, resp.Body)
	}()
}
