package pace

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestALoopKeepsItsPausesAndHearsEveryRing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loop Loop
		var steps []time.Duration
		began := time.Now()
		step := func(ctx context.Context) time.Duration {
			steps = append(steps, time.Since(began)/time.Second)
			Sleep(ctx, 2*time.Second, nil)
			return 10 * time.Second
		}
		at := func(second time.Duration, do func()) {
			time.Sleep(time.Until(began.Add(second * time.Second)))
			do()
		}
		loop.Wake()
		loop.Start(time.Second, step)
		at(14, loop.Wake) // during a step
		at(14, loop.Wake)
		at(20, loop.Wake) // during a pause
		at(21, loop.Stop)
		at(21, loop.Wake)
		at(60, func() { loop.Start(0, step) })
		at(61, loop.Stop)
		if want := []time.Duration{1, 13, 15, 20, 60}; !slices.Equal(steps, want) {
			t.Errorf("steps began at seconds %d, want %d", steps, want)
		}
	})
}
