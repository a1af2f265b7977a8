package judge

import (
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

var queuesRead = time.Unix(1e9, 0)

func minutesBeforeReading(n int) time.Time { return queuesRead.Add(-time.Duration(n) * time.Minute) }

func TestWhoseWaitingQueueIsAFault(t *testing.T) {
	waiting := func(name string, everServed bool) WorkQueue {
		return WorkQueue{Name: name, Waiting: 2, WaitingSince: minutesBeforeReading(10), EverServed: everServed}
	}
	served := WorkQueue{Name: "other", EverServed: true}
	widgets := []view.Resource{{Group: "example.com", Name: "widgets"}}
	for name, c := range map[string]struct {
		queues         []WorkQueue
		rules          QueueRules
		fault, inDoubt bool
	}{
		"its workers have stopped":        {queues: []WorkQueue{waiting("a", true)}, fault: true},
		"a standby":                       {queues: []WorkQueue{waiting("a", true)}, rules: QueueRules{Duty: OffDuty}},
		"it has just taken over":          {queues: []WorkQueue{waiting("a", false)}, rules: QueueRules{Duty: OnDuty, LastStandby: minutesBeforeReading(1)}},
		"a leader that never began":       {queues: []WorkQueue{waiting("a", false)}, rules: QueueRules{Duty: OnDuty}, fault: true},
		"one of several that never began": {queues: []WorkQueue{waiting("a", false)}, rules: QueueRules{Duty: MayStandBy}},
		"it may or may not be alone":      {queues: []WorkQueue{waiting("a", false)}, fault: true, inDoubt: true},
		"a feature that is off":           {queues: []WorkQueue{waiting("a", false), served}, rules: QueueRules{Duty: OnDuty, Resources: widgets}},
		"the queue of a judged kind":      {queues: []WorkQueue{waiting("Widget", false), served}, rules: QueueRules{Duty: OnDuty, Resources: widgets}, fault: true},
		"it stops controllers on purpose": {queues: []WorkQueue{waiting("a", true)}, rules: QueueRules{Duty: OnDuty, StopsQueues: true}},
	} {
		stall := WorkQueues{AsOf: queuesRead, Queues: c.queues}.Stall(5*time.Minute, c.rules)
		if stall.Workers.Starved != c.fault || stall.InDoubt != c.inDoubt {
			t.Errorf("%s: %+v", name, stall)
		}
	}
}

func TestQueuesExplainAnOverdueChange(t *testing.T) {
	quiet := WorkQueue{Name: "policy", LastAdd: minutesBeforeReading(60), EverServed: true}
	with := func(change func(*WorkQueue)) WorkQueue {
		q := quiet
		change(&q)
		return q
	}
	busyOther := WorkQueue{Name: "other", LastAdd: queuesRead, RunningSince: minutesBeforeReading(30), EverServed: true}
	for name, c := range map[string]struct {
		queues []WorkQueue
		duty   Duty
		want   view.Cause
		detail string
	}{
		"deaf":                        {queues: []WorkQueue{quiet}, want: view.CauseWatchSilent, detail: `"policy"`},
		"deaf beside a busy one":      {queues: []WorkQueue{busyOther, quiet}, want: view.CauseWatchSilent},
		"no queue has its name":       {queues: []WorkQueue{busyOther}, want: view.CauseReconcileHanging, detail: `"other"`},
		"hung":                        {queues: []WorkQueue{with(func(q *WorkQueue) { q.RunningSince = minutesBeforeReading(4) })}, want: view.CauseReconcileHanging},
		"starved":                     {queues: []WorkQueue{with(func(q *WorkQueue) { q.Waiting, q.WaitingSince = 1, minutesBeforeReading(4) })}, want: view.CauseQueueStarved},
		"slow":                        {queues: []WorkQueue{with(func(q *WorkQueue) { q.Waiting, q.WaitingSince = 900, queuesRead })}, detail: "too slow"},
		"enqueued, and done":          {queues: []WorkQueue{with(func(q *WorkQueue) { q.LastAdd, q.AddSeen = minutesBeforeReading(5), true })}, detail: "may have seen it"},
		"first read after the change": {queues: []WorkQueue{with(func(q *WorkQueue) { q.LastAdd = minutesBeforeReading(1) })}},
		"a standby's page":            {queues: []WorkQueue{quiet}, duty: OffDuty},
		"perhaps a standby's":         {queues: []WorkQueue{with(func(q *WorkQueue) { q.EverServed = false })}},
		"no queues":                   {duty: OnDuty},
	} {
		all := WorkQueues{AsOf: queuesRead, Queues: c.queues}
		workers, detail := all.Explain(view.Resource{Name: "policies"}, minutesBeforeReading(5), QueueRules{Duty: c.duty})
		if workers.cause() != c.want || !strings.Contains(detail, c.detail) || c.want == "" && c.detail == "" && detail != "" {
			t.Errorf("%s: %q, %s", name, workers.cause(), detail)
		}
	}
}
