package judge

import (
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

func TestQueueIsNotBlamedForAnEarlierStage(t *testing.T) {
	now := time.Now()
	behind := func(stage view.Stage, age time.Duration) Observation {
		return Observation{ID: view.ID{Stage: stage, Witness: view.WitnessHook}, Evidence: ledger.Evidence{AsOf: now, Oldest: now.Add(-age)}}
	}
	for want, tc := range map[view.Cause]struct {
		queue           Queue
		cached, handled time.Duration
	}{
		view.CauseReconcileFailing: {queue: Queue{Failing: true}},
		view.CauseReconcileHanging: {queue: Queue{Hanging: true}, cached: time.Minute, handled: time.Minute},
		view.CauseQueueStarved:     {queue: Queue{Starved: true}},
		view.CauseCacheBehind:      {queue: Queue{Failing: true}, cached: time.Hour, handled: time.Hour},
	} {
		c := &Case{
			Observation: behind(view.StageReconciled, time.Hour),
			Others:      []Observation{behind(view.StageHandled, tc.handled), behind(view.StageCached, tc.cached)},
		}
		c.Facts.Queue = tc.queue
		c.Facts.Queue.Followed = true
		if got := Explain(c).Stale; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
