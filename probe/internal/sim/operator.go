package sim

import (
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// longestRetry is a little more than client-go ever waits between two tries, and its retries of one request.
	longestRetry = 75 * time.Second
	// shortestRestart is how long a killed controller stays away at least.
	shortestRestart = 10 * time.Millisecond
	// noticeableRestart takes its place between two bare watches. docs/clients.md says that a quicker restart
	// looks like the loop's next try.
	noticeableRestart = 1500 * time.Millisecond
	// mostRemedies is more than any act has faults.
	mostRemedies = 8
)

// wait lets time pass. It ends the script once the oracle has found a violation.
func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	if w.hasFailed() {
		runtime.Goexit()
	}
}

// await reports whether a condition comes true in time. It calls the condition with the lock held.
func (w *world) await(patience time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(patience); ; w.wait(time.Second) {
		var holds bool
		w.locked(func() { holds = condition() })
		if holds || time.Now().After(deadline) {
			return holds
		}
	}
}

// lastingFault is a fault outside the controller, which only the remedy of one of its causes lifts.
type lastingFault struct {
	causes []view.Cause
	lift   func()
}

// liftFaults lifts the lasting faults that match.
func (w *world) liftFaults(match func(lastingFault) bool) {
	w.lasting = slices.DeleteFunc(w.lasting, func(f lastingFault) bool {
		if !match(f) {
			return false
		}
		f.lift()
		return true
	})
}

func (w *world) restartController() {
	w.killController()
	w.wait(shortestRestart + w.pickDuration(0, 2*time.Second))
	w.startController()
}

// replacePod starts both processes afresh, with none of the sidecar's files.
func (w *world) replacePod() {
	w.killController()
	w.stopSidecar()
	w.must(os.RemoveAll(w.leftDir()))
	w.wait(time.Second)
	w.startSidecar()
	w.startController()
}

// applyRemedy does what docs/causes.md advises for a cause.
func (w *world) applyRemedy(cause view.Cause) {
	switch cause {
	case view.CauseForbidden, view.CauseWatchFailing, view.CauseNeverSynced, view.CauseLagging:
		w.notef("remedy for %s: repair what it points to", cause)
		w.liftFaults(func(f lastingFault) bool { return slices.Contains(f.causes, cause) })
	case view.CauseDeletionNotSent, view.CauseWatchRestarted, view.CauseListBesideWatch, view.CauseScopesDiffer, view.CauseResumed:
		w.notef("remedy for %s: replace the pod", cause)
		w.replacePod()
	default:
		w.notef("remedy for %s: restart the controller", cause)
		w.restartController()
	}
}

func (w *world) cacheViews() []viewID {
	var ids []viewID
	for _, i := range w.setup.informers {
		if id := (viewID{i.scope.resource, view.StageDelivered}); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// isHealthy reports whether the controller truly is. The caller holds the lock.
func (w *world) isHealthy() bool {
	if w.controller.host.isFrozen() {
		return false
	}
	for _, i := range w.controller.informers {
		if !i.watching || len(w.wrongObjects(i.scope.resource, slack)) > 0 {
			return false
		}
	}
	reconciles := slices.Contains(w.cacheViews(), viewID{deployments, view.StageDelivered})
	for _, since := range w.waitingSince {
		if reconciles && time.Since(since) > 2*slack {
			return false
		}
	}
	return true
}

// steadilyStale returns a cache's view that has been stale for one cause for long enough to page someone.
// The caller holds the lock.
func (w *world) steadilyStale() (viewID, *viewRecord) {
	for _, id := range w.cacheViews() {
		record := w.sidecar.views[id]
		if record != nil && record.verdict == view.Stale && time.Since(record.since) > 5*time.Second {
			return id, record
		}
	}
	return viewID{}, nil
}

// operate plays the person on call, once the faults that pass by themselves have passed. It applies the
// remedy of each stale verdict, then mends what is left, and expects every view to end up fresh.
func (w *world) operate() {
	for range mostRemedies {
		if !w.tryRemedy() {
			break
		}
	}
	if len(w.lasting) > 0 {
		w.notef("all faults are lifted")
		w.liftFaults(func(lastingFault) bool { return true })
		w.await(longestRetry, w.isHealthy)
	}
	if !w.await(0, w.isHealthy) {
		w.notef("the controller is still not healthy, and is restarted")
		w.restartController()
		if !w.await(longestRetry, w.isHealthy) {
			w.violatef(unexpected, "a new process does not become healthy")
		}
	}
	w.expectFresh()
}

// tryRemedy waits for a stale verdict and applies its remedy. It returns false if none comes.
func (w *world) tryRemedy() bool {
	var id viewID
	var record *viewRecord
	var cause view.Cause
	w.await(w.oracle.settings.longestLimit()+20*time.Second, func() bool {
		id, record = w.steadilyStale()
		if record != nil {
			cause = record.cause
		}
		return record != nil || w.isHealthy() && len(w.lasting) == 0
	})
	if record == nil {
		return false
	}
	appliedAt := time.Now()
	w.applyRemedy(cause)
	// A remedy has worked if the verdict moves on, be it to the cause of another fault.
	worked := w.await(longestRetry, func() bool {
		now := w.sidecar.views[id]
		return now != nil && now.since.After(appliedAt)
	})
	if !worked {
		w.violatef(uselessRemedy, "%s is still stale with %s", id, cause)
	}
	return true
}

// expectFresh gives a healthy controller's views the time to become fresh. One that stays unknown must
// name a habit that one of the informers can have, and that cause's remedy must then clear it.
func (w *world) expectFresh() {
	var result *view.Result
	wentWrong := false
	allFresh := func() bool {
		wentWrong = wentWrong || len(w.wrongObjects(configMaps, settleTime))+len(w.wrongObjects(deployments, settleTime)) > 0
		for _, id := range append(w.cacheViews(), viewID{deployments, view.StageReconciled}) {
			result = w.sidecar.result(id)
			if result == nil && id.stage == view.StageReconciled {
				continue
			}
			if result == nil {
				result = &view.Result{}
			}
			if result.Verdict != view.Fresh {
				return false
			}
		}
		return true
	}
	patience := 2*w.oracle.settings.longestLimit() + time.Minute
	if w.await(patience, allFresh) {
		return
	}
	if slices.Contains(passingCauses(), result.Cause) && w.await(settleTime, allFresh) {
		return // another cause has only just ended
	}
	if result.Cause == view.CauseMemoryLimit && w.await(w.sidecar.shedFor(), allFresh) {
		return
	}
	// The controller may be deaf after all, which a quiet cluster had hidden.
	if !w.await(0, w.isHealthy) {
		w.operate()
		return
	}
	// A client that repairs its cache by lists is right now and then, though its watch is deaf.
	if wentWrong {
		w.notef("the controller keeps going wrong, and is restarted")
		w.restartController()
		w.operate()
		return
	}
	if w.canHaveHabit(result) || result.Cause == view.CauseResumed && w.healingHasStopped() {
		w.notef("remedy for %s: replace the pod", result.Cause)
		w.replacePod()
		if w.await(patience, allFresh) {
			return
		}
	}
	w.violatef(lastingUnknown, "all is healthy, and %s %s is %q", result.Resource.Name, result.Stage, describe(result))
	w.wait(0)
}

// canHaveHabit reports whether a result is unknown for a habit that the traffic cannot rule out.
// client-go's informers have none of them.
func (w *world) canHaveHabit(result *view.Result) bool {
	habits := []view.Cause{view.CauseListBesideWatch, view.CauseWatchRestarted, view.CauseScopesDiffer}
	return slices.ContainsFunc(w.setup.informers, func(i informerSetup) bool {
		// No list ever shows what a bare watch loop holds, once the sidecar has lost its copy.
		fits := slices.Contains(habits, result.Cause) && !i.library.isGo() || result.Cause == view.CauseResumed && i.library == pythonBare
		// After a restore it keeps the later versions that it has, unless it was restarted unseen.
		fits = fits || result.Cause == view.CauseVersionRegression && i.library == fluentClient
		return fits && i.scope.resource.name == result.Resource.Name
	})
}

// healingHasStopped reports whether the tap forces no more relists, because the controller was killed just after one.
func (w *world) healingHasStopped() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.sidecar.latest.Findings, func(f view.Finding) bool {
		return f.Kind == view.FindingHealingStopped && len(f.Examples) > 0
	})
}
