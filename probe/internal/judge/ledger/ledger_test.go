package ledger

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
)

func at(seconds float64) time.Time { return epoch().Add(time.Duration(seconds * float64(time.Second))) }

func TestStallIsBoundedAndKeepsItsAge(t *testing.T) {
	counted := 0
	ref, c := NewReference(), NewCache(func(lag view.Lag) { counted += lag.Count })
	ref.EndList("10", Stamp{Seen: at(0)})
	ref.Follow(c, at(0))
	c.Replace(NewTable(), "10", at(0))
	object := func(version int) State { return State{Version: strconv.Itoa(version), UID: 1} }
	update := func(key string, version int, seconds float64) {
		ref.Event(key, object(version), strconv.Itoa(version), Stamp{Seen: at(seconds)})
	}
	const objects, changes = 1000, 200_000
	for i := range changes {
		update(strconv.Itoa(i%objects), 11+i, 1+float64(i)/1000)
	}
	for i := range 3 * maxShortLived {
		key, version := "brief-"+strconv.Itoa(i), 11+changes+2*i
		update(key, version, 300)
		ref.Event(key, State{}, strconv.Itoa(version+1), Stamp{Seen: at(300)})
	}
	steps := 0
	for _, d := range c.diffs {
		steps += len(d.pending)
	}
	if len(c.diffs) > objects+maxShortLived || steps > 2*len(c.diffs)+maxSpare {
		t.Fatalf("%d records with %d steps", len(c.diffs), steps)
	}
	if e := c.Evidence(Query{Now: at(301)}); e.Age() != 300*time.Second || e.Divergent[view.Missing] != objects || len(e.Objects) != view.MaxObjects {
		t.Fatalf("age %v, divergent %v, %d objects", e.Age(), e.Divergent, len(e.Objects))
	}
	for i := changes - objects; i < changes; i++ {
		c.Put(strconv.Itoa(i%objects), object(11+i), strconv.Itoa(11+i), 0, at(302))
	}
	if counted != changes {
		t.Fatalf("%d changes were measured, want %d", counted, changes)
	}
}

func TestGenerations(t *testing.T) {
	var lags []view.Lag
	g := NewGenerations(func(lag view.Lag) { lags = append(lags, lag) })
	put := func(key string, p Progress, seconds float64) { g.Put(key, p, Stamp{Seen: at(seconds)}) }
	put("a", Progress{UID: 1, Generation: 2, Observed: 1}, 0)
	put("a", Progress{UID: 1, Generation: 3, Observed: 1}, 4)
	put("a", Progress{UID: 1, Generation: 3, Observed: 2}, 6)
	put("again", Progress{UID: 3, Generation: 1}, 0)
	put("again", Progress{UID: 4, Generation: 1}, 8)
	if a, again := g.Oldest("a"), g.Oldest("again"); !a.Seen.Equal(at(4)) || !again.Seen.Equal(at(8)) {
		t.Fatalf("the edits wait since %s and %s", a.Seen, again.Seen)
	}
	if want := []view.Lag{{Duration: 6 * time.Second, Count: 1}}; !slices.Equal(lags, want) {
		t.Fatalf("lags %v, want %v", lags, want)
	}
	put("a", Progress{UID: 1, Generation: 3, Observed: 3}, 9)
	g.Delete("again")
	if len(g.unreconciled) != 0 {
		t.Fatalf("%d objects are kept, and none is behind", len(g.unreconciled))
	}
}
