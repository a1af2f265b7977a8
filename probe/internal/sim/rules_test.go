package sim

import (
	"net/http"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// expectNow checks a verdict without waiting for it.
func (w *world) expectNow(verdict view.Verdict) {
	w.locked(func() {
		if got := w.sidecar.views[delivered].verdict; got != verdict {
			w.violatef(unexpected, "the verdict is %q, and not %s", got, verdict)
		}
	})
}

// large gives the scope so many objects that the tap saves it only every few seconds.
func (s setup) large() setup {
	s.ballast = 600
	return s
}

// killSidecarWithAnOldCopy leaves a saved cache that lacks the last change, which the client did get.
func (w *world) killSidecarWithAnOldCopy() {
	w.edit(objectB, nil)
	w.wait(time.Second)
	w.edit(objectA, nil)
	w.wait(100 * time.Millisecond)
	w.killSidecar()
}

// TestRules has a scene for each promise of the manual that the oracle alone would let pass, because it
// accepts unknown in place of a verdict, or because random histories seldom get there.
func TestRules(t *testing.T) {
	healed := alone(pythonList)
	healed.informers[0].retriesExpired = true
	healed.settings.healAfter = 2 * limit
	slow := alone(javaScript)
	slow.settings.limit = time.Minute

	playScenes(t, map[string]scene{
		"a deletion that a bare watch closed without reading is at risk": {alone(pythonBare), func(w *world) {
			w.controller.host.setFrozen(true)
			w.remove(objectA)
			w.wait(settleTime)
			i := w.controller.informers[0]
			i.stop()
			w.wait(time.Second)
			w.controller.host.setFrozen(false)
			i.start()
			w.wait(2 * limit)
			w.expect(delivered, view.Unknown, view.CauseWatchRestarted)
		}},
		"a bare watch of a new process is blamed for later deletions": {alone(pythonBare), func(w *world) {
			w.restartControllerAfter(2 * time.Second)
			w.wait(2 * limit)
			matrixRows["Deletion between two watches"].play(w)
			w.expect(delivered, view.Stale, view.CauseDeletionNotSent)
		}},
		"a heal reaches a client that tries the same version again": {healed, func(w *world) {
			w.loseDeletion()
			w.wait(healed.settings.healAfter + settleTime)
			w.expectNow(view.Fresh)
		}},
		"an old saved cache is not blamed while its client is refused": {alone(javaScript).large(), func(w *world) {
			w.killSidecarWithAnOldCopy()
			w.refuse(allItsWatches, http.StatusForbidden)
			w.startSidecar()
			w.wait(3 * limit)
		}},
		"an old saved cache is replaced by a relist": {alone(javaScript).large(), func(w *world) {
			w.killSidecarWithAnOldCopy()
			w.startSidecar()
			w.expect(delivered, view.Fresh, "")
		}},
		"a cache whose list went unseen is not fresh": {alone(javaScript).large(), func(w *world) {
			w.loseEvent(objectID{configMaps, "one/c"}, func() { w.remove(objectID{configMaps, "one/c"}) })
			w.killSidecarWithAnOldCopy()
			w.wait(2 * limit)
			w.startSidecar()
			w.wait(4 * limit)
		}},
		"a saved informer of client-go is awaited before it is called closed": {alone(plainClientGo).with(javaScript, inTwo), func(w *world) {
			w.killSidecar()
			w.stopInformer(0)
			w.edit(objectA, nil)
			w.startSidecar()
			w.expect(delivered, view.Unknown, view.CauseResumed)
			w.wait(time.Minute)
			w.expect(delivered, view.Unknown, view.CauseInformerClosed)
		}},
		"a proven fault stays stale through an outage": {alone(javaScript), func(w *world) {
			w.loseDeletion()
			w.expect(delivered, view.Stale, view.CauseEventLost)
			w.outage(func() {
				w.wait(3 * limit)
				w.expectNow(view.Stale)
			})
		}},
		"nothing is fresh once the reference has gone unverified for the limit": {slow, func(w *world) {
			// A new sidecar has just been verified, and its next two checks take longer than the limit to fail.
			w.killSidecar()
			w.startSidecar()
			w.wait(2 * time.Second)
			w.impose(rule{target: target{party: both}, stalls: true})
			w.edit(objectA, nil)
			w.wait(time.Minute)
			w.expectNow(view.Unknown)
		}},
		"the worst cache speaks for a view": {alone(javaScript).with(javaScript, inTwo).naming(inOne, limit).naming(inTwo, 2*time.Minute), func(w *world) {
			w.stallWatches(allItsWatches)
			w.edit(objectID{configMaps, "two/a"}, nil)
			w.wait(limit)
			w.edit(objectA, nil)
			w.expect(delivered, view.Stale, "")
		}},
		"a missing object that is made again starts a new age": {alone(javaScript), func(w *world) {
			added := objectID{configMaps, "one/e"}
			w.stallWatches(allItsWatches)
			w.edit(added, nil)
			w.wait(limit / 2)
			w.change(added, remaking)
			w.expect(delivered, view.Stale, "")
		}},
		"a write to an object that has only just been made again is not blamed": {alone(javaScript), func(w *world) {
			added := objectID{configMaps, "one/e"}
			w.stallWatches(allItsWatches)
			w.edit(added, nil)
			w.remove(added)
			w.wait(limit)
			w.edit(added, nil)
			w.wait(time.Second)
			w.writeBlindly(w.controller.informers[0], added.key)
		}},
	})
}
