package evidencereport

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

var seeds = flag.Uint64("seeds", 12, "how many histories of each sort to play")

// rotated cuts a log into files that overlap, some of them gzipped, in any order.
func rotated(random *rand.Rand, log string) []string {
	lines := slices.Collect(strings.Lines(log))
	var files []string
	for from := 0; from < len(lines); {
		to := min(from+20+random.IntN(60), len(lines))
		file := strings.Join(lines[max(from-random.IntN(3), 0):to], "")
		if random.IntN(4) == 0 {
			file = gzipped(file)
		}
		files = append(files, file)
		from = to
	}
	random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	return files
}

func summariseFiles(t *testing.T, q query, files []string) *Report {
	t.Helper()
	tally := newTally(q)
	for _, file := range files {
		if err := tally.read(t.Context(), "log", strings.NewReader(file)); err != nil {
			t.Fatal(err)
		}
	}
	r, err := tally.report()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestTheReportIsTheTrueHistory(t *testing.T) {
	for name, stops := range map[string]stopping{"one process": neverStops, "clean restarts": stopsCleanly, "kills": isKilled} {
		for seed := range *seeds {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				happened := playHistory(t, seed, stops)
				random := rand.New(rand.NewPCG(seed, 1))
				files := rotated(random, happened.log)
				whole := summariseFiles(t, query{}, files)
				happened.expectChanges(t, whole.Views[0])
				happened.expectBreaches(t, whole.Views[0])

				cut := epoch.Add(time.Duration(1+random.IntN(800_000)) * time.Millisecond)
				var parts []View
				for _, q := range []query{{from: epoch, to: cut}, {from: cut, to: happened.end.Add(time.Second)}, {}} {
					r := whole
					if !q.to.IsZero() {
						r = summariseFiles(t, q, files)
						parts = append(parts, r.Views[0])
					}
					period := newTally(q).period
					happened.expectWrites(t, r, period)
					happened.expectFights(t, r, period)
				}
				expectPartsAddUp(t, whole.Views[0], parts[0], parts[1], cut)
			})
		}
	}
}

// isLogged is false for what a killed process took with it.
func (h truth) isLogged(moment time.Time) bool {
	return !slices.ContainsFunc(h.unlogged, func(i interval) bool { return moment.UnixMilli() > i.from && moment.UnixMilli() <= i.to })
}

func (h truth) expectChanges(t *testing.T, v View) {
	var changes, deletions, unlogged uint64
	for _, a := range h.arrivals {
		switch {
		case !h.isLogged(a.at):
			unlogged++
		case a.deletion:
			deletions++
		default:
			changes++
		}
	}
	if v.Changes != changes || v.Deletions != deletions {
		t.Errorf("%d changes and %d deletions arrived, want %d and %d", v.Changes, v.Deletions, changes, deletions)
	}
	if unfinished := v.UnfinishedChanges + v.UnfinishedDeletions; unfinished > h.lost+unlogged {
		t.Errorf("%d are not seen to arrive, but only %d were lost, and %d arrived after the last summary", unfinished, h.lost, unlogged)
	}
}

func (h truth) expectBreaches(t *testing.T, v View) {
	if len(v.Breaches) != len(h.breaches) {
		t.Fatalf("%d breaches, want %d:\n%+v\n%+v", len(v.Breaches), len(h.breaches), v.Breaches, h.breaches)
	}
	for i, b := range v.Breaches {
		want := h.breaches[i]
		// A breach that ends between two processes is known only to have lasted until the first one stopped.
		early := want.end.Sub(b.End)
		endIsRight := early.Abs() <= tick || early > 0 && (!b.Recovered || h.restarted && early <= recoveryMS*time.Millisecond)
		if b.Onset.Sub(want.onset).Abs() > tick || !endIsRight {
			t.Errorf("a breach is %+v, want %+v", b, want)
		}
	}
}

func (h truth) expectWrites(t *testing.T, r *Report, period interval) {
	for _, b := range r.Views[0].Breaches {
		i := slices.IndexFunc(h.breaches, func(want trueBreach) bool { return !want.end.Before(b.Start) })
		counted := period
		if h.breaches[i].start.UnixMilli() >= period.from {
			counted.from = 0
		}
		var want uint64
		for _, written := range h.breaches[i].writes {
			if counted.has(written.UnixMilli()) {
				want++
			}
		}
		mayLack := b.WritesPartial && len(h.unlogged) > 0
		if got := totalOf(b.BlastRadius); got > want || got < want && !mayLack {
			t.Errorf("in %v, the breach from %s has %d writes, want %d", period, b.Onset, got, want)
		}
	}
	want := 0
	for _, written := range h.staleWrites {
		if period.has(written.UnixMilli()) && h.isLogged(written) {
			want++
		}
	}
	f := findingOf(r, view.FindingStaleWrites)
	if int(f.Total) != want || len(f.Cases)+f.MoreCases != want {
		t.Errorf("in %v, %d stale writes are counted and %d named, want %d", period, f.Total, len(f.Cases)+f.MoreCases, want)
	}
}

func findingOf(r *Report, kind view.FindingKind) Finding {
	for _, f := range r.Findings {
		if f.Kind == kind {
			return f
		}
	}
	return Finding{}
}

func (h truth) expectFights(t *testing.T, r *Report, period interval) {
	// The log lacks the ends of a fight that fall between two processes, or that a killed one took with it.
	slack := 8 * time.Second
	if len(h.unlogged) > 0 {
		slack += time.Minute
	}
	cases := findingOf(r, view.FindingContested).Cases
	listed := 0
	for _, fight := range h.fights {
		span := interval{fight.from.UnixMilli(), fight.to.UnixMilli()}.clip(period)
		own := slices.DeleteFunc(slices.Clone(cases), func(c Case) bool { return !strings.HasPrefix(c.What, fight.key+";") })
		listed += len(own)
		switch {
		case len(own) == 0 && span.to-span.from <= slack.Milliseconds():
		case len(own) != 1:
			t.Errorf("in %v, %s is listed %d times", period, fight.key, len(own))
		default:
			late, early := own[0].From.Sub(at(span.from)), at(span.to).Sub(own[0].To)
			if late < 0 || late > slack || early < 0 || early > slack {
				t.Errorf("in %v, a fight is %+v, want %+v", period, own[0], fight)
			}
		}
	}
	if listed != len(cases) {
		t.Errorf("fights that never happened: %+v", cases)
	}
}

func expectPartsAddUp(t *testing.T, whole, before, after View, cut time.Time) {
	for name, of := range map[string]func(View) uint64{
		"changes":    func(v View) uint64 { return v.Changes },
		"deletions":  func(v View) uint64 { return v.Deletions },
		"unfinished": func(v View) uint64 { return v.UnfinishedChanges + v.UnfinishedDeletions },
		"stale time": func(v View) uint64 { return uint64(v.Stale) },
	} {
		if of(before)+of(after) != of(whole) {
			t.Errorf("%s: %d and %d do not add up to %d", name, of(before), of(after), of(whole))
		}
	}
	for _, b := range before.Breaches {
		if b.End.After(cut) || time.Duration(b.Peak)*time.Millisecond > cut.Sub(b.Onset)+tick {
			t.Errorf("a breach goes beyond %s: %+v", cut, b)
		}
	}
}
