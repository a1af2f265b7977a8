package tap

import (
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

const (
	// resumeWindow is how long after our start a watch with no list can be one that we interrupted.
	resumeWindow = 5 * time.Minute
	// relistSpread is the span after our start over which relists are spread at random, so that sidecars
	// that restart together do not have their subjects list together.
	relistSpread = 30 * time.Second
)

func (t *tracker) mayHaveInterrupted(watchBegan time.Time) bool {
	return t.restarted && watchBegan.Sub(t.born) < resumeWindow
}

// relistOne ends at most one watch, so that its client lists and its contents are known again.
func (t *tracker) relistOne(now time.Time) {
	if !t.cfg.RelistResumed {
		return
	}
	for s, i := range t.informers() {
		if !i.state.NeedsList() || i.watch.expired.Load() {
			continue
		}
		if !t.client(s, i.state.Reflector).Relists(habit.Unknown{Listed: i.state.Listed, SingleName: i.state.SingleName}) {
			continue
		}
		if i.firstRelist.IsZero() {
			i.firstRelist = t.born.Add(pace.UpTo(relistSpread))
		}
		if now.Before(i.firstRelist) || !i.state.RelistDue(now) {
			continue
		}
		t.step(i, informer.RelistOrdered{}, now)
		t.log.Info("Ended a watch whose cache is not known, so that the subject relists", "resource", s.GroupResource().String())
		return
	}
}
