package soak_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/sample/held"
)

const (
	population = 40
	// shortestLife keeps an object from coming and going within one fault. A cache that missed both
	// events would be right by its contents and behind by its events, and either verdict would do.
	shortestLife = time.Minute
)

// state is one version of an object. The zero Object means that it does not exist.
type state struct {
	held.Object
	at time.Time
}

// truth is the only writer, and so knows every version that each object has had.
type truth struct {
	objects *cluster.Objects
	random  *rand.Rand
	history map[string][]state
	names   []string
	born    map[string]time.Time
	writes  int
}

func newTruth(objects *cluster.Objects, random *rand.Rand) *truth {
	w := &truth{objects: objects, random: random, history: map[string][]state{}, born: map[string]time.Time{}}
	for i := range population {
		w.names = append(w.names, fmt.Sprint("first-", i))
		w.create(w.names[i])
	}
	clear(w.born)
	return w
}

// change updates an object, replaces it under its own name, or replaces it under a new one.
func (w *truth) change() {
	i := w.random.IntN(len(w.names))
	name, dice := w.names[i], w.random.IntN(10)
	if dice > 1 || time.Since(w.born[name]) < shortestLife {
		object := w.objects.Patch(name, fmt.Sprintf(`{"data":{"n":"%d"}}`, w.writes))
		w.record(name, held.Object{UID: string(object.GetUID()), Version: object.GetResourceVersion()})
		return
	}
	w.objects.Delete(name)
	w.record(name, held.Object{})
	if dice == 0 {
		w.names[i] = fmt.Sprint("later-", w.writes)
	}
	w.create(w.names[i])
}

func (w *truth) create(name string) {
	object := w.objects.CreateFrom(name, "{}")
	w.record(name, held.Object{UID: string(object.GetUID()), Version: object.GetResourceVersion()})
	w.born[name] = time.Now()
}

func (w *truth) record(name string, o held.Object) {
	key := w.objects.Key(name)
	if w.history[key] == nil {
		w.history[key] = []state{{}}
	}
	w.history[key] = append(w.history[key], state{o, time.Now()})
	w.writes++
}

// oldestLacking finds the change that a cache has lacked for longest, and since when. The time is
// zero if it lacks none. rightUntil has, for each object, how long earlier looks showed it to be right:
// a cache that drops an object, as in a relist that loses an event, has not lacked it all its life.
func (w *truth) oldestLacking(t *testing.T, cache map[string]held.Object, rightUntil map[string]time.Time, now time.Time) (key string, at time.Time) {
	for k, history := range w.history {
		i := len(history) - 1
		for i >= 0 && history[i].Object != cache[k] {
			i--
		}
		if i < 0 {
			t.Fatalf("the cache holds %s at %+v, which it never was", k, cache[k])
		}
		if i+1 == len(history) {
			rightUntil[k] = now
			continue
		}
		if next := history[i+1].at; next.After(rightUntil[k]) {
			rightUntil[k] = next
		}
		if at.IsZero() || rightUntil[k].Before(at) {
			key, at = k, rightUntil[k]
		}
	}
	return key, at
}

func TestTruthDatesALackFromWhenItBegan(t *testing.T) {
	second := func(n int64) time.Time { return time.Unix(n, 0) }
	v1, v2 := held.Object{UID: "u", Version: "1"}, held.Object{UID: "u", Version: "2"}
	type look struct {
		at      int64
		holding held.Object
	}
	for name, test := range map[string]struct {
		looks []look
		want  time.Time
	}{
		"up to date":           {[]look{{210, v2}}, time.Time{}},
		"never held":           {[]look{{210, held.Object{}}}, second(100)},
		"outdated":             {[]look{{205, v1}, {210, v1}}, second(200)},
		"dropped when right":   {[]look{{205, v2}, {210, held.Object{}}, {220, held.Object{}}}, second(205)},
		"dropped when lagging": {[]look{{205, v1}, {210, held.Object{}}}, second(200)},
	} {
		w := &truth{history: map[string][]state{"a": {{}, {v1, second(100)}, {v2, second(200)}}}}
		rightUntil := map[string]time.Time{}
		var got time.Time
		for _, l := range test.looks {
			_, got = w.oldestLacking(t, map[string]held.Object{"a": l.holding}, rightUntil, second(l.at))
		}
		if !got.Equal(test.want) {
			t.Errorf("%s: lacking since %d, want %d", name, got.Unix(), test.want.Unix())
		}
	}
}
