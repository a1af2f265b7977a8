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
	// checksAtOnce is enough to verify 5,000 busy scopes within the default limit, at a second each.
	checksAtOnce = 256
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

// try takes a turn if one is free. The caller then has to release it.
func (t turns) try() bool {
	select {
	case t <- struct{}{}:
		return true
	default:
		return false
	}
}

func (t turns) release() { <-t }
