package hook_test

import (
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestAStaleCacheThatDropsTheOverdueObjectStaysInOneEpisode(t *testing.T) {
	p := configMaps(t)
	p.objects.Create("a", "b")
	s := p.startSidecar()
	p.startController(sample.Options{})
	s.Eventually(p.holds(2))
	p.proxy.Drop(watches, func(e fault.Event) bool { return e.Name == "a" })
	p.objects.Update("a")
	s.Eventually(sw.Stale(p.cached))

	p.proxy.Expire(watches) // the relist loses the object too
	s.Eventually(sw.Stale(p.cached), sw.Equals("cache_objects", p.cached, 1), sw.Divergent(p.cached, 1, 0, 0, 0))
	s.Always(3*time.Second, sw.Stale(p.cached), sw.Equals("episodes_total", p.cached, 1))
}
