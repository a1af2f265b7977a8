package view

import "time"

// WorkQueues stands in for a resource in the view of the subject's work queues, whose metrics do not
// say which resource an item is of. That view has no reference.
var WorkQueues = Resource{Name: "work-queues"}

// SignSource is where a sign of life comes from.
type SignSource string

// The sources of signs of life.
const (
	SignLease    SignSource = "lease"    // its Lease was renewed
	SignMetrics  SignSource = "metrics"  // its metrics page answered
	SignWorkload SignSource = "workload" // a pod became ready, or went on passing its probes
	SignWrite    SignSource = "write"    // it wrote a status
	SignTap      SignSource = "tap"      // a write of its own passed the tap, and was accepted
)

// SignOfLife is a moment at which the subject provably did something. The zero value is none.
type SignOfLife struct {
	Source SignSource
	Time   time.Time
}

// Workload is the state of what runs the subject's pods.
type Workload struct {
	Kind string
	// Key is "namespace/name".
	Key           string
	Wanted, Ready int
	// Undecided is true while no replica is ready, and that has not yet lasted for the limit.
	Undecided bool
}
