// Package pace has the small pieces of timing that the probe's loops share.
package pace

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Between picks a duration at random, so that many sidecars do not act in step.
func Between(low, high time.Duration) time.Duration {
	if high <= low {
		return low
	}
	return low + rand.N(high-low)
}

// Around picks a duration within a tenth of d.
func Around(d time.Duration) time.Duration { return Between(d-d/10, d+d/10) }

// Backoff is the wait after a number of failures in a row: it doubles from a quarter of a second.
func Backoff(failures int, ceiling time.Duration) time.Duration {
	d := min(time.Second/4<<min(failures, 16), ceiling)
	return Between(d/2, d)
}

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
