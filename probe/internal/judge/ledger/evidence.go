package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// maxPerReason caps each list in Evidence.OldestByReason.
const maxPerReason = view.MaxObjects / 2

// Query asks a ledger for its evidence.
type Query struct {
	Now   time.Time
	Grace time.Duration
	// Keys asks for Evidence.Keys, so that several caches can be merged into distinct objects.
	Keys      bool
	Reference Trust
	// DoubtAll puts every pending change at risk, and blames none.
	DoubtAll bool
	// WasStale says that the cache's last verdict was stale.
	WasStale bool
}

// Trust is the state of the reference.
type Trust struct {
	// Fault, if set, says why the reference cannot be relied on, however recently it was verified.
	Fault  view.Cause
	Detail string
	// Verified is the last moment at which the reference is proven to have been complete, and Head
	// the version that storage had then.
	Verified time.Time
	Head     string
	// Limit is how long a verification lasts: the staleness limit, whatever the stage.
	Limit time.Duration
	// Recovered is the end of the last outage.
	Recovered time.Time
}

// Evidence is how one cache differs from the reference. It has this shape for every ledger.
type Evidence struct {
	AsOf time.Time

	Unread         bool // the ledger has had no reading of the cache, or no reference
	Opaque         bool // versions cannot be ordered, and this ledger needs them to be
	Starting       bool // the reference has not listed
	Unlisted       bool // the subject has not listed
	NoVersion      bool // the subject's store reports no version
	Resumed        bool // the subject's list went unseen
	MayHaveSkipped bool // the subject has moved on from a version that a restore undid
	// These describe the oldest pending change.
	Regressed  bool // it is pending because the subject went back in time, or is beyond storage
	Overtaken  bool // later changes have arrived
	Receiving  bool // other changes are still arriving
	NotSent    bool // it is a deletion from before a watch that sends none
	NotRead    bool // it was sent, and the subject has not read it
	MayBeOlder bool // it was found, and not seen to happen

	// Oldest is when the oldest pending change was seen, and Earliest the earliest that any pending
	// change may have happened. OldestDeletion counts only deletions. Each is zero if there is none.
	Oldest, Earliest, OldestDeletion time.Time
	// Listed is when the subject last listed, if that can be seen, and LastReceived when it last received anything.
	Listed, LastReceived time.Time
	// AheadSince is since when the witness has been ahead of the reference.
	AheadSince time.Time
	// LongestAhead is the object, of those on which it is ahead, that has differed for longest, since LongestAheadSince.
	// That is before AheadSince if the cache lacked a change to the object, and then dropped it.
	LongestAhead      Suspect
	LongestAheadSince time.Time
	// AtRisk are the objects that the subject may or may not have wrong, since AtRiskSince at the earliest.
	AtRisk      []view.Object
	AtRiskSince time.Time
	// Proven is true if the staleness needs no direct read to confirm it.
	Proven bool

	Divergent map[view.Reason]int
	Keys      map[string]view.Reason
	Objects   []view.Object // oldest first
	Suspects  []Suspect     // one for each of Objects
	// OldestByReason has a few objects of each reason, which Objects may lack.
	OldestByReason map[view.Reason][]view.Object
	Exempt         int
	Cost           *view.Cost
}

// Suspect is an object for a direct read to check.
type Suspect struct {
	Key  string
	Held State
}

// Age is the age of the oldest pending change, as of the evidence.
func (e *Evidence) Age() time.Duration { return e.Since(e.Oldest) }

// Since is the age of a moment as of the evidence, and 0 for the zero time.
func (e *Evidence) Since(moment time.Time) time.Duration {
	if moment.IsZero() {
		return 0
	}
	return max(e.AsOf.Sub(moment), 0)
}

// collector builds Evidence.
type collector struct {
	Evidence
	query Query
}

func newCollector(q Query) *collector {
	t := &collector{query: q, Evidence: Evidence{AsOf: q.Now, Divergent: map[view.Reason]int{}}}
	if q.Keys {
		t.Keys = map[string]view.Reason{}
	}
	return t
}

// mayBePending counts a change that may be pending. It limits freshness, and is not blamed.
func (e *Evidence) mayBePending(s Stamp) {
	if e.Earliest.IsZero() || s.earliestPossible().Before(e.Earliest) {
		e.Earliest = s.earliestPossible()
	}
}

// pending counts a pending change, and reports whether none so far is older. The caller then adds to the
// flags that describe the oldest change. Changes that were seen together share those flags, so that
// their order does not matter.
func (e *Evidence) pending(s Stamp) (oldest bool) {
	e.mayBePending(s)
	if e.Oldest.IsZero() || s.Seen.Before(e.Oldest) {
		e.Oldest = s.Seen
		e.MayBeOlder = false
		e.Overtaken = false
		e.NotSent = false
		e.NotRead = false
	}
	if !s.Seen.Equal(e.Oldest) {
		return false
	}
	e.MayBeOlder = e.MayBeOlder || s.Slack > 0
	return true
}

func (e *Evidence) deletions(q queue) {
	if i := slices.IndexFunc(q, func(s step) bool { return s.deletion }); i >= 0 {
		if e.OldestDeletion.IsZero() || q[i].Seen.Before(e.OldestDeletion) {
			e.OldestDeletion = q[i].Seen
		}
	}
}

// beyondStorage counts a position that storage has not reached, if since is set. Such a watch
// silently skips changes, and the consistent read that showed it is its own proof.
func (e *Evidence) beyondStorage(since time.Time) {
	if !since.IsZero() {
		e.Proven = e.pending(Stamp{Seen: since, Slack: AgeUnknown})
		e.Regressed = true
	}
}

// add counts an object that differs, and reports whether it is the oldest so far.
func (t *collector) add(key string, want, held State, s Stamp) (oldest bool) {
	return t.addAs(reasonOf(want, held), key, want, held, s)
}

func (t *collector) object(reason view.Reason, key string, want, held State, s Stamp) view.Object {
	return view.Object{Key: key, Reason: reason, Reference: want.Version, Held: held.Version, Age: t.Since(s.Seen), AgeAtLeast: s.Slack > 0}
}

func (t *collector) addAs(reason view.Reason, key string, want, held State, s Stamp) (oldest bool) {
	oldest = t.pending(s)
	if t.Since(s.Seen) < t.query.Grace {
		return oldest
	}
	object := t.object(reason, key, want, held, s)
	t.Divergent[object.Reason]++
	if t.Keys != nil {
		t.Keys[key] = object.Reason
	}
	t.keepByReason(object)
	if at, _ := slices.BinarySearchFunc(t.Objects, object, OldestFirst); at < view.MaxObjects {
		keep := min(len(t.Objects)+1, view.MaxObjects)
		t.Objects = slices.Insert(t.Objects, at, object)[:keep]
		t.Suspects = slices.Insert(t.Suspects, at, Suspect{Key: key, Held: held})[:keep]
	}
	return oldest
}

func (t *collector) keepByReason(object view.Object) {
	oldest := t.OldestByReason[object.Reason]
	at, _ := slices.BinarySearchFunc(oldest, object, OldestFirst)
	if at == maxPerReason {
		return
	}
	if t.OldestByReason == nil {
		t.OldestByReason = map[view.Reason][]view.Object{}
	}
	t.OldestByReason[object.Reason] = slices.Insert(oldest, at, object)[:min(len(oldest)+1, maxPerReason)]
}

// OldestFirst orders divergent objects.
func OldestFirst(a, b view.Object) int {
	if a.Age != b.Age {
		return cmp.Compare(b.Age, a.Age)
	}
	return cmp.Compare(a.Key, b.Key)
}

func reasonOf(want, held State) view.Reason {
	switch {
	case !held.Exists():
		return view.Missing
	case !want.Exists():
		return view.Ghost
	case held.UID != want.UID:
		return view.Replaced
	default:
		return view.Outdated
	}
}

// horizon notices a subject whose position lies beyond storage's, as after an etcd restore. A
// position can only be set against a consistent read that began after it was noted.
type horizon struct {
	version string
	noted   time.Time
	since   time.Time
}

// check returns since when the position has been beyond storage. If sticky, storage catching up
// does not end that.
func (h *horizon) check(position string, q Query, sticky bool) time.Time {
	if h.version != "" && h.noted.IsZero() {
		h.noted = q.Now // a round's time is taken before its positions, so it is the next round that dates one
	}
	if h.version != "" && !q.Reference.Verified.After(h.noted) {
		return h.since
	}
	beyond := Newer(h.version, q.Reference.Head)
	if beyond && h.since.IsZero() {
		h.since = q.Now
	} else if !beyond && !sticky {
		h.since = time.Time{}
	}
	h.version = position
	h.noted = time.Time{}
	return h.since
}
