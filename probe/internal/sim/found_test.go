package sim

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

func (s setup) refillingEvery(interval time.Duration) setup {
	s.informers[0].refillInterval = interval
	return s
}

func (s setup) selecting() setup {
	s.informers[0].scope.selects = true
	return s
}

func (s setup) withBallast() setup {
	s.ballast = 600
	return s
}

func (s setup) limitedTo(limit time.Duration) setup {
	s.settings.limit = limit
	return s
}

// awaitRefill returns within 10 ms of the controller's next list.
func (w *world) awaitRefill() {
	began := time.Now()
	for listed := false; !listed; {
		w.wait(10 * time.Millisecond)
		w.locked(func() { listed = w.shownAt.After(began) })
	}
}

// undoEditInShortOutage leaves the cache with an edit that storage has lost. Then another object changes at the given pace.
func undoEditInShortOutage(pace time.Duration) func(*world) {
	selected := func(o *object) { o.selected = true }
	return func(w *world) {
		backup := w.head()
		w.edit(objectA, selected)
		w.edit(objectB, selected)
		w.wait(time.Second)
		w.outage(func() {
			w.wait(5 * time.Second)
			w.restoreStorage(backup)
		})
		// Storage passes its earlier version before anyone watches again.
		for range 50 {
			w.edit(objectB, selected)
		}
		for began := time.Now(); time.Since(began) < 75*time.Second; w.wait(pace) {
			w.edit(objectB, selected)
			if time.Since(began) > 10*time.Second {
				pace = time.Second
			}
		}
		w.expect(delivered, view.Stale, "")
	}
}

// TestRareHistories has the shortest form of each history in which only a random seed found a wrong verdict.
func TestRareHistories(t *testing.T) {
	playScenes(t, map[string]scene{
		"a process starts during an outage, and its informers get through one by one": {
			alone(pythonList).with(plainClientGo, inTwo), func(w *world) {
				// With some of these lengths, client-go is in the middle of a long wait when the outage ends.
				for _, seconds := range []int{40, 60, 80, 100} {
					w.killController()
					w.wait(time.Second)
					w.outage(func() {
						w.startController()
						w.wait(time.Duration(seconds) * time.Second)
					})
					w.recovers()
				}
			},
		},
		"a bare watcher is restarted just after its connection has broken": {alone(pythonBare), func(w *world) {
			w.breakConnections(allItsWatches, true)
			w.wait(30 * time.Millisecond)
			w.remove(objectA)
			w.restartControllerAfter(100 * time.Millisecond)
			w.expect(delivered, view.Unknown, view.CauseWatchRestarted)
		}},
		"a list beside the watch is overtaken by an event, and then every request is refused": {
			alone(fluentClient).refillingEvery(45 * time.Second), func(w *world) {
				w.awaitRefill()
				w.remove(objectA)
				w.wait(500 * time.Millisecond)
				defer w.refuse(allItsWatches, http.StatusTooManyRequests)()
				w.wait(3 * limit)
			},
		},
		"an object is deleted and made again while the process is frozen": {alone(fluentClient), func(w *world) {
			w.remove(objectA)
			w.wait(time.Second)
			w.controller.host.setFrozen(true)
			w.edit(objectA, nil)
			w.wait(2 * time.Second)
			w.loseEvent(objectA, func() { w.remove(objectA) })
			w.wait(5 * time.Second)
			w.edit(objectA, nil)
			w.expect(delivered, view.Stale, view.CauseNotReading)
		}},
		"a frozen process is sent a change that a stall has held up for everyone": {alone(javaScript), func(w *world) {
			lift := w.impose(rule{target: target{party: theController}, stalls: true})
			liftOurs := w.impose(rule{target: target{party: theSidecar}, stalls: true})
			w.edit(objectA, nil)
			w.wait(7 * time.Second)
			w.controller.host.setFrozen(true)
			lift()
			w.wait(10 * time.Millisecond)
			liftOurs()
			w.expect(delivered, view.Stale, view.CauseNotReading)
		}},
		"a thawed process is refused, and then an object that it has just read is deleted": {
			alone(controllerRuntime).over(webSocket), func(w *world) {
				w.controller.host.setFrozen(true)
				w.edit(objectA, nil)
				w.wait(2 * time.Second)
				defer w.refuse(allItsWatches, http.StatusForbidden)()
				w.wait(100 * time.Millisecond)
				w.remove(objectA)
				w.edit(objectB, nil)
				w.wait(5 * time.Second)
				w.controller.host.setFrozen(false)
				w.expect(delivered, view.Stale, view.CauseForbidden)
				w.locked(func() {
					if result := w.sidecar.result(delivered); len(result.Objects) != 2 {
						w.violatef(unexpected, "both objects are wrong, and the view is %q", describe(result))
					}
				})
			},
		},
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
		"a restore in a short outage undoes an edit in a scope with a label selector": {
			alone(javaScript).selecting().limitedTo(time.Minute), undoEditInShortOutage(time.Second),
		},
		"a restore in a short outage undoes an edit in a scope that never rests": {
			alone(javaScript).limitedTo(time.Minute), undoEditInShortOutage(3 * time.Millisecond),
		},
		"two informers fail on an event just after their first streaming lists, and recover one by one": {
			alone(streamingClientGo).with(streamingClientGo, inOne), func(w *world) {
				w.restartControllerAfter(2 * time.Second)
				w.wait(1500 * time.Millisecond)
				w.locked(func() { w.controller.informers[1].givesUp = true })
				w.edit(objectA, func(o *object) { o.undecodable = true })
				w.wait(time.Second)
				w.edit(objectA, func(o *object) { o.undecodable = false })
				w.wait(time.Minute)
			},
		},
		"a process starts during an outage, and its lists are then refused": {alone(javaScript), func(w *world) {
			w.outage(func() {
				w.killController()
				w.wait(limit)
				w.startController()
				w.wait(limit / 2)
				w.impose(rule{target: allItsWatches, refuses: http.StatusTooManyRequests})
			})
			w.wait(3 * limit)
		}},
		"a frozen bare watcher is restarted just after its watch has ended": {alone(pythonBare).over(webSocket), func(w *world) {
			w.controller.host.setFrozen(true)
			w.edit(objectB, nil)
			w.wait(3 * time.Second)
			w.endWatches(allItsWatches, 0)
			w.wait(3 * time.Millisecond)
			w.remove(objectA)
			w.restartControllerAfter(100 * time.Millisecond)
			w.expect(delivered, view.Unknown, view.CauseWatchRestarted)
		}},
		"an old list beside the watch lacks an object that has lost an event": {
			alone(fluentClient).refillingEvery(45 * time.Second), func(w *world) {
				w.awaitRefill()
				w.remove(objectA)
				w.impose(rule{target: allItsWatches, listsAt: w.head()})
				w.edit(objectA, nil)
				w.wait(time.Second)
				w.loseEvent(objectA, func() { w.edit(objectA, nil) })
				w.wait(time.Minute)
			},
		},
		"of two caches that lack a change, the one that has just listed again is used for a write": {
			alone(streamingClientGo).with(javaScript, scope{resource: configMaps}), func(w *world) {
				w.loseEvent(objectA, func() { w.edit(objectA, nil) })
				w.wait(2 * limit)
				w.endWatches(target{theController, configMaps, "one"}, http.StatusGone)
				w.wait(100 * time.Millisecond)
				w.awaitWatch()
				w.wait(50 * time.Millisecond)
				w.writeBlindly(w.controller.informers[0], objectA.key)
			},
		},
		"an object that a cache lacks is made again while the reference is blind, and then written": {alone(javaScript), func(w *world) {
			w.remove(objectA)
			w.wait(time.Second)
			w.loseEvent(objectA, func() { w.edit(objectA, nil) })
			w.wait(2 * grace)
			w.refuse(target{party: both}, http.StatusInternalServerError)
			w.wait(time.Second)
			w.change(objectA, remaking)
			w.writeBlindly(w.controller.informers[0], objectA.key)
		}},
		"a reconcile ends just within the limit, while our own watch is late": {alone(javaScript).with(javaScript, allDeployments).
			naming(allDeployments, time.Minute), func(w *world) {
			w.locked(func() { w.controller.reconcilerHung = true })
			w.edit(objectID{deployments, "one/a"}, nil)
			w.wait(reconcileLag - 1500*time.Millisecond)
			w.impose(rule{target: target{party: theSidecar}, delay: 5 * time.Second})
			w.edit(objectID{deployments, "one/a"}, func(o *object) { o.observed = o.generation })
			w.wait(10 * time.Second)
		}},
		"an edit waits while the reference is blind, and its limit is shorter than that of caches": {
			alone(javaScript).with(javaScript, allDeployments).naming(allDeployments, 5*time.Minute), func(w *world) {
				w.refuse(target{party: both}, http.StatusTooManyRequests)
				w.wait(time.Second)
				w.edit(objectID{deployments, "one/a"}, nil)
				w.wait(2 * reconcileLag)
			},
		},
		"a bare watcher that may have let go of an object misses its brief return": {alone(pythonBare), func(w *world) {
			w.impose(rule{target: allItsWatches, delay: time.Hour})
			w.remove(objectA)
			w.restartControllerAfter(2 * time.Second)
			w.awaitWatch()
			w.edit(objectA, nil)
			w.wait(2 * time.Second)
			w.remove(objectA)
			w.wait(2 * limit)
			w.edit(objectA, nil)
			w.wait(2 * limit)
		}},
		"an event that cannot be decoded closely follows a streaming relist": {alone(controllerRuntime), func(w *world) {
			w.loseEvent(objectA, func() { w.edit(objectA, nil) })
			w.wait(limit / 2)
			w.endWatches(allItsWatches, http.StatusGone)
			w.wait(50 * time.Millisecond)
			w.awaitWatch()
			w.wait(50 * time.Millisecond)
			w.locked(func() { w.controller.informers[0].givesUp = true })
			w.edit(objectB, func(o *object) { o.undecodable = true })
			w.wait(2 * limit)
		}},
		"an outage makes a process look restarted, and one of its two failing informers recovers": {
			alone(streamingClientGo).over(http1).with(pythonBare, inOne).with(streamingClientGo, inOne), func(w *world) {
				w.locked(func() { w.controller.informers[2].givesUp = true })
				w.edit(objectA, func(o *object) { o.undecodable = true })
				w.wait(200 * time.Millisecond)
				w.outage(func() { w.wait(25 * time.Second) })
				w.wait(time.Minute)
				w.edit(objectA, func(o *object) { o.undecodable = false })
				w.wait(2 * time.Minute)
			},
		},
		"a thawed process cannot decode an event of a watch that has ended meanwhile": {alone(streamingClientGo), func(w *world) {
			w.controller.host.setFrozen(true)
			w.edit(objectA, func(o *object) { o.undecodable = true })
			w.wait(2 * time.Second)
			w.endWatches(allItsWatches, http.StatusInternalServerError)
			w.wait(2 * limit)
			w.controller.host.setFrozen(false)
			w.wait(limit)
		}},
		"an object that a frozen bare watcher was told to delete is made again after its restart": {alone(pythonBare).over(http2), func(w *world) {
			w.controller.host.setFrozen(true)
			w.edit(objectA, nil)
			w.wait(2 * time.Second)
			w.remove(objectA)
			w.wait(limit)
			w.restartControllerAfter(time.Second)
			w.impose(rule{target: allItsWatches, delay: limit / 2})
			w.wait(2 * limit)
			w.edit(objectA, nil)
			w.wait(2 * limit)
		}},
		"an event that cannot be decoded closely follows a long streaming list": {alone(streamingClientGo).withBallast(), func(w *world) {
			w.restartControllerAfter(2 * time.Second)
			w.wait(1500 * time.Millisecond)
			w.edit(objectA, func(o *object) { o.undecodable = true })
			w.wait(3 * limit)
		}},
		"an old list may have brought a ghost back, and then another library lists": {
			alone(fluentClient).refillingEvery(45*time.Second).with(javaScript, inOne).naming(inOne, limit), func(w *world) {
				lift := w.impose(rule{target: allItsWatches, listsAt: w.head()})
				w.remove(objectA)
				w.awaitRefill()
				lift()
				w.controller.informers[1].stop()
				w.wait(time.Second)
				w.controller.informers[1].start()
				w.wait(2 * limit)
			},
		},
		"a restore falls into the pause before our own watch is reopened": {alone(javaScript).selecting().limitedTo(20 * time.Second), func(w *world) {
			w.endWatches(target{party: theSidecar}, http.StatusInternalServerError)
			w.wait(3 * time.Second)
			backup := w.head()
			w.edit(objectA, nil)
			w.wait(10 * time.Millisecond)
			w.outage(func() {
				w.wait(50 * time.Millisecond)
				w.restoreStorage(backup)
			})
			w.edit(objectID{deployments, "one/a"}, nil)
			w.edit(objectB, nil)
			w.wait(time.Minute)
		}},
		"our own watch is late with a deletion from before a bare watcher's restart": {alone(pythonBare).limitedTo(time.Minute), func(w *world) {
			w.killController()
			lift := w.impose(rule{target: target{party: theSidecar}, stalls: true})
			w.remove(objectA)
			w.wait(2 * time.Second)
			w.startController()
			w.wait(3 * time.Second)
			lift()
			w.wait(2 * time.Minute)
		}},
		"of two informers of a new process that speak different protocols, one is stopped": {
			alone(pythonList).with(pythonList, inOne), func(w *world) {
				w.setup.informers[1].protocol = http2
				// Which informer starts first depends on the moment.
				for range 6 {
					w.restartControllerAfter(100 * time.Millisecond)
					w.wait(limit)
					w.controller.informers[0].stop()
					w.edit(objectA, nil)
					w.wait(2 * limit)
					w.restartControllerAfter(5 * time.Second)
					w.recovers()
				}
			},
		},
		"an object that came and went is made again unseen, and then written": {alone(streamingClientGo), func(w *world) {
			w.remove(objectA)
			w.wait(time.Second)
			w.stallWatches(allItsWatches)
			w.edit(objectA, nil)
			w.remove(objectA)
			w.wait(2 * grace)
			w.impose(rule{target: target{party: theSidecar}, stalls: true})
			w.edit(objectA, nil)
			w.writeBlindly(w.controller.informers[0], objectA.key)
		}},
		"a bare watcher is restarted while an outage has broken its WebSocket": {alone(pythonBare).over(webSocket), func(w *world) {
			w.stallWatches(allItsWatches)
			w.remove(objectA)
			w.wait(time.Second)
			w.outage(func() { w.wait(10 * time.Millisecond) })
			w.restartControllerAfter(2 * time.Second)
			w.expect(delivered, view.Unknown, view.CauseWatchRestarted)
		}},
		"a restore undoes an edit that only the controller has had": {alone(javaScript).limitedTo(time.Minute), func(w *world) {
			lift := w.impose(rule{target: target{party: theSidecar}, stalls: true})
			backup := w.head()
			w.edit(objectA, nil)
			w.wait(4 * time.Second)
			w.killServer()
			w.restoreStorage(backup)
			lift()
			w.startServer()
			w.wait(2 * time.Minute)
		}},
		"an object that a cache lacks is made again unseen, and then written": {alone(streamingClientGo), func(w *world) {
			w.remove(objectA)
			w.wait(time.Second)
			w.loseEvent(objectA, func() { w.edit(objectA, nil) })
			w.stallWatches(allItsWatches)
			w.wait(2 * grace)
			w.impose(rule{target: target{party: theSidecar}, stalls: true})
			w.change(objectA, remaking)
			w.writeBlindly(w.controller.informers[0], objectA.key)
		}},
		"a thawed process reads of an object that is gone again, and opens no other watch": {alone(controllerRuntime), func(w *world) {
			w.remove(objectA)
			w.wait(time.Second)
			w.controller.host.setFrozen(true)
			w.edit(objectA, nil)
			w.wait(2 * time.Second)
			w.locked(func() { w.controller.informers[0].givesUp = true })
			w.endWatches(allItsWatches, http.StatusGone)
			w.wait(time.Second)
			w.remove(objectA)
			w.controller.host.setFrozen(false)
			w.wait(3 * limit)
		}},
		"two informers get through their first lists seconds apart, and the earlier one is stopped": {
			alone(streamingClientGo).with(streamingClientGo, inOne), func(w *world) {
				// How far apart they are depends on their waits.
				for _, seconds := range []int{10, 15, 20, 25} {
					w.edit(objectB, func(o *object) { o.undecodable = true })
					w.restartControllerAfter(2 * time.Second)
					w.wait(time.Duration(seconds) * time.Second)
					w.edit(objectB, func(o *object) { o.undecodable = false })
					w.await(longestRetry, w.isHealthy)
					w.wait(3 * time.Second)
					slices.MinFunc(w.controller.informers, func(a, b *informer) int { return a.syncedAt.Compare(b.syncedAt) }).stop()
					w.edit(objectA, nil)
					w.wait(2 * limit)
					w.restartControllerAfter(2 * time.Second)
					w.recovers()
				}
			},
		},
		"a bare watcher is restarted some seconds after its watch has ended in good order": {alone(pythonBare), func(w *world) {
			w.locked(func() { w.controller.informers[0].givesUp = true })
			w.endWatches(allItsWatches, 0)
			w.wait(time.Second)
			w.remove(objectA)
			w.restartControllerAfter(2 * time.Second)
			w.expect(delivered, view.Unknown, view.CauseWatchRestarted)
		}},
		"a thawed process looks restarted, and its informer of another library had stopped": {
			alone(fluentClient).over(http2).with(controllerRuntime, inTwo), func(w *world) {
				w.locked(func() { w.controller.informers[1].givesUp = true })
				w.endWatches(target{theController, configMaps, "two"}, http.StatusGone)
				w.wait(time.Second)
				w.edit(objectID{configMaps, "two/a"}, nil)
				w.controller.host.setFrozen(true)
				w.wait(90 * time.Second)
				w.controller.host.setFrozen(false)
				w.wait(2 * limit)
			},
		},
	})
}

// TestAProcessThatFreezesOnItsFirstEvents freezes a process before the tap has taken the first events of its
// watch for accepted. What the watch sends from then on is not in its cache, however the watch ends.
func TestAProcessThatFreezesOnItsFirstEvents(t *testing.T) {
	beginnings := map[string]func(*world){
		"a restart": func(w *world) { w.restartControllerAfter(2 * time.Second) },
		"a relist":  func(w *world) { w.endWatches(allItsWatches, http.StatusGone) },
	}
	endings := map[string]func(*world){
		"stays open": func(*world) {},
		"ends":       func(w *world) { w.endWatches(allItsWatches, 0) },
		"expires":    func(w *world) { w.endWatches(allItsWatches, http.StatusGone) },
		"breaks":     func(w *world) { w.breakConnections(allItsWatches, true) },
	}
	freeze := func(begin, end func(*world), changes int) func(*world) {
		return func(w *world) {
			begin(w)
			w.wait(50 * time.Millisecond)
			w.awaitWatch()
			w.wait(50 * time.Millisecond)
			w.controller.host.setFrozen(true)
			for range changes {
				w.edit(objectA, nil)
			}
			w.wait(3 * time.Second)
			end(w)
			w.wait(3 * limit)
			w.controller.host.setFrozen(false)
			w.recovers()
		}
	}
	scenes := map[string]scene{}
	for _, client := range []library{streamingClientGo, pythonBare} {
		for beginning, begin := range beginnings {
			for ending, end := range endings {
				for _, changes := range []int{0, 1} {
					name := fmt.Sprintf("%s, %s, %d changes, and the watch %s", client, beginning, changes, ending)
					scenes[name] = scene{alone(client), freeze(begin, end, changes)}
				}
			}
			name := fmt.Sprintf("%s, %s, more changes than the tap keeps apart, and the watch ends", client, beginning)
			scenes[name] = scene{alone(client), freeze(begin, endings["ends"], 300)}
		}
	}
	playScenes(t, scenes)
}
