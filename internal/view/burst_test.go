package view

import (
	"math/rand/v2"
	"testing"
)

func TestCoarseBurstsStillHoldEveryWrite(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var exact []Burst
		var now int64
		for range random.IntN(100) {
			now += 1 + random.Int64N(1000)
			exact = append(exact, Burst{FromMS: now, ToMS: now, Count: 1})
		}
		limit := 1 + random.IntN(20)
		coarse := Coarsen(exact, limit)
		next := 0
		for _, burst := range coarse {
			last := next + int(burst.Count) - 1
			if burst.FromMS != exact[next].FromMS || burst.ToMS != exact[last].ToMS {
				t.Fatalf("seed %d: %+v does not span writes %d to %d", seed, burst, next, last)
			}
			next = last + 1
		}
		if next != len(exact) || len(coarse) != min(limit, len(exact)) {
			t.Errorf("seed %d: %d bursts hold %d of %d writes", seed, len(coarse), next, len(exact))
		}
	}
}
