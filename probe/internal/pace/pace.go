// Package pace has the small pieces of timing that the probe's loops share.
package pace

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Around picks a duration within a tenth of d, so that many sidecars do not act in step.
func Around(d time.Duration) time.Duration { return wait.Jitter(d*9/10, 2.0/9) }

// UpTo picks a duration from zero to d. Like all jitter here it comes from wait.Jitter, whose source the
// simulator can seed, unlike that of math/rand/v2.
func UpTo(d time.Duration) time.Duration { return wait.Jitter(d, 1) - d }

// NewBackoff gives the waits after failures in a row. They double from a quarter of a second up to
// ceiling, and each is shortened at random by up to half.
func NewBackoff(ceiling time.Duration) wait.Backoff {
	return wait.Backoff{Duration: min(time.Second/4, ceiling) / 2, Factor: 2, Jitter: 1, Steps: math.MaxInt, Cap: ceiling / 2}
}

// Bell wakes a loop early. Rings that come while it is busy count as one.
type Bell chan struct{}

// NewBell makes a bell.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Sleep waits for d or for the bell, which may be nil. It returns false once ctx is done.
func Sleep(ctx context.Context, d time.Duration, bell Bell) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-bell:
	}
	return ctx.Err() == nil
}

// Go starts the loops, and returns a function that ends them and waits for them.
func Go(loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running wait.Group
	for _, loop := range loops {
		running.StartWithContext(ctx, loop)
	}
	return func() {
		cancel()
		running.Wait()
	}
}
