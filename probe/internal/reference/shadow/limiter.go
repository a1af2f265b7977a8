package shadow

import (
	"context"
	"sync"
	"time"
)

// After an outage, thousands of shadows send requests at the same moment. These limits spread them out.
const (
	// listsAtOnce also keeps many sidecars that restart together from sending all of their lists at once.
	listsAtOnce = 2
	// watchesAtOnce counts those that are being opened. Each dials by itself if no connection has room for it.
	watchesAtOnce = 32
	readsAtOnce   = 32
	// checkBytes is what each verification under way is allowed of the memory limit. At a second each, that is
	// enough for all the scopes that fit. leastChecks applies to a small limit, and mostChecks to none.
	checkBytes              = 1 << 20
	leastChecks, mostChecks = 64, 512
	// eventBytes caps the buffers of all the watches that are in the middle of a large event.
	eventBytes = 8 << 20
)

// limiter is a semaphore that bounds the requests under way.
type limiter chan struct{}

// acquire waits for a free slot. The slot frees itself after a second, so that a request that hangs blocks no others.
func (l limiter) acquire(ctx context.Context) (release func()) {
	select {
	case l <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	release = sync.OnceFunc(l.release)
	time.AfterFunc(time.Second, release)
	return release
}

func (l limiter) release() { <-l }

// beginCheck reports whether one more verification may run. If so, the caller must call endCheck.
func (p *Pool) beginCheck() bool {
	allowed := int64(mostChecks)
	if limit := p.Memory.Limit(); limit > 0 {
		allowed = min(max(limit/checkBytes, leastChecks), mostChecks)
	}
	if p.checks.Add(1) > allowed {
		p.endCheck()
		return false
	}
	return true
}

func (p *Pool) endCheck() { p.checks.Add(-1) }
