package canary

import (
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// maxWrites bounds the writes that are remembered for a stage that is stalled.
const maxWrites = 128

type moment struct {
	version string
	at      time.Time
}

// timer matches our writes with their arrivals. An arrival can come before the write's own reply.
type timer struct {
	observe func(view.ID, time.Duration)

	mu      sync.Mutex
	writes  []moment
	arrived map[view.ID]moment
}

func (t *timer) wrote(version string, began time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.writes) == maxWrites {
		t.writes = thinned(t.writes)
	}
	t.writes = append(t.writes, moment{version, began})
	for id, last := range t.arrived {
		if ledger.Reached(last.version, version) {
			t.observe(id, max(last.at.Sub(began), 0))
		}
	}
}

// thinned drops every other write of the older half. Dropping the oldest would cap the lag that can be measured.
func thinned(writes []moment) (kept []moment) {
	for i, write := range writes {
		if i%2 == 0 || i >= len(writes)/2 {
			kept = append(kept, write)
		}
	}
	return kept
}

func (t *timer) arrive(id view.ID, version string, at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	last, known := t.arrived[id]
	if version == "" || last.version == version {
		return
	}
	t.arrived[id] = moment{version, at}
	for _, write := range t.writes {
		// A stage that we hear from for the first time was not there for the earlier writes.
		awaited := known && !ledger.Reached(last.version, write.version) || version == write.version
		if awaited && ledger.Reached(version, write.version) {
			t.observe(id, max(at.Sub(write.at), 0))
		}
	}
}
