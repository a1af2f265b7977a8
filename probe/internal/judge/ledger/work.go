package ledger

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Task is one object on which a reconciler has work left.
type Task struct {
	Key string
	Progress
	// Reason may be left empty for an edit that has not been answered.
	Reason view.Reason
	Since  Stamp
	// Doubt, if set, says why the task would look the same under a healthy controller. Such a task is
	// never blamed: once it outlasts the limit, its object is at risk.
	Doubt view.Cause
}

// Work sums tasks up into evidence.
type Work struct {
	collector *collector
	limit     time.Duration
	atRisk    map[view.Cause][]view.Object // oldest first
}

// NewWork makes a sum of no tasks.
func NewWork(q Query, limit time.Duration) *Work {
	return &Work{collector: newCollector(q), limit: limit, atRisk: map[view.Cause][]view.Object{}}
}

// IsOverdue reports whether something that has waited since then has outlasted the limit.
func (w *Work) IsOverdue(since time.Time) bool { return w.collector.Since(since) > w.limit }

// AddExempt counts an object that is not judged.
func (w *Work) AddExempt() { w.collector.Exempt++ }

// Add counts a task. One whose time has not begun yet does not count.
func (w *Work) Add(task Task) {
	t := w.collector
	if task.Since.Seen.After(t.AsOf) {
		return
	}
	var want, held State
	if task.Generation > 0 {
		want = State{Version: generation(task.Generation), UID: task.UID}
	}
	if task.Observed > 0 {
		held = State{Version: generation(task.Observed), UID: task.UID}
	}
	if task.Reason == "" {
		task.Reason = reasonOf(want, held)
	}
	if task.Doubt != "" && w.IsOverdue(task.Since.Seen) {
		w.addAtRisk(task.Doubt, t.object(task.Reason, task.Key, want, held, task.Since))
		return
	}
	t.addAs(task.Reason, task.Key, want, held, task.Since)
	if task.Reason == view.Terminating {
		t.deletions(queue{{Stamp: task.Since, deletion: true}})
	}
}

func (w *Work) addAtRisk(doubt view.Cause, object view.Object) {
	objects := w.atRisk[doubt]
	if at, _ := slices.BinarySearchFunc(objects, object, OldestFirst); at < view.MaxObjects {
		w.atRisk[doubt] = slices.Insert(objects, at, object)[:min(len(objects)+1, view.MaxObjects)]
	}
}

// Evidence returns the sum. Its objects at risk are those of the first of the doubts that has any, and
// that doubt is returned too.
func (w *Work) Evidence(doubts ...view.Cause) (Evidence, view.Cause) {
	e := w.collector.Evidence
	for _, doubt := range doubts {
		if objects := w.atRisk[doubt]; len(objects) > 0 {
			e.AtRisk = objects
			e.AtRiskSince = e.AsOf.Add(-objects[0].Age)
			return e, doubt
		}
	}
	return e, ""
}
