package ledger

import (
	"strconv"

	"github.com/stalewatch/stalewatch/internal/view"
)

// Progress is how far a reconciler has got with one object.
type Progress struct {
	UID        UID
	Generation int64
	Observed   int64 // 0 or less if there is none yet
}

// Behind reports whether the object has a generation that the reconciler has not answered.
func (p Progress) Behind() bool { return p.Observed < p.Generation }

// Generations dates the edits that wait to be reconciled, and measures how long each took. It keeps only
// objects that are behind.
type Generations struct {
	queues
	unreconciled map[string]*behind
}

type behind struct {
	Progress
	pending queue
}

// NewGenerations makes an empty ledger. lag receives every measured lag.
func NewGenerations(lag func(view.Lag)) *Generations {
	return &Generations{queues: queues{lag: lag}, unreconciled: map[string]*behind{}}
}

// Put takes an object's progress.
func (g *Generations) Put(key string, p Progress, stamp Stamp) {
	d := g.unreconciled[key]
	if d != nil && (d.UID != p.UID || p.Generation < d.Generation) {
		g.Delete(key)
		d = nil
	}
	if d == nil {
		if !p.Behind() {
			return
		}
		d = &behind{}
		g.unreconciled[key] = d
	}
	if reached := d.pending.through(generation(p.Observed)); stamp.Slack == 0 {
		d.pending = g.measure(d.pending, reached, stamp.Seen)
	} else {
		d.pending = g.drop(d.pending, reached)
	}
	switch {
	case !p.Behind():
		g.Delete(key)
	case len(d.pending) == 0 || p.Generation > d.Generation:
		change := Change{Stamp: stamp, To: State{UID: 1}, Version: generation(p.Generation)}
		d.pending = g.push(d.pending, stepOf(change), maxQueue)
	}
	d.Progress = p
}

// Delete forgets an object.
func (g *Generations) Delete(key string) {
	if d := g.unreconciled[key]; d != nil {
		g.drop(d.pending, len(d.pending))
		delete(g.unreconciled, key)
	}
}

// Oldest dates the oldest edit of an object that waits. It is zero if none does.
func (g *Generations) Oldest(key string) Stamp {
	if d := g.unreconciled[key]; d != nil {
		return d.pending[0].Stamp
	}
	return Stamp{}
}

func generation(n int64) string { return strconv.FormatInt(n, 10) }
