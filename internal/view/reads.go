package view

// The findings that are made from Reads.
const (
	FindingCacheReads     FindingKind = "cache_reads_total"
	FindingScannedObjects FindingKind = "cache_scanned_objects_total"
	FindingStaleReads     FindingKind = "stale_reads_total"
	FindingReadInformers  FindingKind = "read_started_informers"
)

// Reads is what the subject has read from its caches of one resource since stalewatch started.
type Reads struct {
	// Lists walk a namespace or the whole cache, and Lookups one entry of an index. Scanned sums the
	// objects that both walked.
	Gets, Lists, Lookups, Scanned uint64
	// Stale counts the reads that returned, or failed to find, a divergent object.
	Stale uint64
	// StaleAtLeast is true if a store has had more divergent objects than reads were checked against.
	StaleAtLeast bool
	// ObjectsRead is how many of the objects now held a read has returned or walked.
	ObjectsRead int
	// Scanners are the calls that walk the most objects a second, most first.
	Scanners []Scanner
	// StartedByRead are the informers that exist only because something was read through the cache.
	StartedByRead []ReadInformer
}

// Caller is a place in the subject's code.
type Caller struct {
	Function string `json:"function"`
	Source   string `json:"source,omitempty"` // "file.go:12"
}

// String gives the function, and its place in brackets.
func (c Caller) String() string {
	if c.Source == "" {
		return c.Function
	}
	return c.Function + " (" + c.Source + ")"
}

// NamespaceIndex is the Scanner.Index of a list of one namespace.
const NamespaceIndex = "namespace"

// Scanner is one call that walks objects. Its figures are estimates from sampled stacks.
type Scanner struct {
	Caller
	// Index is empty for a list of the whole cache.
	Index     string  `json:"index,omitempty"`
	Scanned   uint64  `json:"scannedObjects"`
	PerSecond float64 `json:"objectsPerSecond"` // over the last minutes
}

// ReadInformer is an informer that a Get or List started, and that has no event handler.
type ReadInformer struct {
	Caller
	Objects     int   `json:"objects"`
	Bytes       int64 `json:"bytes"`
	ObjectsRead int   `json:"objectsRead"`
}
