package probe

import (
	"fmt"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
)

func TestOldSnapshotIsNotFresh(t *testing.T) {
	p := &Probe{}
	results := []view.Result{{Verdict: view.Fresh}, {Verdict: view.Stale}}
	p.snapshot.Store(&view.Snapshot{
		Taken: time.Now().Add(-2 * judge.ShelfLife), Subjects: []view.Subject{{Resources: []view.ResourceState{{Results: results}}}},
	})
	got := p.Snapshot().Subjects[0].Resources[0].Results
	if got[0].Cause != view.CauseJudgeStalled || got[1].Verdict != view.Stale || results[0].Verdict != view.Fresh {
		t.Fatalf("%+v", got)
	}
}

func TestEachScopeHasOneShard(t *testing.T) {
	var load [3]int
	for i := range 300 {
		owners := 0
		for index := range load {
			if owns(spec.Shard{Index: index, Total: len(load)}, "subject", fmt.Sprint("namespace-", i)) {
				owners, load[index] = owners+1, load[index]+1
			}
		}
		if owners != 1 {
			t.Fatalf("scope %d has %d owners", i, owners)
		}
	}
	if min(load[0], load[1], load[2]) < 60 {
		t.Fatalf("uneven shards: %v", load)
	}
}
