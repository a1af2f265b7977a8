package canary

import (
	"slices"
	"strconv"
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

func TestALongStallIsTimedByASampleOfItsWrites(t *testing.T) {
	var longest time.Duration
	timer := timer{arrived: map[view.ID]moment{}, observe: func(_ view.ID, d time.Duration) { longest = max(longest, d) }}
	id := view.ID{Stage: view.StageCached}
	timer.arrive(id, "1", time.Unix(0, 0))
	const writes = 10 * maxWrites
	for n := range writes {
		timer.wrote(strconv.Itoa(2+n), time.Unix(int64(n), 0))
	}
	timer.arrive(id, "9999", time.Unix(writes, 0))
	if longest <= maxWrites*time.Second || len(timer.writes) > maxWrites {
		t.Errorf("the longest lag is %s, of %d writes kept", longest, len(timer.writes))
	}
}
