package evidencereport

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
)

func TestABreachCountsEachEpisodeOnceInAnyOrder(t *testing.T) {
	patches := func(count uint64, objects ...string) evidence.BlastRadius {
		return evidence.BlastRadius{Writes: []evidence.Writes{{Resource: "secrets", Verb: "patch", Count: count, Objects: objects}}}
	}
	start := []episodeWrites{{"a", 10, 10, patches(1, "x")}}
	end := []episodeWrites{{"a", 10, 20, patches(5, "x")}}
	replica := []episodeWrites{{"b", 10, 20, patches(2, "x", "y")}}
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
