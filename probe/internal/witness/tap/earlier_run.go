package tap

import (
	"os"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// earlierRun keeps a restart of the tap from passing for a restart of the subject. The first process that
// a restarted tap sees may have run ever since the tap first did.
type earlierRun struct {
	// began is when an earlier tap saved the key. It is zero if this tap is the first.
	began time.Time
	// firstSeen is when this tap first saw a process.
	firstSeen time.Time
}

// findEarlierRun must be called before the tap saves its key.
func findEarlierRun(cfg spec.Tap) earlierRun {
	info, err := os.Stat(keyPath(cfg))
	if err != nil {
		return earlierRun{}
	}
	return earlierRun{began: info.ModTime()}
}

// widenStart turns the start of that first process into bounds.
func (e *earlierRun) widenStart(report *witness.Report) {
	if e.firstSeen.IsZero() {
		e.firstSeen = report.Started
	}
	if !e.began.IsZero() && e.began.Before(e.firstSeen) && report.Started.Equal(e.firstSeen) {
		report.Started = e.began
		report.StartedBy = e.firstSeen
	}
}
