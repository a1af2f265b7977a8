package writes

import (
	"cmp"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

// shadowLag is how much later than the subject our own watch is assumed to learn of a change. It matters
// only for answers that have no version to compare.
const shadowLag = time.Second

// shortestReconcile is the least time for which the answer to a write counts as known.
const shortestReconcile = time.Second

// sighting is what the answers to the subject's own requests have shown it of one object, or of all in
// a namespace.
type sighting struct {
	// version is the highest shown, and at is when. For one object, uid is that of this version.
	version string
	uid     ledger.UID
	at      time.Time
	// readVersion is the highest that a GET or a list has shown, and madeVersion the last that a write made.
	readVersion, madeVersion string
	// writtenAt is when a write was last answered.
	writtenAt time.Time
	// leaving is an object that the subject deleted, or saw terminating. Its removal tells the subject nothing new.
	leaving ledger.UID
	// absentAt is when an answer last showed deletions without a version, as a 404 does.
	absentAt time.Time
	// filteredList is the version of a list with a selector, which shows some of the deletions up to there.
	filteredList string
	// unreadAt is when an answer last passed that we could not read. It may have shown anything.
	unreadAt time.Time
}

func (s sighting) merge(next sighting) sighting {
	if next.version != "" && !ledger.Reached(s.version, next.version) {
		s.version, s.uid, s.at = next.version, next.uid, next.at
	}
	if next.readVersion != "" && !ledger.Reached(s.readVersion, next.readVersion) {
		s.readVersion = next.readVersion
	}
	s.madeVersion = cmp.Or(next.madeVersion, s.madeVersion)
	s.writtenAt = pace.Later(s.writtenAt, next.writtenAt)
	if next.leaving != 0 {
		s.leaving = next.leaving
	}
	if ledger.Newer(next.filteredList, s.filteredList) || s.filteredList == "" {
		s.filteredList = next.filteredList
	}
	s.absentAt = pace.Later(s.absentAt, next.absentAt)
	s.unreadAt = pace.Later(s.unreadAt, next.unreadAt)
	return s
}

// remembered returns what the subject still knows of an object when it begins a write. The answer to an
// earlier write never enters its cache, so only the reconcile that got the answer knows it. The tap sees no
// reconciles, and takes one to be over a grace period after its last write to the object.
//
// What was read stays known: a list may have filled a cache, and slow work may lie between a GET and its write.
func (s sighting) remembered(began time.Time, cache *caches.CachedObject) sighting {
	sameReconcile := began.Sub(s.writtenAt) <= max(cache.Grace, shortestReconcile)
	// A subject with no cached copy can only be working from an answer.
	hasCachedCopy := cache.Held.Exists()
	if sameReconcile || !hasCachedCopy || s.version == s.readVersion {
		return s
	}
	s.version = s.readVersion
	s.uid = 0
	return s
}

// shows counts how many of the changes, from the oldest on, the sighting may have shown.
func (s sighting) shows(changes []ledger.Lacked) int {
	for i, change := range slices.Backward(changes) {
		seenBy := func(at time.Time) bool { return change.Seen.Before(at.Add(shadowLag)) }
		missed := change.Deletion && (seenBy(s.absentAt) || ledger.Reached(s.filteredList, change.Version))
		if missed || ledger.Reached(s.version, change.Version) || seenBy(s.unreadAt) {
			return i + 1
		}
	}
	return 0
}

// knowledgeOf takes from what a cache lacked all that the subject may have learnt in other ways: from
// answers about the object itself, and from the others, which do not say what UID it had.
func knowledgeOf(began time.Time, cached *ledger.ObjectDiff, object sighting, others ...sighting) knowledge {
	changes := cached.Lacked
	// The cache is asked a moment after the write began, and may already lack the write itself.
	if i := slices.IndexFunc(changes, func(change ledger.Lacked) bool { return !change.Seen.Before(began) }); i >= 0 {
		changes = changes[:i]
	}
	shown := object.shows(changes)
	for _, other := range others {
		shown = max(shown, other.shows(changes))
	}
	k := knowledge{holds: cached.Held.UID, lacked: changes[shown:], current: cached.Current}

	byVersion := sighting{version: object.version}.shows(changes)
	if byVersion > 0 || ledger.Newer(object.version, cached.Held.Version) {
		k.holds = object.uid
	}
	justMissed := object.absentAt.After(object.at) && began.Before(object.absentAt.Add(shadowLag))
	if k.holds == object.leaving || justMissed || slices.ContainsFunc(changes[byVersion:shown], isDeletion) {
		k.holds = 0
	}
	return k
}
