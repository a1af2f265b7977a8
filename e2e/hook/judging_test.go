package hook_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestExactCountsForEachKindOfInformer(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		pod    func(*testing.T) *pod
		client string
		env    []string
	}{
		"controller-runtime": {configMaps, "runtime", nil},
		"typed":              {configMaps, "typed", nil},
		"dynamic in pages":   {widgets, "dynamic", []string{"KUBE_FEATURE_WatchListClient=false"}},
		"metadata":           {widgets, "metadata", nil},
	} {
		t.Run(name, func(t *testing.T) {
			p := tc.pod(t)
			updated, deleted, remade := names("updated", 5), names("deleted", 3), names("remade", 2)
			p.objects.Create(slices.Concat(updated, deleted, remade, []string{"untouched"})...)
			s := p.startSidecar()
			p.startController(sample.Options{Flags: []string{"--client=" + tc.client}, Env: tc.env})
			s.Eventually(p.holds(11))
			// The reference lists a custom resource again to read its status. A change that a list finds has no lag to measure.
			measured := sw.All(sw.AtLeast("freshness_lag_seconds_count", p.cached, 1), sw.AtLeast("freshness_lag_seconds_count", p.handled, 1))
			rig.Eventually(t, "a measured lag", func() error {
				p.objects.Update("untouched")
				return measured(s.Metrics())
			})
			s.Eventually(p.holds(11))

			p.proxy.AwaitWatch(t, watches)
			p.proxy.Stall(watches)
			p.objects.Create(names("created", 7)...)
			p.objects.Update(updated...)
			p.objects.Delete(slices.Concat(deleted, remade)...)
			p.objects.Create(remade...)
			s.Eventually(sw.Stale(p.both), sw.Cause(p.both, "watch_silent"), sw.Divergent(p.cached, 7, 5, 3, 2), sw.Divergent(p.handled, 7, 5, 3, 2))

			// The relist must take the deleted objects away, which a store does without telling its indexes.
			p.proxy.Expire(watches)
			resource := sw.Resource(p.objects.Resource)
			s.Eventually(p.holds(15), sw.Divergent(p.cached, 0, 0, 0, 0), sw.Divergent(p.handled, 0, 0, 0, 0),
				sw.Equals("relists_total", resource, 1), sw.Equals("watch_errors_total", resource.With("reason", "expired"), 1),
				sw.Equals("version_regressions_total", resource, 0))
		})
	}
}

func TestTwoSelectedCachesOfOneResource(t *testing.T) {
	p := configMaps(t)
	label := func(team string) string { return fmt.Sprintf("metadata: {labels: {team: %s}}", team) }
	for name, team := range map[string]string{"red": "red", "blue": "blue", "leaver": "red", "mover": "red", "neither": "green"} {
		p.objects.CreateFrom(name, label(team))
	}
	s := p.start("--selector=team=red", "--selector=team=blue")
	s.Eventually(p.holds(4))

	p.objects.Patch("leaver", label("green"))
	p.objects.Patch("mover", label("blue"))
	p.objects.Update("neither")
	s.Eventually(p.holds(3))
	s.Always(pastLimit, sw.NoEpisode(p.both))
	s.Eventually(p.holds(3), sw.Divergent(p.cached, 0, 0, 0, 0))

	for _, team := range []string{"red", "blue"} {
		lift := p.proxy.StallAll(fault.Match{Where: func(r fault.Request) bool { return r.URL.Query().Get("labelSelector") == "team="+team }})
		p.objects.Update("red", "blue", "neither")
		s.Eventually(sw.Stale(p.cached))
		s.AwaitReport(p.cached, "stale", "watch_silent", map[string]string{p.objects.Key(team): "outdated"})
		lift()
		s.Eventually(p.holds(3))
	}
}

func TestRefusedInformerIsNeverFresh(t *testing.T) {
	p := configMaps(t)
	p.objects.Create("a")
	lift := p.proxy.Refuse(fault.Match{Resource: "configmaps"}, http.StatusForbidden)
	s := p.startSidecar()
	p.startController(sample.Options{Flags: []string{"--client=typed"}, Unsynced: true})
	s.Eventually(sw.Stale(p.cached), sw.Cause(p.cached, "forbidden"),
		sw.AtLeast("watch_errors_total", sw.Resource("configmaps").With("reason", "forbidden"), 2))
	s.Now(sw.Equals("verdict_seconds_total", p.both.With("verdict", "fresh"), 0))
	lift()
	s.Eventually(p.holds(1))
}

func TestRelistThatGoesBackInTime(t *testing.T) {
	p := widgets(t)
	p.objects.Create("ghost")
	then := p.objects.ListVersion()
	p.objects.Delete("ghost")
	p.objects.Create("new")
	s := p.start("--client=dynamic")

	p.proxy.ReplayList(fault.Match{}, then)
	p.proxy.StallAll(watches)
	p.proxy.Expire(watches)
	s.Eventually(sw.Stale(p.cached), sw.Divergent(p.cached, 1, 0, 1, 0), sw.Equals("version_regressions_total", sw.Resource("widgets"), 1))
}

func TestCacheCostShowsWhatIsReallyHeld(t *testing.T) {
	t.Parallel()
	const objects, payload = 20, 50_000
	// A metadata informer never holds the payload.
	for client, want := range map[string][2]float64{"typed": {objects * payload, 1.1 * objects * payload}, "metadata": {objects * 200, objects * 2000}} {
		t.Run(client, func(t *testing.T) {
			p := configMaps(t)
			for _, name := range names("large", objects) {
				p.objects.CreateFrom(name, "data: {payload: "+strings.Repeat("x", payload)+"}")
			}
			s := p.start("--client=" + client)
			s.Eventually(p.holds(objects), sw.Between("cache_bytes", p.cached, want[0], want[1]))
			p.objects.Delete(names("large", objects/2)...)
			s.Eventually(p.holds(objects/2), sw.Between("cache_bytes", p.cached, want[0]/2, want[1]/2))
		})
	}
}

func TestInformersStoppedOnPurpose(t *testing.T) {
	p := configMaps(t)
	s := sw.Start(t, p.cluster.Admin, "--config.file="+rig.File(t, "config.yaml", `
version: 1
profiles: [{name: dynamic, stopsInformers: true}]
subjects: [{name: hooked, profile: dynamic, hook: {socket: `+p.socket+`}}]
`))
	p.startController(sample.Options{})
	s.Eventually(p.fresh())
	p.tell("/stop")
	s.Eventually(sw.Absent("verdict", p.both), sw.Equals("witness_up", sw.Labels{"witness": "hook"}, 1))
}

func TestARelistThatDropsAnOutdatedObjectDoesNotPutOffTheVerdict(t *testing.T) {
	p := configMaps(t)
	p.objects.Create("a", "b")
	p.grace = 7 * time.Second
	s := p.startSidecar()
	p.startController(sample.Options{})
	s.Eventually(p.holds(2))
	unknown := p.cached.With("verdict", "unknown")
	before := s.Metrics().Sum("verdict_seconds_total", unknown)

	p.proxy.Drop(watches, func(e fault.Event) bool { return e.Name == "a" })
	p.objects.Update("a")
	s.Eventually(sw.AtLeast("staleness_seconds", p.cached, 5))
	p.proxy.Expire(watches)
	s.Eventually(sw.Stale(p.cached), sw.Equals("cache_objects", p.cached, 1), sw.Divergent(p.cached, 1, 0, 0, 0))
	// A second grace period would take 3 s or more past the limit.
	s.Now(sw.Between("verdict_seconds_total", unknown, before, before+2))
}
