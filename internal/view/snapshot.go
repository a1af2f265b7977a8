package view

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/footprint"
)

// Snapshot is everything known at one moment. It is never changed once published, and its size does
// not depend on the number of objects.
type Snapshot struct {
	Taken    time.Time
	Subjects []Subject // by name
	// RoundTime is how long the judge took to make this snapshot.
	RoundTime time.Duration
	// Unreachable is true if our latest request failed to reach the API server.
	Unreachable bool
}

// Subject is what is known about one controller.
type Subject struct {
	Name     string
	Identity Identity
	// Local is true if the subject runs in this pod, so that restarting the pod would cure its cache.
	Local bool
	// Witnesses has one entry for each witness that is turned on.
	Witnesses []WitnessState
	// Leader is nil if neither a Lease nor a leader gauge is known.
	Leader *Leader
	// Workload is nil unless the readiness of the subject's pods is known.
	Workload  *Workload
	LastSign  SignOfLife
	Resources []ResourceState // by group and name
	// ScopesDropped counts the scopes that are not judged because of the cap.
	ScopesDropped int
	// WatchesDefinitions is nil where no witness can tell whether the subject watches CRDs.
	WatchesDefinitions *bool
	// Gaps are what its views do not cover, such as a witness that is down or a leader that is dead.
	Gaps []Gap
	// MayWatch has what the account may watch and no view covers. It is set only where the hook cannot
	// name all that its process watches.
	MayWatch []Resource
	// Problems are faults in the set-up, such as a resource name that cannot be resolved yet.
	Problems []string
	// Hints say what a guess did not find. They are no fault, and cost no verdict.
	Hints []string
	// Findings are those about the subject as a whole, or about resources that need not have a view.
	Findings []Finding
	// Usage is nil unless the tap records which rights the subject uses.
	Usage *footprint.Usage
}

// WitnessState says whether a witness works.
type WitnessState struct {
	Witness Witness
	Up      bool
	Detail  string // why not
	// QueuedBytes is what waits to be analysed. It is nil for a witness without a queue.
	QueuedBytes *int64
}

// Leader is the state of the subject's leader election.
type Leader struct {
	Lease string // "namespace/name"; empty if only the subject's metrics tell
	// Known is false while the Lease cannot be read or has not been watched for long enough. Holder
	// and Live then mean nothing.
	Known  bool
	Holder string
	Live   bool // some replica holds the Lease and renews it
	// Standby is true if another replica leads. It is false where the replica's identity is unknown.
	Standby bool
}

// ResourceState is what is known about one resource of one subject.
type ResourceState struct {
	Resource Resource
	// Results has one entry whose stage and witness are none if no witness covers the resource. It is empty
	// if only our rights point to such a resource, and other resources are judged.
	Results []Result
	Shadow  ShadowState
	// Findings has at most one entry of each kind.
	Findings []Finding
	// Reads is nil unless the hook counts the reads of some cache of this resource.
	Reads *Reads
	// Definition is nil for a resource that no CRD defines.
	Definition *Definition
}

// ShadowState describes the references of a resource, summed over its scopes.
type ShadowState struct {
	Up           bool
	Objects      int
	LastVerified time.Time // of the least recently verified scope; zero if never
	Detail       string    // why it is not up
	Blind        bool      // it is not up because the API server fails, or does not answer
	// Relists counts our own full lists after the first; Repairs, the objects that a direct read
	// showed the shadow to have wrong.
	Relists, Repairs uint64
}
