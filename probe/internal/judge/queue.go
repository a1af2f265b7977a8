package judge

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Queue is what a witness that follows changes through the subject's work queues knows of the oldest
// one that waits there.
type Queue struct {
	// Followed is true for every observation of such a witness at the reconciled stage.
	Followed bool
	Failing  bool // its last reconcile failed
	Hanging  bool // its reconcile has not returned
	Starved  bool // no worker has taken it
}

// queueCause blames the earliest stage that has lacked something just as long, and else the queue.
func (c *Case) queueCause() view.Cause {
	for _, stage := range []view.Stage{view.StageCached, view.StageHandled} {
		for _, o := range c.Others {
			if o.Stage == stage && o.Witness == c.Witness && o.Evidence.Age() > c.Evidence.Age()-time.Second {
				return o.cacheCause()
			}
		}
	}
	switch queue := c.Facts.Queue; {
	case queue.Failing:
		return view.CauseReconcileFailing
	case queue.Hanging:
		return view.CauseReconcileHanging
	case queue.Starved:
		return view.CauseQueueStarved
	default:
		return view.CauseLagging
	}
}
