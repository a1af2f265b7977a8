package canary

import (
	"slices"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

func TestEachWriteIsTimedOnce(t *testing.T) {
	var seconds []float64
	timer := timer{arrived: map[view.ID]moment{}, observe: func(_ view.ID, d time.Duration) { seconds = append(seconds, d.Seconds()) }}
	id, at := view.ID{Stage: view.StageCached}, func(s int64) time.Time { return time.Unix(s, 0) }
	timer.arrive(id, "10", at(1)) // before the write's own reply
	timer.wrote("10", at(0))
	timer.wrote("20", at(30))
	timer.wrote("30", at(60))
	timer.arrive(id, "35", at(62))
	timer.arrive(id, "40", at(70))
	timer.arrive(view.ID{Stage: view.StageHandled}, "40", at(80))
	if want := []float64{1, 32, 2}; !slices.Equal(seconds, want) {
		t.Fatalf("got %v, want %v", seconds, want)
	}
}
