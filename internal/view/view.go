// Package view is the vocabulary that probe speaks and exporter renders: the one result type that
// all witnesses share, and the snapshot that holds every result of one moment.
package view

import (
	"cmp"
	"slices"
	"time"
)

// Stage is how far a change has travelled towards taking effect.
type Stage string

// The stages, in the order in which a change passes them.
const (
	StageNone       Stage = "none"   // no witness covers the resource
	StageShadow     Stage = "shadow" // our own reference; only the canary is timed to it
	StageDelivered  Stage = "delivered"
	StageCached     Stage = "cached"
	StageHandled    Stage = "handled"
	StageReconciled Stage = "reconciled"
)

// IsCache reports whether the stage describes one process's cache, rather than the workload.
func (s Stage) IsCache() bool {
	return s == StageDelivered || s == StageCached || s == StageHandled
}

// Witness is a source of evidence on what the subject knows.
type Witness string

// The witnesses.
const (
	WitnessNone    Witness = "none"
	WitnessStatus  Witness = "status"
	WitnessMetrics Witness = "metrics"
	WitnessTap     Witness = "tap"
	WitnessHook    Witness = "hook"
)

// Verdict is the judge's answer for one view.
type Verdict string

// The verdicts.
const (
	Fresh   Verdict = "fresh"
	Stale   Verdict = "stale"
	Unknown Verdict = "unknown"
	Standby Verdict = "standby"
)

// Verdicts lists every verdict, worst first.
func Verdicts() []Verdict { return []Verdict{Stale, Unknown, Standby, Fresh} }

// SortedResources returns the keys of a map in order. Each round of judging calls it often, mostly with few or none.
func SortedResources[V any](byResource map[Resource]V) []Resource {
	resources := make([]Resource, 0, len(byResource))
	for resource := range byResource {
		resources = append(resources, resource)
	}
	slices.SortFunc(resources, CompareResources)
	return resources
}

// TimeSpent is a duration for each verdict.
type TimeSpent struct{ Stale, Unknown, Standby, Fresh time.Duration }

// In returns the duration of a verdict, to read or to add to.
func (t *TimeSpent) In(verdict Verdict) *time.Duration {
	switch verdict {
	case Stale:
		return &t.Stale
	case Standby:
		return &t.Standby
	case Fresh:
		return &t.Fresh
	default:
		return &t.Unknown
	}
}

// Resource names a kind of object whatever its version. Name is plural and lower case; the core
// group is "".
type Resource struct {
	Group string
	Name  string
}

// String spells the resource as kubectl does.
func (r Resource) String() string {
	if r.Group == "" {
		return r.Name
	}
	return r.Name + "." + r.Group
}

// IsRoutine is true of Leases and Events, which controllers write whatever their caches hold.
func (r Resource) IsRoutine() bool {
	return r == Resource{Name: "events"} || r == Resource{Group: "events.k8s.io", Name: "events"} ||
		r == Resource{Group: "coordination.k8s.io", Name: "leases"}
}

// ID names a view: one subject's knowledge of one resource, at one stage, by one witness.
type ID struct {
	Subject  string
	Resource Resource
	Stage    Stage
	Witness  Witness
}

// Reason is the way in which an object diverges.
type Reason string

// The reasons for divergence.
const (
	Missing  Reason = "missing"  // in the cluster, not held
	Outdated Reason = "outdated" // held at another version
	Ghost    Reason = "ghost"    // gone, still held
	Replaced Reason = "replaced" // same name, other UID
	// Behind is for a cache whose list went unseen: it lacks a change, and may or may not hold the object.
	Behind Reason = "behind"
	// These two are for the reconciled stage.
	Unfinished  Reason = "unfinished"  // work on it was begun, and has not ended
	Terminating Reason = "terminating" // deleted, and held by the subject's finalizer
)

// Reasons lists the reasons that are counted always, be it as 0.
func Reasons() []Reason { return []Reason{Missing, Outdated, Ghost, Replaced} }

// AllReasons adds those that are counted only where they occur.
func AllReasons() []Reason { return append(Reasons(), Behind, Unfinished, Terminating) }

// MaxObjects caps Result.Objects.
const MaxObjects = 20

// Object is one divergent object. Its key comes from the cluster and may be sensitive.
type Object struct {
	Key    string // "namespace/name", or "name" for a cluster-scoped object
	Reason Reason
	// Reference and Held are resource versions, or generations at the reconciled stage. Each is
	// empty where that side has no such object.
	Reference, Held string
	Age             time.Duration
	// AgeAtLeast is true if the object was found to differ, and may have done so for longer.
	AgeAtLeast bool
}

// Cost is what a cache holds. Bytes is an estimate.
type Cost struct {
	Objects int
	Bytes   int64
}

// Result is the judged state of one view. Several caches of one resource are merged into one
// Result, with the worst age and distinct objects.
type Result struct {
	ID
	Verdict Verdict
	// Cause says why the verdict is stale or unknown, and is empty otherwise.
	Cause Cause
	// Detail adds specifics to Cause. It may quote the API server, and never names an object.
	Detail string
	// Since is when the verdict last changed.
	Since time.Time
	// AsOf is when the evidence was taken.
	AsOf time.Time
	// Limit is the staleness limit in force.
	Limit time.Duration
	// Scopes describes the scopes merged into this result. Selectors can hold object names.
	Scopes []string

	// Staleness is the age of the oldest change that has not reached the stage. It and the fields
	// down to Exempt are measurements: they mean something only if Measured.
	Staleness time.Duration
	// StalenessAtLeast is true if that change may be older.
	StalenessAtLeast bool
	// Divergent counts the objects that have differed for the grace period. It is nil for a witness
	// that sees no single objects, and has all four reasons otherwise.
	Divergent map[Reason]int
	// Objects are the oldest divergent objects, oldest first.
	// With a cause that names a habit, they are the objects at risk.
	Objects []Object
	// DeletionStaleness is Staleness counting only deletions.
	DeletionStaleness time.Duration
	// Exempt counts suspended and terminating objects, which the reconciled stage does not judge.
	Exempt int

	// Cost is nil unless the witness sees the cache's contents.
	Cost *Cost
	// BlastRadius is nil unless the verdict is stale and the tap sees the subject's writes.
	BlastRadius *BlastRadius
	// Episodes counts the times that the view turned stale.
	Episodes uint64
	// Spent is the time spent in each verdict since the view appeared.
	Spent TimeSpent
}

// Measured reports whether the measurements are known. When they are not, show them as absent,
// never as zero.
func (r *Result) Measured() bool { return r.Verdict == Fresh || r.Verdict == Stale }

// CompareResources orders resources by group, and then by name.
func CompareResources(a, b Resource) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name))
}
