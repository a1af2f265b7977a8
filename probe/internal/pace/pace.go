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

// Waker ends the Sleep of a loop early. Calls of Wake that come while the loop is busy count as one.
type Waker chan struct{}

// NewWaker makes a Waker.
func NewWaker() Waker { return make(Waker, 1) }

// Wake never blocks.
func (w Waker) Wake() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// Sleep waits for d or for the waker, which may be nil. It returns false once ctx is done.
func Sleep(ctx context.Context, d time.Duration, waker Waker) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-waker:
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
