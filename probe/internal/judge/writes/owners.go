package writes

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// ownerChanges follows the owners of children, to tell whether one may have come to want fewer. Any change
// may mean that, except a write of the subject's that left the spec alone.
type ownerChanges struct {
	owners map[ownerName]*ownerHistory
	// harmless has a hash for each version that such a write made.
	// It is kept for all objects, since a reconcile may write to an owner before it makes the first child.
	harmless recentHashes
}

// ownerName is what both an owner reference and an event tell of an object. Objects that share one also
// share their changes, which can hide a duplicate and cannot invent one.
type ownerName struct{ group, name string }

type ownerHistory struct {
	// batches counts the batches that refer to this history.
	batches int
	// changes counts those that reached the subject and were not harmless. lastChange is the hash of the latest.
	changes    int
	lastChange uint64
	// statusKey and statusAt tell of the subject's latest write to the status.
	statusKey string
	statusAt  time.Time
}

func newOwnerChanges() *ownerChanges {
	return &ownerChanges{owners: map[ownerName]*ownerHistory{}}
}

func ownerNameOf(id objectID) ownerName {
	_, name := kube.SplitKey(id.key)
	return ownerName{id.resource.Group, name}
}

// follow starts to count an owner's changes. Each call needs one of release.
func (o *ownerChanges) follow(owner wire.Owner) *ownerHistory {
	name := ownerName{owner.Group, owner.Name}
	history := o.owners[name]
	if history == nil {
		history = &ownerHistory{}
		o.owners[name] = history
	}
	history.batches++
	history.lastChange = 0 // so that the count never falls below what the caller reads now
	return history
}

func (o *ownerChanges) release(owner wire.Owner) {
	name := ownerName{owner.Group, owner.Name}
	o.owners[name].batches--
	if o.owners[name].batches == 0 {
		delete(o.owners, name)
	}
}

func (o *ownerChanges) isHarmless(id objectID, version string) bool {
	return o.harmless.has(hashVersion(id, version))
}

// addHarmless takes the version that a write made without changing the object's spec.
func (o *ownerChanges) addHarmless(id objectID, version string) {
	hash := hashVersion(id, version)
	o.harmless.add(hash)
	// The write's event can overtake its answer.
	if history := o.owners[ownerNameOf(id)]; history != nil && history.lastChange == hash {
		history.changes--
		history.lastChange = 0
	}
}

func (o *ownerChanges) statusWritten(id objectID, at time.Time) {
	if history := o.owners[ownerNameOf(id)]; history != nil {
		history.statusKey = id.key
		history.statusAt = at
	}
}

// arrived takes an event that was sent to the subject.
func (o *ownerChanges) arrived(id objectID, version string) {
	history := o.owners[ownerNameOf(id)]
	if history == nil || o.isHarmless(id, version) {
		return
	}
	// A second informer may get the same event.
	if hash := hashVersion(id, version); hash != history.lastChange {
		history.changes++
		history.lastChange = hash
	}
}
