package informer

import "time"

const (
	// Settle is how long a client must keep a watch for it to count as accepted. One that cannot
	// decode a streaming list drops it sooner.
	Settle = 2 * time.Second
	// ShortestPatience is a little more than client-go's first wait between two tries.
	ShortestPatience = 5 * time.Second
	// LongestBackoff is a little more than its longest wait.
	LongestBackoff = 75 * time.Second
	// CloseDelay is how much later than the client's next request the tap may learn that it closed a watch.
	CloseDelay = 500 * time.Millisecond
	// RestartGap separates a restart from a client that has one connection for each request, and
	// drops a watch only to list again.
	RestartGap = time.Second
	// OverlapWindow is how soon after a relist a second one may be the same client's.
	OverlapWindow = 30 * time.Second
	// ShadowLag is how much later than the subject the shadow may hear of a change.
	ShadowLag = time.Second
	// MaxBacklog is how far a parser may trail the traffic before its view is unknown.
	MaxBacklog = 2 * time.Second
	// Retention is how long an informer that is no longer judged is kept in case it resumes.
	Retention = 3 * time.Minute
)
