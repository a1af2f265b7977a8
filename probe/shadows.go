package probe

import (
	"cmp"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// totalsLife is how long the counters of a resource outlast its last shadow.
const totalsLife = 10 * time.Minute

// shadowTotals sums the shadows of one resource. Its counters keep what a shadow counted after that
// shadow has gone, so they never fall.
type shadowTotals struct {
	relists, repairs uint64
	last             map[*shadow.Shadow]view.ShadowState
	// spare is an empty map for the next round.
	spare   map[*shadow.Shadow]view.ShadowState
	updated time.Time
}

// sum counts each shadow once, and passes over nil.
func (t *shadowTotals) sum(shadows []*shadow.Shadow, now time.Time) view.ShadowState {
	var sum view.ShadowState
	states := t.spare
	if states == nil {
		states = map[*shadow.Shadow]view.ShadowState{}
	}
	for _, s := range shadows {
		if _, counted := states[s]; counted || s == nil {
			continue
		}
		state, _ := s.State(now)
		states[s] = state
		t.relists += state.Relists - t.last[s].Relists
		t.repairs += state.Repairs - t.last[s].Repairs
		if len(states) == 1 {
			sum = state
			continue
		}
		sum.Up = sum.Up && state.Up
		sum.Blind = sum.Blind && state.Blind
		sum.Detail = cmp.Or(sum.Detail, state.Detail)
		sum.Objects += state.Objects
		if state.LastVerified.Before(sum.LastVerified) {
			sum.LastVerified = state.LastVerified
		}
	}
	clear(t.last)
	t.spare = t.last
	t.last = states
	t.updated = now
	sum.Relists = t.relists
	sum.Repairs = t.repairs
	return sum
}

func (s *subject) forgetTotals(now time.Time) {
	for resource, t := range s.totals {
		if t.updated.Before(now) {
			t.last = nil // or a stopped shadow's objects would stay in memory
		}
		if now.Sub(t.updated) > totalsLife {
			delete(s.totals, resource)
		}
	}
}
