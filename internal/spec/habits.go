package spec

// Habits are the user's word on what the subject's client does, where its traffic cannot tell. An
// empty field leaves the question open.
type Habits struct {
	PlainLists  PlainLists
	BareWatches BareWatches
}

// PlainLists says what the subject does with a list that no watch of the same scope goes on from.
type PlainLists string

// The uses of a plain list.
const (
	PlainListsRead   PlainLists = "read"   // it uses the answer, and keeps nothing
	PlainListsRefill PlainLists = "refill" // the answer goes into its cache
	PlainListsStart  PlainLists = "start"  // it lists only to start an informer, so repeats are failures
)

// BareWatches says what the subject does with its cache when it starts a watch from no version.
type BareWatches string

// What happens to the cache.
const (
	BareWatchesKeep  BareWatches = "keep"  // it removes an object only on a DELETED event
	BareWatchesClear BareWatches = "clear" // it starts from an empty cache each time
)
