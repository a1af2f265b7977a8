package sim

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// over makes every informer use one protocol.
func (s setup) over(p protocol) setup {
	for n := range s.informers {
		s.informers[n].protocol = p
	}
	return s
}

// stopInformer makes an informer close its watch, while its process goes on using the cache.
func (w *world) stopInformer(n int) {
	i := w.controller.informers[n]
	w.locked(func() { i.givesUp = true })
	i.stop()
	w.wait(10 * time.Millisecond)
}

func (w *world) restartControllerAfter(pause time.Duration) {
	w.killController()
	w.wait(pause)
	w.startController()
}

// outage keeps the API server away while meanwhile runs.
func (w *world) outage(meanwhile func()) {
	calm := w.disturb(&w.oracle.reference)
	w.killServer()
	meanwhile()
	w.startServer()
	calm()
}

func (w *world) refuse(t target, code int) (lift func()) {
	lift = w.impose(rule{target: t, refuses: code})
	w.endWatches(t, 0)
	return lift
}

func (w *world) recovers() {
	w.await(longestRetry, w.isHealthy)
	w.expect(delivered, view.Fresh, "")
}

// TestAStoppedInformerStaysInDoubt has the ways in which an informer that stops can look like one that is gone.
func TestAStoppedInformerStaysInDoubt(t *testing.T) {
	staysInDoubt := func(w *world) {
		w.edit(objectA, nil)
		w.wait(5 * time.Minute)
		w.expect(delivered, view.Unknown, view.CauseInformerClosed)
		w.restartController()
		w.recovers()
	}
	playScenes(t, map[string]scene{
		"it had the only connection, and the program lists something": {alone(javaScript), func(w *world) {
			w.stopInformer(0)
			w.wait(5 * time.Second)
			w.listOthers(w.controller.informers[0])
			staysInDoubt(w)
		}},
		"its watch was young": {alone(pythonList).with(javaScript, inTwo), func(w *world) {
			w.restartControllerAfter(2 * time.Second)
			w.wait(2 * time.Second)
			w.stopInformer(0)
			staysInDoubt(w)
		}},
		"its streaming list had not counted as accepted yet": {alone(streamingClientGo).with(javaScript, inTwo), func(w *world) {
			w.restartControllerAfter(2 * time.Second)
			w.awaitWatch()
			w.wait(time.Second)
			w.stopInformer(0)
			staysInDoubt(w)
		}},
		"the sidecar was down": {alone(plainClientGo).with(plainClientGo, inTwo), func(w *world) {
			w.killSidecar()
			w.stopInformer(0)
			w.startSidecar()
			staysInDoubt(w)
		}},
		"it had only just resumed after a restart of the sidecar": {alone(javaScript).with(javaScript, inTwo), func(w *world) {
			w.killSidecar()
			w.startSidecar()
			w.wait(2 * time.Second)
			w.stopInformer(0)
			staysInDoubt(w)
		}},
		"a streaming list beside it was accepted later": {alone(plainClientGo).with(streamingClientGo, inOne), func(w *world) {
			for range 3 {
				w.restartControllerAfter(2 * time.Second)
				w.wait(limit)
				w.stopInformer(0)
				staysInDoubt(w)
			}
		}},
	})
}

// TestNoInformerSpeaksForAnother has informers that the tap could take for one another.
func TestNoInformerSpeaksForAnother(t *testing.T) {
	startsWhileRefused := func(refused target, code int) func(*world) {
		return func(w *world) {
			lift := w.refuse(refused, code)
			w.restartControllerAfter(2 * time.Second)
			w.wait(time.Minute)
			lift()
			w.recovers()
		}
	}
	playScenes(t, map[string]scene{
		"three of client-go's fail to start": {
			alone(plainClientGo).with(plainClientGo, inOne).with(streamingClientGo, inOne), startsWhileRefused(allItsWatches, http.StatusForbidden),
		},
		"two of client-go's start in an outage, and are then refused": {alone(plainClientGo).with(plainClientGo, inOne), func(w *world) {
			w.killController()
			w.wait(time.Second)
			w.outage(func() {
				w.startController()
				w.wait(30 * time.Second)
			})
			lift := w.refuse(allItsWatches, http.StatusForbidden)
			w.wait(time.Minute)
			lift()
			w.recovers()
		}},
		"three libraries are throttled as they start": {
			alone(pythonList).with(javaScript, inOne).with(fluentClient, inOne), startsWhileRefused(allItsWatches, http.StatusTooManyRequests),
		},
		"one namespace is throttled, and another is not": {
			alone(pythonList).with(plainClientGo, inTwo), startsWhileRefused(target{theController, configMaps, "one"}, http.StatusTooManyRequests),
		},
		"the controller restarts during an outage": {alone(plainClientGo).with(pythonBare, inTwo), func(w *world) {
			w.outage(func() {
				w.wait(time.Second)
				w.restartControllerAfter(time.Second)
				w.wait(time.Minute)
			})
			w.recovers()
		}},
		"the controller restarts while the sidecar is down": {alone(plainClientGo).with(pythonList, inTwo), func(w *world) {
			w.killSidecar()
			w.restartControllerAfter(time.Second)
			w.wait(time.Minute)
			w.startSidecar()
			w.recovers()
		}},
		"the sidecar is killed before a streaming list counts as accepted": {alone(pythonList).with(streamingClientGo, inTwo), func(w *world) {
			w.restartControllerAfter(2 * time.Second)
			w.wait(time.Second)
			w.killSidecar()
			w.edit(objectID{configMaps, "two/a"}, nil)
			w.wait(time.Minute)
			w.startSidecar()
			w.await(longestRetry, w.isHealthy)
			w.recovers()
		}},
		"the controller and the sidecar restart after an outage": {alone(plainClientGo).with(plainClientGo, inTwo), func(w *world) {
			w.outage(func() {
				w.wait(limit)
				w.stopSidecar()
			})
			w.restartControllerAfter(time.Second)
			w.wait(time.Minute)
			w.startSidecar()
			w.recovers()
		}},
		"a bare watch loop shares its scope with an informer that lists": {alone(pythonBare).with(pythonList, inOne), func(w *world) {
			for range 5 {
				w.restartControllerAfter(2 * time.Second)
				w.recovers()
				w.endWatches(allItsWatches, http.StatusGone)
				w.recovers()
			}
		}},
		"a new process has a WebSocket open before its first list": {
			alone(pythonBare).over(webSocket).with(streamingClientGo, inTwo), func(w *world) {
				for range 6 {
					w.restartControllerAfter(50 * time.Millisecond)
					w.wait(settleTime)
					w.loseEvent(objectA, func() { w.edit(objectA, nil) })
					w.expect(delivered, view.Stale, "")
				}
			}},
		"two alike have different mistakes": {alone(pythonList).with(pythonList, inOne), func(w *world) {
			for n := range 2 {
				// Only one of the two watches loses the event.
				lift := w.impose(rule{target: allItsWatches, stalls: true})
				w.edit(objectA, nil)
				w.locked(func() {
					var its []*watch
					for _, x := range w.watches {
						if !x.fromSidecar {
							its = append(its, x)
						}
					}
					its[n].position = w.storage.head()
				})
				lift()
				w.expect(delivered, view.Stale, "")
				w.locked(func() { w.controller.informers[0].givesUp = true })
				w.endWatches(allItsWatches, http.StatusGone)
				w.wait(3 * limit)
				w.restartController()
				w.recovers()
			}
		}},
	})
}

// TestWhatAClientMayHaveKept has traffic after which a cache can be in either of two states.
func TestWhatAClientMayHaveKept(t *testing.T) {
	refilling := alone(fluentClient)
	refilling.informers[0].refillInterval = 20 * time.Second
	restoreAfterEdit := func(w *world, meanwhile func()) {
		backup := w.head()
		w.edit(objectA, nil)
		w.wait(time.Second)
		w.outage(func() {
			meanwhile()
			w.restoreStorage(backup)
		})
	}
	playScenes(t, map[string]scene{
		"a list beside the watch is out of date": {refilling, func(w *world) {
			old := w.head()
			w.change(objectA, remaking)
			w.wait(time.Second)
			lift := w.impose(rule{target: allItsWatches, listsAt: old})
			w.expect(delivered, view.Unknown, view.CauseListBesideWatch)
			lift()
			w.recovers()
		}},
		"a list beside the watch lacks an object": {refilling, func(w *world) {
			lift := w.impose(rule{target: allItsWatches, omits: objectA.key})
			w.expect(delivered, view.Unknown, view.CauseListBesideWatch)
			lift()
			w.recovers()
		}},
		"kubernetes-fluent-client keeps a version that a restore undid": {refilling, func(w *world) {
			restoreAfterEdit(w, func() {})
			w.wait(time.Minute)
			w.expect(delivered, view.Unknown, "")
			w.restartController()
			w.recovers()
		}},
		"the same, across a restart of the sidecar": {alone(fluentClient), func(w *world) {
			restoreAfterEdit(w, w.killSidecar)
			w.startSidecar()
			w.expect(delivered, view.Unknown, view.CauseVersionRegression)
			w.killSidecar()
			w.startSidecar()
			w.expect(delivered, view.Unknown, view.CauseVersionRegression)
		}},
		"client-go stops in the middle of a burst": {alone(plainClientGo), func(w *world) {
			passing := objectID{configMaps, "one/e"}
			lift := w.impose(rule{target: allItsWatches, stalls: true})
			w.edit(passing, nil)
			w.edit(passing, func(o *object) { o.undecodable = true })
			w.remove(passing)
			w.wait(time.Second)
			w.impose(rule{target: allItsWatches, refuses: http.StatusTooManyRequests})
			lift()
			w.wait(3 * limit)
		}},
		"client-go cannot decode an event just after its streaming list": {alone(streamingClientGo), func(w *world) {
			w.endWatches(allItsWatches, http.StatusGone)
			w.wait(100 * time.Millisecond)
			w.edit(objectB, nil)
			w.awaitWatch()
			w.wait(300 * time.Millisecond)
			w.edit(objectA, func(o *object) { o.undecodable = true })
			w.wait(3 * limit)
			w.expect(delivered, view.Unknown, view.CauseNeverSynced)
		}},
		"client-go over HTTP/1 cannot decode an object": {alone(plainClientGo).over(http1), func(w *world) {
			w.edit(objectA, func(o *object) { o.undecodable = true })
			w.wait(3 * limit)
			w.edit(objectB, nil)
			w.expect(delivered, view.Stale, view.CauseNeverSynced)
			w.edit(objectA, func(o *object) { o.undecodable = false })
			w.recovers()
		}},
		"a frozen client reads its events just before it closes the watch": {alone(javaScript).with(javaScript, inTwo), func(w *world) {
			w.controller.host.setFrozen(true)
			w.locked(func() { w.controller.informers[0].givesUp = true })
			w.remove(objectA)
			w.wait(time.Second)
			w.endWatches(target{theController, configMaps, "one"}, http.StatusGone)
			w.wait(settleTime)
			w.controller.host.setFrozen(false)
			w.wait(3 * limit)
		}},
		"a late event is written to a frozen process whose cache is in doubt": {alone(javaScript), func(w *world) {
			lift := w.impose(rule{target: allItsWatches, stalls: true})
			w.edit(objectA, nil)
			w.wait(time.Second)
			_, _ = w.controller.informers[0].fetch(w.controller.informers[0].newRead(w.controller.ctx, scope{resource: configMaps}, url.Values{}))
			w.controller.host.setFrozen(true)
			w.expect(delivered, view.Unknown, view.CauseListBesideWatch)
			lift()
			w.wait(limit)
		}},
	})
}

// TestBareWatchesAcrossRestarts has the ways in which the tap's copy of a bare cache can part from the client's.
func TestBareWatchesAcrossRestarts(t *testing.T) {
	playScenes(t, map[string]scene{
		"an object is made just before a kill of the sidecar, and deleted after it": {
			setup{informers: alone(pythonBare).informers, settings: settings{limit: limit}, ballast: 600}, func(w *world) {
				unsaved := objectID{configMaps, "one/e"}
				w.edit(objectB, nil)
				w.wait(30 * time.Millisecond)
				w.edit(unsaved, nil)
				w.wait(30 * time.Millisecond)
				w.killSidecar()
				w.remove(unsaved)
				w.startSidecar()
				w.wait(2 * limit)
				w.expect(delivered, view.Unknown, view.CauseResumed)
			}},
		"an object is made a second before a kill of the sidecar": {alone(pythonBare), func(w *world) {
			w.edit(objectID{configMaps, "one/e"}, nil)
			w.wait(time.Second)
			w.killSidecar()
			w.startSidecar()
			w.recovers()
		}},
		"a deletion is missed while its scope is shed": {
			setup{informers: alone(pythonBare).informers, settings: settings{limit: limit}, ballast: 600}, func(w *world) {
				end := runShortOfMemory(w)
				w.expect(delivered, view.Unknown, view.CauseMemoryLimit)
				w.loseDeletion()
				end()
				w.wait(time.Minute)
				w.endWatches(allItsWatches, 0)
				w.wait(2 * limit)
				w.expect(delivered, view.Unknown, view.CauseResumed)
			}},
		"the reference learns late of a deletion during the client's restart": {alone(pythonBare), func(w *world) {
			lift := w.refuse(target{party: theSidecar}, http.StatusForbidden)
			w.killController()
			w.remove(objectA)
			w.wait(2 * time.Second)
			w.startController()
			w.wait(limit)
			lift()
			w.wait(3 * limit)
			w.expect(delivered, view.Unknown, view.CauseWatchRestarted)
		}},
		"a restore leaves it nothing wrong": {alone(pythonBare), func(w *world) {
			backup := w.head()
			w.wait(5 * time.Minute)
			w.edit(objectA, nil)
			w.wait(time.Second)
			w.outage(func() { w.restoreStorage(backup) })
			w.wait(3 * limit)
			w.recovers()
		}},
	})
}

// TestAges has changes whose age was once counted from the wrong moment.
func TestAges(t *testing.T) {
	playScenes(t, map[string]scene{
		"a change is lost before a streaming list counts as accepted": {alone(streamingClientGo), func(w *world) {
			w.restartControllerAfter(2 * time.Second)
			w.awaitWatch()
			w.wait(1800 * time.Millisecond)
			w.loseEvent(objectA, func() { w.edit(objectA, nil) })
			w.expect(delivered, view.Stale, "")
		}},
		"an unread object is made again, and that is not sent": {alone(javaScript), func(w *world) {
			added := objectID{configMaps, "one/e"}
			w.controller.host.setFrozen(true)
			w.edit(added, nil)
			w.wait(limit / 2)
			w.stallWatches(allItsWatches)
			w.change(added, remaking)
			w.expect(delivered, view.Stale, "")
		}},
		"a list lacks an object while the reference is blind": {alone(pythonList), func(w *world) {
			lift := w.refuse(target{party: theSidecar}, http.StatusForbidden)
			w.edit(objectA, nil)
			w.relistWithout(objectA, 3*time.Second)
			w.wait(limit)
			lift()
			w.expect(delivered, view.Stale, "")
		}},
		"an edit arrives and the deletion is lost while the reference is blind": {alone(javaScript), func(w *world) {
			lift := w.refuse(target{party: theSidecar}, http.StatusInternalServerError)
			w.wait(time.Second)
			w.edit(objectB, nil)
			w.edit(objectA, nil)
			w.wait(time.Second)
			w.loseDeletion()
			w.wait(2 * limit)
			lift()
			w.expect(delivered, view.Stale, "")
		}},
		"a late event that client-go cannot decode keeps its age": {alone(plainClientGo), func(w *world) {
			w.impose(rule{target: allItsWatches, delay: limit - 2*time.Second})
			w.edit(objectA, func(o *object) { o.undecodable = true })
			w.wait(limit - 3*time.Second)
			w.edit(objectA, nil)
			w.impose(rule{target: allItsWatches, refuses: http.StatusServiceUnavailable})
			w.wait(2 * limit)
		}},
		"a late event is written to a frozen process while the reference is blind": {alone(javaScript), func(w *world) {
			liftOurs := w.refuse(target{party: theSidecar}, http.StatusInternalServerError)
			lift := w.impose(rule{target: allItsWatches, stalls: true})
			w.wait(time.Second)
			w.edit(objectA, nil)
			w.controller.host.setFrozen(true)
			w.wait(2 * limit)
			lift()
			liftOurs()
			w.expect(delivered, view.Stale, view.CauseNotReading)
		}},
		"a change comes while our own watch pauses between two short ones": {alone(javaScript), func(w *world) {
			w.stallWatches(allItsWatches)
			for range 8 {
				w.wait(1700 * time.Millisecond)
				w.endWatches(target{party: theSidecar}, 0)
			}
			w.wait(10 * time.Millisecond)
			w.edit(objectA, nil)
			w.wait(2 * limit)
		}},
		"a reload keeps the limit of a named resource": {alone(javaScript), func(w *world) {
			w.loseDeletion()
			w.expect(delivered, view.Stale, view.CauseEventLost)
			w.reload(settings{limit: time.Minute, named: []namedResource{{inOne, limit}}})
			w.wait(limit)
		}},
	})
}
