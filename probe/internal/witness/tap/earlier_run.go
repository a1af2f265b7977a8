package tap

import (
	"cmp"
	"os"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// earlierRun keeps a restart of the tap from passing for a restart of the subject. The first process that
// a restarted tap sees may have run ever since the last start that an earlier tap saw.
//
// That time is kept as the modification time of the tap's key, which needs no room on a full volume. If it
// cannot be set, an earlier time stays, and the bounds are only wider.
type earlierRun struct {
	keyPath string
	// began is the earliest time at which the first process can have started. It is zero if this tap is the first.
	began time.Time
	// firstSeen is when this tap first saw a process.
	firstSeen time.Time
	// saved is the latest start that this tap has saved.
	saved time.Time
}

// findEarlierRun must be called before the tap saves its key.
func findEarlierRun(cfg spec.Tap) earlierRun {
	run := earlierRun{keyPath: keyPath(cfg)}
	if info, err := os.Stat(run.keyPath); err == nil {
		run.began = info.ModTime()
	}
	return run
}

// followKey is called after a reload, which may have written the key to another folder.
func (e *earlierRun) followKey(cfg spec.Tap) {
	if keyPath(cfg) == e.keyPath {
		return
	}
	e.keyPath = keyPath(cfg)
	// A zero time leaves that of the new file, which is right if no process has been seen yet.
	_ = os.Chtimes(e.keyPath, time.Time{}, cmp.Or(e.saved, e.began))
}

// widenStart turns the start of that first process into bounds, and saves any other start for the next tap.
func (e *earlierRun) widenStart(report *witness.Report) {
	if e.firstSeen.IsZero() {
		e.firstSeen = report.Started
	}
	isFirstProcess := report.Started.Equal(e.firstSeen)
	switch {
	case isFirstProcess && !e.began.IsZero() && e.began.Before(e.firstSeen):
		report.Started = e.began
		report.StartedBy = e.firstSeen
	case report.Started.After(e.saved):
		e.saved = report.Started
		_ = os.Chtimes(e.keyPath, time.Time{}, e.saved)
	}
}
