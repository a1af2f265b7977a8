package evidencereport

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

func patches(count uint64, objects ...string) evidence.BlastRadius {
	return evidence.BlastRadius{Writes: []evidence.Writes{{Resource: "secrets", Verb: "patch", Count: count, Objects: objects}}}
}

// undated is the record of an episode with its onset at 0 and its start at 10, without the times of its writes.
func undated(run string, recorded int64, radius evidence.BlastRadius, until int64) []episodeWrites {
	return []episodeWrites{{run: run, start: 10, recorded: recorded, ended: recorded > 10, counted: interval{0, until}, BlastRadius: radius}}
}

func TestABreachCountsEachEpisodeOnceInAnyOrder(t *testing.T) {
	start := undated("a", 10, patches(1, "x"), 100)
	end := undated("a", 20, patches(5, "x"), 100)
	replica := undated("b", 20, patches(2, "x", "y"), 100)
	for _, order := range [][][]episodeWrites{{start, end, replica}, {replica, end, nil, start, end}} {
		var merged []episodeWrites
		for _, next := range order {
			merged = mergeWrites(merged, next)
		}
		if diff := cmp.Diff(patches(7, "x", "y"), sumWrites(merged)); diff != "" {
			t.Error(diff)
		}
	}
	if sumWrites(nil).Writes != nil {
		t.Error("a breach that no tap saw is said to have had no writes")
	}
}

func TestWritesWithoutTimesAreCutAtTheLastRecordInThePeriod(t *testing.T) {
	want := patches(1, "x")
	want.WritesPartial = true
	got := sumWrites(mergeWrites(undated("a", 10, patches(1, "x"), 15), undated("a", 20, patches(5, "x", "late"), 15)))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnEpisodeThatResumesDoesNotCountItsWritesAgain(t *testing.T) {
	first := undated("a", 20, patches(2), 100)
	first[0].Writes[0].Bursts = []view.Burst{{FromMS: 3, ToMS: 7, Count: 2}}
	second := undated("a", 40, patches(3), 100)
	second[0].start = 25
	second[0].Writes[0].Bursts = []view.Burst{{FromMS: 3, ToMS: 7, Count: 2}, {FromMS: 30, ToMS: 30, Count: 1}}
	if diff := cmp.Diff(patches(3), sumWrites(mergeWrites(second, first))); diff != "" {
		t.Error(diff)
	}
}
