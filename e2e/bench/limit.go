package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/stalewatch/stalewatch/e2e/internal/load"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// underLimit runs the tap with the memory that injection gives it.
func (b *bench) underLimit(t rig.T) {
	b.within(t, b.fits)
	b.within(t, b.sheds)
}

func (b *bench) fits(t rig.T) {
	b.progress("%s objects under the injected limit", thousands(b.fitting))
	stream := load.StartStream(t, b.fitting)
	c, via := startTap(t, stream.Access)
	follow(t, via, "subject")
	// A log line tells of a shedding that no scrape happened to see.
	shed := func() bool { return strings.Contains(c.Stderr(), "Too little memory") }
	settle := func(conditions ...sw.Condition) {
		await(t, c.Process, func() error {
			if shed() {
				return nil
			}
			return errors.Join(shows(c.url, conditions...)(), c.holds(b.fitting))
		})
	}
	settle()
	stream.Change(1000)
	stream.Expire()
	settle(sw.AtLeast("shadow_relists_total", configMaps, 1), sw.AtLeast("relists_total", configMaps, 1))

	what := thousands(b.fitting) + " objects with 85-byte keys behind the tap, through a relist"
	b.verdict(what, map[bool]string{true: "shed", false: "fresh"}[shed()], "fresh", !shed())
	b.atMost("Their peak RSS, with GOMEMLIMIT="+injectedLimit, "%.0f MiB", c.PeakMiB(), containerMiB)
}

func (b *bench) sheds(t rig.T) {
	b.progress("%s objects under the injected limit", thousands(b.tooMany))
	stream := load.StartStream(t, b.tooMany)
	c, via := startTap(t, stream.Access)
	client := follow(t, via, "subject")
	var requests, failed int
	await(t, c.Process, func() error {
		requests++
		if client.Ping() != nil {
			failed++
		}
		return shows(c.url, sw.Cause(sw.View("configmaps", "delivered"), "memory_limit"))()
	})
	received := client.Bytes.Load()
	stream.Change(1)
	await(t, c.Process, func() error {
		if client.Bytes.Load() == received {
			return errors.New("no change has come through the tap")
		}
		return nil
	})
	what := thousands(b.tooMany) + " objects are shed, and changes still pass; other requests that failed meanwhile"
	b.verdict(what, fmt.Sprintf("%d of %d", failed, requests), "none", failed == 0)
	b.atMost("Their peak RSS, with GOMEMLIMIT="+injectedLimit, "%.0f MiB", c.PeakMiB(), containerMiB)
}
