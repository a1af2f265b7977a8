package pace

import (
	"context"
	"sync"
	"time"
)

// Never is the pause of a Loop that goes on only when it is woken.
const Never = 100 * 365 * 24 * time.Hour

// Loop runs a step again and again. Between two steps it is only a timer, so thousands of loops cost no
// stacks. The zero value is stopped.
type Loop struct {
	mu     sync.Mutex
	timer  *time.Timer // nil while stopped
	cancel context.CancelFunc
	// woken is true if Wake was called during the step that is running.
	running, woken bool
	steps          sync.WaitGroup
}

// Start runs step after the first pause, and then after each pause that it returns. Start and Stop must not
// be called at the same time.
func (l *Loop) Start(first time.Duration, step func(context.Context) time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	l.cancel = cancel
	l.timer = time.AfterFunc(first, func() {
		if l.begin(ctx) {
			l.end(step(ctx))
		}
	})
}

// begin reports whether the caller is to run a step.
func (l *Loop) begin(ctx context.Context) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ctx.Err() != nil {
		return false
	}
	if l.running {
		l.woken = true // Wake has fired the timer a second time
		return false
	}
	l.running = true
	l.steps.Add(1)
	return true
}

func (l *Loop) end(pause time.Duration) {
	defer l.steps.Done()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.woken {
		pause = 0
	}
	l.running, l.woken = false, false
	if l.timer != nil {
		l.timer.Reset(pause)
	}
}

// Wake ends the present pause, or the next one if a step is running. It does not wait.
func (l *Loop) Wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.running:
		l.woken = true
	case l.timer != nil:
		l.timer.Reset(0)
	}
}

// Stop cancels the step that is running, and waits for it. The loop can then be started again.
func (l *Loop) Stop() {
	l.mu.Lock()
	if l.timer != nil {
		l.cancel()
		l.timer.Stop()
		l.timer = nil
	}
	l.mu.Unlock()
	l.steps.Wait()
}
