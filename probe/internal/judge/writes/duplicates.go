package writes

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

const (
	// reconcilePause is the shortest pause between two creates that ends a reconcile. A write to the
	// owner's status does too.
	reconcilePause = 100 * time.Millisecond
	// batchPause is how long a subject must leave a batch alone for its creates, or its deletes, to be over.
	batchPause = 2 * time.Second
	// surplusWithin is the longest that a subject may take to delete the children that it sees to be too many.
	surplusWithin = 10 * time.Second
	// reactionTime is how long a subject may take to act on what its cache shows.
	reactionTime = time.Second
	// batchLife is how long a batch waits for a watch that is held up.
	batchLife = 10 * time.Minute
	// leastSuspects is how many reconciles must have made equal children before they are suspect, though none is deleted.
	leastSuspects = 3
	// maxChildren caps the children in all batches.
	maxChildren = 2048
)

// duplicates finds children that the subject made twice, because its cache lacked those that it had just made.
//
// A healthy controller also makes children in bursts, and deletes some later. So all of this must hold: a later
// reconcile sent the very same create while the cache lacked the earlier child; the subject deleted children as
// soon as it saw them, and kept just as many as its first reconcile had made; and neither those children nor
// their owner had changed. What falls a little short of that is only suspected.
type duplicates struct {
	caches Caches
	// lacks reports whether nothing had told the subject of an object at a time, and for how long.
	lacks func(id objectID, at time.Time) (time.Duration, bool)
	// resourcesIn lists the resources of an API group that the subject has asked for.
	resourcesIn func(group string) []view.Resource

	batches  map[uint64]*batch // by family
	children map[objectID]*child
	owners   *ownerChanges
	// now is the time of the last call of settle, and dates events.
	now time.Time
	// events counts those that were sent to the subject while there were batches.
	events  uint64
	skipped uint64
}

// batch is the children of one family that were made close together.
type batch struct {
	owner   wire.Owner
	history *ownerHistory
	// changesBefore is the history's count at the first create.
	changesBefore int
	// ownerID and ownerVersion are the owner in the cache. They are looked up at the first repeat.
	ownerID      objectID
	ownerVersion string

	children []*child
	// lastCreate is when a create was last answered, and lastActivity when one was answered or reached the cache.
	lastCreate, lastActivity time.Time
	// repeating is true while the creates are of a reconcile that lacked the child before them. repeats
	// counts such creates, and behind is the longest that a child had been lacked.
	repeating bool
	repeats   int
	behind    time.Duration
	// longestGap is the longest time between two creates. arrivals has the times at which the cache got the children.
	longestGap time.Duration
	arrivals   []time.Time
	// eventsBefore is the count of events at the last create. unprompted is true if a repeat followed no event.
	eventsBefore uint64
	unprompted   bool
	// differs is true if a repeat was unlike every earlier create.
	differs bool
	// ownerChanged is true if the owner had changed by some repeat.
	ownerChanged bool

	deleted                 int
	firstDelete, lastDelete time.Time
	// waitBeforeDeletes is the time from lastActivity to the first delete.
	waitBeforeDeletes time.Duration
	// deletedBeforeSeeingAll is true if the cache still lacked the last child at the first delete.
	deletedBeforeSeeingAll bool
	// surplus are the deleted children that count as duplicates, if the number of the others fits.
	surplus []*child
}

type child struct {
	id               objectID
	version          string
	body             uint64
	began            time.Time
	batch            *batch
	arrived, deleted bool
	// These say what lay between the create before and this one.
	afterPause, afterStatus bool
}

// creation is an accepted create of a child with a generated name.
type creation struct {
	id      objectID
	version string
	owner   wire.Owner
	// family is a hash of the resource, the owner and the prefix of the name, and body one of the request.
	family, body    uint64
	began, answered time.Time
}

func newDuplicates(caches Caches, lacks func(objectID, time.Time) (time.Duration, bool), resourcesIn func(string) []view.Resource) *duplicates {
	return &duplicates{
		caches: caches, lacks: lacks, resourcesIn: resourcesIn,
		batches: map[uint64]*batch{}, children: map[objectID]*child{}, owners: newOwnerChanges(),
	}
}

func (d *duplicates) created(c creation) {
	made := &child{id: c.id, version: c.version, body: c.body, began: c.began}
	b := d.batches[c.family]
	if b != nil {
		made.afterPause = c.began.Sub(b.lastCreate) >= reconcilePause
		made.afterStatus = b.followsStatus(c)
	}
	if made.afterPause || made.afterStatus {
		gap := c.began.Sub(b.lastCreate)
		behind, lacked := d.lacks(b.children[len(b.children)-1].id, c.began)
		if oldest := slices.IndexFunc(b.children, func(c *child) bool { return !c.arrived }); oldest >= 0 {
			// The last child may be so new that the reference lacks it too.
			oldestBehind, oldestLacked := d.lacks(b.children[oldest].id, c.began)
			behind = max(behind, oldestBehind)
			lacked = lacked || oldestLacked
		}
		b.repeating = lacked && d.findOwner(b, c.id)
		b.ownerChanged = b.ownerChanged || b.repeating && !d.ownerIsUnchanged(b)
		b.behind = max(b.behind, behind)
		b.longestGap = max(b.longestGap, gap)
		b.unprompted = b.unprompted || d.events == b.eventsBefore
		awaitsVerdict := len(b.surplus) > 0 && c.began.Sub(b.lastDelete) <= surplusWithin
		if !lacked && !awaitsVerdict && gap >= batchPause {
			d.forget(c.family)
			b = nil
		}
	}
	if len(d.children) >= maxChildren {
		d.skipped++
		if b != nil {
			d.forget(c.family) // we could no longer tell where its reconciles end
		}
		return
	}
	if b == nil {
		history := d.owners.follow(c.owner)
		b = &batch{owner: c.owner, history: history, changesBefore: history.changes}
		d.batches[c.family] = b
	}
	made.batch = b
	b.eventsBefore = d.events
	if b.repeating && !b.differs {
		b.differs = !slices.ContainsFunc(b.children, func(earlier *child) bool { return earlier.body == c.body })
	}
	d.children[c.id] = made
	b.children = append(b.children, made)
	b.lastCreate = pace.Later(b.lastCreate, c.answered)
	b.lastActivity = pace.Later(b.lastActivity, c.answered)
	if b.repeating {
		b.repeats++
	}
}

// ownerKeys are the keys that a child's owner can have: in the child's namespace, or in none.
func (b *batch) ownerKeys(child objectID) []string {
	namespace, _ := kube.SplitKey(child.key)
	return []string{kube.Key(namespace, b.owner.Name), b.owner.Name}
}

// followsStatus reports whether the subject wrote the owner's status between the last create and this one.
func (b *batch) followsStatus(c creation) bool {
	statusBetween := b.history.statusAt.After(b.lastCreate) && !b.history.statusAt.After(c.began)
	return statusBetween && slices.Contains(b.ownerKeys(c.id), b.history.statusKey)
}

// findOwner reports whether the subject has the owner in a cache. If not, its changes cannot be seen.
func (d *duplicates) findOwner(b *batch, child objectID) bool {
	if b.ownerVersion != "" {
		return true
	}
	uid := ledger.Fingerprint(b.owner.UID)
	for _, resource := range d.resourcesIn(b.owner.Group) {
		for _, key := range b.ownerKeys(child) {
			if held := d.caches.CachedObject(resource, key).Held; held.UID == uid {
				b.ownerID = objectID{resource, key}
				b.ownerVersion = held.Version
				return true
			}
		}
	}
	return false
}

// deleted takes an accepted delete, and the version that the cache held of its object.
func (d *duplicates) deleted(id objectID, heldVersion string, began time.Time) {
	c := d.children[id]
	if c == nil || c.deleted {
		return
	}
	b := c.batch
	c.deleted = true
	b.deleted++
	prompt := began.Sub(pace.Later(b.lastActivity, b.lastDelete)) <= surplusWithin
	if b.deleted == 1 {
		b.firstDelete = began
		b.waitBeforeDeletes = began.Sub(b.lastActivity)
		_, b.deletedBeforeSeeingAll = d.lacks(b.children[len(b.children)-1].id, began)
	}
	b.lastDelete = began
	if !prompt {
		b.repeats = 0 // it saw the children and let them be, so they were wanted
		b.surplus = nil
	}
	// A child that has changed may have finished or failed, which is a reason of its own to delete it.
	unchanged := heldVersion == c.version
	if len(b.surplus) < b.repeats && unchanged && d.ownerIsUnchanged(b) {
		b.surplus = append(b.surplus, c)
	}
}

func (d *duplicates) ownerIsUnchanged(b *batch) bool {
	cached := d.caches.CachedObject(b.ownerID.resource, b.ownerID.key)
	if b.history.changes != b.changesBefore || !cached.Held.Exists() {
		return false
	}
	// A relist brings a change without an event.
	if cached.Held.Version != b.ownerVersion && !d.owners.isHarmless(b.ownerID, cached.Held.Version) {
		return false
	}
	// The subject may have read, or made, a change that its cache lacks.
	return !slices.ContainsFunc(cached.Lacked, func(change ledger.Lacked) bool {
		return !d.owners.isHarmless(b.ownerID, change.Version)
	})
}

// arrived takes an event that was sent to the subject.
func (d *duplicates) arrived(id objectID, version string) {
	if len(d.batches) == 0 {
		return
	}
	d.events++
	d.owners.arrived(id, version)
	if c := d.children[id]; c != nil && c.version == version && !c.arrived {
		c.arrived = true
		c.batch.lastActivity = pace.Later(c.batch.lastActivity, d.now)
		c.batch.arrivals = append(c.batch.arrivals, d.now)
	}
}

// settle returns the proven and the suspected duplicates of the batches that are over, and forgets old batches.
func (d *duplicates) settle(now time.Time) (found, suspects []verdict) {
	d.now = now
	for family, b := range d.batches {
		if len(b.surplus) > 0 && now.Sub(b.lastDelete) >= batchPause && b.countedInCache() {
			if b.hasInnocentReading() {
				suspects = append(suspects, b.verdicts(b.surplus, "", "made and soon deleted again for ")...)
			} else {
				found = append(found, b.asDuplicates()...)
			}
			d.forget(family)
			continue
		}
		allArrived := len(b.arrivals) == len(b.children)
		if allArrived && now.Sub(pace.Later(b.lastActivity, b.lastDelete)) > surplusWithin {
			// It is too late for further deletes to count, and the next creates must not be taken for part of this batch.
			suspects = append(suspects, b.asSuspects()...)
			d.forget(family)
			continue
		}
		life := batchLife
		if len(d.children) > maxChildren/2 && b.repeats == 0 {
			life = batchPause
		}
		if now.Sub(b.lastActivity) > life {
			d.forget(family)
		}
	}
	return found, suspects
}

func (d *duplicates) forget(family uint64) {
	b := d.batches[family]
	for _, c := range b.children {
		delete(d.children, c.id)
	}
	d.owners.release(b.owner)
	delete(d.batches, family)
}
