package view

import "time"

// WriteKind says how a write met a change that the subject lacked. A write has the first that fits.
type WriteKind string

// The kinds of write.
const (
	WriteRefused        WriteKind = "refused"         // it carried an old version or UID, and was turned down
	WriteHitReplacement WriteKind = "hit_replacement" // it reached another object than the one held under that name
	WriteRevived        WriteKind = "revived"         // it made again an object whose deletion the subject lacked
	WriteOverwrote      WriteKind = "overwrote"       // it had no precondition, and went over a change that the subject lacked
	WriteWhileStale     WriteKind = "while_stale"     // any other change while a cache was stale
	WriteDuplicated     WriteKind = "duplicated"      // it made a child again that the cache lacked, and the surplus was deleted
)

// WriteKinds lists every kind of write.
func WriteKinds() []WriteKind { return append(RacingKinds(), WriteWhileStale, WriteDuplicated) }

// RacingKinds lists the kinds that a write can have within the grace period.
func RacingKinds() []WriteKind {
	return []WriteKind{WriteRefused, WriteHitReplacement, WriteRevived, WriteOverwrote}
}

// RequestResult is how the API server answered a request.
type RequestResult string

// The results.
const (
	RequestOK       RequestResult = "ok"
	RequestNoop     RequestResult = "noop" // a write that provably changed nothing
	RequestConflict RequestResult = "conflict"
	RequestDenied   RequestResult = "denied"
	RequestFailed   RequestResult = "failed"
)

// SkipReason says why a request was not analysed in full.
type SkipReason string

// The reasons.
const (
	SkipUnreadable SkipReason = "unreadable" // a write or its answer could not be parsed
	SkipOverload   SkipReason = "overload"   // requests came faster than they could be read
	SkipLimit      SkipReason = "limit"      // a table was full
)

// SkipReasons lists every reason.
func SkipReasons() []SkipReason { return []SkipReason{SkipUnreadable, SkipOverload, SkipLimit} }

// BlastRadius is what the subject changed from the onset of an episode, Leases and Events aside.
type BlastRadius struct {
	// Changes are in the order of their first write.
	Changes []Changes
	// Partial is true if there were more changes than could be counted.
	Partial bool
}

// Changes counts the accepted writes with one verb to one resource.
type Changes struct {
	Resource Resource
	Verb     string
	Count    uint64
	// Keys are the first objects, each once. They come from the cluster and may be sensitive.
	Keys []string
	// KeyTimes says when each of Keys was first written, and Bursts when all the writes were.
	KeyTimes []time.Time
	Bursts   []Burst
}

// The findings on what the subject did.
const (
	FindingRequests            FindingKind = "requests_total"
	FindingStaleWrites         FindingKind = "stale_writes_total"
	FindingRacingWrites        FindingKind = "racing_writes_total"
	FindingSuspectedDuplicates FindingKind = "suspected_duplicates_total"
	FindingLooping             FindingKind = "looping_objects"
	FindingSkippedRequests     FindingKind = "skipped_requests_total"
)
