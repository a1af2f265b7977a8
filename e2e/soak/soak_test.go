// Package soak_test throws random faults at four controllers and their sidecars, and checks every
// verdict against what each controller truly holds. The seed fixes the faults and the writes, but not
// how they interleave.
package soak_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var (
	duration = flag.Duration("soak.duration", 45*time.Second, "how long new faults keep coming")
	seed     = flag.Uint64("soak.seed", 1, "seed of the faults and the writes")
	diary    = flag.Bool("soak.diary", false, "log every fault and change of verdict")
)

const (
	limit = 10 * time.Second
	// tolerance is how far a verdict may trail the truth.
	tolerance = 2 * time.Second
	step      = 250 * time.Millisecond
)

// soak runs on one goroutine, so no write is ever in flight while a cache is read.
type soak struct {
	cluster *cluster.Cluster
	truth   *truth
	lanes   []*lane
}

func TestSoak(t *testing.T) {
	t.Parallel()
	t.Logf("seed %d, %s", *seed, *duration)
	random := func(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }
	c := cluster.Start(t, cluster.Options{})
	objects := c.ConfigMaps(t, c.Namespace(t))
	s := &soak{cluster: c, truth: newTruth(objects, random(0))}
	for i := range 4 {
		s.lanes = append(s.lanes, startLane(t, c, objects, []string{"tap", "hook"}[i%2], i >= 2, i == 1 || i == 2, random(2+i)))
	}
	s.settle()

	schedule, began, outages := random(1), time.Now(), 0
	// The first stall has the cluster to itself.
	nextOutage := began.Add(3 * limit)
	for time.Since(began) < *duration {
		// Half a minute in every three has no writes, since silence must not read as staleness.
		s.step(time.Since(began)%(3*time.Minute) < 150*time.Second, true)
		if time.Now().After(nextOutage) {
			s.outage(time.Duration(schedule.Int64N(int64(min(2*limit, *duration/10)))))
			nextOutage = time.Now().Add(time.Minute + time.Duration(schedule.Int64N(int64(3*time.Minute))))
			outages++
		}
	}
	s.settle()

	t.Logf("%d writes, %d restarts of the API server", s.truth.writes, outages)
	logSummary(t, s.lanes)
	for _, l := range s.lanes {
		t.Logf("%s: %d faults", l.name, l.faults)
		if *diary {
			t.Log("\n" + strings.Join(l.diary, "\n"))
		}
		if !l.caught {
			t.Errorf("%s was never judged stale", l.name)
		}
		if !l.mortal {
			checkGrowth(t, l)
		}
	}
}

func (s *soak) step(write, inject bool) {
	next := time.After(step)
	if write {
		s.truth.change()
	}
	for _, l := range s.lanes {
		l.look(s.truth)
		l.advance(inject)
	}
	<-next
}

// settle goes on until every lane has been fresh for five seconds.
func (s *soak) settle() {
	for calm := 0; calm < int(5*time.Second/step); calm++ {
		s.step(true, false)
		if slices.ContainsFunc(s.lanes, func(l *lane) bool { return !l.fresh || len(l.active) > 0 }) {
			calm = 0
		}
	}
}

func (s *soak) outage(span time.Duration) {
	note := func(text string, away bool) {
		for _, l := range s.lanes {
			l.note("API server %s", text)
			l.liftedAt = time.Now()
			l.disturbedAt = time.Now()
			l.serverAway = away
		}
	}
	note("killed", true)
	s.cluster.Stop()
	s.cluster.Compact()
	for began := time.Now(); time.Since(began) < span; {
		s.step(false, true)
	}
	s.cluster.Restart()
	note("back", false)
}

// usage is a sidecar's size at one moment at which it was fresh and free of faults.
type usage map[string]float64

func usageOf(m sw.Metrics) usage {
	return usage{
		// Its own requests are counted by HTTP status, and each status gets its series when it first occurs.
		"series":     float64(len(m) - len(m.Select("rest_client_requests_total", nil))),
		"goroutines": m.Sum("go_goroutines", nil),
		"heap MiB":   m.Sum("go_memstats_heap_alloc_bytes", nil) / (1 << 20),
		"RSS MiB":    m.Sum("process_resident_memory_bytes", nil) / (1 << 20),
	}
}

// checkGrowth compares the second quarter of the samples with the last. A leak raises the floor, and
// garbage and requests in flight do not, so it takes the least of each.
func checkGrowth(t *testing.T, l *lane) {
	quarter := len(l.usage) / 4
	floor := func(samples []usage, what string) float64 {
		least := samples[0][what]
		for _, u := range samples {
			least = min(least, u[what])
		}
		return least
	}
	for what, allowed := range map[string]float64{"series": 0, "goroutines": 4, "heap MiB": 2, "RSS MiB": 6} {
		early, late := floor(l.usage[quarter:2*quarter], what), floor(l.usage[3*quarter:], what)
		t.Logf("%s: %s went from %.1f to %.1f", l.name, what, early, late)
		if early == 0 || late > early+allowed {
			t.Errorf("%s: %s grew by more than %.0f, or is not exported", l.name, what, allowed)
		}
	}
}
