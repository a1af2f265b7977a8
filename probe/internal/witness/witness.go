// Package witness says what a source of evidence on the subject must do. Each package below it is one
// such source, or a part that several share.
package witness

import (
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// Witness tells what one subject knows. Its methods are never called at the same time.
type Witness interface {
	// SetPlan gives the scopes and settings that apply from now on. It comes before the first Report.
	SetPlan(Plan)
	// Report must be quick, and must not use the network. earlier has what the witnesses before this
	// one have observed in the same round.
	Report(round judge.Round, earlier Observations) Report
	Close()
}

// Env is what a witness gets to work with.
type Env struct {
	Subject  string
	Client   *kube.Client
	Pool     *shadow.Pool
	Observer view.Observer
	Logger   *slog.Logger
	// Listen replaces net.Listen in the simulator, and is otherwise nil.
	Listen func(network, address string) (net.Listener, error)
	// Replan asks for a new plan.
	Replan pace.Waker
	// Arrived is told of every object that reaches a stage, so that the canary can be timed. An empty
	// key stands for every object up to the version.
	Arrived func(id view.ID, key, version string, at time.Time)
}

// Report is what a witness has to say in one round.
type Report struct {
	// State is nil if the witness has no part in this subject.
	State        *view.WitnessState
	Observations []judge.Observation
	// Findings each name their resource, unless they are about the subject as a whole. They are published
	// as they are, so a witness that goes on counting in one reports a Clone. The list itself is copied.
	Findings []view.Finding
	// Usage is nil unless the witness records which rights the subject uses.
	Usage *footprint.Usage
	// Gaps are caches that the witness knows of and cannot observe. They keep the subject from being fresh.
	Gaps []view.Gap
	// Reads has the resources whose cache reads the witness counts.
	Reads map[view.Resource]*view.Reads
	// MayWatch is what the subject's account may watch, if the witness cannot tell what it does watch.
	MayWatch []view.Resource
	// ScopesDropped counts the scopes that are not judged because of the cap.
	ScopesDropped int
	// Programs are the names under which the API server would record the subject's writes in managedFields.
	Programs []string
	// Started is when the subject's process started, or zero.
	Started time.Time
	// StartedBy is set if the witness knows only that it started between Started and this time.
	StartedBy time.Time
	// HasReconciled is true if some object shows that a controller has worked on it. LastActive is when
	// the subject last did, by the API server's clock, or zero.
	HasReconciled bool
	LastActive    time.Time
	// LongestLimit is the longest that a reconcile of any object may take, where objects have limits of their own.
	LongestLimit time.Duration
	// LastSign is when the witness last saw the subject's process do something.
	LastSign view.SignOfLife
	// Queues is nil unless the witness reads the subject's work-queue metrics.
	Queues *judge.WorkQueues
	// Hints say what a guess did not find.
	Hints []string
}

// Observations are those of one round, by resource.
type Observations map[view.Resource][]judge.Observation

// Add files observations under their resources, and keeps the slice. There can be thousands in each round, so
// it copies only those whose resource it has met before.
func (all Observations) Add(observations ...judge.Observation) {
	for len(observations) > 0 {
		resource := observations[0].Resource
		n := 1
		for n < len(observations) && observations[n].Resource == resource {
			n++
		}
		if all[resource] == nil {
			all[resource] = slices.Clip(observations[:n])
		} else {
			all[resource] = append(all[resource], observations[:n]...)
		}
		observations = observations[n:]
	}
}

// Reconfigurer is a witness that takes new settings of its own while it runs.
type Reconfigurer interface {
	Reconfigure(spec.Subject) error
}

// Holder is a witness that can tell whether the subject has received one object.
type Holder interface {
	// Holds reports whether the subject has the object at a version or later. With no version it asks
	// for the object's current state.
	Holds(resource view.Resource, key, version string) bool
}

// WriteSource is a witness that sees the subject's writes.
type WriteSource interface {
	// AddWrites takes a round's verdicts, and gives each stale result its blast radius.
	AddWrites(now time.Time, resources []view.ResourceState)
}

// Discoverer is a witness that names the subject's resources, but not their scopes.
type Discoverer interface {
	// Discover gives the API version of each resource. known is false until the witness has looked.
	Discover() (versions map[view.Resource]string, known bool)
}

// LeaderSource is a witness that has the replica's own word on whether it leads.
type LeaderSource interface {
	// Leading answers from a reading no older than since.
	Leading(since time.Time) (leading, known bool)
}
