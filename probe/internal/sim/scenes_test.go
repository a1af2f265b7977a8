package sim

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// scene is a short history that is written out, for a fault that random ones reach only now and then.
// It starts once the view is fresh, and the oracle checks it like any other.
type scene struct {
	setup setup
	play  func(*world)
}

func playScenes(t *testing.T, scenes map[string]scene) {
	for name, s := range scenes {
		t.Run(name, func(t *testing.T) {
			runScript(t, s.setup, func(w *world) {
				w.expect(w.cacheViews()[0], view.Fresh, "")
				// The oracle asks the most of a sidecar that has long been running.
				w.wait(w.oracle.recovery())
				s.play(w)
				w.wait(0)
			})
		})
	}
}

// with adds an informer.
func (s setup) with(l library, in scope) setup {
	s.informers = append(s.informers, informerSetup{library: l, protocol: l.usualProtocol(), scope: in, refillInterval: 10 * time.Minute})
	return s
}

func (s setup) naming(in scope, limit time.Duration) setup {
	s.settings.named = append(s.settings.named, namedResource{in, limit})
	return s
}

// awaitWatch returns within 10 ms of the first informer's next watch.
func (w *world) awaitWatch() {
	for watching := false; !watching; {
		w.wait(10 * time.Millisecond)
		w.locked(func() { watching = w.controller.informers[0].watching })
	}
}

var (
	inTwo          = scope{resource: configMaps, namespace: "two"}
	allDeployments = scope{resource: deployments}
)

// TestIncidents plays the faults of docs/incidents.md that the client matrix lacks.
func TestIncidents(t *testing.T) {
	playScenes(t, map[string]scene{
		"a watch is never reopened": {alone(pythonList).with(javaScript, inTwo), func(w *world) {
			w.locked(func() { w.controller.informers[0].givesUp = true })
			w.endWatches(target{theController, configMaps, "one"}, http.StatusGone)
			w.wait(time.Second)
			w.edit(objectA, nil)
			w.expect(delivered, view.Stale, view.CauseNotReopened)
			w.operate()
		}},
		"etcd is restored": {alone(javaScript), func(w *world) {
			backup := w.head()
			w.wait(5 * time.Minute)
			w.edit(objectA, nil)
			w.wait(time.Second)
			calm := w.disturb(&w.oracle.reference)
			w.killServer()
			w.restoreStorage(backup)
			w.startServer()
			calm()
			w.expect(delivered, view.Stale, view.CauseVersionRegression)
			w.operate()
		}},
		"a deletion is lost for every watcher": {alone(streamingClientGo), func(w *world) {
			w.locked(func() { w.storage.losesNext = true })
			w.remove(objectA)
			w.await(5*time.Minute, func() bool { return w.sidecar.result(delivered).Verdict == view.Stale })
			w.expect(delivered, view.Stale, "")
		}},
		"an undecodable object blocks the first sync": {alone(streamingClientGo), func(w *world) {
			w.killController()
			w.edit(objectA, func(o *object) { o.undecodable = true })
			w.wait(2 * time.Second)
			w.startController()
			w.expect(delivered, view.Stale, view.CauseNeverSynced)
		}},
		"a conversion webhook is down": {alone(controllerRuntime), func(w *world) {
			lift := w.impose(rule{target: allItsWatches, refuses: http.StatusInternalServerError})
			w.lasting = append(w.lasting, lastingFault{[]view.Cause{view.CauseWatchFailing}, lift})
			w.endWatches(allItsWatches, 0)
			w.wait(time.Second)
			w.edit(objectA, nil)
			w.expect(delivered, view.Stale, view.CauseWatchFailing)
			w.operate()
		}},
		"the resource is no longer served": {alone(streamingClientGo).naming(inOne, limit), func(w *world) {
			lift := w.impose(rule{target: target{party: both}, refuses: http.StatusNotFound})
			w.endWatches(target{party: both}, 0)
			w.expect(delivered, view.Unknown, view.CauseNotServed)
			lift()
			w.operate()
		}},
		"the cache is current, and nothing reconciles": {
			alone(controllerRuntime).with(controllerRuntime, allDeployments).naming(allDeployments, limit), func(w *world) {
				hangTheReconciler(w)
				w.edit(objectID{deployments, "one/a"}, nil)
				w.expect(viewID{deployments, view.StageReconciled}, view.Stale, "")
				w.operate()
			}},
		"a large scope is shed, and taken back": {setup{informers: alone(plainClientGo).informers, settings: settings{limit: limit}, ballast: 600}, func(w *world) {
			end := runShortOfMemory(w)
			w.expect(delivered, view.Unknown, view.CauseMemoryLimit)
			w.loseDeletion()
			w.wait(2 * limit)
			end()
			w.operate()
		}},
	})
}

// TestPastMistakes has a scene for each verdict that stalewatch once got wrong.
func TestPastMistakes(t *testing.T) {
	playScenes(t, map[string]scene{
		"a streaming list counts though an error follows it": {alone(streamingClientGo), func(w *world) {
			w.loseDeletion()
			w.endWatches(allItsWatches, http.StatusGone)
			w.wait(100 * time.Millisecond)
			w.awaitWatch()
			w.impose(rule{target: allItsWatches, refuses: http.StatusForbidden})
			w.endWatches(allItsWatches, http.StatusInternalServerError)
			w.wait(3 * limit)
			w.expect(delivered, view.Unknown, view.CauseForbidden)
		}},
		"an outdated object that a cache drops gets no second grace period": {alone(plainClientGo), func(w *world) {
			w.loseEvent(objectA, func() { w.edit(objectA, nil) })
			w.wait(limit + settleTime)
			w.relistWithout(objectA, 3*time.Second)
			w.expect(delivered, view.Stale, "")
		}},
		"a write just after a list beside the watch is judged": {alone(pythonList), func(w *world) {
			w.loseEvent(objectA, func() { w.edit(objectA, nil) })
			w.wait(grace + 2*slack)
			w.listOthers(w.controller.informers[0])
			w.writeBlindly(w.controller.informers[0], objectA.key)
		}},
		"each namespace has its own limit": {
			alone(streamingClientGo).with(streamingClientGo, inTwo).naming(inOne, limit).naming(inTwo, 2*time.Minute), func(w *world) {
				w.stallWatches(allItsWatches)
				w.edit(objectID{configMaps, "two/a"}, nil)
				w.wait(3 * limit)
				w.edit(objectA, nil)
				w.expect(delivered, view.Stale, view.CauseWatchSilent)
			}},
		"a saved cache that is out of date blames nobody": {
			setup{informers: alone(pythonBare).informers, settings: settings{limit: limit}, ballast: 600}, func(w *world) {
				w.edit(objectB, nil)
				w.wait(30 * time.Millisecond)
				w.remove(objectA)
				w.wait(30 * time.Millisecond)
				w.killSidecar()
				w.startSidecar()
				w.wait(3 * limit)
			}},
		"an event that client-go cannot decode is not delivered": {alone(plainClientGo), func(w *world) {
			w.edit(objectA, func(o *object) { o.undecodable = true })
			w.expect(delivered, view.Unknown, view.CauseNeverSynced)
			w.edit(objectB, nil)
			w.expect(delivered, view.Stale, view.CauseNeverSynced)
			w.edit(objectA, func(o *object) { o.undecodable = false })
			w.await(longestRetry, w.isHealthy)
			w.expect(delivered, view.Fresh, "")
		}},
		"lists that reach no watch are not blamed on an earlier broken one": {alone(plainClientGo), func(w *world) {
			w.stallWatches(allItsWatches)
			w.edit(objectA, func(o *object) { o.undecodable = true })
			w.blackhole(allItsWatches)
			w.wait(time.Minute)
			w.expect(delivered, view.Stale, view.CauseNeverSynced)
		}},
		"a saved cache stays in view while its process is frozen": {alone(plainClientGo), func(w *world) {
			w.controller.host.setFrozen(true)
			w.stopSidecar()
			w.startSidecar()
			w.edit(objectA, nil)
			w.wait(2 * time.Minute)
			w.expect(delivered, view.Unknown, view.CauseWitnessDown)
		}},
		"a first streaming list does not take over the cache beside it": {alone(streamingClientGo).with(plainClientGo, inOne), func(w *world) {
			w.killController()
			w.wait(2 * time.Second)
			w.startController()
			w.wait(1500 * time.Millisecond)
			w.locked(func() { w.controller.informers[1].givesUp = true })
			w.eachWatch(allItsWatches, func(x *watch) {
				if !x.query.Has("sendInitialEvents") {
					x.end(0)
				}
			})
			w.wait(3 * time.Second)
			w.edit(objectA, nil)
			w.expect(delivered, view.Stale, view.CauseNotReopened)
		}},
		"an informer that is stopped just after its streaming list is not failing to sync": {alone(streamingClientGo), func(w *world) {
			w.killController()
			w.wait(2 * time.Second)
			w.startController()
			w.wait(settleTime)
			w.controller.informers[0].stop()
			w.wait(time.Second)
			w.edit(objectA, nil)
			w.wait(2 * limit)
			w.expect(delivered, view.Unknown, view.CauseInformerClosed)
		}},
		"a process that is refused is not called frozen": {
			setup{informers: []informerSetup{{library: plainClientGo, protocol: http1, scope: inOne}}, settings: settings{limit: limit}}, func(w *world) {
				w.controller.host.setFrozen(true)
				w.remove(objectA)
				w.expect(delivered, view.Stale, view.CauseNotReading)
				w.impose(rule{target: allItsWatches, refuses: http.StatusForbidden})
				w.endWatches(allItsWatches, 0)
				w.wait(time.Second)
				w.restartController()
				w.expect(delivered, view.Stale, view.CauseForbidden)
			}},
		"a late event that is written to a frozen process keeps its age": {alone(javaScript), func(w *world) {
			w.impose(rule{target: allItsWatches, delay: 2 * limit})
			w.remove(objectA)
			w.controller.host.setFrozen(true)
			w.wait(2*limit + settleTime)
			w.expect(delivered, view.Stale, view.CauseNotReading)
		}},
		"an unread object that is made again is missing only since then": {alone(javaScript), func(w *world) {
			added := objectID{configMaps, "one/e"}
			w.controller.host.setFrozen(true)
			w.edit(added, nil)
			w.wait(time.Second)
			w.remove(added)
			w.wait(2 * limit)
			w.loseEvent(added, func() { w.edit(added, nil) })
			w.expect(delivered, view.Stale, "")
		}},
		"a plain list does not revive the failures before it": {alone(javaScript), func(w *world) {
			lift := w.impose(rule{target: allItsWatches, refuses: http.StatusTooManyRequests})
			w.endWatches(allItsWatches, 0)
			w.wait(2 * limit)
			lift()
			w.awaitWatch()
			for range 10 {
				w.wait(time.Second)
				_, _ = w.controller.informers[0].list(w.controller.ctx, inOne, url.Values{})
			}
			w.wait(2 * limit)
			w.expect(delivered, view.Fresh, "")
		}},
		"a ghost in doubt that is made again starts a new age": {alone(pythonBare), func(w *world) {
			w.killController()
			w.remove(objectA)
			w.wait(2 * time.Second)
			w.startController()
			w.expect(delivered, view.Unknown, view.CauseWatchRestarted)
			w.loseEvent(objectA, func() { w.edit(objectA, nil) })
			w.expect(delivered, view.Stale, "")
		}},
		"an informer resumes its own cache, not that of a bare watch beside it": {alone(javaScript).with(pythonBare, inOne), func(w *world) {
			for range 6 {
				w.endWatches(allItsWatches, 0)
				w.wait(3 * time.Second)
				w.expect(delivered, view.Fresh, "")
			}
		}},
		"a lost deletion keeps its cause across a restart of the sidecar": {alone(streamingClientGo), func(w *world) {
			w.loseDeletion()
			w.expect(delivered, view.Stale, view.CauseEventLost)
			w.killSidecar()
			w.startSidecar()
			i := w.controller.informers[0]
			w.wait(5 * time.Second)
			go func() {
				for sleep(i.ctx, time.Second) {
					w.edit(objectB, nil)
				}
			}()
			w.expect(delivered, view.Stale, "")
			w.operate()
		}},
	})
}
