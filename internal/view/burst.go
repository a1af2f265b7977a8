package view

import "slices"

// Burst counts writes that were made from one millisecond to another, both included.
type Burst struct {
	FromMS int64  `json:"from_ms"`
	ToMS   int64  `json:"to_ms"`
	Count  uint64 `json:"count"`
}

// Coarsen returns a copy with at most limit bursts, and at least one if there is any. It joins the
// neighbours that make the shortest burst, so that the times stay as exact as they can.
func Coarsen(bursts []Burst, limit int) []Burst {
	bursts = slices.Clone(bursts)
	joined := func(i int) Burst {
		a, b := bursts[i], bursts[i+1]
		return Burst{FromMS: min(a.FromMS, b.FromMS), ToMS: max(a.ToMS, b.ToMS), Count: a.Count + b.Count}
	}
	length := func(b Burst) int64 { return b.ToMS - b.FromMS }
	for len(bursts) > max(limit, 1) {
		best := 0
		for i := range len(bursts) - 1 {
			if length(joined(i)) < length(joined(best)) {
				best = i
			}
		}
		bursts = slices.Replace(bursts, best, best+2, joined(best))
	}
	return bursts
}
