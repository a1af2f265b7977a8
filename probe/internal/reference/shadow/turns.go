package shadow

import (
	"context"
	"sync"
	"time"
)

// What thousands of shadows do at the same moment, as after an outage, they do in turns.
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

// turns lets as many go ahead as it has room for.
type turns chan struct{}

// await waits for a turn. The next gets its own after a second, so that one request that hangs holds up no others.
func (t turns) await(ctx context.Context) (release func()) {
	select {
	case t <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	release = sync.OnceFunc(t.release)
	time.AfterFunc(time.Second, release)
	return release
}

func (t turns) release() { <-t }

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
