package writes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
)

// timedWrite is a change to the nth object. With outside, another writer changes something just before it.
type timedWrite struct {
	object          int
	began, answered time.Duration
	outside         bool
}

// pacing is how a controller times its writes.
type pacing struct {
	random *rand.Rand
	writes []timedWrite
}

const span = 4 * time.Minute

func (p *pacing) upTo(most time.Duration) time.Duration {
	return time.Duration(p.random.Int64N(int64(most)))
}

// write returns the time of the answer. One write in fifty is slow to start, and one is slow to be answered.
func (p *pacing) write(object int, due time.Duration) time.Duration {
	noise := func(usual time.Duration) time.Duration {
		if p.random.IntN(50) == 0 {
			return p.upTo(60 * time.Millisecond)
		}
		return p.upTo(usual)
	}
	began := due + noise(time.Millisecond)
	answered := began + 3*time.Millisecond + noise(6*time.Millisecond)
	p.writes = append(p.writes, timedWrite{object: object, began: began, answered: answered})
	return answered
}

// queue has workers take the objects in turn, and work on each before they write it.
func (p *pacing) queue(objects, workers int, work func() time.Duration) {
	free := make([]time.Duration, workers)
	for n := 0; slices.Min(free) < span; n++ {
		worker := slices.Index(free, slices.Min(free))
		free[worker] = p.write(n%objects, free[worker]+work())
	}
}

// limited goes round the objects as fast as a rate limiter allows.
func (p *pacing) limited(objects, burst int, spacing time.Duration) {
	for n, free := 0, time.Duration(0); free < span; n++ {
		free = p.write(n%objects, max(free, time.Duration(n-burst)*spacing))
	}
}

// timers gives each object a timer, which one worker serves. next is told when a turn was due and when it ended.
func (p *pacing) timers(objects int, first func(object int) time.Duration, next func(due, ended time.Duration) time.Duration) {
	due := make([]time.Duration, objects)
	for object := range due {
		due[object] = first(object)
	}
	for free := time.Duration(0); free < span; {
		object := slices.Index(due, slices.Min(due))
		free = p.write(object, max(free, due[object]))
		due[object] = next(due[object], free)
	}
}

// loopsIn returns the most objects that were looping at once, and when the first was found.
func loopsIn(writes []timedWrite, window time.Duration) (most int, first time.Duration) {
	slices.SortFunc(writes, func(a, b timedWrite) int { return int(a.answered - b.answered) })
	rec, held, version := newTestRecorder(), map[int]string{}, 0
	var asked time.Duration
	for _, w := range writes {
		for ; asked < w.answered; asked += time.Second {
			most = max(most, len(rec.rounds.find(epoch.Add(asked), window)))
			if most > 0 && first == 0 {
				first = asked
			}
		}
		version += 2
		if w.outside {
			rec.Arrived(widget.resource, "ns/source", strconv.Itoa(version-1))
		}
		id := objectID{widget.resource, fmt.Sprint("ns/", w.object)}
		o := &outcome{write: &write{}, heldVersion: held[w.object], verdict: verdict{id: id, verb: "patch", began: epoch.Add(w.began)}}
		held[w.object] = strconv.Itoa(version)
		o.write.answer.Version = held[w.object]
		if version%4 == 0 {
			rec.Arrived(id.resource, id.key, held[w.object]) // the event overtakes the answer
		}
		rec.followLoops(o, epoch.Add(w.answered))
		rec.Arrived(id.resource, id.key, held[w.object])
	}
	return most, first
}

func TestALoopOverManyObjectsIsToldFromTheirTimers(t *testing.T) {
	const tenth = 100 * time.Millisecond
	always := func(d time.Duration) func() time.Duration { return func() time.Duration { return d } }
	atOnce := func(int) time.Duration { return 0 }
	evenly := func(object int) time.Duration { return time.Duration(object) * tenth }
	ticker := func(period time.Duration) func(due, _ time.Duration) time.Duration {
		return func(due, _ time.Duration) time.Duration { return due + period }
	}
	requeue := func(after time.Duration) func(_, ended time.Duration) time.Duration {
		return func(_, ended time.Duration) time.Duration { return ended + after }
	}
	for name, c := range map[string]struct {
		play func(*pacing)
		want int
	}{
		"one worker":             {func(p *pacing) { p.queue(20, 1, always(tenth)) }, 20},
		"work of uneven length":  {func(p *pacing) { p.queue(50, 1, func() time.Duration { return p.upTo(2 * tenth) }) }, 50},
		"four workers":           {func(p *pacing) { p.queue(300, 4, func() time.Duration { return p.upTo(tenth) }) }, 300},
		"more objects than fit":  {func(p *pacing) { p.queue(2500, 1, always(tenth/5)) }, maxStreaks},
		"a client's rate limit":  {func(p *pacing) { p.limited(20, 10, 2*tenth) }, 20},
		"many behind that limit": {func(p *pacing) { p.limited(500, 30, tenth/2) }, 500},

		"one timer for all":         {play: func(p *pacing) { p.timers(20, atOnce, ticker(2*time.Second)) }},
		"evenly staggered tickers":  {play: func(p *pacing) { p.timers(20, evenly, ticker(2*time.Second)) }},
		"evenly staggered requeues": {play: func(p *pacing) { p.timers(20, evenly, requeue(2*time.Second)) }},
		"requeues since the start":  {play: func(p *pacing) { p.timers(300, atOnce, requeue(10*time.Second)) }},
		"requeues at any phase": {play: func(p *pacing) {
			p.timers(300, func(int) time.Duration { return p.upTo(10 * time.Second) }, requeue(10*time.Second))
		}},
		"requeues with jitter": {play: func(p *pacing) {
			p.timers(300, atOnce, func(_, ended time.Duration) time.Duration { return ended + 10*time.Second + p.upTo(2*time.Second) })
		}},
		"slow heartbeats in turn": {play: func(p *pacing) { p.queue(20, 1, always(time.Second)) }},
		"one long pass":           {play: func(p *pacing) { p.queue(1e6, 1, always(tenth)) }},
		"a pass for each change of a source": {play: func(p *pacing) {
			p.queue(100, 1, always(tenth))
			for n := range p.writes {
				p.writes[n].outside = p.writes[n].object == 0
			}
		}},
	} {
		for seed := range uint64(2) {
			p := &pacing{random: rand.New(rand.NewPCG(seed, 0))}
			c.play(p)
			if most, first := loopsIn(p.writes, time.Minute); most > c.want || most < c.want*9/10 || most > 0 && first < time.Minute {
				t.Errorf("%s, seed %d: %d objects loop, first after %s; want %d", name, seed, most, first, c.want)
			}
			// A short window has less to go on, and must blame no more.
			if most, _ := loopsIn(p.writes[:min(len(p.writes), 1000)], 10*time.Second); c.want == 0 && most > 0 {
				t.Errorf("%s, seed %d: %d objects loop in a short window", name, seed, most)
			}
		}
	}
}
