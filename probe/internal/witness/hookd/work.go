package hookd

import (
	"cmp"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// work is what the hook knows of the reconciles of one handler's objects, with its times on our clock.
// A time is zero if its condition does not hold.
type work struct {
	failed     int
	failedKeys []datedKey // those that have failed for longest, in that order
	// All of the controller's reconciles have failed since wholeSince, most recently at lastFailure. Since
	// doubtSince, the failures fit both a broken controller and a few broken objects.
	wholeSince, lastFailure, doubtSince time.Time
	// running is the reconcile that has run for longest.
	running datedKey
}

// datedKey has no key if the queue's key names no object.
type datedKey struct {
	key   string
	since time.Time
}

func workOf(report *workReport, local func(micros) time.Time) *work {
	if report == nil {
		return nil
	}
	optional := func(at micros) time.Time {
		if at == 0 {
			return time.Time{}
		}
		return local(at)
	}
	w := &work{
		failed:     report.Failed,
		wholeSince: optional(report.WholeSince), lastFailure: optional(report.LastFailure), doubtSince: optional(report.DoubtSince),
	}
	for _, failed := range report.FailedKeys {
		w.failedKeys = append(w.failedKeys, datedKey{failed.Key, local(failed.At)})
	}
	if report.Running != nil {
		w.running = datedKey{report.Running.Key, local(report.Running.At)}
	}
	return w
}

// workByScope returns the latest report on each judged view of reconciles.
func (s *subject) workByScope() map[kube.Scope][]*work {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := map[kube.Scope][]*work{}
	for v := range s.views() {
		if v.work != nil && v.cache != nil && v.stage == view.StageReconciled {
			all[v.scope] = append(all[v.scope], v.work)
		}
	}
	return all
}

// addTo tells the judge about work that is overdue. The ledger cannot see such work, because it follows
// changes. A failed reconcile has answered its change, and a retry or a timer needs no change to start.
func (w *work) addTo(o *judge.Observation) {
	e := &o.Evidence
	isOverdue := func(since time.Time) bool { return e.Since(since) > o.Limit }
	// Every reconcile fails while the API server is away, and the next retry can be many minutes off.
	failedAfterOutage := w.lastFailure.After(o.Reference.Recovered)
	switch {
	case isOverdue(w.running.since):
		o.Facts.Queue = judge.Queue{Followed: true, Hanging: true}
		blame(o, w.running.since, []datedKey{w.running})
	case isOverdue(w.wholeSince) && failedAfterOutage:
		if !o.Facts.Queue.Hanging {
			o.Facts.Queue = judge.Queue{Followed: true, Failing: true}
		}
		blame(o, w.wholeSince, w.failedKeys)
	case isOverdue(w.doubtSince) || isOverdue(w.wholeSince):
		o.Facts.Habit = view.CauseReconcileFailing
		e.AtRiskSince = pace.EarliestSet(w.doubtSince, w.wholeSince)
		e.AtRisk = objectsOf(w.failedKeys, e.AsOf)
	}
}

// blame makes the view stale. No direct read could confirm that, since no object differs.
func blame(o *judge.Observation, since time.Time, keys []datedKey) {
	e := &o.Evidence
	e.Oldest = pace.EarliestSet(e.Oldest, since)
	e.Proven = true
	listed := e.Objects
	for _, object := range objectsOf(keys, e.AsOf) {
		if !slices.ContainsFunc(listed, func(other view.Object) bool { return other.Key == object.Key }) {
			e.Objects = append(e.Objects, object)
		}
	}
}

func objectsOf(keys []datedKey, now time.Time) []view.Object {
	var objects []view.Object
	for _, k := range keys {
		if k.key != "" {
			objects = append(objects, view.Object{Key: k.key, Reason: view.Unreconciled, Age: now.Sub(k.since)})
		}
	}
	return objects
}

// failingObjects has a finding for each resource whose reconciles are followed. An object that fails in
// two controllers of the subject counts once, if both report its key.
func failingObjects(byScope map[kube.Scope][]*work) []view.Finding {
	counts := map[view.Resource]int{}
	keys := map[view.Resource][]datedKey{}
	for scope, works := range byScope {
		resource := scope.GroupResource()
		for _, w := range works {
			counts[resource] += max(w.failed-len(w.failedKeys), 0)
			keys[resource] = append(keys[resource], w.failedKeys...)
		}
	}
	var findings []view.Finding
	for resource, unnamed := range counts {
		named := distinctOldestFirst(keys[resource])
		finding := view.NewFinding(view.FindingFailingObjects, uint64(unnamed+len(named)))
		finding.Resource = resource
		for _, k := range named[:min(len(named), view.MaxExamples)] {
			finding.Examples = append(finding.Examples, view.Example{Key: k.key, Time: k.since, Note: "its reconcile ends in an error"})
		}
		findings = append(findings, finding)
	}
	return findings
}

func distinctOldestFirst(keys []datedKey) []datedKey {
	slices.SortFunc(keys, func(a, b datedKey) int { return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.key, b.key)) })
	seen := map[string]bool{}
	return slices.DeleteFunc(keys, func(k datedKey) bool {
		repeated := seen[k.key]
		seen[k.key] = true
		return repeated
	})
}
