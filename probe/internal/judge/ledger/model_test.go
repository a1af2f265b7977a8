package ledger

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/internal/view"
)

func epoch() time.Time { return time.Unix(1_700_000_000, 0) }

// write is one entry of the model's log, which is the whole truth: nothing is merged or forgotten.
type write struct {
	key     string
	state   State
	version string
	seen    time.Time // by the reference; zero if not yet, or only through a list
}

// world is a cluster, with a reference and a witness that each read its log at their own pace.
type world struct {
	rand      *rand.Rand
	version   func(n int) string
	now       time.Time
	log       []write
	refAt     int
	witnessAt int
	held      map[string]State
	ref       *Reference
	cache     *Cache
}

func newWorld(seed uint64, version func(int) string) *world {
	w := &world{
		rand: rand.New(rand.NewPCG(seed, 1)), version: version, now: epoch(), held: map[string]State{},
		ref: NewReference(), cache: NewCache(func(view.Lag) {}),
	}
	w.ref.Follow(w.cache, w.now)
	w.ref.BeginList()
	w.ref.EndList(version(0), Stamp{Seen: w.now, Slack: AgeUnknown})
	w.cache.Replace(NewTable(), version(0), w.now)
	return w
}

func (w *world) stateAt(n int) map[string]State {
	state := map[string]State{}
	for _, e := range w.log[:n] {
		if state[e.key] = e.state; !e.state.Exists() {
			delete(state, e.key)
		}
	}
	return state
}

func (w *world) change() {
	key, n := "ns/"+strconv.Itoa(w.rand.IntN(5)), len(w.log)+1
	e := write{key: key, version: w.version(n)}
	switch old := w.stateAt(len(w.log))[key]; {
	case !old.Exists():
		e.state = State{Version: e.version, UID: UID(n)}
	case w.rand.IntN(4) > 0:
		e.state = State{Version: e.version, UID: old.UID}
	}
	w.log = append(w.log, e)
}

func (w *world) stepReference() {
	if w.refAt < len(w.log) {
		e := &w.log[w.refAt]
		e.seen, w.refAt = w.now, w.refAt+1
		w.ref.Event(e.key, e.state, e.version, Stamp{Seen: w.now})
	}
}

// stepWitness delivers the next write, unless it is lost, or a later one of the object replaces it.
func (w *world) stepWitness(lose bool) {
	if w.witnessAt == len(w.log) {
		return
	}
	e := w.log[w.witnessAt]
	w.witnessAt++
	if lose || w.witnessAt < len(w.log) && w.log[w.witnessAt].key == e.key && w.rand.IntN(3) == 0 && w.coalesce() {
		return
	}
	w.held[e.key] = e.state
	w.cache.Put(e.key, e.state, e.version, 1, w.now)
}

func (w *world) coalesce() bool {
	w.stepWitness(false)
	return true
}

func (w *world) relistReference() {
	w.refAt = len(w.log)
	stamp := Stamp{Seen: w.now, Slack: time.Second}
	w.ref.BeginList()
	for key, state := range w.stateAt(w.refAt) {
		w.ref.Item(key, state, stamp)
	}
	w.ref.EndList(w.version(w.refAt), stamp)
}

// relistWitness lists at any point of the log, so also at one that the witness has already passed.
func (w *world) relistWitness() {
	w.witnessAt = w.rand.IntN(len(w.log) + 1)
	w.held = w.stateAt(w.witnessAt)
	table := NewTable()
	for key, state := range w.held {
		table.Put(key, state, 1)
	}
	w.cache.Replace(table, w.version(w.witnessAt), w.now)
}

func (w *world) differences() map[string]view.Reason {
	want, found := w.stateAt(w.refAt), map[string]view.Reason{}
	for i := range 5 {
		key := "ns/" + strconv.Itoa(i)
		switch truth, held := want[key], w.held[key]; {
		case truth == held:
		case !held.Exists():
			found[key] = view.Missing
		case !truth.Exists():
			found[key] = view.Ghost
		case truth.UID != held.UID:
			found[key] = view.Replaced
		default:
			found[key] = view.Outdated
		}
	}
	return found
}

// wrongSince is when the reference last left the state that the witness holds.
func (w *world) wrongSince(key string) (since time.Time) {
	state := State{}
	for _, e := range w.log[:w.refAt] {
		if e.key == key {
			if state == w.held[key] {
				since = e.seen
			}
			state = e.state
		}
	}
	return since
}

func (w *world) evidence() Evidence { return w.cache.Evidence(Query{Now: w.now, Keys: true}) }

func versionStyles() map[string]func(int) string {
	return map[string]func(int) string{
		"small":       func(n int) string { return strconv.Itoa(n + 5) },
		"past64bits":  func(n int) string { return fmt.Sprintf("184467440737095516%04d", n+10) },
		"not numbers": func(n int) string { return fmt.Sprintf("v%x", n*7919%1009) },
	}
}

// With in-order delivery, whichever side is ahead, the ledger blames exactly what the model does.
func TestCacheMatchesModel(t *testing.T) {
	for _, style := range []string{"small", "past64bits"} {
		for seed := range uint64(300) {
			w := newWorld(seed, versionStyles()[style])
			for step := range 150 {
				w.now = w.now.Add(time.Second)
				[]func(){w.change, w.stepReference, func() { w.stepWitness(false) }}[w.rand.IntN(3)]()

				want, oldest := map[string]view.Reason{}, time.Time{}
				if w.witnessAt < w.refAt {
					want = w.differences()
				}
				for key := range want {
					if since := w.wrongSince(key); oldest.IsZero() || since.Before(oldest) {
						oldest = since
					}
				}
				e := w.evidence()
				if diff := cmp.Diff(want, e.Keys); diff != "" || !e.Oldest.Equal(oldest) {
					t.Fatalf("%s, seed %d, step %d: oldest %v, want %v\n%s", style, seed, step, e.Oldest, oldest, diff)
				}
			}
		}
	}
}

// With lost events and relists on both sides, no difference is ever overlooked or invented, and once
// the witness has relisted the present, nothing is left.
func TestCacheSurvivesFaults(t *testing.T) {
	for style, version := range versionStyles() {
		for seed := range uint64(300) {
			w := newWorld(seed, version)
			for step := range 150 {
				w.now = w.now.Add(time.Second)
				switch n := w.rand.IntN(40); n {
				case 0:
					w.relistReference()
				case 1:
					w.relistWitness()
				default:
					[]func(){w.change, w.stepReference, func() { w.stepWitness(n < 8) }}[w.rand.IntN(3)]()
				}
				want, e := w.differences(), w.evidence()
				for key, reason := range e.Keys {
					if want[key] != reason {
						t.Fatalf("%s, seed %d, step %d: %s is %s, want %q", style, seed, step, key, reason, want[key])
					}
				}
				if len(e.Keys) < len(want) && e.AheadSince.IsZero() {
					t.Fatalf("%s, seed %d, step %d: found %v of %v", style, seed, step, e.Keys, want)
				}
			}
			w.cache.RejectAheadClaims(w.now, -time.Second)
			if diff := cmp.Diff(w.differences(), w.evidence().Keys); diff != "" {
				t.Fatalf("%s, seed %d, with nothing ahead:\n%s", style, seed, diff)
			}

			w.relistReference()
			table := NewTable()
			for key, state := range w.stateAt(len(w.log)) {
				table.Put(key, state, 1)
			}
			w.cache.Replace(table, version(len(w.log)), w.now)
			w.now = w.now.Add(2 * time.Hour)
			if e := w.evidence(); !e.Oldest.IsZero() || len(w.cache.diffs)+w.cache.spare+w.cache.shortLived != 0 {
				t.Fatalf("%s, seed %d: left %d records, %d spare, %d short-lived", style, seed, len(w.cache.diffs), w.cache.spare, w.cache.shortLived)
			}
		}
	}
}

// Handlers run in parallel, so objects reach them in any order, though each object's own changes do not.
func TestCacheAcceptsReorderingAcrossObjects(t *testing.T) {
	for seed := range uint64(300) {
		w := newWorld(seed, versionStyles()["small"])
		queues := map[string][]write{}
		for range 40 {
			w.now = w.now.Add(time.Second)
			w.change()
			w.stepReference()
			e := w.log[len(w.log)-1]
			queues[e.key] = append(queues[e.key], e)
		}
		for left := len(w.log); left > 0; {
			key := "ns/" + strconv.Itoa(w.rand.IntN(5))
			if len(queues[key]) == 0 {
				continue
			}
			e := queues[key][0]
			queues[key], w.held[key], left = queues[key][1:], e.state, left-1
			w.cache.Put(key, e.state, e.version, 1, w.now)
			if diff := cmp.Diff(w.differences(), w.evidence().Keys); diff != "" {
				t.Fatalf("seed %d:\n%s", seed, diff)
			}
		}
	}
}

func TestWatermarkMatchesModel(t *testing.T) {
	for seed := range uint64(300) {
		w := newWorld(seed, versionStyles()["small"])
		mark := NewWatermark(func(view.Lag) {})
		w.ref.Follow(mark, w.now)
		for step := range 150 {
			w.now = w.now.Add(time.Second)
			[]func(){w.change, w.stepReference, func() { w.stepWitness(false) }}[w.rand.IntN(3)]()
			mark.Read(w.version(w.witnessAt), w.now)
			var want time.Time
			if w.witnessAt < w.refAt {
				want = w.log[w.witnessAt].seen
			}
			if got := mark.Evidence(Query{Now: w.now}).Oldest; !got.Equal(want) {
				t.Fatalf("seed %d, step %d: oldest %v, want %v", seed, step, got, want)
			}
		}
	}
}
