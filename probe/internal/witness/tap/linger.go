package tap

import (
	"context"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

const (
	// lingerQuiet is how long a client that keeps no connection between its requests gets to make another.
	lingerQuiet = 5 * time.Second
	lingerPoll  = 50 * time.Millisecond
)

// linger returns once the subject needs the tap no more, or when ctx ends.
func (t *tracker) linger(ctx context.Context) {
	if !t.traffic.needed(time.Now()) {
		return
	}
	t.mu.Lock()
	t.lingering = true
	t.mu.Unlock()
	t.log.Info("The tap goes on until the controller has closed its connections; a second signal ends it at once")
	for t.traffic.needed(time.Now()) {
		if !pace.Sleep(ctx, lingerPoll, nil) {
			t.log.Warn("The tap ends, though the controller is still connected")
			return
		}
	}
}

// needed reports whether the subject has requests under way, or may make more.
func (t *traffic) needed(now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.connections > 0 || t.open > 0:
		return true
	case !t.left.IsZero():
		return false // it used HTTP/2, whose connection a client keeps for as long as it runs
	default:
		return now.Sub(t.disconnected) < lingerQuiet
	}
}
