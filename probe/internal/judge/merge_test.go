package judge

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

func lacking(verdict view.Verdict, age time.Duration, keys ...string) decided {
	now := time.Unix(1000, 0)
	e := ledger.Evidence{
		AsOf: now, Oldest: now.Add(-age), Divergent: map[view.Reason]int{view.Ghost: len(keys)}, Keys: map[string]view.Reason{},
	}
	for _, key := range keys {
		e.Keys[key], e.Objects = view.Ghost, append(e.Objects, view.Object{Key: key, Age: age})
	}
	return decided{&Observation{Evidence: e}, Ruling{Verdict: verdict}}
}

func TestSeveralCachesGiveWorstAgeAndDistinctObjects(t *testing.T) {
	results := merge([]decided{
		lacking(view.Fresh, 6*time.Second, "a", "b"), lacking(view.Unknown, time.Hour, "unproven"), lacking(view.Stale, time.Minute, "b", "c"),
	})
	r := results[0]
	if len(results) != 1 || r.Verdict != view.Stale || r.Staleness != time.Minute || r.Divergent[view.Ghost] != 3 || len(r.Objects) != 3 {
		t.Fatalf("%+v", results)
	}
	if r := merge([]decided{lacking(view.Fresh, 0), lacking(view.Unknown, 0)})[0]; r.Measured() {
		t.Fatalf("one cache that is unknown must make the view so: %+v", r)
	}
}

func TestOfManyScopesTheWorstAreNamedAndTheRestCounted(t *testing.T) {
	var caches []decided
	for n := range 100 {
		caches = append(caches, lacking(view.Fresh, 0))
		caches[n].Scope = kube.Scope{Version: "v1", Resource: "things", Namespace: fmt.Sprint("n", n)}
	}
	caches[99].Verdict = view.Stale
	stale := caches[99].Scope.String()
	if names := merge(caches)[0].Scopes; !slices.Contains(names, stale) || names[maxScopesShown] != "and 84 more" {
		t.Errorf("got %q", names)
	}
}
