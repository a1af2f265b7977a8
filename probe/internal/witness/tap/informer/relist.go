package informer

import (
	"errors"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

const (
	shortestHealWait = 30 * time.Second
	// LongestHealWait bounds the wait between two 410s for one informer. The wait doubles from
	// shortestHealWait, and starts over once the informer has needed none for twice as long.
	LongestHealWait = 30 * time.Minute
	// maxExpiries is how often in a row a client gets a 410 before the tap concludes that it will not list.
	// Python's tries the same version once more, and only then tells its caller.
	maxExpiries = 2
)

// backoff paces the 410s that one informer gets.
type backoff struct {
	last time.Time
	wait time.Duration
}

func (b *backoff) due(now time.Time) bool { return now.Sub(b.last) >= b.wait }

func (b *backoff) record(now time.Time, healAfter time.Duration) {
	if now.Sub(b.last) > 2*(b.wait+healAfter) {
		b.wait = 0
	}
	b.last = now
	b.wait = max(min(2*b.wait, LongestHealWait), shortestHealWait, healAfter)
}

// MayHeal reports whether the watch may be ended now, should its cache be stale.
func (s *State) MayHeal(now time.Time) bool {
	return s.Phase == Watching && !s.Reported.Unobservable() && s.heals.due(now)
}

// HealWait is the least time from the last heal to the next.
func (s *State) HealWait() time.Duration { return s.heals.wait }

func (t *transition) healOrdered(e HealOrdered) {
	t.heals.record(t.now, e.HealAfter)
	t.ignoredExpiries = 0
	t.do(Action{Kind: ExpireWatch})
}

// NeedsList reports whether ending the watch with a 410 could make the contents known again.
func (s *State) NeedsList() bool {
	if s.Phase != Watching || s.Capacity != WithinLimits || s.ignoredExpiries >= maxExpiries {
		return false
	}
	switch s.Uncertainty() {
	case ListUnknown:
		return true
	case Unreadable:
		// After any other error, the next list would be as unreadable as the last.
		return errors.Is(s.readError, ErrOverflow) || errors.Is(s.readError, wire.ErrPanic)
	default:
		return false
	}
}

// RelistDue reports whether the last RelistOrdered is long enough ago.
func (s *State) RelistDue(now time.Time) bool { return s.relists.due(now) }

func (t *transition) relistOrdered() {
	t.relists.record(t.now, 0)
	t.do(Action{Kind: ExpireWatch})
}

// forcedEnd is for a client that tries the same version again after the tap's 410, or that never got the
// 410. It is answered as the API server would answer it.
func (t *transition) forcedEnd(e WatchEnded) {
	if e.Whole {
		t.ignoredExpiries++
	}
	if t.ignoredExpiries < maxExpiries {
		t.do(Action{Kind: ExpireNextWatch, Version: e.Version})
	}
}
