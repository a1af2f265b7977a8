package view

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestSampleShowsEveryReasonInAnyOrder(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var objects []Object
		counts := map[Reason]int{}
		for _, reason := range Reasons() {
			counts[reason] = random.IntN(3) * random.IntN(20)
			for i := range counts[reason] {
				objects = append(objects, Object{Key: fmt.Sprint(reason, i), Reason: reason, Age: time.Duration(random.IntN(5))})
			}
		}
		sample := Sample(objects)
		shown := map[Reason]int{}
		for _, o := range sample {
			shown[o.Reason]++
		}
		for reason, n := range counts {
			if shown[reason] < min(n, MaxObjects/len(Reasons())) {
				t.Errorf("seed %d: %d of %d %s objects are shown", seed, shown[reason], n, reason)
			}
		}
		if len(sample) != min(len(objects), MaxObjects) || counts[Ghost] > 0 && sample[0].Reason != Ghost {
			t.Errorf("seed %d: of %v, the sample is %v", seed, counts, sample)
		}
		twice := slices.Concat(objects, objects)
		random.Shuffle(len(twice), func(i, j int) { twice[i], twice[j] = twice[j], twice[i] })
		if !slices.Equal(Sample(twice), sample) {
			t.Errorf("seed %d: order or duplicates change the sample", seed)
		}
	}
}

func TestAnEpisodeKeepsAnObjectThatCaughtUp(t *testing.T) {
	var e Episode
	e.Extend(&Result{Objects: []Object{{Key: "a", Reason: Outdated}, {Key: "b", Reason: Outdated}}, Divergent: map[Reason]int{Outdated: 2}})
	e.Extend(&Result{Objects: []Object{{Key: "b", Reason: Ghost}}, Divergent: map[Reason]int{Ghost: 1}})
	if want := []Object{{Key: "b", Reason: Ghost}, {Key: "a", Reason: Outdated}}; !slices.Equal(e.Objects, want) || Total(e.Divergent) != 2 {
		t.Errorf("the episode is %+v", e)
	}
}
