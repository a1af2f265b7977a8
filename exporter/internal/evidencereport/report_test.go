package evidencereport

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	tick      = 250 * time.Millisecond
	liveLimit = 10 * time.Second
)

var (
	epoch   = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	secrets = view.ID{Subject: "ctl", Resource: view.Resource{Name: "secrets"}, Stage: view.StageDelivered, Witness: view.WitnessTap}
)

// history gives the state of a view at each time since epoch. An empty verdict is left to the limit.
type history func(time.Duration) (view.Verdict, time.Duration)

func healthy(time.Duration) (view.Verdict, time.Duration) { return "", 0 }

func always(v view.Verdict) history {
	return func(time.Duration) (view.Verdict, time.Duration) { return v, 0 }
}

func stall(from, to time.Duration) history {
	return func(now time.Duration) (view.Verdict, time.Duration) {
		if now >= from && now < to {
			return "", now - from
		}
		return "", 0
	}
}

// process returns what the real log writes when it judges a history from one time to another.
func process(t *testing.T, instance string, from, to time.Duration, h history) (log string) {
	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Until(epoch.Add(from)))
		var out bytes.Buffer
		l := evidence.NewLog(&out, evidence.Options{Cluster: "prod", Instance: instance})
		var episode *view.Episode
		for now := from; ; now += tick {
			r := view.Result{ID: secrets, Limit: liveLimit}
			switch r.Verdict, r.Staleness = h(now); {
			case r.Verdict == view.Unknown:
				r.Cause = view.CauseReferenceBlind
			case r.Verdict == "" && r.Staleness > liveLimit:
				r.Verdict, r.Cause = view.Stale, view.CauseWatchSilent
			case r.Verdict == "":
				r.Verdict = view.Fresh
			}
			switch {
			case r.Verdict == view.Stale && episode == nil:
				episode = &view.Episode{Onset: time.Now().Add(-r.Staleness), Start: time.Now(), Cause: r.Cause, Limit: liveLimit, Peak: r.Staleness}
				l.Event(view.Event{Kind: view.EpisodeStarted, Time: time.Now(), ID: secrets, Episode: episode})
			case r.Verdict == view.Stale:
				episode.Peak = max(episode.Peak, r.Staleness)
			case episode != nil:
				episode.End, episode.Outcome = time.Now(), r.Verdict
				l.Event(view.Event{Kind: view.EpisodeEnded, Time: time.Now(), ID: secrets, Episode: episode})
				episode = nil
			}
			l.Lag(secrets, view.Lag{Duration: time.Millisecond, Count: 1})
			l.Judged(&view.Snapshot{Taken: time.Now(), Subjects: []view.Subject{{Resources: []view.ResourceState{{Results: []view.Result{r}}}}}})
			if now >= to {
				break
			}
			time.Sleep(tick)
		}
		l.Close()
		log = out.String()
	})
	return log
}

func summarise(t testing.TB, q query, log string) *Report {
	t.Helper()
	tally := newTally(q)
	if err := tally.read(t.Context(), "log", strings.NewReader(log)); err != nil {
		t.Fatal(err)
	}
	r, err := tally.report()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func between(from, to time.Duration) query { return query{from: epoch.Add(from), to: epoch.Add(to)} }

func without(log, text string) string {
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(log)), func(l string) bool { return strings.Contains(l, text) }), "")
}

func TestTimeIsAccountedFor(t *testing.T) {
	const s, m = time.Second, time.Minute
	stalled := process(t, "a", 0, 5*m, stall(100*s, 190*s))
	steady := process(t, "a", 0, 5*m, healthy)
	type account struct{ Fresh, Stale, Unproven, Standby, Breaches int64 }
	for name, c := range map[string]struct {
		log   string
		query query
		want  account // in seconds
	}{
		"healthy":                      {steady, query{}, account{Fresh: 300}},
		"limit in force":               {stalled, query{}, account{Fresh: 220, Stale: 80, Breaches: 1}},
		"higher limit":                 {stalled, query{limit: m}, account{Fresh: 270, Stale: 30, Breaches: 1}},
		"limit never reached":          {stalled, query{limit: 2 * m}, account{Fresh: 300}},
		"lower limit":                  {stalled, query{limit: 2 * s}, account{Fresh: 212, Stale: 88, Breaches: 1}},
		"limit of another stage":       {stalled, query{reconcileLimit: 2 * m}, account{Fresh: 220, Stale: 80, Breaches: 1}},
		"period cuts the breach":       {stalled, between(105*s, 125*s), account{Fresh: 5, Stale: 15, Breaches: 1}},
		"period after the breach":      {stalled, between(200*s, 300*s), account{Fresh: 100}},
		"period wider than the log":    {steady, between(-m, 7*m), account{Fresh: 300, Unproven: 180}},
		"period outside the log":       {steady, between(time.Hour, time.Hour+m), account{Unproven: 60}},
		"a summary is lost":            {without(steady, `"seq":3,`), query{}, account{Fresh: 240, Unproven: 60}},
		"only the episodes are left":   {without(stalled, `"summary"`), query{}, account{Unproven: 300, Breaches: 1}},
		"episodes, and a higher limit": {without(stalled, `"summary"`), query{limit: m}, account{Unproven: 300, Breaches: 1}},
		"the episodes are lost":        {without(stalled, `"episode"`), query{}, account{Fresh: 220, Stale: 80, Breaches: 1}},
		"restart":                      {process(t, "a", 0, m, healthy) + process(t, "a", 80*s, 2*m, healthy), query{}, account{Fresh: 100, Unproven: 20}},
		"blind":                        {process(t, "a", 0, m, always(view.Unknown)), query{}, account{Unproven: 60}},
		"stale for no age":             {process(t, "a", 0, m, always(view.Stale)), query{}, account{Stale: 60, Breaches: 1}},
		"standby alone":                {process(t, "a", 0, m, always(view.Standby)), query{}, account{Standby: 60}},
		"leader and standby":           {steady + process(t, "b", 0, 5*m, always(view.Standby)), query{}, account{Fresh: 300}},
		"two replicas count once":      {steady + process(t, "b", 0, 5*m, healthy), query{}, account{Fresh: 300}},
		"rolling update":               {steady + process(t, "b", 4*m, 8*m, healthy), query{}, account{Fresh: 480}},
		"one stale replica":            {stalled + process(t, "b", 0, 5*m, healthy), query{}, account{Fresh: 220, Stale: 80, Breaches: 1}},
		"one blind replica":            {steady + process(t, "b", m, 2*m, always(view.Unknown)), query{}, account{Fresh: 240, Unproven: 60}},
		"one replica has no witness": {
			steady + strings.NewReplacer("delivered", "none", `"tap"`, `"none"`).Replace(process(t, "b", m, 2*m, always(view.Unknown))),
			query{}, account{Fresh: 240, Unproven: 60},
		},
		"one replica is unwatched": {
			steady + process(t, "b", 0, m, healthy) + process(t, "b", 4*m, 5*m, healthy), between(2*m, 5*m), account{Fresh: 60, Unproven: 120},
		},
		"staleness is found late": {
			process(t, "a", 0, 2*m, func(now time.Duration) (view.Verdict, time.Duration) { return "", now * min(now/m, 1) }),
			query{}, account{Fresh: 10, Unproven: 50, Stale: 60, Breaches: 1},
		},
	} {
		v := summarise(t, c.query, c.log).Views[0]
		round := func(s Seconds) int64 { return int64(s+500) / 1000 }
		got := account{round(v.Fresh), round(v.Stale), round(v.Unproven), round(v.Standby), int64(len(v.Breaches))}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestABreachAndAGapAreDescribed(t *testing.T) {
	const s = time.Second
	r := summarise(t, query{}, process(t, "a", 0, 60*s, stall(10*s, 30*s))+process(t, "a", 80*s, 120*s, stall(100*s, time.Hour)))
	want := []Breach{
		{
			Onset: epoch.Add(10 * s), Start: epoch.Add(20 * s), End: epoch.Add(30 * s), Duration: 20000, Stale: 9750, Peak: 19750,
			Cause: view.CauseWatchSilent, Confirmed: true, Recovered: true, Instances: []string{"a"},
		},
		{
			Onset: epoch.Add(100 * s), Start: epoch.Add(110 * s), End: epoch.Add(120 * s), Duration: 20000, Stale: 10000, Peak: 20000,
			Cause: view.CauseWatchSilent, Confirmed: true, Instances: []string{"a"},
		},
	}
	if diff := cmp.Diff(want, r.Views[0].Breaches); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]UnprovenStretch{{From: epoch.Add(60 * s), To: epoch.Add(80 * s), Duration: 20000, Cause: causeNoRecord}}, r.Views[0].Gaps); diff != "" {
		t.Error(diff)
	}
}

// randomHistory is a run of stalls, steady lags and blind spells, each of up to longest.
func randomHistory(random *rand.Rand, length, longest time.Duration) history {
	type phase struct {
		from time.Duration
		kind int
		lag  time.Duration
	}
	var phases []phase
	for at := time.Duration(0); at <= length; at += time.Second + time.Duration(random.Int64N(int64(longest))) {
		phases = append(phases, phase{at, random.IntN(4), time.Duration(random.Int64N(int64(20 * time.Second)))})
	}
	return func(now time.Duration) (view.Verdict, time.Duration) {
		i, _ := slices.BinarySearchFunc(phases, now+1, func(p phase, at time.Duration) int { return int(p.from - at) })
		switch p := phases[i-1]; p.kind {
		case 0:
			return view.Unknown, 0
		case 1:
			return "", now - p.from
		case 2:
			return "", min(now-p.from, p.lag)
		default:
			return "", 0
		}
	}
}

func TestAnyPeriodAndLimitIsJudgedSoundly(t *testing.T) {
	const length, step = 5 * time.Minute, 50 * time.Millisecond
	var proven, provable time.Duration
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		// Every other history changes too often for a summary's spans.
		calm := seed%2 == 0
		h := randomHistory(random, length, map[bool]time.Duration{true: 90 * time.Second, false: 4 * time.Second}[calm])
		log := process(t, "a", 0, length, h)
		for range 20 {
			from := time.Duration(random.Int64N(280)) * time.Second
			q := between(from, from+time.Duration(1+random.Int64N(20))*time.Second)
			q.limit = time.Second + time.Duration(random.Int64N(30_000))*time.Millisecond
			var fresh, stale time.Duration
			for now := from; epoch.Add(now).Before(q.to); now += step {
				if verdict, age := h(now); verdict == "" && age > q.limit {
					stale += step
				} else if verdict == "" {
					fresh += step
				}
			}
			r := summarise(t, q, log)
			v, ms := r.Views[0], time.Millisecond
			if time.Duration(v.Fresh)*ms > fresh+step || time.Duration(v.Stale)*ms > stale+step || v.Fresh+v.Stale+v.Unproven != r.Length {
				t.Errorf("seed %d, %+v: fresh %s and stale %s in truth, but %+v", seed, q, fresh, stale, v)
			}
			if calm {
				proven, provable = proven+time.Duration(v.Fresh+v.Stale)*ms, provable+fresh+stale
			}
		}
	}
	if proven < provable*95/100 {
		t.Errorf("only %s of %s was proven", proven, provable)
	}
}

func TestOrderAndDuplicatesChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 0))
	log := process(t, "a", 0, time.Hour, randomHistory(random, time.Hour, time.Minute)) +
		process(t, "b", 0, time.Hour, randomHistory(random, time.Hour, time.Minute))
	for _, q := range []query{{}, {limit: 3 * time.Second}, {limit: 30 * time.Second}} {
		want := summarise(t, q, log)
		lines := slices.Collect(strings.Lines(log + log))
		random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		want.Input.Duplicates = want.Input.Records
		if diff := cmp.Diff(want, summarise(t, q, strings.Join(lines, ""))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestLostRecordsAreCountedAndCountsAddUp(t *testing.T) {
	log := process(t, "a", 0, 5*time.Minute, healthy)
	if run := summarise(t, query{}, without(log, `"seq":3,`)).Runs[0]; run.Missing != 1 || !run.Stopped {
		t.Errorf("the run is %+v", run)
	}
	changes := func(q query) uint64 { return summarise(t, q, log).Views[0].Changes }
	if sum := changes(between(0, 90*time.Second)) + changes(between(90*time.Second, time.Hour)); sum != 1201 {
		t.Errorf("two adjacent periods count %d changes, want 1201", sum)
	}
}

func TestAViewNeverProvenSupportsNoControl(t *testing.T) {
	if r := summarise(t, query{}, process(t, "a", 0, time.Minute, always(view.Unknown))); len(r.Controls) > 0 {
		t.Errorf("controls: %+v", r.Controls)
	}
}
