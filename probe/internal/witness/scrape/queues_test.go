package scrape

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge"
)

func TestOldAndNewLabelSetsReadAlike(t *testing.T) {
	want := Queue{Depth: 3, Adds: 10, Running: 817.5, Taken: 7, Finished: 6, Counted: true}
	for name, text := range map[string]string{
		"client-go": `workqueue_depth{name="a"} 3
workqueue_adds_total{name="a"} 10
workqueue_longest_running_processor_seconds{name="a"} 817.5
workqueue_queue_duration_seconds_bucket{name="a",le="+Inf"} 7
workqueue_queue_duration_seconds_count{name="a"} 7
workqueue_work_duration_seconds_count{name="a"} 6`,
		"priority queue": `workqueue_depth{controller="a",name="a",priority="-100"} 2
workqueue_depth{controller="a",name="a",priority="0"} 1 1700000000000
workqueue_adds_total{controller="a",name="a",} 1e+01
workqueue_longest_running_processor_seconds{note="} \" name=\"b\"",controller="a"} 817.5
workqueue_queue_duration_seconds_count{controller="a",name="a"} 7` + "\r" + `
workqueue_work_duration_seconds_count{controller="a",name="a"} 6
workqueue_depth{name="a"} NaN
workqueue_depth{name="cut off
workqueue_depth 4`,
	} {
		page, err := parse(strings.NewReader(text))
		if err != nil || len(page.Queues) != 1 || page.Queues["a"] != want || !page.isControllers() {
			t.Errorf("%s: %+v, %v", name, page.Queues, err)
		}
	}
}

// stallAfter plays readings a minute apart, and judges the last with a limit of 150 s.
func stallAfter(readings ...Queue) judge.Workers {
	var history queueHistory
	at := time.Unix(1e9, 0)
	for _, q := range readings {
		at = at.Add(time.Minute)
		history = history.next(q, at)
	}
	all := judge.WorkQueues{AsOf: at, Queues: []judge.WorkQueue{history.state("a", at)}}
	return all.Stall(150*time.Second, judge.QueueRules{Duty: judge.OnDuty}).Workers
}

func TestWhatReadingsOfAQueueMean(t *testing.T) {
	counted := func(depth, finished, running float64) Queue {
		return Queue{Depth: depth, Adds: depth + finished, Finished: finished, Running: running, Counted: true}
	}
	workers := func(active, reconciles float64) Queue {
		return Queue{Active: active, HasActive: true, Reconciles: reconciles, Counted: true}
	}
	calm, hanging, starved := judge.Workers{}, judge.Workers{Hanging: true}, judge.Workers{Starved: true}
	idle, waiting, leftOver := counted(0, 5, 0), counted(2, 5, 0), counted(2, 6, 0)
	for name, c := range map[string]struct {
		readings []Queue
		want     judge.Workers
	}{
		"idle":                       {[]Queue{idle, idle, idle, idle, idle}, calm},
		"long, within the limit":     {[]Queue{counted(0, 5, 20), counted(1, 5, 80), counted(1, 5, 140)}, calm},
		"hung before we came":        {[]Queue{counted(0, 5, 817)}, hanging},
		"hung beside busy workers":   {[]Queue{counted(0, 5, 100), counted(0, 9, 160)}, hanging},
		"hung, with others waiting":  {[]Queue{counted(1, 5, 10), counted(1, 5, 70), counted(1, 5, 130), counted(1, 5, 190)}, hanging},
		"not served":                 {[]Queue{idle, waiting, waiting, waiting, waiting}, starved},
		"workers end with work left": {[]Queue{idle, counted(2, 8, 0), counted(2, 8, 0), counted(2, 8, 0), counted(2, 8, 0)}, starved},
		"deep, and moving":           {[]Queue{counted(90, 1, 1), counted(95, 2, 2), counted(99, 3, 1), counted(99, 4, 2)}, calm},
		"restarted":                  {[]Queue{waiting, waiting, counted(2, 0, 0), counted(2, 0, 0)}, calm},
		"no histograms, moving":      {[]Queue{{Depth: 2, Adds: 3}, {Depth: 3, Adds: 5}, {Depth: 2, Adds: 6}, {Depth: 3, Adds: 8}}, calm},
		"no histograms, not served":  {[]Queue{{Depth: 2, Adds: 3}, {Depth: 3, Adds: 4}, {Depth: 3, Adds: 4}, {Depth: 4, Adds: 5}}, starved},
		"only workers, one stuck":    {[]Queue{workers(1, 4), workers(1, 4), workers(1, 4), workers(1, 4)}, hanging},
		"only workers, always busy":  {[]Queue{workers(1, 4), workers(1, 5), workers(1, 6), workers(1, 7)}, calm},
		"depth of a stopped queue":   {[]Queue{waiting, leftOver, leftOver, leftOver, leftOver}, calm},
		"more than that depth":       {[]Queue{waiting, leftOver, counted(3, 6, 0), counted(3, 6, 0), counted(3, 6, 0), counted(3, 6, 0)}, starved},
		"age of a stopped queue":     {[]Queue{counted(0, 5, 400), counted(0, 6, 400), counted(0, 6, 400)}, calm},
		"that age, with no worker":   {[]Queue{{Running: 400, HasActive: true}}, calm},
		"an age beyond any duration": {[]Queue{counted(0, 5, 1e300)}, hanging},
	} {
		if got := stallAfter(c.readings...); got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

// modelQueue is a queue with one worker, stepped once a second.
type modelQueue struct {
	Queue
	left int // seconds until the reconcile under way returns
}

func (m *modelQueue) step(random *rand.Rand, load float64, longest int, alive bool) {
	if random.Float64() < load {
		m.Depth++
		m.Adds++
	}
	if m.left > 0 {
		m.left--
		m.Running++
		if m.left > 0 {
			return
		}
		m.Running = 0
		m.Finished++
	}
	if alive && m.Depth > 0 {
		m.Depth--
		m.Taken++
		m.left = 1 + random.IntN(longest)
	}
}

func TestAWorkingQueueIsCalmAndADeadOneIsNot(t *testing.T) {
	const limit, interval = 60, 4
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		load := []float64{0, 0.005, 0.1, 1}[random.IntN(4)]
		longest := 1 + random.IntN(limit-1)
		model := modelQueue{Queue: Queue{Counted: true}}
		var history queueHistory
		now := time.Unix(1e9, 0)
		play := func(seconds int, load float64, alive bool) (stall judge.Stall) {
			for second := range seconds {
				now = now.Add(time.Second)
				model.step(random, load, longest, alive)
				if second%interval == 0 {
					history = history.next(model.Queue, now)
					all := judge.WorkQueues{AsOf: now, Queues: []judge.WorkQueue{history.state("a", now)}}
					stall = all.Stall(limit*time.Second, judge.QueueRules{Duty: judge.OnDuty})
				}
				if alive && !stall.Since.IsZero() {
					t.Fatalf("seed %d: a working queue is blamed: %s", seed, stall.Detail)
				}
			}
			return stall
		}
		play(1000, load, true)
		if stall := play(longest+limit+3*interval, 1, false); !stall.Workers.Starved {
			t.Fatalf("seed %d: a dead queue is not blamed: %+v", seed, history)
		}
	}
}

func TestManyQueuesAreReadAndTooManyRefused(t *testing.T) {
	for queues, fits := range map[int]bool{3000: true, maxQueues + 1: false} {
		var text strings.Builder
		for i := range queues {
			for series := range seriesOfQueues {
				fmt.Fprintf(&text, "%s{controller=\"managed/kind-%d.example.com\",name=\"managed/kind-%[2]d.example.com\"} 0\n", series, i)
			}
		}
		page, err := parse(strings.NewReader(text.String()))
		if (err == nil) != fits || fits && len(page.Queues) != queues {
			t.Errorf("of %d queues, %d were read: %v", queues, len(page.Queues), err)
		}
	}
}
