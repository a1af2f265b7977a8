package hook

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	leasesPath      = "/apis/coordination.k8s.io/"
	electionPackage = "k8s.io/client-go/tools/leaderelection"
	// candidateSilence is how long a candidate may go without reading its Lease. The slowest usual
	// settings read it once a minute.
	candidateSilence = 2 * time.Minute
)

// election tells from the requests of client-go's leader election whether this replica stands by. A
// candidate tries to write a Lease as soon as it finds it free, so one that only reads is not the leader.
type election struct {
	mu sync.Mutex
	// reads counts the readings of the Lease since the last attempt to write it.
	reads  int
	readAt time.Duration
}

// isElectionRequest must run on the goroutine that makes the request.
func isElectionRequest(req *http.Request) bool {
	if !strings.Contains(req.URL.Path, leasesPath) {
		return false
	}
	return slices.ContainsFunc(captureStack(0).frames(), func(f frame) bool { return strings.HasPrefix(f.function, electionPackage) })
}

// saw takes a request of the election. resp is nil if it got no answer.
func (e *election) saw(req *http.Request, resp *http.Response, now time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case req.Method != http.MethodGet:
		e.reads = 0
	case resp != nil && resp.StatusCode == http.StatusOK:
		e.reads++
		e.readAt = now
	}
}

func (e *election) standsBy(now time.Duration) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.reads > 1 && now-e.readAt < candidateSilence
}
