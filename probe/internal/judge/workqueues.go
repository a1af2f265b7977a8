package judge

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// enqueueHeadStart is by how much the subject may enqueue a change before the reference sees it.
const enqueueHeadStart = 500 * time.Millisecond

// WorkQueue is what the subject's metrics say of one of its work queues. They name no object.
type WorkQueue struct {
	Name string
	// RunningSince is when the oldest reconcile under way began. It is zero if there is none.
	RunningSince time.Time
	// Waiting items have been there, with none taken or finished, since WaitingSince. That is zero if none waits.
	Waiting      int
	WaitingSince time.Time
	// LastAdd is a time after which nothing has been added. Unless AddSeen, it is only our first reading.
	LastAdd time.Time
	AddSeen bool
	// EverServed is false if this process has never taken an item from it.
	EverServed bool
}

// WorkQueues are the queues of one replica at one moment, by name.
type WorkQueues struct {
	AsOf   time.Time
	Queues []WorkQueue
}

// AnyServed reports whether the process has taken an item from some queue.
func (all WorkQueues) AnyServed() bool {
	return slices.ContainsFunc(all.Queues, func(q WorkQueue) bool { return q.EverServed })
}

// Duty says whether a replica is expected to serve its queues.
type Duty int

// The values of Duty.
const (
	DutyUnknown Duty = iota
	OnDuty           // it leads, or it is the only replica
	MayStandBy       // there are other replicas, and nothing says which one leads
	OffDuty          // another replica leads
)

// Workers is what the work-queue metrics say of the work that a view waits for.
type Workers struct {
	Hanging         bool // a reconcile has not returned
	Starved         bool // items wait, and none is taken
	NothingEnqueued bool // the queues are idle, and have had nothing added since the change
}

func (w Workers) cause() view.Cause {
	switch {
	case w.Hanging:
		return view.CauseReconcileHanging
	case w.Starved:
		return view.CauseQueueStarved
	case w.NothingEnqueued:
		return view.CauseWatchSilent
	default:
		return ""
	}
}

// Stall is work that has stood still in one queue.
type Stall struct {
	// Since is zero if there is no stall.
	Since   time.Time
	Workers Workers
	Detail  string
	// InDoubt is true if a standby's queue would look the same.
	InDoubt bool
}

// QueueRules is what else is known of the subject when its queues are judged.
type QueueRules struct {
	Duty Duty
	// LastStandby is when another replica last led. No item counts as having waited before that.
	LastStandby time.Time
	// StopsQueues is true of a subject that stops controllers on purpose, which leaves items in their queues.
	StopsQueues bool
	// Resources are those that are judged.
	Resources []view.Resource
}

// Stall returns the oldest stall that has lasted for longer than the limit. A reconcile that hangs comes
// before a queue that starves, since it is the usual reason for that.
func (all WorkQueues) Stall(limit time.Duration, rules QueueRules) Stall {
	var hanging, starved Stall
	anyServed := all.AnyServed()
	for _, q := range all.Queues {
		if all.isOlder(q.RunningSince, limit, hanging) {
			running := all.AsOf.Sub(q.RunningSince).Round(time.Second)
			hanging = Stall{
				Since: q.RunningSince, Workers: Workers{Hanging: true},
				Detail: fmt.Sprintf("a reconcile from the work queue %q has been running for %s", q.Name, running),
			}
		}
		since := q.WaitingSince
		if !since.IsZero() && rules.LastStandby.After(since) {
			since = rules.LastStandby
		}
		if all.isOlder(since, limit, starved) && rules.mustServe(q, anyServed) {
			starved = Stall{
				Since: since, Workers: Workers{Starved: true}, InDoubt: !q.EverServed && rules.Duty == DutyUnknown,
				Detail: fmt.Sprintf("the work queue %q has a depth of %d, and no worker has taken an item for %s",
					q.Name, q.Waiting, all.AsOf.Sub(since).Round(time.Second)),
			}
		}
	}
	if !hanging.Since.IsZero() {
		return hanging
	}
	return starved
}

// isOlder reports whether something that began at since is over the limit, and older than a known stall.
func (all WorkQueues) isOlder(since time.Time, limit time.Duration, known Stall) bool {
	return !since.IsZero() && all.AsOf.Sub(since) > limit && (known.Since.IsZero() || since.Before(known.Since))
}

// mustServe reports whether it is a fault if items wait in this queue.
func (r QueueRules) mustServe(q WorkQueue, anyServed bool) bool {
	switch {
	case r.Duty == OffDuty || r.StopsQueues:
		return false
	case q.EverServed:
		return true
	case r.Duty == MayStandBy:
		return false
	default:
		// Beside queues that are served, one that never was may belong to a feature that is turned off.
		return !anyServed || slices.ContainsFunc(r.Resources, q.isFor)
	}
}

// isFor reports whether the queue is named after a resource, as most are: "deployment", "Widgets".
func (q WorkQueue) isFor(resource view.Resource) bool {
	name := strings.ToLower(q.Name)
	for _, suffix := range []string{"-controller", "_controller", "controller"} {
		name = strings.TrimSuffix(name, suffix)
	}
	plurals := []string{name, name + "s", name + "es", strings.TrimSuffix(name, "y") + "ies"}
	return slices.Contains(plurals, resource.Name)
}

// Explain says what the queues show of a change to a resource that has waited since the given time. It
// looks at the queues that are named after the resource, and at all if none is.
func (all WorkQueues) Explain(resource view.Resource, since time.Time, rules QueueRules) (Workers, string) {
	own := WorkQueues{AsOf: all.AsOf}
	own.Queues = slices.DeleteFunc(slices.Clone(all.Queues), func(q WorkQueue) bool { return !q.isFor(resource) })
	which := "its work queues"
	if len(own.Queues) == 0 {
		own = all
	}
	if len(own.Queues) == 1 {
		which = fmt.Sprintf("the work queue %q", own.Queues[0].Name)
	}
	// Half the age leaves time for the change to have been enqueued and taken, and for our reading of that.
	if stall := own.Stall(all.AsOf.Sub(since)/2, rules); !stall.Since.IsZero() {
		return stall.Workers, stall.Detail
	}
	if len(own.Queues) == 0 || rules.Duty == OffDuty || !all.AsOf.After(since) {
		return Workers{}, ""
	}
	if !all.AnyServed() && rules.Duty != OnDuty {
		return Workers{}, "" // this may be a standby's page
	}
	watchedThroughout := true
	for _, q := range own.Queues {
		quietSinceBefore := q.LastAdd.Before(since.Add(-enqueueHeadStart))
		watchedThroughout = watchedThroughout && quietSinceBefore
		switch {
		case q.Waiting > 0:
			return Workers{}, fmt.Sprintf("the work queue %q has a depth of %d, so the reconciler may be too slow for its load", q.Name, q.Waiting)
		case !q.RunningSince.IsZero() || q.AddSeen && !quietSinceBefore:
			return Workers{}, which + " took work at about the time of the change or later, so the controller may have seen it"
		}
	}
	if !watchedThroughout {
		return Workers{}, ""
	}
	return Workers{NothingEnqueued: true}, "nothing has been added to " + which + " since the change: the watch is deaf, or a filter drops the change"
}
