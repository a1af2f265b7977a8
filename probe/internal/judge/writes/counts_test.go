package writes

import (
	"maps"
	"strconv"
	"testing"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

func TestKindsThatAreOnlyListedCostFewSeries(t *testing.T) {
	rec := newTestRecorder()
	ask := func(verb, resource string) {
		r := &requests.Request{Began: epoch}
		r.RequestInfo = kube.RequestInfo{Scope: kube.Scope{Resource: resource}, Verb: verb, WellFormed: true}
		rec.counts.addRequest(r, &outcome{result: view.RequestOK})
	}
	for i := range 500 {
		ask("list", "kind"+strconv.Itoa(i))
	}
	ask("watch", "kind0")
	ask("watch", "kind499")
	ask("patch", "written")
	rec.counts.retire(epoch, []view.ResourceState{{Resource: view.Resource{Name: "polled"}}})

	series := 0
	countsStaleWrites := map[string]bool{}
	for _, f := range rec.AppendFindings(nil, epoch, window) {
		counts := f.Kind.Descriptor().ZeroCounts()
		maps.Copy(counts, f.Counts)
		series += len(counts)
		if f.Kind == view.FindingStaleWrites {
			countsStaleWrites[f.Resource.Name] = true
		}
	}
	if want := map[string]bool{"kind0": true, "kind499": true, "written": true, "polled": true}; series > 300 || !maps.Equal(countsStaleWrites, want) {
		t.Errorf("%d series, with stale writes for %v", series, countsStaleWrites)
	}
	if asked, folded := total(rec, view.FindingRequests), total(rec, view.FindingSkippedRequests); asked != 503 || folded != 500-maxOnlyRead {
		t.Errorf("%d requests are counted, %d of them without their resource", asked, folded)
	}
}
