package probe

import (
	"fmt"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

func lacking(verdict view.Verdict, age time.Duration, keys ...string) judge.Finding {
	now := time.Unix(1000, 0)
	e := ledger.Evidence{
		AsOf: now, Oldest: now.Add(-age), Divergent: map[view.Reason]int{view.Ghost: len(keys)}, Keys: map[string]view.Reason{},
	}
	for _, key := range keys {
		e.Keys[key], e.Objects = view.Ghost, append(e.Objects, view.Object{Key: key, Age: age})
	}
	return judge.Finding{Ruling: ledger.Ruling{Verdict: verdict}, Evidence: e}
}

func TestSeveralCachesGiveWorstAgeAndDistinctObjects(t *testing.T) {
	results := mergeFindings([]judge.Finding{
		lacking(view.Fresh, 6*time.Second, "a", "b"), lacking(view.Unknown, time.Hour, "unproven"), lacking(view.Stale, time.Minute, "b", "c"),
	}, map[view.ID]bool{})
	r := results[0]
	if len(results) != 1 || r.Verdict != view.Stale || r.Staleness != time.Minute || r.Divergent[view.Ghost] != 3 || len(r.Objects) != 3 {
		t.Fatalf("%+v", results)
	}
	if r := mergeFindings([]judge.Finding{lacking(view.Fresh, 0), lacking(view.Unknown, 0)}, map[view.ID]bool{})[0]; r.Measured() {
		t.Fatalf("one cache that is unknown must make the view so: %+v", r)
	}
}

func TestOldSnapshotIsNotFresh(t *testing.T) {
	p := &Probe{}
	results := []view.Result{{Verdict: view.Fresh}, {Verdict: view.Stale}}
	p.snapshot.Store(&view.Snapshot{
		Taken: time.Now().Add(-2 * shelfLife), Subjects: []view.Subject{{Resources: []view.ResourceState{{Results: results}}}},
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
