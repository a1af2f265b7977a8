package sim

import (
	"slices"
	"time"
)

// This file lists the situations in which stalewatch is known to give wrong verdicts, because the tap
// cannot yet tell two readings of the traffic apart. Histories avoid them unless -undecided is given, so
// that a failure without it is news. The oracle is the same either way. Whoever fixes one deletes its
// condition here, and its line in docs/testing.md.

// mayAdd keeps a bare watch loop from sharing its scope. The tap can take a neighbour's list for its own.
func (s setup) mayAdd(l library, in scope) bool {
	return s.undecided || !slices.ContainsFunc(s.informers, func(other informerSetup) bool {
		return other.scope == in && (l == pythonBare || other.library == pythonBare)
	})
}

// isShared reports whether several informers have this very scope.
func (s setup) isShared(in scope) bool {
	count := 0
	for _, i := range s.informers {
		if i.scope == in {
			count++
		}
	}
	return count > 1
}

// mayFailLists is false if informers share a scope. The tap counts failed tries by scope, so the first
// informer that syncs again speaks for the others.
func (w *world) mayFailLists() bool {
	return w.setup.undecided || !slices.ContainsFunc(w.setup.informers, func(i informerSetup) bool { return w.setup.isShared(i.scope) })
}

// mayClose says whether an informer may close its watch and go on using its cache. A young watch that is
// closed looks like a wait, and the last one of a process over HTTP/1 like an exit.
func (w *world) mayClose(i *informer) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	isEstablished := i.watching && time.Since(i.watchedAt) > max(w.oracle.settings.longestLimit()/2, 30*time.Second)
	othersStay := slices.ContainsFunc(w.controller.informers, func(other *informer) bool { return other != i && other.watching })
	return w.setup.undecided || isEstablished && (othersStay || i.protocol == http2)
}

// mayGoBack says whether lists may show an older state. kubernetes-fluent-client then keeps its later
// version of an object, where the tap takes the list's.
func (w *world) mayGoBack() bool {
	return w.setup.undecided || !slices.ContainsFunc(w.setup.informers, func(i informerSetup) bool { return i.library == fluentClient })
}

// shortestRestart is how long a killed controller stays away. One that is back within a second can be
// taken for the old process.
func (w *world) shortestRestart() time.Duration {
	if w.setup.undecided {
		return 10 * time.Millisecond
	}
	return 1500 * time.Millisecond
}

// mayKillSidecar is false until the tap has had time to save every informer, and while one has stopped.
// The next run knows nothing of the first kind, and takes the second for one of a process that has gone.
func (w *world) mayKillSidecar() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.setup.undecided || !slices.ContainsFunc(w.controller.informers, func(i *informer) bool {
		return i.syncedAt.IsZero() || time.Since(i.syncedAt) < settleTime || i.givesUp && i.library.isGo()
	})
}

// mayGiveUp keeps an informer of client-go from stopping while the sidecar is down, for the same reason.
func (w *world) mayGiveUp(i *informer) bool {
	return w.setup.undecided || !w.sidecar.dead || !i.library.isGo()
}

// mayDropWatches says whether client-go may be made to close its watches. Over HTTP/1 that closes their
// connections too, which looks like an exit. While the sidecar is down, it leaves a cache that the tap
// does not know, and whose objects it can describe wrongly.
func (w *world) mayDropWatches() bool {
	return w.setup.undecided || !w.sidecar.dead && !slices.ContainsFunc(w.setup.informers, func(i informerSetup) bool {
		return i.library.isGo() && i.protocol != http2
	})
}
