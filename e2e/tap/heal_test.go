package tap_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const healSoon = "--tap.heal-after=12s"

func TestHealingRemovesAGhost(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]sample.Options{
		"json over HTTP/2":     {Program: sample.Runtime},
		"protobuf over HTTP/1": {Flags: []string{"--metadata"}, Env: append([]string{"DISABLE_HTTP2=true"}, pagedLists...)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, shared.Get(t), options, healSoon)
			s.faults.Drop(subjectOnly, fault.Deletion("a"))
			s.widgets.Delete("a")
			s.widgets.Update("b")
			s.Eventually(sw.Equals("heals_total", resource(s.widgets), 1), sw.Equals("relists_total", resource(s.widgets), 1),
				sw.Fresh(s.view), sw.Equals("episodes_total", s.view, 1))
			s.controller.AwaitCurrent(s.widgets)
			if log := s.Stderr(); !strings.Contains(log, "Ended a stale watch") {
				t.Errorf("the heal is not in the log:\n%s", log)
			}
		})
	}
}

func TestHealingReachesOtherClients(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		start watcher
		want  string
	}{
		"python":    {python("list"), "ERROR 410\nADDED map-a\n"},
		"websocket": {socketWatch("application/json"), `"code":410`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			maps := c.ConfigMaps(t, c.Namespace(t))
			s := startSidecar(t, c, healSoon)
			output := tc.start(t, s.subject, maps)
			s.Eventually(sw.Fresh(delivered(maps)))
			s.faults.Blackhole(subjectOnly)
			maps.Create("map-a")
			rig.Eventually(t, "the client to get a 410", func() error {
				if got := output(); !strings.Contains(got, tc.want) {
					return fmt.Errorf("it printed %q", got)
				}
				return nil
			})
		})
	}
}

func TestHealingNeverActsOnUnknown(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t), sample.Options{}, "--tap.heal-after=10s")
	s.faults.Stall(subjectOnly)
	s.faults.Hang(fault.Match{Agent: "stalewatch", Verb: "get"}) // no direct read can confirm it
	s.widgets.Delete("a")
	s.Eventually(sw.Unknown(s.view))
	s.Always(limit/2, sw.Unknown(s.view), sw.Equals("heals_total", resource(s.widgets), 0))
}

func TestWritesJustAfterARelistAreNotStale(t *testing.T) {
	t.Parallel()
	for name, env := range map[string][]string{"paged": pagedLists, "streaming": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, shared.Get(t), sample.Options{WriteStatus: true, Env: env})
			patches := resource(s.widgets).With("verb", "patch")
			before := s.Eventually(sw.AtLeast("requests_total", patches, 2)).Sum("requests_total", patches)
			s.faults.Stall(subjectOnly)
			s.widgets.Update("a", "b")
			s.Eventually(sw.Stale(s.view))
			s.faults.Expire(subjectOnly)
			s.Eventually(sw.Fresh(s.view), sw.AtLeast("requests_total", patches, before+2))
			s.Always(time.Second, sw.Equals("stale_writes_total", resource(s.widgets), 0))
		})
	}
}
