package tap

import (
	"fmt"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

// exitAfterWindow is how soon after a forced relist an exit of the subject is put down to it.
const exitAfterWindow = 30 * time.Second

// forcedRelist is a 410 of ours: a heal, or one that is to make a cache known.
type forcedRelist struct {
	resource view.Resource
	at       time.Time
}

// exitAfterRelist is an exit that followed a forced relist. A relist hands the program each missed
// deletion as a tombstone, on which some controllers panic. The zero value is no such exit.
type exitAfterRelist struct {
	Resource view.Resource `json:"resource"`
	After    time.Duration `json:"after"`
}

// mayForceRelists is false for good, once a forced relist may have ended the subject.
func (t *tracker) mayForceRelists() bool { return t.exit == exitAfterRelist{} }

// reviewExit ties an exit of the subject to the last relist that we forced.
func (t *tracker) reviewExit(now time.Time) {
	exited := t.known.lastExit(now)
	if !t.mayForceRelists() || t.forced.at.IsZero() || exited.Before(t.forced.at) {
		return
	}
	after := exited.Sub(t.forced.at)
	if after > exitAfterWindow {
		return
	}
	t.exit = exitAfterRelist{Resource: t.forced.resource, After: after}
	t.saver.hurry()
	t.log.Warn("The subject exited after a relist that the tap forced, so the tap forces no more: look in its log for a panic",
		"resource", t.exit.Resource.String(), "after", after.Round(100*time.Millisecond))
}

// exitFinding reports the exit that has stopped healing, and is 0 if there was none.
func (t *tracker) exitFinding() view.Finding {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mayForceRelists() {
		return view.NewFinding(view.FindingHealingStopped, 0)
	}
	finding := view.NewFinding(view.FindingHealingStopped, 1)
	note := fmt.Sprintf("the controller exited %s after the relist of %s", t.exit.After.Round(100*time.Millisecond), t.exit.Resource)
	finding.Examples = []view.Example{{Note: note}}
	return finding
}
