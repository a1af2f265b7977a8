package evidencereport

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

// played returns what the real log writes while a scenario feeds it on a fake clock.
func played(t *testing.T, scenario func(*evidence.Log)) string {
	var out bytes.Buffer
	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Until(epoch))
		l := evidence.NewLog(&out, evidence.Options{Cluster: "prod", Instance: "a", Interval: 10 * time.Second, ObjectNames: true})
		scenario(l)
		l.Close()
	})
	return out.String()
}

// show judges a subject for a while. It is given the time since this call.
func show(l *evidence.Log, span time.Duration, subject func(time.Duration) view.Subject) {
	for elapsed := time.Duration(0); elapsed <= span; elapsed += tick {
		l.Judged(&view.Snapshot{Taken: time.Now(), Subjects: []view.Subject{subject(elapsed)}})
		time.Sleep(tick)
	}
}

func with(r view.Result) view.Subject {
	r.ID = secrets
	r.Limit = time.Minute
	return view.Subject{Name: secrets.Subject, Resources: []view.ResourceState{{Results: []view.Result{r}}}}
}

func current(time.Duration) view.Subject { return with(view.Result{Verdict: view.Fresh}) }

func text(t *testing.T, log string) string {
	t.Helper()
	out, err := execute(t, command{}, log)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestALagWhoseEndWasNeverSeenIsALowerBoundAndCounts(t *testing.T) {
	twoGhosts := func(age time.Duration) view.Subject {
		return with(view.Result{Verdict: view.Fresh, Staleness: age, DeletionStaleness: age, Divergent: map[view.Reason]int{view.Ghost: 2}})
	}
	blind := func(time.Duration) view.Subject { return with(view.Result{Verdict: view.Unknown}) }
	for name, c := range map[string]struct {
		then func(*evidence.Log)
		seen bool
	}{
		"stalewatch stops":        {then: func(*evidence.Log) {}},
		"the controller restarts": {then: func(l *evidence.Log) { show(l, time.Minute, current) }},
		"the view goes away": {then: func(l *evidence.Log) {
			show(l, time.Minute, func(time.Duration) view.Subject { return view.Subject{} })
		}},
		"blind, then current": {then: func(l *evidence.Log) { show(l, 30*time.Second, blind); show(l, time.Minute, current) }},
		"they arrive while we are blind": {seen: true, then: func(l *evidence.Log) {
			show(l, 30*time.Second, blind)
			l.Lag(secrets, view.Lag{Duration: 49 * time.Second, Count: 2, Deletion: true})
			show(l, time.Minute, current)
		}},
		"they arrive as a round is under way": {seen: true, then: func(l *evidence.Log) {
			l.Lag(secrets, view.Lag{Duration: 17 * time.Second, Count: 2, Deletion: true})
			show(l, 0, func(time.Duration) view.Subject { return twoGhosts(17 * time.Second) })
			show(l, time.Minute, current)
		}},
	} {
		log := played(t, func(l *evidence.Log) {
			l.Lag(secrets, view.Lag{Duration: time.Millisecond, Count: 1, Deletion: true})
			show(l, 17*time.Second, twoGhosts)
			c.then(l)
		})
		v, out := summarise(t, query{}, log).Views[0], text(t, log)
		if v.Deletions+v.UnfinishedDeletions != 3 || (v.UnfinishedDeletions == 0) != c.seen {
			t.Errorf("%s: %d deletions arrived and %d did not", name, v.Deletions, v.UnfinishedDeletions)
		}
		if strings.Contains(out, "3 (2 not seen to arrive)  at least 17s") == c.seen {
			t.Errorf("%s:\n%s", name, out)
		}
	}
}

func TestABreachNamesItsGhostAndSaysWhatItCut(t *testing.T) {
	var result view.Result
	for i := range 30 {
		result.Objects = append(result.Objects, view.Object{Key: fmt.Sprint("a/outdated", i), Reason: view.Outdated, Age: time.Minute})
	}
	out := text(t, played(t, func(l *evidence.Log) {
		episode := &view.Episode{Onset: time.Now(), Start: time.Now(), Limit: time.Minute, Peak: time.Hour}
		result.Divergent = map[view.Reason]int{view.Outdated: 30}
		episode.Extend(&result)
		l.Event(view.Event{Kind: view.EpisodeStarted, Time: time.Now(), ID: secrets, Episode: episode})
		time.Sleep(time.Minute)
		episode.Extend(&view.Result{
			Objects: []view.Object{{Key: "z/revoked", Reason: view.Ghost}}, Divergent: map[view.Reason]int{view.Outdated: 30, view.Ghost: 1},
		})
		episode.End = time.Now()
		l.Event(view.Event{Kind: view.EpisodeEnded, Time: time.Now(), ID: secrets, Episode: episode})
	}))
	if !strings.Contains(out, "30 outdated, 1 ghost. 20 of 31 are named: z/revoked (ghost), a/outdated0") {
		t.Error(out)
	}
}

func TestFindingsAddUpAndWarningsReachTheFirstPage(t *testing.T) {
	log := played(t, func(l *evidence.Log) {
		show(l, time.Minute, func(elapsed time.Duration) view.Subject {
			s := current(0)
			errors := view.Finding{Kind: view.FindingWatchErrors}
			errors.Add(uint64(elapsed/time.Second), "network")
			s.Findings = []view.Finding{errors, view.NewFinding(view.FindingDangling, uint64(elapsed/(10*time.Second)%3))}
			return s
		})
	})
	first, details, _ := strings.Cut(text(t, log), "== What this does not prove")
	if !strings.Contains(first, "There were dangling informers.") || strings.Contains(first, "failed") {
		t.Errorf("the first page:\n%s", first)
	}
	if !strings.Contains(details, "60 failed list or watch requests") || !strings.Contains(details, "2 dangling informers at the peak") {
		t.Errorf("the details:\n%s", details)
	}
}

func TestAQuietLogMakesAShortReport(t *testing.T) {
	out := text(t, process(t, "a", 0, 22*time.Minute, healthy))
	if !strings.Contains(out, "No breach is on record, and no time is unproven.") || strings.Count(out, "\n") > 45 {
		t.Error(out)
	}
}

func TestFreshViewsDoNotHideAGapOfTheirSubject(t *testing.T) {
	log := played(t, func(l *evidence.Log) {
		show(l, time.Minute, func(elapsed time.Duration) view.Subject {
			s := current(0)
			if elapsed > 15*time.Second && elapsed <= 45*time.Second {
				s.Gaps = []view.Gap{{Cause: view.CauseNoLeader}}
			}
			return s
		})
	})
	first, details, _ := strings.Cut(text(t, log), "== What this does not prove")
	if !strings.Contains(first, "No breach is on record, but 30s (") || !strings.Contains(details, "no_leader: No replica holds") {
		t.Error(first, details)
	}
	if gaps := summarise(t, between(40*time.Second, time.Minute), log+log).SubjectGaps; len(gaps) != 1 || gaps[0].Duration != 5000 {
		t.Errorf("in the last 20 s: %+v", gaps)
	}
}

func TestFightsWithoutTimesAreListedOnce(t *testing.T) {
	log := played(t, func(l *evidence.Log) {
		show(l, 5*time.Minute, func(elapsed time.Duration) view.Subject {
			fights := view.NewFinding(view.FindingContested, 2)
			for _, key := range []string{"shop/a", "shop/b"} {
				fights.Examples = append(fights.Examples, view.Example{Key: key, Managers: []string{"x", "y"}, PerMinute: 1 + elapsed.Seconds()})
			}
			s := current(0)
			s.Findings = []view.Finding{fights}
			return s
		})
	})
	out := text(t, log)
	for _, key := range []string{"shop/a", "shop/b"} {
		if strings.Count(out, key) != 1 || !strings.Contains(out, "until 2026-03-01 00:05:00: "+key+"; x against y\n") {
			t.Errorf("%s:\n%s", key, out)
		}
	}
}

func TestChangesThatTwoInstancesRecordInTurnAreListedOnce(t *testing.T) {
	var log string
	for _, delay := range []time.Duration{0, 2 * time.Second} {
		one := played(t, func(l *evidence.Log) {
			time.Sleep(delay)
			for _, what := range []string{"maximum removed", "maximum added"} {
				change := &view.DefinitionChange{Fields: []view.FieldChange{{What: what}}, Window: time.Second + delay/10}
				l.Event(view.Event{Kind: view.DefinitionChanged, Time: time.Now(), ID: secrets, Change: change})
				show(l, time.Second, current)
			}
		})
		log += strings.ReplaceAll(one, `"instance":"a"`, fmt.Sprintf(`"instance":%q`, delay))
	}
	if out := text(t, log); strings.Count(out, "maximum") != 2 {
		t.Error(out)
	}
}

func TestAnObjectThatCameAndWentInAStallIsCountedOnce(t *testing.T) {
	log := played(t, func(l *evidence.Log) {
		show(l, 20*time.Second, func(age time.Duration) view.Subject {
			return with(view.Result{Verdict: view.Fresh, Staleness: age, Divergent: map[view.Reason]int{view.Missing: 1}})
		})
		show(l, 40*time.Second, current) // it was deleted, and the stall goes on
		l.Lag(secrets, view.Lag{Duration: time.Minute, Count: 1})
		l.Lag(secrets, view.Lag{Duration: 40 * time.Second, Count: 1, Deletion: true})
		show(l, time.Second, current)
	})
	if v := summarise(t, query{}, log).Views[0]; v.Changes != 1 || v.Deletions != 1 || v.UnfinishedChanges+v.UnfinishedDeletions != 0 {
		t.Errorf("%+v", v)
	}
}

func TestABreachWhoseEndIsHiddenSaysWhenItHadCaughtUp(t *testing.T) {
	const s = time.Second
	log := process(t, "a", 0, 2*time.Minute, func(now time.Duration) (view.Verdict, time.Duration) {
		if now >= 40*s && now < 60*s {
			return view.Unknown, 0
		}
		return stall(10*s, 40*s)(now)
	})
	if out := text(t, log); !strings.Contains(out, "00:00:40 or later; caught up by 2026-03-01 00:01:00") {
		t.Error(out)
	}
}

func TestClustersThatShareTheDefaultNameDoNotCoverForEachOther(t *testing.T) {
	in := func(id, log string) string {
		return strings.ReplaceAll(log, `"cluster":"prod"`, `"cluster":"prod","cluster_id":"`+id+`"`)
	}
	beforeIDs := process(t, "a", 0, time.Minute, healthy)
	whole := in("1111", process(t, "a", time.Minute, 5*time.Minute, healthy))
	short := in("2222", process(t, "b", 0, time.Minute, healthy))
	views := summarise(t, query{}, beforeIDs+whole+short).Views
	if len(views) != 2 || views[0].Unproven != 0 || views[1].Cluster != "prod (2222)" || views[1].Unproven != 240_000 {
		t.Errorf("%+v", views)
	}
}

func TestWorkThatEndsWithoutALagIsNotLost(t *testing.T) {
	waiting := func(age time.Duration) view.Subject {
		s := with(view.Result{Verdict: view.Fresh, Staleness: age})
		s.Resources[0].Results[0].Stage = view.StageReconciled
		return s
	}
	for ends, want := range map[bool]uint64{true: 0, false: 1} {
		log := played(t, func(l *evidence.Log) {
			show(l, 15*time.Second, waiting)
			if ends {
				show(l, time.Second, func(time.Duration) view.Subject { return waiting(0) })
			}
		})
		if v := summarise(t, query{}, log).Views[0]; v.UnfinishedChanges != want || v.WorstLag != 15_000 {
			t.Errorf("if the wait ends: %t, the view is %+v", ends, v)
		}
	}
}
