package writes

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

type noCaches struct{}

func (noCaches) CachedObject(view.Resource, string) caches.CachedObject { return caches.CachedObject{} }

var epoch = time.Unix(1e9, 0)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

func newTestRecorder() *Recorder {
	return NewRecorder(noCaches{}, func() (uint64, time.Time) { return 0, time.Time{} })
}

// accept records an accepted patch.
func accept(rec *Recorder, resource, key string, at time.Time) {
	r := &requests.Request{Began: at, Answered: at}
	r.RequestInfo = kube.RequestInfo{Scope: kube.Scope{Resource: resource}, Verb: "patch", WellFormed: true}
	o := &outcome{
		result:  view.RequestOK,
		write:   &write{began: at, code: 200, answer: ledger.State{Version: "1"}},
		verdict: verdict{id: objectID{r.GroupResource(), key}, verb: r.Verb, began: at},
	}
	rec.counts.addRequest(r, o)
	rec.record(r, o)
}

// round gives the recorder one view's verdict, with an onset at second 10, and returns its blast radius.
func round(rec *Recorder, now int, stage view.Stage, verdict view.Verdict) *view.BlastRadius {
	result := view.Result{ID: view.ID{Stage: stage}, Verdict: verdict, AsOf: second(now), Staleness: second(now).Sub(second(10))}
	resources := []view.ResourceState{{Results: []view.Result{result}}}
	rec.AddWrites(second(now), resources)
	return resources[0].Results[0].BlastRadius
}

func total(rec *Recorder, kind view.FindingKind) (sum uint64) {
	for _, f := range rec.AppendFindings(nil, epoch, window) {
		if f.Kind == kind {
			sum += f.Total()
		}
	}
	return sum
}

func TestAnEpisodeHasTheChangesFromItsOnsetUntilItWasLastStale(t *testing.T) {
	for stage, whileStale := range map[view.Stage]uint64{view.StageDelivered: 2, view.StageReconciled: 0} {
		rec := newTestRecorder()
		accept(rec, "pods", "before", second(5))
		accept(rec, "pods", "behind", second(20))
		round(rec, 70, stage, view.Stale)
		accept(rec, "pods", "behind", second(71))
		accept(rec, "secrets", "stale", second(72))
		accept(rec, "events", "routine", second(73))
		got := round(rec, 74, stage, view.Stale)
		// The subject catches up and writes, before the next round says that it has.
		accept(rec, "pods", "caught-up", second(75))
		if after := round(rec, 76, stage, view.Fresh); after != nil {
			t.Errorf("a fresh view has the blast radius %+v", after)
		}

		want := &view.BlastRadius{Changes: []view.Changes{
			{Resource: view.Resource{Name: "pods"}, Verb: "patch", Count: 2, Keys: []string{"behind"}},
			{Resource: view.Resource{Name: "secrets"}, Verb: "patch", Count: 1, Keys: []string{"stale"}},
		}}
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(view.Changes{}, "KeyTimes", "Bursts")); diff != "" {
			t.Error(diff)
		}
		if pods := got.Changes[0]; len(pods.Bursts) != 2 || pods.Bursts[1].FromMS-pods.KeyTimes[0].UnixMilli() != 51_000 {
			t.Errorf("the writes are timed as %+v", pods)
		}
		if n := total(rec, view.FindingStaleWrites); n != whileStale {
			t.Errorf("at %s, %d writes were counted as stale", stage, n)
		}
	}
}

func TestEveryTableIsBoundedAndSaysSo(t *testing.T) {
	const flood = 3 * maxJournal
	rec := newTestRecorder()
	for n := range flood {
		accept(rec, fmt.Sprint("kind", n%1000), strconv.Itoa(n), second(20))
	}
	radius := round(rec, 70, view.StageDelivered, view.Stale)
	for n := range flood {
		accept(rec, "pods", strconv.Itoa(n), second(71))
		rec.retries.refused(objectID{key: strconv.Itoa(n)}, "update", "1", second(71))
	}
	if len(rec.counts.resources) > maxResources+1 || len(rec.episodes.journal) > maxJournal || len(rec.undecided) > maxJournal ||
		len(rec.echoes.streaks) > maxStreaks || len(rec.retries.runs) > maxStreaks || len(radius.Changes) > maxGroups {
		t.Error("a table has passed its bound")
	}
	if !radius.Partial || total(rec, view.FindingSkippedRequests) < flood || total(rec, view.FindingRequests) != 2*flood {
		t.Error("what was left out is not counted")
	}
}

func TestASampleOfObjectsCanStillBeBlamedAfterAFlood(t *testing.T) {
	const objects = 10 * maxSightings
	lacked := []ledger.Lacked{{Version: "5", Seen: second(1)}}
	m := newObjectMemory(func(objectID, sighting) bool { return true })
	for n := range objects {
		m.add(objectID{key: strconv.Itoa(n)}, sighting{version: "4", at: second(2)})
	}
	blamed := 0
	for n := range objects {
		id := objectID{key: strconv.Itoa(n)}
		k := knowledgeOf(second(10), &ledger.ObjectDiff{Lacked: lacked}, m.get(id), sighting{unreadAt: m.of(id).forgottenAt})
		blamed += len(k.lacked)
	}
	if blamed < objects/sampleEvery/2 || m.forgotten() == 0 {
		t.Errorf("%d objects can be blamed, and %d count as forgotten", blamed, m.forgotten())
	}
}

func TestWhatIsForgottenIsNotBlamed(t *testing.T) {
	lacked := []ledger.Lacked{{Version: "5", Seen: second(1)}}
	shown := objectID{key: "shown"}
	m := newMemory(func(id objectID, s sighting) bool { return id == shown && s.shows(lacked) > 0 })
	m.add(shown, sighting{version: "5", at: second(2)})
	for n := range 3 * maxSightings {
		m.add(objectID{key: strconv.Itoa(n)}, sighting{version: "6", at: second(9)})
	}
	k := knowledgeOf(second(10), &ledger.ObjectDiff{Lacked: lacked}, m.get(shown), sighting{unreadAt: m.forgottenAt})
	if len(m.recent)+len(m.older) > 2*maxSightings || m.forgotten != 1 || !m.forgottenAt.Equal(second(2)) || len(k.lacked) > 0 {
		t.Errorf("forgot %d until %s, and blames %v", m.forgotten, m.forgottenAt, k.lacked)
	}
}

func TestAFloodOfRefusalsKeepsTheHarmfulExample(t *testing.T) {
	examples := withExample(nil, view.Example{Kind: "revived"})
	for n := range 100 {
		examples = withExample(examples, view.Example{Kind: "refused", Key: strconv.Itoa(n)})
	}
	kept := slices.ContainsFunc(examples, func(e view.Example) bool { return e.Kind == "revived" })
	if len(examples) != view.MaxExamples || !kept || examples[0].Key != "99" || examples[view.MaxExamples-2].Key != "81" {
		t.Errorf("%+v", examples)
	}
}

func TestCountersGoWithAResourceThatIsNoLongerWatched(t *testing.T) {
	rec := newTestRecorder()
	judged := func(now int, names ...string) {
		var states []view.ResourceState
		for _, name := range names {
			states = append(states, view.ResourceState{Resource: view.Resource{Name: name}})
		}
		rec.AddWrites(second(now), states)
	}
	for _, resource := range []string{"deleted", "watched", "unwatched", "harmed"} {
		accept(rec, resource, "ns/a", second(0))
	}
	rec.counts.addWrite(verdict{id: objectID{resource: view.Resource{Name: "harmed"}}, kind: view.WriteOverwrote, began: second(0)})
	judged(1, "deleted", "watched", "harmed")
	for _, step := range []struct {
		now  int
		want uint64
	}{{20, 4}, {60, 3}, {2 * 3600, 2}} {
		judged(step.now, "watched")
		if got := total(rec, view.FindingRequests); got != step.want {
			t.Errorf("at second %d, %d resources have counters, want %d", step.now, got, step.want)
		}
	}
}
