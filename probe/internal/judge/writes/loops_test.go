package writes

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	window = 5 * time.Minute
	step   = 50 * time.Millisecond
)

var widget = objectID{view.Resource{Name: "widgets"}, "ns/a"}

// traffic plays events against a detector, in steps.
type traffic struct {
	*echoLoops
	now     time.Time
	elapsed time.Duration
	version int
}

func (tr *traffic) every(period time.Duration) bool { return tr.elapsed%period == 0 }

func (tr *traffic) next() string {
	tr.version++
	return strconv.Itoa(tr.version)
}

// own is a change by the subject. Every other time, its event overtakes its answer.
func (tr *traffic) own(id objectID) {
	version := tr.next()
	if tr.version%2 == 0 {
		tr.arrived(id, version)
	}
	tr.changed(id, "patch", version, tr.now)
	tr.arrived(id, version)
}

func (tr *traffic) foreign(resource, key string) {
	tr.arrived(objectID{view.Resource{Name: resource}, key}, tr.next())
}

// play returns when a loop was first and last found.
func play(span time.Duration, act func(*traffic)) (first, last time.Duration) {
	tr := &traffic{echoLoops: newEchoLoops(), now: time.Unix(1e9, 0)}
	for ; tr.elapsed < span; tr.elapsed += step {
		tr.now = tr.now.Add(step)
		act(tr)
		if len(tr.find(tr.now, window)) > 0 {
			last = tr.elapsed
			if first == 0 {
				first = tr.elapsed
			}
		}
	}
	return first, last
}

func paced(period time.Duration, act func(*traffic)) func(*traffic) {
	return func(tr *traffic) {
		if tr.every(period) {
			act(tr)
		}
	}
}

func changeWidget(tr *traffic) { tr.own(widget) }

func TestALoopIsFoundAfterOneWindowAndClearsWhenItEnds(t *testing.T) {
	for name, act := range map[string]func(*traffic){
		"five a second": paced(200*time.Millisecond, changeWidget),
		"the slowest":   paced(750*time.Millisecond, changeWidget),
		"many objects": paced(200*time.Millisecond, func(tr *traffic) {
			for i := range 5 {
				tr.own(objectID{widget.resource, fmt.Sprint("ns/", i)})
			}
		}),
		"with other changes now and then": paced(200*time.Millisecond, func(tr *traffic) {
			tr.own(widget)
			if tr.every(time.Second) {
				tr.foreign("pods", "ns/p")
			}
			if tr.every(time.Minute) {
				tr.foreign("widgets", widget.key)
			}
		}),
	} {
		first, last := play(3*window, func(tr *traffic) {
			if tr.elapsed < 2*window {
				act(tr)
			}
		})
		if first < window || first > window+time.Second || last < 2*window-time.Second || last > 2*window+longestPause(window) {
			t.Errorf("%s: found from %s to %s", name, first, last)
		}
	}
}

func TestWhatIsNoLoop(t *testing.T) {
	const quick = 200 * time.Millisecond
	for name, act := range map[string]func(*traffic){
		"a heartbeat every five seconds": paced(5*time.Second, changeWidget),
		"a heartbeat every second":       paced(time.Second, changeWidget),
		"a burst of most of a window": paced(step, func(tr *traffic) {
			if tr.elapsed%window < window*2/3 {
				tr.own(widget)
			}
		}),
		"a fight": paced(quick, func(tr *traffic) {
			tr.foreign("widgets", widget.key)
			tr.own(widget)
		}),
		"eleven writes for each edit": paced(2*time.Second, func(tr *traffic) {
			tr.foreign("widgets", widget.key)
			for range 11 {
				tr.own(widget)
			}
		}),
		"a status that follows busy pods": paced(quick, func(tr *traffic) {
			tr.foreign("pods", "ns/p")
			tr.own(widget)
		}),
		"a cluster's summary of every namespace": paced(quick, func(tr *traffic) {
			tr.foreign("pods", fmt.Sprint("ns-", tr.version, "/p"))
			tr.own(objectID{widget.resource, "summary"})
		}),
		"a child of an object that is edited often": paced(quick, func(tr *traffic) {
			tr.foreign("widgets", widget.key)
			tr.own(widget)
			tr.own(objectID{view.Resource{Name: "secrets"}, "ns/child"})
		}),
		"writes that never come back": paced(quick, func(tr *traffic) { tr.changed(widget, "patch", tr.next(), tr.now) }),
		"no-ops":                      paced(quick, func(tr *traffic) { tr.changed(widget, "patch", "7", tr.now) }),
	} {
		if first, _ := play(3*window, act); first != 0 {
			t.Errorf("%s was taken for a loop after %s", name, first)
		}
	}
}

func TestRetriesFromOneVersionAreALoopThroughTheirBackoff(t *testing.T) {
	run := func(version func(attempt int) string) (found []time.Duration) {
		l, start := newRetryLoops(), time.Unix(1e9, 0)
		due, pause, attempt := time.Duration(0), 5*time.Millisecond, 0
		for elapsed := time.Duration(0); elapsed < 2*time.Hour; elapsed += time.Second {
			for ; due <= elapsed && elapsed < time.Hour; attempt++ {
				l.refused(widget, "update", version(attempt), start.Add(due))
				due += pause
				pause = min(2*pause, 1000*time.Second)
			}
			if len(l.find(start.Add(elapsed), window)) > 0 {
				found = append(found, elapsed)
			}
		}
		if len(l.runs) > 0 {
			t.Error("retries that ended long ago are remembered")
		}
		return found
	}
	found := run(func(int) string { return "5" })
	if len(found) == 0 || found[0] > window+30*time.Second || found[len(found)-1] < time.Hour ||
		found[len(found)-1]-found[0] != time.Duration(len(found)-1)*time.Second {
		t.Errorf("found in %d seconds, want from the first window on without a break", len(found))
	}
	if found := run(strconv.Itoa); len(found) > 0 {
		t.Error("conflicts from ever new versions were taken for a loop")
	}
}

func TestLoopsAreFoundAmongMoreObjectsThanFit(t *testing.T) {
	writeMany := func(tr *traffic, namespace string) {
		for n := range maxStreaks * 3 / 2 {
			id, version := objectID{widget.resource, fmt.Sprint(namespace, "/", n)}, tr.next()
			if n%2 == 0 {
				tr.arrived(id, version)
			}
			tr.changed(id, "patch", version, tr.now)
			if n%2 == 1 {
				tr.arrived(id, version)
			}
		}
	}
	const shortWindow, tick = 20 * time.Second, 250 * time.Millisecond
	for name, c := range map[string]struct {
		act   func(*traffic)
		loops bool
	}{
		"all of them loop": {paced(2*tick, func(tr *traffic) { writeMany(tr, "ns") }), true},
		"all on a timer":   {paced(2*time.Second, func(tr *traffic) { writeMany(tr, "ns") }), false},
		"one loops, and came after the timers": {func(tr *traffic) {
			if tr.every(2 * time.Second) {
				writeMany(tr, "ns")
			}
			tr.own(widget)
		}, true},
		"all follow a quick source": {paced(2*tick, func(tr *traffic) {
			tr.foreign("sources", "ns/source")
			writeMany(tr, "ns")
		}), false},
	} {
		tr := &traffic{echoLoops: newEchoLoops(), now: time.Unix(1e9, 0)}
		found := false
		for ; tr.elapsed < 2*shortWindow; tr.elapsed += tick {
			tr.now = tr.now.Add(tick)
			c.act(tr)
			found = len(tr.find(tr.now, shortWindow)) > 0 || found
		}
		if found != c.loops || tr.skipped == 0 {
			t.Errorf("%s: found a loop: %v; %d changes skipped", name, found, tr.skipped)
		}
	}
}
