package ledger

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Most changes here are seen at the same moment as others, so that only a rule can choose between them.
func TestEvidenceDoesNotDependOnMapOrder(t *testing.T) {
	for seed := range uint64(100) {
		random, s := rand.New(rand.NewPCG(seed, 3)), newStorage()
		listed, unlisted := s.cache(), NewCache(func(view.Lag) {})
		s.ref.Follow(unlisted, s.now)
		for range 100 {
			if random.IntN(20) > 0 {
				s.now = s.now.Add(-time.Second) // write moves it on again
			}
			key := "k" + strconv.Itoa(random.IntN(60))
			switch random.IntN(8) {
			case 0:
				listed.Rewatch(s.now)
			case 1:
				listed.Put(key, State{}, s.head(), 0, s.now)
			case 2, 3:
				s.write(key, random.IntN(2) == 0)
			default:
				s.write(key, random.IntN(4) == 0, listed)
			}
			unlisted.Evidence(Query{Now: s.now})
		}
		s.write("last", false)
		for _, c := range []*Cache{listed, unlisted} {
			for _, doubtAll := range []bool{false, true} {
				query := Query{Now: s.now.Add(time.Minute), DoubtAll: doubtAll}
				first, divergent := c.Evidence(query), c.Divergent(query.Now, 3)
				for range 10 {
					if diff := cmp.Diff(first, c.Evidence(query)); diff != "" {
						t.Fatalf("seed %d:\n%s", seed, diff)
					}
					if again := c.Divergent(query.Now, 3); !maps.Equal(again, divergent) {
						t.Fatalf("seed %d: %v, and then %v", seed, divergent, again)
					}
				}
			}
		}
		var shown []string
		for _, o := range unlisted.Evidence(Query{Now: s.now}).Objects {
			shown = append(shown, o.Key)
		}
		all := slices.Sorted(maps.Keys(maps.Collect(s.ref.objects.All())))
		if want := all[:min(len(all), view.MaxObjects)]; !slices.Equal(shown, want) {
			t.Fatalf("seed %d: a cache that never listed shows %v, want %v", seed, shown, want)
		}
	}
}

func TestOneLostChangeAmongEquallyOldOnesMakesThemLost(t *testing.T) {
	s := newStorage()
	c := s.cache()
	for n := range 30 {
		s.now = s.now.Add(-time.Second)
		if n == 1 {
			s.write("arrives", false, c)
		} else {
			s.write(fmt.Sprint("k", n), false)
		}
	}
	if !s.evidence(c).Overtaken {
		t.Error("the change before the one that arrived does not count")
	}
}
