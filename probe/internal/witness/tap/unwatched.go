package tap

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

// polled reports whether the scope is listed again and again, at any pace that its listings remember.
func (s *scope) polled(now time.Time) bool {
	n := len(s.listings)
	if n < informer.Persistent {
		return false
	}
	last := s.listings[n-1].At
	span := last.Sub(s.listings[0].At)
	return span >= time.Second && now.Sub(last) < informer.ShortestPatience+3*span/time.Duration(n-1)
}

func (t *tracker) hangs(s *scope, now time.Time) bool {
	return slices.ContainsFunc(s.syncing, func(c *call) bool {
		return c.informerLike() && !c.singleName && now.Sub(c.began) > t.sink.Limits(s.Scope).MaxStaleness/2
	})
}

// readTries asks the model about the scope's requests that have reached no watch.
func (t *tracker) readTries(s *scope, resourceWatched bool, now time.Time) habit.Reading {
	r := &s.tries
	seen := habit.Tries{OthersWatched: resourceWatched}
	switch {
	case r.InformerRepeats(now), t.hangs(s, now):
		return t.client(s, true).OnTries(seen)
	case r.FailureRepeats(now):
		seen.Refused = r.Refused()
		seen.UnlikeInformers = t.unlikeInformers(r.FailedStyle())
		seen.FailsSinceStartup = s.askedAtStartup && !s.answered && !r.NotFound()
	case s.polled(now):
		seen.Answered = true
	default:
		return habit.Reading{Action: habit.LeaveOut}
	}
	return t.client(s, false).OnTries(seen)
}

// reviewUnwatched keeps a cache for as long as a client lists or tries without a lasting watch. It
// reports whether the scope is to be named as listed and never watched.
func (t *tracker) reviewUnwatched(s *scope, resourceWatched bool, now time.Time) (mention bool) {
	reading := t.readTries(s, resourceWatched, now)
	if reading.Action == habit.LeaveOut && t.reviewStarting(s, now) {
		return false
	}
	if reading.Action == habit.LeaveOut || reading.Action == habit.Mention {
		if len(s.syncing) == 0 || reading.Action == habit.Mention {
			t.dropUnsynced(s, now)
		}
		return reading.Action == habit.Mention
	}
	if t.subjectGone(now) || s.informerMayBeTrying(now) {
		return false
	}
	t.openUnsynced(s)
	if reading.Action == habit.TakeList {
		latest := s.listings[len(s.listings)-1]
		t.step(s.unsynced, informer.Polled{List: latest.List, Complete: latest.page == ""}, now)
	} else {
		t.step(s.unsynced, informer.KeptTrying{Tries: s.tries, Reading: reading, Hangs: t.hangs(s, now), Refill: s.refill()}, now)
	}
	return reading.Doubt == view.CauseListedNotWatched
}

// informerMayBeTrying reports whether the scope's tries can be those of an informer that it has already.
func (s *scope) informerMayBeTrying(now time.Time) bool {
	return slices.ContainsFunc(s.informers, func(i *tracked) bool {
		if i.watch == nil {
			// One that has had a list would name its version in the next.
			triesAreOfNewOne := i.state.Reflector && s.starting.count > 0 && s.starting.fromNothing
			return !i.state.Reported.Hidden && !i.state.OfEarlierProcess() && !triesAreOfNewOne
		}
		return now.Sub(i.state.BeganAt) < informer.Settle
	})
}
