package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

const (
	// slack covers the latency of the network and the time between two rounds of judging.
	slack = time.Second
	// settleTime is how long a verdict may trail a change of the cache. The tap takes a streaming list
	// for accepted after 2 s.
	settleTime = 3 * time.Second
)

// The rules that a verdict can break.
const (
	falseFresh     = "false fresh"
	falseStale     = "false stale"
	vanishedView   = "vanished view"
	wrongObjects   = "wrong objects"
	lateVerdict    = "late verdict"
	uselessRemedy  = "useless remedy"
	lastingUnknown = "lasting unknown"
	blamedWrite    = "blamed write"
	missedWrite    = "missed write"
	// unexpected is for a script that did not come out as it says.
	unexpected = "unexpected outcome"
)

// oracle is what the checks remember. It is under the world's lock.
type oracle struct {
	settings, previousSettings settings
	reloadedAt                 time.Time
	// reference is disturbed while the sidecar cannot be expected to know the cluster, and ownWatch
	// while its watch is held up with no sign of that.
	reference, ownWatch disturbance
	// wrongUntil has the last moment at which a cache had an object wrong, which can fall between two rounds.
	wrongUntil map[objectID]time.Time
}

// disturbance counts the faults of one sort that are under way.
type disturbance struct {
	active  int
	endedAt time.Time
}

func (d *disturbance) begin() { d.active++ }

func (d *disturbance) end() {
	d.active--
	d.endedAt = time.Now()
}

// within reports whether there was such a fault in the last while.
func (d *disturbance) within(while time.Duration) bool {
	return d.active > 0 || time.Since(d.endedAt) < while
}

// recovery is how long the reference may take to notice a fault that has ended, and to get over it.
func (o *oracle) recovery() time.Duration { return o.settings.longestLimit() + 20*time.Second }

// freshLimit is the age of a lack beyond which a cache must not be fresh.
func (o *oracle) freshLimit(cached scope) time.Duration {
	limit := o.settings.limitOf(cached)
	if time.Since(o.reloadedAt) < slack {
		limit = max(limit, o.previousSettings.limitOf(cached))
	}
	// The reference was checked at the pace of the limit that applied while its watch was held up.
	checkedFor := limit
	if previous := o.previousSettings.limitOf(cached); time.Since(o.reloadedAt) < limit+slack {
		checkedFor = max(limit, previous)
	}
	return limit + o.allowance(checkedFor, limit) + slack
}

// allowance is the one that docs/verdicts.md states under "When fresh can be wrong", for a stage
// whose own limit is stageLimit.
func (o *oracle) allowance(limit, stageLimit time.Duration) time.Duration {
	if o.ownWatch.within(limit + stageLimit) {
		return limit / 2
	}
	return 0
}

type viewID struct {
	resource resource
	stage    view.Stage
}

func (id viewID) String() string { return id.resource.name + " " + string(id.stage) }

// viewRecord is what is remembered of one view during one run of the sidecar.
type viewRecord struct {
	verdict view.Verdict
	cause   view.Cause
	// absent stays empty, and is the result while there is no view.
	absent view.Result
	// since is when the verdict or the cause last changed.
	since time.Time
	// doubted is true if it has named objects at risk since it was last fresh. A stale verdict leaves those out.
	doubted bool
	// shownFor is the last process for which the view was there.
	shownFor *controller
	// overdueAt is when stale was last true, and wrongAt when each object was last wrong in some cache.
	overdueAt time.Time
	wrongAt   map[string]time.Time
	// beyondStorageAt is when one of its watches was last at a version that storage had not reached.
	beyondStorageAt time.Time
	// misnamedSince has the objects of a stale view, and since when the reason given has not been true.
	misnamedSince map[wrongObject]time.Time
}

type wrongObject struct {
	key    string
	reason view.Reason
}

// check sets the latest snapshot against the truth. The caller holds the lock.
func (w *world) check() {
	if w.controller == nil {
		return
	}
	if len(w.predecessors) > 0 && w.controller.hasSynced() {
		w.predecessors = nil
	}
	w.checkCache(viewID{configMaps, view.StageDelivered})
	w.checkCache(viewID{deployments, view.StageDelivered})
	w.checkStatus(viewID{deployments, view.StageReconciled})
}

func (c *controller) hasSynced() bool {
	return !slices.ContainsFunc(c.informers, func(i *informer) bool { return i.syncedAt.IsZero() })
}

// follow notes a view's verdict. For a view that is absent it returns an empty result.
func (w *world) follow(id viewID) (result *view.Result, record *viewRecord, wasStale bool) {
	record = w.sidecar.views[id]
	if record == nil {
		record = &viewRecord{wrongAt: map[string]time.Time{}}
		w.sidecar.views[id] = record
	}
	result = w.sidecar.result(id)
	if result == nil {
		result = &record.absent
	} else if w.controller.hasSynced() {
		record.shownFor = w.controller
	}
	wasStale = record.verdict == view.Stale
	record.doubted = result.Verdict != view.Fresh && (record.doubted || result.Verdict == view.Unknown && len(result.Objects) > 0)
	if result.Verdict != record.verdict || result.Cause != record.cause {
		record.verdict = result.Verdict
		record.cause = result.Cause
		record.since = time.Now()
		w.notef("  %s: %s", id, describe(result))
	}
	return result, record, wasStale
}

func describe(result *view.Result) string {
	if result.Verdict == "" {
		return "no view"
	}
	text := strings.TrimSpace(fmt.Sprintf("%s %s", result.Verdict, result.Cause))
	for _, o := range result.Objects[:min(len(result.Objects), 4)] {
		text += fmt.Sprintf(", %s %s", o.Key, o.Reason)
	}
	return text
}

func (w *world) checkCache(id viewID) {
	result, record, wasStale := w.follow(id)
	for _, i := range w.allInformers() {
		if i.scope.resource != id.resource {
			continue
		}
		for key := range i.wrongSince {
			l := i.lack(key)
			record.wrongAt[key] = time.Now()
			delete(record.misnamedSince, wrongObject{key, l.reason})
			if l.oldest > w.oracle.settings.limitOf(i.scope)-slack {
				record.overdueAt = time.Now()
			}
			if i.killedAt.IsZero() && l.youngest > w.oracle.freshLimit(i.scope) {
				w.checkOverdue(id, result, record, i, l)
			}
		}
	}
	// docs/verdicts.md calls a subject stale whose watch waits for a version beyond storage's, and so skips changes.
	for _, x := range w.watches {
		if !x.fromSidecar && x.resource == id.resource && x.position > w.storage.head() {
			record.beyondStorageAt = time.Now()
		}
	}
	w.checkBlame(id, result, record, wasStale)
}

// checkOverdue is called for each object that a running process has had wrong for longer than the limit.
func (w *world) checkOverdue(id viewID, result *view.Result, record *viewRecord, i *informer, l lack) {
	violate := func(rule string) {
		w.violatef(rule, "%s is %q, and %s has had %s %s for %s",
			id, describe(result), i.name, l.key, l.reason, l.youngest.Round(100*time.Millisecond))
	}
	// The sidecar has had every chance if it has seen all that happened since the cache went wrong.
	sawItAll := !w.oracle.reference.within(l.youngest+w.oracle.recovery()) && time.Since(w.oracle.reloadedAt) > l.youngest
	isLate := sawItAll && l.youngest > w.oracle.freshLimit(i.scope)+settleTime-slack
	switch result.Verdict {
	case view.Fresh:
		if !w.awaitsAudit(objectID{id.resource, l.key}) {
			violate(falseFresh)
		}
	case "":
		if record.shownFor == w.controller || w.sidecar.latest.Verdict() == view.Fresh {
			violate(vanishedView)
		}
	case view.Unknown:
		lingers := slices.Contains(passingCauses(), result.Cause) && time.Since(record.since) > settleTime
		if isLate && lingers && !w.awaitsAudit(objectID{id.resource, l.key}) {
			violate(lateVerdict)
		}
	case view.Stale:
		named := slices.ContainsFunc(result.Objects, func(o view.Object) bool { return o.Key == l.key })
		// Beside a stale cache, another that is only unknown adds no objects.
		hasRoom := len(result.Objects) < view.MaxObjects && l.youngest <= result.Staleness
		if isLate && !named && hasRoom && !record.doubted && w.isOnlyInformer(i) {
			violate(wrongObjects)
		}
	}
}

// passingCauses are those of an unknown verdict that promise another one within moments.
func passingCauses() []view.Cause {
	return []view.Cause{view.CauseReferenceBehind, view.CauseReferenceBlind, view.CauseUnconfirmed, view.CauseRecovering, view.CauseAgeUnknown}
}

func (w *world) isOnlyInformer(i *informer) bool {
	return !slices.ContainsFunc(w.allInformers(), func(other *informer) bool {
		return other != i && other.scope.resource == i.scope.resource
	})
}

// awaitsAudit is true while the API server's watch cache has lost a change to the object for everyone.
// docs/verdicts.md says that only the audit finds that, in its own time.
func (w *world) awaitsAudit(id objectID) bool { return w.storage.cached[id] != w.storage.stored[id] }

// checkBlame checks that a stale verdict is deserved, and names only objects that are wrong.
func (w *world) checkBlame(id viewID, result *view.Result, record *viewRecord, wasStale bool) {
	misnamedBefore := record.misnamedSince
	record.misnamedSince = nil
	if result.Verdict != view.Stale {
		return
	}
	// To lose sight of a proven fault does not end it.
	isBlind := w.oracle.reference.within(w.oracle.recovery())
	isAway := !w.controller.killedAt.IsZero()
	if wasStale && (isBlind || isAway) {
		return
	}
	// Only the next verification of the reference shows that storage has caught up.
	skipsChanges := result.Cause == view.CauseVersionRegression && time.Since(record.beyondStorageAt) < w.oracle.settings.longestLimit()
	if time.Since(record.overdueAt) > settleTime && !skipsChanges {
		w.violatef(falseStale, "%s is %q, and nothing is overdue", id, describe(result))
	}
	if isBlind {
		return // the objects are described against the last that it saw of the cluster
	}
	record.misnamedSince = map[wrongObject]time.Time{}
	for _, o := range result.Objects {
		wrongAt := record.wrongAt[o.Key]
		if id.stage != view.StageReconciled {
			wrongAt = pace.Later(wrongAt, w.oracle.wrongUntil[objectID{id.resource, o.Key}])
		}
		if time.Since(wrongAt) > settleTime {
			w.violatef(wrongObjects, "%s is %q, and %s is right", id, describe(result), o.Key)
		}
		if o.Reason == view.Behind || id.stage == view.StageReconciled {
			continue
		}
		named := wrongObject{o.Key, o.Reason}
		record.misnamedSince[named] = cmp.Or(misnamedBefore[named], time.Now())
		if time.Since(record.misnamedSince[named]) > settleTime {
			w.violatef(wrongObjects, "%s is %q, and %s is not %s", id, describe(result), o.Key, o.Reason)
		}
	}
}

func (w *world) checkStatus(id viewID) {
	result, record, wasStale := w.follow(id)
	for key, since := range w.waitingSince {
		record.wrongAt[key] = time.Now()
		waited := time.Since(since)
		if waited > reconcileLag-slack {
			record.overdueAt = time.Now()
		}
		overdue := waited > reconcileLag+w.oracle.allowance(w.oracle.settings.longestLimit(), reconcileLag)+slack
		if overdue && result.Verdict == view.Fresh && !w.awaitsAudit(objectID{deployments, key}) {
			w.violatef(falseFresh, "%s is fresh, and %s has waited for %s", id, key, waited.Round(100*time.Millisecond))
		}
	}
	w.checkBlame(id, result, record, wasStale)
}

// wrongObjects returns what the running process has had wrong of a resource for longer than the given
// age, in the order of the keys. The caller holds the lock.
func (w *world) wrongObjects(r resource, age time.Duration) []wrongObject {
	var wrong []wrongObject
	for _, i := range w.controller.informers {
		for _, key := range slices.Sorted(maps.Keys(i.wrongSince)) {
			if l := i.lack(key); i.scope.resource == r && l.youngest > age {
				wrong = append(wrong, wrongObject{key, l.reason})
			}
		}
	}
	return wrong
}

// writeBlindly has an informer's program patch a ConfigMap with no precondition, and checks whether the
// probe counts that as a write on a stale copy.
func (w *world) writeBlindly(i *informer, key string) {
	w.mu.Lock()
	before := w.sidecar.harmfulWrites()
	sidecar := w.sidecar
	mayCount, mustCount := w.expectOfWrite(key)
	w.mu.Unlock()

	w.notef("%s writes %s", i.name, key)
	err := i.patch(i.ctx, objectID{configMaps, key}.path(), `{"data":{"written":"again"}}`)
	w.locked(func() { w.shownAt = time.Now() })
	w.wait(time.Second)

	w.mu.Lock()
	defer w.mu.Unlock()
	counted := sidecar.harmfulWrites() > before
	switch {
	case counted && !mayCount:
		w.violatef(blamedWrite, "the controller had an up-to-date copy of %s, and the probe says %v", key, sidecar.staleWrites())
	case !counted && mustCount && err == nil:
		w.violatef(missedWrite, "the controller overwrote a change to %s that nothing had shown it", key)
	}
}

// expectOfWrite says whether a write to a ConfigMap may count as harmful, and whether it must.
func (w *world) expectOfWrite(key string) (mayCount, mustCount bool) {
	result := w.sidecar.result(viewID{configMaps, view.StageDelivered})
	mustCount = result != nil && result.Measured() && !w.sidecar.dead
	mayCount = true
	isCached := false
	stored := w.storage.stored[objectID{configMaps, key}]
	for _, i := range w.controller.informers {
		covers := i.scope.resource == configMaps && (i.cache[key] != nil || i.scope.filter(stored) != nil)
		if !covers {
			continue
		}
		if i.wrongSince[key].IsZero() {
			return false, false // the program may have used this copy
		}
		isCached = true
		l := i.lack(key)
		mayCount = mayCount && l.oldest > grace-slack
		// Any list with a selector may have shown the program that an object was gone for a while.
		lacked, _ := i.changesLacked(key)
		wasGone := slices.ContainsFunc(lacked, func(c change) bool { return i.scope.filter(c.after) == nil })
		isPlainCase := l.reason == view.Outdated && l.youngest > grace+slack && i.watching && !wasGone
		neverShown := time.Since(w.shownAt) > l.oldest+slack
		mustCount = mustCount && isPlainCase && neverShown && !w.oracle.reference.within(l.oldest+w.oracle.recovery())
	}
	return mayCount, isCached && mustCount
}
