package hook_test

import (
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestIncident9StoreKeepsADeletedObject(t *testing.T) {
	p := configMaps(t)
	p.objects.Create("kept", "other")
	s := p.start()
	p.tell("/skip-delete?key=" + p.objects.Key("kept"))

	in := incident.Play(t, "9")
	in.Controller(p.controller.URL)
	in.Default(incident.Pod{Cluster: p.cluster, Watches: p.objects, URL: p.controller.URL})
	in.Begin()
	p.objects.Delete("kept")
	p.objects.Update("other")
	in.Stale(s, p.cached, incident.Expected{Cause: "event_lost", Objects: map[string]string{p.objects.Key("kept"): "ghost"}})
	s.Eventually(sw.Divergent(p.cached, 0, 0, 1, 0), sw.Fresh(p.handled), sw.NoEpisode(p.handled))

	// A restart of the sidecar does not launder the ghost. One of the controller removes it.
	s.Restart()
	s.Eventually(sw.Stale(p.cached), sw.Divergent(p.cached, 0, 0, 1, 0))
	s.Now(sw.Equals("verdict_seconds_total", p.cached.With("verdict", "fresh"), 0))
	p.controller.Restart()
	s.Eventually(p.holds(1))
}

func TestIncident17BlockedHandler(t *testing.T) {
	t.Parallel()
	// The typed informer has a second handler, which keeps up.
	for _, client := range []string{"runtime", "typed"} {
		t.Run(client, func(t *testing.T) {
			p := configMaps(t)
			p.objects.Create("a")
			s := p.start("--client=" + client)
			p.tell("/block")

			in := incident.Play(t, "17")
			in.Controller(p.controller.URL)
			in.Default(incident.Pod{Cluster: p.cluster, Watches: p.objects, URL: p.controller.URL})
			in.Begin()
			p.objects.Update("a")
			p.objects.Create("b")
			in.Stale(s, p.handled, incident.Expected{
				Cause: "handler_blocked", Objects: map[string]string{p.objects.Key("a"): "outdated", p.objects.Key("b"): "missing"},
			})
			s.Eventually(sw.Fresh(p.cached), sw.NoEpisode(p.cached))
			in.Also("`cached` fresh")

			p.tell("/unblock")
			s.Eventually(p.holds(2), sw.Equals("episodes_total", p.handled, 1), sw.AtLeast("freshness_lag_seconds_sum", p.handled, limit.Seconds()))
		})
	}
}

func TestIncident18StoppedInformer(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"runtime", "dynamic"} {
		t.Run(client, func(t *testing.T) {
			p := widgets(t)
			p.objects.Create("a")
			s := p.start("--client=" + client)
			p.tell("/stop")
			p.awaitNoWatch()

			in := incident.Play(t, "18")
			in.Controller(p.controller.URL)
			in.Default(incident.Pod{Cluster: p.cluster, Watches: p.objects, URL: p.controller.URL})
			in.Begin()
			p.objects.Update("a")
			in.Stale(s, p.cached, incident.Expected{Cause: "informer_stopped", Objects: map[string]string{p.objects.Key("a"): "outdated"}})

			// A new informer takes the place of the stopped one.
			p.tell("/start")
			s.Eventually(p.holds(1))
		})
	}
}

func TestIncidentH7RestartsOfEither(t *testing.T) {
	p := configMaps(t)
	p.objects.Create("a", "b")
	s := p.start()
	in := incident.Play(t, "H7")

	p.controller.Kill()
	p.objects.Update("a")
	s.Eventually(sw.Unknown(p.both), sw.Cause(p.cached, "witness_down"), sw.Equals("witness_up", sw.Labels{"witness": "hook"}, 0))
	s.Always(pastLimit, sw.Unknown(p.both), sw.Absent("staleness_seconds", p.both))
	p.controller.Restart()
	s.Eventually(p.holds(2), sw.NoEpisode(p.both))

	s.Kill()
	p.objects.Delete("a")
	p.objects.Create("c", "d")
	p.controller.AwaitCurrent(p.objects)
	s.Restart()
	s.Eventually(p.holds(3))
	s.Always(pastLimit, sw.NoEpisode(p.both), sw.Equals("version_regressions_total", sw.Resource("configmaps"), 0))
	in.Quiet("hook", "unknown while either is away, then fresh; no episode")
}
