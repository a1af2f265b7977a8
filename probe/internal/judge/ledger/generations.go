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
	Exempt     bool
}

// Behind reports whether the reconciler owes the object a pass.
func (p Progress) Behind() bool { return !p.Exempt && p.Observed < p.Generation }

// Generations is the ledger of the reconciled stage. It keeps only objects that are behind or exempt.
type Generations struct {
	queues
	owed  map[string]*behind
	round uint32
}

type behind struct {
	Progress
	pending queue
	round   uint32
}

// NewGenerations makes an empty ledger. lag receives every measured lag.
func NewGenerations(lag func(view.Lag)) *Generations {
	return &Generations{queues: queues{lag: lag}, owed: map[string]*behind{}}
}

// Put takes an object's progress.
func (g *Generations) Put(key string, p Progress, stamp Stamp) {
	d := g.owed[key]
	if d != nil && (d.UID != p.UID || p.Generation < d.Generation) {
		g.Delete(key)
		d = nil
	}
	if d == nil {
		if !p.Behind() && !p.Exempt {
			return
		}
		d = &behind{}
		g.owed[key] = d
	}
	if reached := d.pending.through(generation(p.Observed)); stamp.Slack == 0 {
		d.pending = g.measure(d.pending, reached, stamp.Seen)
	} else {
		d.pending = g.drop(d.pending, reached)
	}
	switch {
	case p.Exempt:
		d.pending = g.drop(d.pending, len(d.pending))
	case !p.Behind():
		g.Delete(key)
	case len(d.pending) == 0 || p.Generation > d.Generation:
		change := Change{Stamp: stamp, To: State{UID: 1}, Version: generation(p.Generation)}
		d.pending = g.push(d.pending, stepOf(change), maxQueue)
	}
	d.Progress = p
	d.round = g.round
}

// Delete forgets an object.
func (g *Generations) Delete(key string) {
	if d := g.owed[key]; d != nil {
		g.drop(d.pending, len(d.pending))
		delete(g.owed, key)
	}
}

// BeginList starts a full list.
func (g *Generations) BeginList() { g.round++ }

// EndList forgets the objects that the list did not have.
func (g *Generations) EndList() {
	for key, d := range g.owed {
		if d.round != g.round {
			g.Delete(key)
		}
	}
}

// Evidence sums up the ledger.
func (g *Generations) Evidence(q Query) Evidence {
	t := newCollector(q)
	for key, d := range g.owed {
		if d.Exempt {
			t.Exempt++
			continue
		}
		var held State
		if d.Observed > 0 {
			held = State{Version: generation(d.Observed), UID: d.UID}
		}
		t.add(key, State{Version: generation(d.Generation), UID: d.UID}, held, d.pending[0].Stamp)
	}
	return t.Evidence
}

func generation(n int64) string { return strconv.FormatInt(n, 10) }
