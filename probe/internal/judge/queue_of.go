package judge

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// QueueOf returns the queue that is named after a resource, if this replica serves one. all may be nil.
func (all *WorkQueues) QueueOf(resource view.Resource) (WorkQueue, bool) {
	if all == nil {
		return WorkQueue{}, false
	}
	for _, q := range all.Queues {
		if q.EverServed && q.isFor(resource) {
			return q, true
		}
	}
	return WorkQueue{}, false
}

// IsQueueFor reports whether a work queue of this name is named after a resource.
func IsQueueFor(name string, resource view.Resource) bool {
	return WorkQueue{Name: name}.isFor(resource)
}

// HadAddSince reports whether something may have been enqueued for a change that the reference saw at that time.
func (q WorkQueue) HadAddSince(seen time.Time) bool {
	return !q.LastAdd.Before(seen.Add(-enqueueHeadStart))
}
