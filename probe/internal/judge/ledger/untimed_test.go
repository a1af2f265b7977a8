package ledger

import (
	"strconv"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

func TestEveryChangeThatArrivesIsCountedOnceTimedOrNot(t *testing.T) {
	const changes = 3 * maxQueue
	var timed, untimed int
	all := queues{lag: func(lag view.Lag) {
		timed += lag.Count
		untimed += lag.Untimed
	}}
	start := time.Unix(1e9, 0)
	pending := all.push(nil, unexplained("1", start), maxQueue)
	for i := range changes {
		change := Change{Stamp: Stamp{Seen: start.Add(time.Duration(i) * time.Second)}, Version: strconv.Itoa(i + 2)}
		if i%5 == 0 {
			change.Slack = time.Second
		}
		pending = all.push(pending, stepOf(change), maxQueue)
	}
	all.measure(pending, len(pending), start.Add(time.Hour))
	if timed+untimed != changes || untimed < changes/5 {
		t.Errorf("%d timed and %d untimed, want %d in all", timed, untimed, changes)
	}
}
