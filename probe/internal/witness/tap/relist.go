package tap

import (
	"errors"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

const (
	// resumeWindow is how long after our start a watch with no list can be one that we interrupted.
	resumeWindow = 5 * time.Minute
	// relistSpread is the span after our start over which relists are spread at random, so that sidecars
	// that restart together do not have their subjects list together.
	relistSpread = 30 * time.Second
	// maxExpiries is how often in a row a client gets a 410 before we conclude that it will not list.
	// Python's tries the same version once more, and only then tells its caller.
	maxExpiries = 2
)

// relisting paces the lists that we ask of an informer because we do not know its contents.
type relisting struct {
	backoff
	notBefore time.Time
	// ignored counts the 410s of ours, heals included, since its last list.
	ignored int
}

func (t *tracker) mayHaveInterrupted(watchBegan time.Time) bool {
	return t.restarted && watchBegan.Sub(t.born) < resumeWindow
}

// curable reports whether another list would be read, where the last bytes were not.
func curable(unreadable error) bool {
	return errors.Is(unreadable, errOverflow) || errors.Is(unreadable, wire.ErrPanic)
}

func (i *informer) needsList() bool {
	if i.watch == nil || i.watch.expired.Load() || i.overCap || i.shed || i.relisting.ignored >= maxExpiries {
		return false
	}
	return curable(i.unreadable) || i.unknown && i.unreadable == nil
}

// relistOne ends at most one watch, so that its client lists and its contents are known again.
func (t *tracker) relistOne(now time.Time) {
	if !t.cfg.RelistResumed {
		return
	}
	for s, i := range t.informers() {
		if !i.needsList() || !t.client(s, i.Reflector).Relists(habit.Unknown{Listed: i.Listed, SingleName: i.SingleName}) {
			continue
		}
		r := &i.relisting
		if r.notBefore.IsZero() {
			r.notBefore = t.born.Add(pace.UpTo(relistSpread))
		}
		if now.Before(r.notBefore) || !r.due(now) {
			continue
		}
		r.record(now, 0)
		t.forceRelist(s, i, now)
		t.log.Info("Ended a watch whose cache is not known, so that the subject relists", "resource", s.GroupResource().String())
		return
	}
}
