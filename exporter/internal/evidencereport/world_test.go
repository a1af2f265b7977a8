package evidencereport

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	grace       = 2 * time.Second
	churnWindow = 30 * time.Second
)

// stopping is how stalewatch's processes end in a history, the last one aside.
type stopping int

const (
	neverStops stopping = iota
	stopsCleanly
	isKilled
)

// truth is what happened in one history.
type truth struct {
	log       string
	end       time.Time
	restarted bool
	// arrivals are the changes that a process saw reach the controller, and lost counts those that a process
	// saw happen and never saw arrive.
	arrivals []arrival
	lost     uint64
	breaches []trueBreach
	// staleWrites has the time of each.
	staleWrites []time.Time
	fights      []trueFight
	// unlogged has the times that a killed process had not written a summary of.
	unlogged []interval
}

type arrival struct {
	at       time.Time
	deletion bool
}

type trueBreach struct {
	onset, start, end time.Time
	// writes are those that some process saw while it judged the view stale.
	writes []time.Time
}

type trueFight struct {
	key      string
	from, to time.Time
}

// sent is a change on its way to the controller. found is true if the process did not see it happen.
type sent struct {
	key           int
	at            time.Time
	exists, found bool
}

// world plays a cluster, a controller whose watch stalls, and the judging of them, one tick at a time.
type world struct {
	truth
	random *rand.Rand

	exists, held [5]bool
	queue        []sent
	stalled      bool
	nextTurn     time.Time // when the stall begins or ends
	breach       *trueBreach
	nextFight    time.Time

	process *judging
}

// judging is one process of stalewatch.
type judging struct {
	*evidence.Log
	out         *bytes.Buffer
	started     time.Time
	episode     *view.Episode
	writes      []time.Time // of the controller, since it fell behind
	staleWrites view.Finding
}

// playHistory returns what happened in a seeded quarter of an hour, with what the real log wrote of it.
func playHistory(t *testing.T, seed uint64, stops stopping) (result truth) {
	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Until(epoch))
		w := &world{random: rand.New(rand.NewPCG(seed, uint64(stops)))}
		w.nextTurn = w.soon(20, 40)
		w.nextFight = w.soon(10, 200)
		interval := time.Duration(10+w.random.IntN(51)) * time.Second
		restart := w.soon(80, 300)
		w.start(interval)
		// The history ends at a quiet moment.
		for time.Since(epoch) < 15*time.Minute || w.stalled || w.process == nil || w.isFighting() || time.Until(w.nextTurn) > 15*time.Second {
			time.Sleep(tick)
			w.step()
			switch {
			case stops == neverStops || time.Now().Before(restart):
			case w.process == nil:
				w.start(interval)
				restart = w.soon(80, 300)
			default:
				w.stop(stops == isKilled)
				w.restarted = true
				restart = w.soon(1, 8)
			}
		}
		w.stop(false)
		w.end = time.Now()
		result = w.truth
	})
	return result
}

func (w *world) soon(least, most int) time.Time {
	return time.Now().Add(time.Duration(least+w.random.IntN(most-least+1)) * time.Second)
}

func (w *world) chance(oneIn int) bool { return w.random.IntN(oneIn) == 0 }

func (w *world) start(interval time.Duration) {
	out := &bytes.Buffer{}
	options := evidence.Options{Cluster: "prod", Instance: "a", Interval: interval, ObjectNames: true}
	w.process = &judging{Log: evidence.NewLog(out, options), out: out, started: time.Now()}
	w.process.staleWrites.Kind = view.FindingStaleWrites
	for i := range w.queue {
		w.queue[i].at = time.Now()
		w.queue[i].found = true
	}
	w.judge()
}

func (w *world) stop(kill bool) {
	p := w.process
	w.process = nil
	for _, change := range w.queue {
		if !change.found {
			w.lost++
		}
	}
	synctest.Wait()
	written := p.out.Len()
	p.endEpisode(view.Unknown)
	p.Close()
	if kill {
		p.out.Truncate(written)
		w.unlogged = append(w.unlogged, interval{lastSummary(p.out.Bytes(), p.started), time.Now().UnixMilli()})
	}
	w.log += p.out.String()
}

func lastSummary(log []byte, started time.Time) int64 {
	last := started
	for line := range bytes.Lines(log) {
		if records, _ := extract(line); records[0].Type == evidence.TypeSummary {
			last = records[0].Time
		}
	}
	return last.UnixMilli()
}

func (w *world) step() {
	now := time.Now()
	if !now.Before(w.nextTurn) {
		w.stalled = !w.stalled
		w.nextTurn = w.soon(30, 60)
		if w.stalled {
			w.nextTurn = w.soon(3, 70)
		}
	}
	if w.chance(12) {
		key := w.random.IntN(len(w.exists))
		// An object that the controller has yet to see is not deleted, so that a stall has one onset.
		w.exists[key] = !w.exists[key] || !w.held[key] || !w.chance(3)
		w.queue = append(w.queue, sent{key: key, at: now, exists: w.exists[key], found: w.process == nil})
	}
	if !w.stalled {
		w.deliver()
	} else if len(w.queue) > 0 && w.process != nil && w.chance(20) {
		w.write()
	}
	if !now.Before(w.nextFight) && time.Since(epoch) < 14*time.Minute {
		w.fights = append(w.fights, trueFight{fmt.Sprint("shop/contested-", len(w.fights)), now, w.soon(20, 240)})
		w.nextFight = w.soon(10, 300)
	}
	if w.process != nil {
		w.judge()
	}
}

func (w *world) deliver() {
	for _, change := range w.queue {
		w.held[change.key] = change.exists
		switch {
		case change.found:
		case w.process != nil:
			w.process.Lag(secrets, view.Lag{Duration: time.Since(change.at), Count: 1, Deletion: !change.exists})
			w.arrivals = append(w.arrivals, arrival{time.Now(), !change.exists})
		}
	}
	w.queue = nil
	if w.process != nil {
		w.process.writes = nil
	}
	if w.breach != nil {
		w.breach.end = time.Now()
		w.breaches = append(w.breaches, *w.breach)
		w.breach = nil
	}
}

func (w *world) write() {
	p := w.process
	p.writes = append(p.writes, time.Now())
	if w.chance(2) {
		example := view.Example{Key: "shop/cart", Verb: "patch", Kind: string(view.WriteOverwrote), Time: time.Now()}
		p.staleWrites.Add(1, example.Kind)
		p.staleWrites.Examples = append([]view.Example{example}, p.staleWrites.Examples[:min(len(p.staleWrites.Examples), view.MaxExamples-1)]...)
		w.staleWrites = append(w.staleWrites, time.Now())
	}
}

func (w *world) isFighting() bool {
	return slices.ContainsFunc(w.fights, func(f trueFight) bool { return time.Since(f.to) < 2*time.Second })
}

// measure does what a ledger and the judge do.
func (w *world) measure() view.Result {
	r := view.Result{ID: secrets, Verdict: view.Fresh, Limit: liveLimit, Divergent: map[view.Reason]int{}}
	counted := map[int]bool{}
	for i, change := range w.queue {
		age := time.Since(change.at)
		if i == 0 {
			r.Staleness = age
			r.StalenessAtLeast = change.found
		}
		if !change.exists && w.held[change.key] {
			r.DeletionStaleness = max(r.DeletionStaleness, age)
		}
		if counted[change.key] || age < grace {
			continue
		}
		counted[change.key] = true
		reason := view.Outdated
		if !w.held[change.key] {
			reason = view.Missing
		} else if !w.exists[change.key] {
			reason = view.Ghost
		}
		r.Divergent[reason]++
		r.Objects = append(r.Objects, view.Object{Key: fmt.Sprint("shop/", change.key), Reason: reason, Age: age, AgeAtLeast: change.found})
	}
	if r.Staleness > liveLimit {
		r.Verdict, r.Cause = view.Stale, view.CauseWatchSilent
	} else if r.StalenessAtLeast {
		r.Verdict, r.Cause = view.Unknown, view.CauseAgeUnknown
	}
	return r
}

func (w *world) judge() {
	p, r := w.process, w.measure()
	if r.Verdict == view.Stale {
		if w.breach == nil {
			w.breach = &trueBreach{onset: time.Now().Add(-r.Staleness), start: time.Now()}
		}
		for _, written := range p.writes {
			if !slices.Contains(w.breach.writes, written) {
				w.breach.writes = append(w.breach.writes, written)
			}
		}
		p.extendEpisode(&r)
	} else {
		p.endEpisode(r.Verdict)
	}
	findings := []view.Finding{p.staleWrites.Clone(), w.contested()}
	p.Judged(&view.Snapshot{Taken: time.Now(), Subjects: []view.Subject{{
		Name: secrets.Subject, Resources: []view.ResourceState{{Resource: secrets.Resource, Results: []view.Result{r}, Findings: findings}},
	}}})
}

// contested has each fight from its start until a window after its end, as far as this process saw it.
func (w *world) contested() view.Finding {
	finding := view.NewFinding(view.FindingContested, 0)
	for _, f := range w.fights {
		if time.Since(f.to) < churnWindow && f.to.After(w.process.started) {
			finding.Add(1)
			finding.Examples = append(finding.Examples, view.Example{
				Key: f.key, Fields: []string{"spec.replicas"}, Managers: []string{"a", "b"}, PerMinute: 1 + 60*w.random.Float64(),
				Since: slices.MaxFunc([]time.Time{f.from, w.process.started}, time.Time.Compare),
				Time:  slices.MinFunc([]time.Time{f.to, time.Now()}, time.Time.Compare),
			})
		}
	}
	return finding
}

func (p *judging) extendEpisode(r *view.Result) {
	r.BlastRadius = &view.BlastRadius{}
	if len(p.writes) > 0 {
		changes := view.Changes{Resource: secrets.Resource, Verb: "patch", Count: uint64(len(p.writes))}
		for _, written := range p.writes {
			changes.Bursts = append(changes.Bursts, view.Burst{FromMS: written.UnixMilli(), ToMS: written.UnixMilli(), Count: 1})
		}
		r.BlastRadius.Changes = []view.Changes{changes}
	}
	if p.episode != nil {
		p.episode.Extend(r)
		return
	}
	p.episode = &view.Episode{Onset: time.Now().Add(-r.Staleness), Start: time.Now(), Cause: r.Cause, Limit: r.Limit}
	p.episode.Extend(r)
	p.Event(view.Event{Kind: view.EpisodeStarted, Time: time.Now(), ID: secrets, Episode: p.episode})
}

func (p *judging) endEpisode(outcome view.Verdict) {
	if p.episode != nil {
		p.episode.End, p.episode.Outcome = time.Now(), outcome
		p.Event(view.Event{Kind: view.EpisodeEnded, Time: time.Now(), ID: secrets, Episode: p.episode})
		p.episode = nil
	}
}
