package hook_test

import (
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestSidecarAbsentThenFrozen(t *testing.T) {
	p := configMaps(t)
	p.objects.Create("a")
	p.startController(sample.Options{})
	p.objects.Create("b")
	p.controller.AwaitCurrent(p.objects)
	s := p.startSidecar()
	s.Eventually(p.holds(2))

	s.Pause()
	p.objects.Create(names("meanwhile", 200)...)
	p.objects.Delete("a")
	p.controller.AwaitCurrent(p.objects)
	s.Resume()
	s.Eventually(p.holds(201))
	s.Always(pastLimit, sw.NoEpisode(p.both))
}

func TestFrozenControllerIsUnknown(t *testing.T) {
	p := configMaps(t)
	p.objects.Create("a")
	s := p.start()

	p.controller.Pause()
	p.objects.Update("a")
	s.Eventually(sw.Unknown(p.both), sw.Cause(p.both, "witness_down"))
	s.Always(pastLimit, sw.Unknown(p.both))
	p.controller.Resume()
	s.Eventually(p.holds(1), sw.NoEpisode(p.both))
}

func TestBlockedHandlerOutlivesTheSidecar(t *testing.T) {
	p := configMaps(t)
	p.objects.Create("a")
	p.start("--client=typed").Kill()
	p.tell("/block")
	p.objects.Update("a")
	p.controller.AwaitCurrent(p.objects)

	p.sidecar.Restart()
	p.sidecar.Eventually(sw.Stale(p.handled), sw.Cause(p.handled, "handler_blocked"), sw.Fresh(p.cached))
	p.sidecar.Now(sw.Equals("verdict_seconds_total", p.handled.With("verdict", "fresh"), 0))
}
