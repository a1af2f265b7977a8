package judge

import "github.com/stalewatch/stalewatch/internal/view"

// Queue is what a witness that follows changes through the subject's work queues knows of the oldest
// one that waits there.
type Queue struct {
	// Followed is true for every observation of such a witness at the reconciled stage.
	Followed bool
	Failing  bool // its last reconcile failed
	Hanging  bool // its reconcile has not returned
	Starved  bool // no worker has taken it
}

func (c *Case) queueCause() view.Cause {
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
