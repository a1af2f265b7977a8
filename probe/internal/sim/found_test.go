package sim

import (
	"testing"
	"time"
)

// TestRareHistories has the shortest form of each history in which only a random seed found a wrong verdict.
func TestRareHistories(t *testing.T) {
	playScenes(t, map[string]scene{
		"after a restore, an edit gets a version that the reference has passed": {
			alone(streamingClientGo).with(streamingClientGo, allDeployments).naming(allDeployments, time.Minute), func(w *world) {
				w.locked(func() { w.controller.reconcilerHung = true })
				backup := w.head()
				w.edit(objectID{deployments, "one/a"}, nil)
				w.wait(100 * time.Millisecond)
				w.outage(func() {
					w.wait(2 * time.Second)
					w.restoreStorage(backup)
				})
				w.edit(objectID{deployments, "two/d"}, nil)
				// Other changes keep the next verification from comparing whole lists.
				for range 2000 {
					w.edit(objectID{deployments, "one/c"}, func(o *object) { o.observed = o.generation })
					w.wait(2 * time.Millisecond)
				}
				w.wait(time.Minute)
			},
		},
	})
}
