package scrape

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge"
)

const (
	maxQueues    = 10_000
	maxQueueName = 200
	// maxRunning bounds the age of a reconcile, so that a nonsensical value cannot overflow a duration.
	maxRunning = 365 * 24 * time.Hour
)

// Queue is one reading of the series that describe a work queue. Series that differ only in other
// labels, such as priority or result, are added up.
type Queue struct {
	Depth, Adds float64
	// Running is the age of the oldest reconcile under way, in seconds.
	Running float64
	// Taken and Finished count the items that workers have started on and are done with. Reconciles is
	// controller-runtime's own count of the latter. Counted is false if the page has none of the three.
	Taken, Finished, Reconciles float64
	Counted                     bool
	// Active is the number of busy workers, if HasActive. Only controller-runtime exports it.
	Active    float64
	HasActive bool
}

// served changes whenever a worker takes or finishes an item.
func (q Queue) served() float64 {
	if q.Counted {
		return q.Taken + q.Finished + q.Reconciles
	}
	return max(q.Adds-q.Depth, 0)
}

// queueSeries says which label names the queue in a series, and how its value is added to a reading.
type queueSeries struct {
	label string
	add   func(q *Queue, value float64)
}

// seriesOfQueues has the series that client-go and controller-runtime export by default. Newer releases
// add the labels "controller" and "priority" to the first five, and keep "name".
var seriesOfQueues = map[string]queueSeries{
	"workqueue_depth":                             {"name", func(q *Queue, v float64) { q.Depth += v }},
	"workqueue_adds_total":                        {"name", func(q *Queue, v float64) { q.Adds += v }},
	"workqueue_longest_running_processor_seconds": {"name", func(q *Queue, v float64) { q.Running = max(q.Running, v) }},
	"workqueue_queue_duration_seconds_count": {"name", func(q *Queue, v float64) {
		q.Taken += v
		q.Counted = true
	}},
	"workqueue_work_duration_seconds_count": {"name", func(q *Queue, v float64) {
		q.Finished += v
		q.Counted = true
	}},
	"controller_runtime_reconcile_total": {"controller", func(q *Queue, v float64) {
		q.Reconciles += v
		q.Counted = true
	}},
	"controller_runtime_active_workers": {"controller", func(q *Queue, v float64) {
		q.Active += v
		q.HasActive = true
	}},
}

// addQueueSample takes what follows the name on a line of the page. A controller can have thousands of
// these lines, so they are summed as they pass and not kept for the library's parser. A line that
// makes no sense is passed over: it must not cost the evidence of the others.
func addQueueSample(queues map[string]Queue, series queueSeries, sample []byte) {
	labels, value, ok := splitSample(string(bytes.TrimSpace(sample)))
	name := labels[series.label]
	if name == "" {
		name = labels["controller"]
	}
	if !ok || name == "" {
		return
	}
	name = strings.Clone(strings.ToValidUTF8(name[:min(len(name), maxQueueName)], ""))
	queue := queues[name]
	series.add(&queue, value)
	queues[name] = queue
}

// splitSample reads `{a="b",c="d"} 1.5`, with or without labels and a timestamp.
func splitSample(text string) (labels map[string]string, value float64, ok bool) {
	labels = map[string]string{}
	if rest, hasLabels := strings.CutPrefix(text, "{"); hasLabels {
		for rest = strings.TrimLeft(rest, ", "); !strings.HasPrefix(rest, "}"); rest = strings.TrimLeft(rest, ", ") {
			name, after, _ := strings.Cut(rest, "=")
			quoted, err := strconv.QuotedPrefix(after)
			if err != nil {
				return nil, 0, false
			}
			labels[name], _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
			rest = after[len(quoted):]
		}
		text = rest[1:]
	}
	number, _, _ := strings.Cut(strings.TrimSpace(text), " ")
	value, err := strconv.ParseFloat(number, 64)
	return labels, value, err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
}

// queueHistories has the history of each queue of one process, by name.
type queueHistories map[string]queueHistory

// next adds a reading, which ended at the given time, to each history, and sums them up.
func (before queueHistories) next(readings map[string]Queue, at time.Time) (queueHistories, *judge.WorkQueues) {
	histories := make(queueHistories, len(readings))
	queues := &judge.WorkQueues{AsOf: at}
	for _, name := range slices.Sorted(maps.Keys(readings)) {
		histories[name] = before[name].next(readings[name], at)
		queues.Queues = append(queues.Queues, histories[name].state(name, at))
	}
	return histories, queues
}

// queueHistory is what successive readings of one queue add up to.
type queueHistory struct {
	last Queue
	// lastAdd is the first reading that showed the latest add. At first it is the first reading.
	lastAdd time.Time
	addSeen bool
	// waitingSince and busySince are the readings since which items have waited, and workers have been
	// busy, with nothing taken or finished. Each is zero if that is not so.
	waitingSince, busySince time.Time
	// A queue that is shut down leaves its gauges as they were, and a successor of the same name adds to
	// them. leftOver is the part of the depth, and frozen says that the age, are known to be such remains.
	leftOver float64
	frozen   bool
}

// next returns the history after another reading. The zero history is that of a queue not seen before.
func (h queueHistory) next(q Queue, at time.Time) queueHistory {
	first := h.lastAdd.IsZero()
	if first || q.Adds != h.last.Adds {
		h.lastAdd = at
		h.addSeen = !first
	}
	progressed := !first && q.served() != h.last.served()

	// A live gauge of a running reconcile rises twice a second.
	h.frozen = !first && q.Running == h.last.Running && (h.frozen || progressed)
	idle := q.Running == 0 || h.frozen
	if progressed && idle && q.Depth == h.last.Depth {
		h.leftOver = q.Depth
	}
	h.leftOver = max(min(h.leftOver, q.Depth), 0)

	h.waitingSince = holdsSince(q.Depth > h.leftOver, h.waitingSince, progressed, at)
	h.busySince = holdsSince(q.Active > 0, h.busySince, progressed, at)
	h.last = q
	return h
}

// holdsSince returns since when a condition has held with no progress, or zero if it does not hold.
func holdsSince(holds bool, since time.Time, progressed bool, now time.Time) time.Time {
	switch {
	case !holds:
		return time.Time{}
	case progressed || since.IsZero():
		return now
	default:
		return since
	}
}

// state sums up the history, whose last reading was made at the given time.
func (h queueHistory) state(name string, at time.Time) judge.WorkQueue {
	q := h.last
	state := judge.WorkQueue{
		Name: name, Waiting: int(min(max(q.Depth-h.leftOver, 0), math.MaxInt32)), WaitingSince: h.waitingSince, RunningSince: h.busySince,
		LastAdd: h.lastAdd, AddSeen: h.addSeen, EverServed: q.served() > 0 || q.Running > 0 || q.Active > 0,
	}
	noWorkerIsBusy := q.HasActive && q.Active == 0
	if q.Running > 0 && !h.frozen && !noWorkerIsBusy {
		state.RunningSince = at.Add(-time.Duration(min(q.Running, maxRunning.Seconds()) * float64(time.Second)))
	}
	return state
}
