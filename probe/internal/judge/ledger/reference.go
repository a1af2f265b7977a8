package ledger

import (
	"slices"
	"time"
)

// AgeUnknown is the Slack of a change that may have happened at any earlier time.
const AgeUnknown = 100 * 365 * 24 * time.Hour

// Stamp says when a change happened.
type Stamp struct {
	// Seen is when we learnt of it. Blame is counted from here.
	Seen time.Time
	// Slack is how much earlier it may have happened: 0 for an event on a live watch, more for what a
	// relist or a replay turns up. Freshness is counted from there.
	Slack time.Duration
	// MaybeLateBy is how late the event may have reached us. It limits freshness as Slack does, but the
	// lag is still measured.
	MaybeLateBy time.Duration
}

func (s Stamp) earliestPossible() time.Time { return s.Seen.Add(-max(s.Slack, s.MaybeLateBy)) }

func (s Stamp) earliest() time.Time { return s.Seen.Add(-s.Slack) }

// Change is one step of one object in the reference.
type Change struct {
	Stamp
	Key      string
	From, To State
	// Version is To's, or that of the deletion. For a deletion that was only inferred, it is the
	// lowest that it can have been.
	Version string
}

// Follower is told of everything that happens to a reference.
type Follower interface {
	// Changed is called after the reference has taken the change.
	Changed(Change)
	// Listed is called at the end of each full list, and on joining a reference that has had one.
	// The changes of the first list are not passed on one by one.
	Listed(ref *Reference, at time.Time)
}

// Reference is the true state of one scope.
type Reference struct {
	// Full, if set, is asked now and then while differences pile up. Forget must follow a yes.
	Full func() bool

	objects   *Table
	position  string
	listed    bool
	forgotten bool // since Forget, with no list yet
	followers []Follower
}

// NewReference makes a reference that has had no list yet.
func NewReference() *Reference { return &Reference{objects: NewTable()} }

// Objects returns the table, for reading.
func (r *Reference) Objects() *Table { return r.objects }

// Position is the version up to which every change has been taken.
func (r *Reference) Position() string { return r.position }

// HasListed reports whether a first list is complete.
func (r *Reference) HasListed() bool { return r.listed }

// Follow adds a follower.
func (r *Reference) Follow(f Follower, at time.Time) {
	r.followers = append(r.followers, f)
	if r.listed {
		f.Listed(r, at)
	} else if r.forgotten {
		forget(f)
	}
}

// Unfollow removes a follower.
func (r *Reference) Unfollow(f Follower) {
	r.followers = slices.DeleteFunc(r.followers, func(other Follower) bool { return other == f })
}

// Event takes one event of a watch. For a deletion, to is the zero state.
func (r *Reference) Event(key string, to State, version string, stamp Stamp) {
	r.Advance(version)
	r.set(key, to, version, stamp)
}

// Advance takes a bookmark.
func (r *Reference) Advance(version string) { r.position = advance(r.position, version) }

// Correct takes the result of a direct read that contradicts the watch.
func (r *Reference) Correct(key string, to State, at time.Time) {
	version := to.Version
	if !to.Exists() {
		version = successor(r.objects.Get(key).Version)
	}
	r.set(key, to, version, Stamp{Seen: at, Slack: AgeUnknown})
}

// BeginList starts a full list. A list that is never ended leaves true but partial updates.
func (r *Reference) BeginList() { r.objects.newRound() }

// Item takes one object of a list.
func (r *Reference) Item(key string, to State, stamp Stamp) { r.set(key, to, to.Version, stamp) }

// EndList drops the objects that the list did not have, and moves to its version, backwards if need be.
func (r *Reference) EndList(version string, stamp Stamp) {
	deletedAt := successor(r.position)
	if Newer(deletedAt, version) {
		deletedAt = version // storage went back in time
	}
	for key := range r.objects.unwritten() {
		r.set(key, State{}, deletedAt, stamp)
	}
	r.position = version
	r.listed = true
	r.forgotten = false
	for _, f := range r.followers {
		f.Listed(r, stamp.Seen)
	}
}

func (r *Reference) set(key string, to State, version string, stamp Stamp) {
	if !r.listed || len(r.followers) == 0 {
		r.objects.Put(key, to, 0)
		return
	}
	from := r.objects.Get(key)
	r.objects.Put(key, to, 0)
	if from == to {
		return
	}
	for _, f := range r.followers {
		f.Changed(Change{Stamp: stamp, Key: key, From: from, To: to, Version: version})
	}
}
