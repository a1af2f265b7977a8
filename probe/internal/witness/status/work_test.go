package status

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
)

func TestBegunIsNotFinished(t *testing.T) {
	for name, c := range map[string]struct {
		conditions []string
		want       string
		failing    uint64
	}{
		"success":                        {[]string{"Ready=True/Succeeded"}, fresh, 0},
		"Flux at work":                   {[]string{"Reconciling=True/Progressing", "Ready=Unknown/Progressing"}, hanging, 0},
		"only Reconciling":               {[]string{"Reconciling=True/Applying"}, hanging, 0},
		"at work on a ready object":      {[]string{"Reconciling=True/Progressing", "Ready=True/Succeeded"}, hanging, 0},
		"a retry that hangs":             {[]string{"Reconciling=True/Progressing", "Ready=Unknown/Progressing", "Healthy=False/HealthCheckFailed"}, hanging, 1},
		"between retries":                {[]string{"Reconciling=True/ProgressingWithRetry", "Ready=False/BuildFailed"}, fresh, 1},
		"a failure with any reason":      {[]string{"Ready=False/InvalidSpec"}, fresh, 1},
		"stalled":                        {[]string{"Stalled=True/Invalid", "Reconciling=True/Progressing", "Ready=Unknown/"}, fresh, 1},
		"ready, and failing to sync":     {[]string{"Ready=True/Available", "Synced=False/ReconcileError"}, fresh, 1},
		"unknown because of an error":    {[]string{"Ready=Unknown/ReconcileError"}, fresh, 1},
		"no errors":                      {[]string{"Ready=True/Succeeded", "Degraded=False/NoErrors", "FetchFailed=False/NoFailure"}, fresh, 0},
		"a dependency is not ready":      {[]string{"Reconciling=True/Progressing", "Ready=False/DependencyNotReady"}, fresh, 0},
		"not ready while it is made":     {[]string{"Ready=False/Creating"}, fresh, 0},
		"a Deployment that rolls out":    {[]string{"Progressing=True/ReplicaSetUpdated", "Available=False/MinimumReplicasUnavailable"}, fresh, 0},
		"done reconciling":               {[]string{"Reconciling=False/Done", "Ready=True/Succeeded"}, fresh, 0},
		"Ready stays unknown":            {[]string{"Ready=Unknown/Deploying"}, unfinished, 0},
		"provisioning":                   {[]string{"Reconciling=True/Provisioning", "Ready=Unknown/Provisioning"}, unfinished, 0},
		"not ready because it is begun":  {[]string{"Reconciling=True/Progressing", "Ready=False/Progressing"}, unfinished, 0},
		"reconciling is merely switched": {[]string{"Reconciling=True/Enabled", "Ready=True/Succeeded"}, unfinished, 0},
	} {
		answered := version{generation: 2, edited: 10, written: 11, status: conditions(2, c.conditions...)}
		edited := version{generation: 2, edited: 10, written: 1, status: conditions(1, "Ready=True/Succeeded")}
		for how, b := range map[string]*bed{
			"watched": newBed(with(spec.Status{})).play(done(1, 1), edited, answered),
			"listed":  newBed(with(spec.Status{})).list(200, answered),
		} {
			within, after := b.verdict(11+limit), b.verdict(12+limit)
			if failing := b.failing(12 + limit); within != fresh || after != c.want || failing != c.failing {
				t.Errorf("%s, %s: %q within the limit, and then %q with %d failing; want %q with %d", name, how, within, after, failing, c.want, c.failing)
			}
		}
	}
}

func TestWorkOverTime(t *testing.T) {
	start := func(generation, edited, written int) version {
		return version{generation: generation, edited: edited, written: written, status: begun(generation)}
	}
	slow := func(v version) version {
		v.spec = `"timeout":"1000s"`
		return v
	}
	editedMeanwhile := version{generation: 2, edited: 200, written: 1, status: begun(1)}
	finishedFirst := version{generation: 2, edited: 200, written: 900, status: conditions(1, "Ready=True/Succeeded")}
	for name, c := range map[string]struct {
		versions []version
		verdicts map[int]string
	}{
		"a periodic reconcile hangs": {[]version{done(1, 1), start(1, 1, 600)}, map[int]string{900: fresh, 901: hanging}},
		"several writes at the start": {
			[]version{start(1, 1, 1), start(1, 1, 2)}, map[int]string{302: fresh, 303: hanging},
		},
		"progress is reported, and then stops": {
			[]version{start(1, 1, 1), start(1, 1, 200), start(1, 1, 400)}, map[int]string{402: unfinished, 701: hanging},
		},
		"an edit does not restart the clock": {[]version{start(1, 1, 1), editedMeanwhile}, map[int]string{301: fresh, 302: hanging}},
		"a timeout lengthens the limit":      {[]version{slow(start(1, 1, 1))}, map[int]string{1301: fresh, 1302: hanging}},
		"an edit waits for a slow reconcile": {
			[]version{slow(start(1, 1, 1)), slow(editedMeanwhile)}, map[int]string{1301: fresh, 1302: hanging},
		},
		"and then has the whole limit": {
			[]version{slow(start(1, 1, 1)), slow(editedMeanwhile), slow(finishedFirst)}, map[int]string{1200: fresh, 1201: late},
		},
		"a timeout does not excuse never beginning": {
			[]version{done(1, 1), slow(version{generation: 2, edited: 10, written: 1, status: done(1, 1).status})}, map[int]string{311: late},
		},
		"suspended in the middle": {
			[]version{start(1, 1, 1), {generation: 2, edited: 5, written: 1, status: begun(1), spec: `"suspend":true`}}, map[int]string{999: fresh},
		},
		"Reconciling is left over": {
			[]version{{generation: 2, edited: 1, written: 1, status: `"observedGeneration":2,` + begun(1)}}, map[int]string{999: fresh},
		},
		"a kind with no generation": {
			[]version{{generation: 1, edited: 1, written: 1, status: begun(0)}}, map[int]string{301: noNumber, 302: hanging},
		},
		"a generation that is recorded only at the end": {
			[]version{
				{generation: 1, edited: 1, written: 1, status: `"observedGeneration":1`},
				{generation: 2, edited: 10, written: 1, status: `"observedGeneration":1`},
				{generation: 2, edited: 10, written: 20, status: `"observedGeneration":1,` + begun(0)},
			},
			map[int]string{320: fresh, 321: hanging},
		},
	} {
		b := newBed(with(spec.Status{UsualExemptions: true})).play(c.versions...)
		for second, want := range c.verdicts {
			if got := b.verdict(second); got != want {
				t.Errorf("%s: %q at %d s, want %q", name, got, second, want)
			}
		}
	}
}

func TestLagRunsUntilTheWorkEnds(t *testing.T) {
	b := newBed(with(spec.Status{})).play(done(1, 1),
		version{generation: 2, edited: 10, written: 1, status: done(1, 1).status},
		version{generation: 2, edited: 10, written: 11, status: begun(2)})
	if objects := b.summary(20).evidence.Objects; len(objects) != 1 || objects[0].Reason != view.Unfinished {
		t.Errorf("objects: %+v", objects)
	}
	b.events("a", version{generation: 2, edited: 10, written: 40, status: done(2, 1).status})
	if want := []time.Duration{30 * time.Second}; !slices.Equal(b.lags, want) || len(b.objects) > 0 {
		t.Errorf("lags %v, want %v; %d objects are kept", b.lags, want, len(b.objects))
	}
}

func TestOtherWitnessesDecideDoubts(t *testing.T) {
	provisioning := version{generation: 1, edited: 1, written: 1, status: conditions(1, "Ready=Unknown/Provisioning")}
	working := version{generation: 1, edited: 1, written: 1, status: begun(1)}
	for name, c := range map[string]struct {
		object version
		known  knowledge
		want   string
	}{
		"no worker is busy with it":      {provisioning, knowledge{workersReturn: true}, fresh},
		"it is between two reconciles":   {working, knowledge{workersReturn: true}, unfinished},
		"the hook follows it":            {provisioning, knowledge{followed: true}, fresh},
		"the hook does not hide a fault": {working, knowledge{followed: true}, hanging},
	} {
		b := newBed(with(spec.Status{})).play(c.object)
		b.known = c.known
		if got := b.verdict(999); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
		b.known.workersReturn = false
		if got := b.verdict(1000); got != c.want {
			t.Errorf("%s, and the metrics fail once: %q, want %q", name, got, c.want)
		}
	}
}

func TestAWorkQueueStandsInForAGeneration(t *testing.T) {
	const status = `"phase":"Running"`
	queues := func(asOf, lastAdd int) *judge.WorkQueues {
		return &judge.WorkQueues{AsOf: at(asOf), Queues: []judge.WorkQueue{{Name: "widget", EverServed: true, LastAdd: at(lastAdd)}}}
	}
	standby := queues(20, 20)
	standby.Queues[0].EverServed = false
	for name, c := range map[string]struct {
		readings []*judge.WorkQueues
		want     string
		atRisk   int
	}{
		"no metrics":                {[]*judge.WorkQueues{nil}, noNumber, 0},
		"a standby's":               {[]*judge.WorkQueues{standby}, noNumber, 0},
		"the edit is enqueued":      {[]*judge.WorkQueues{queues(9, 2), queues(20, 20)}, fresh, 0},
		"nothing is":                {[]*judge.WorkQueues{queues(20, 2), queues(400, 2)}, noNumber, 1},
		"a timer's add, much later": {[]*judge.WorkQueues{queues(100, 2), queues(200, 200)}, noNumber, 1},
	} {
		b := newBed(with(spec.Status{})).play(written(1, 1, 1, status), written(2, 10, 1, status))
		for _, reading := range c.readings {
			b.known.queues = reading
			b.summary(100)
		}
		if got, atRisk := b.verdict(400), len(b.summary(400).evidence.AtRisk); got != c.want || atRisk != c.atRisk {
			t.Errorf("%s: %q with %d at risk, want %q with %d", name, got, atRisk, c.want, c.atRisk)
		}
	}
}

// flux writes one object as kustomize-controller does, and knows the truth about it.
type flux struct {
	version
	// attempt is the generation that is being reconciled, or 0. failed is the outcome of the last one.
	attempt int
	failed  bool
}

func (f *flux) step(random *rand.Rand, now int) {
	switch {
	case f.attempt == 0:
		f.attempt = f.generation
		f.status = begun(f.attempt)
	case random.IntN(2) == 0:
		f.status = conditions(f.attempt, "Reconciling=True/ProgressingWithRetry", "Ready=False/BuildFailed")
		f.attempt, f.failed = 0, true
	default:
		f.status = conditions(f.attempt, "Ready=True/Succeeded")
		f.attempt, f.failed = 0, false
	}
	f.written = now
}

// However a healthy controller's successes, failures and retries mix with edits and relists, it is fresh.
// Once it stops with an attempt or an edit open, it is not.
func TestHealthyIsFreshAndHungIsNot(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		f := &flux{version: done(1, 1)}
		b := newBed(with(spec.Status{})).play(f.version)
		now := 1
		for range 40 {
			now += 1 + random.IntN(limit/4)
			if random.IntN(3) == 0 {
				f.generation++
				f.edited = now
				b.events("a", f.version)
			}
			now++
			f.step(random, now)
			if random.IntN(10) == 0 {
				b.list(now, f.version)
			} else {
				b.events("a", f.version)
			}
			// After a relist an edit may be as old as the last verification, which is still within the limit.
			if got, failing := b.verdict(now), b.failing(now); got != fresh || (failing == 1) != f.failed {
				t.Fatalf("seed %d: %q with %d failing at %d s: %+v", seed, got, failing, now, f)
			}
		}
		if f.attempt == 0 {
			f.generation++
			f.edited = now + 1
			b.events("a", f.version)
		}
		want := late
		if f.attempt > 0 {
			want = hanging
		}
		got := b.verdict(now + limit + 2)
		if got != want {
			t.Fatalf("seed %d: %q after it stopped, want %q: %+v", seed, got, want, f)
		}
	}
}
