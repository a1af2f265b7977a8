package tap

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

// maxClosed caps the informers that the subject has closed, and that are kept in doubt. Each costs a
// shadow, and a few are enough to raise the question.
const maxClosed = 8

// review applies every rule that depends on time passing.
func (t *tracker) review(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	missed := t.reviewPresence(now)
	clear(t.watching)
	t.capReached = false
	cached := map[view.Resource]bool{}
	for s, i := range t.informers() {
		resource := s.GroupResource()
		t.watching[resource] = t.watching[resource] || i.watch != nil && !i.state.SingleName
		t.capReached = t.capReached || i.state.Capacity == informer.OverCap
		cached[resource] = cached[resource] || !i.state.Reported.Hidden && !i.state.OfEarlierProcess()
	}
	t.reviewListStyles()
	t.admitOne(now)

	unwatched := map[view.Resource]uint64{}
	for _, s := range t.order {
		s.expireListings(now)
		t.reviewShed(s, now)
		for _, i := range s.informers {
			if missed && i.watch == nil {
				// Its next watch may be the one that passed unobserved.
				t.step(i, informer.ReadFailed{Err: informer.ErrOverflow}, now)
			}
			t.reviewInformer(i, now)
		}
		t.reviewRetention(s, now)
		if t.reviewUnwatched(s, cached[s.GroupResource()], now) {
			unwatched[s.GroupResource()]++
		}
	}
	t.removeScopes(func(s *scope) bool {
		return s.idle() && len(s.listings) == 0 && now.Sub(s.used) > informer.LongestBackoff
	})
	t.sink.SetUnwatched(unwatched)
	t.trimClosed(now)
	if t.lingering {
		return // a relist would only hold up the subject's exit, and that exit would be no fault
	}
	t.reviewExit(now)
	if t.mayForceRelists() && !t.healOne(now) {
		t.relistOne(now)
	}
}

// reviewPresence reports whether calls have passed unobserved since the last review.
func (t *tracker) reviewPresence(now time.Time) (missed bool) {
	subject := t.traffic.subject()
	if subject.process > t.known.process {
		t.noteRestart(subject)
	}
	missed = subject.missed > t.known.missed
	t.known = subject
	switch {
	case !subject.seen:
		t.sink.SetUp(false, informer.DetailUnused)
	case t.subjectGone(now) && subject.connections == 0:
		t.sink.SetUp(false, informer.DetailGone)
	default:
		t.sink.SetUp(true, "")
	}
	return missed
}

func (t *tracker) subjectGone(now time.Time) bool {
	return !t.known.gone.IsZero() && now.Sub(t.known.gone) >= informer.RestartGap
}

// admitOne tries to judge one of the informers that are over the cap on scopes. They take turns.
func (t *tracker) admitOne(now time.Time) {
	var waiting []*tracked
	for _, i := range t.informers() {
		if i.state.Capacity == informer.OverCap && i.watch != nil {
			waiting = append(waiting, i)
		}
	}
	if len(waiting) == 0 {
		return
	}
	i := waiting[t.admissions%len(waiting)]
	t.admissions++
	if opened, err := t.sink.Open(i.watch.scope, view.StageDelivered); err == nil {
		i.feed.replace(opened, now)
		t.step(i, informer.Admitted{}, now)
	}
}

func (t *tracker) reviewInformer(i *tracked, now time.Time) {
	if i.scope.tries.EndedBy(&i.state, now) {
		i.scope.tries = informer.Tries{}
	}
	i.feed.reviewReader(t.progressOf, now)
	if i.state.DoubtMayClear() && i.feed.cache.DropIdleDoubt() {
		t.step(i, informer.DoubtCleared{}, now)
	}
	t.step(i, informer.Reviewed{Surroundings: t.surroundings(i, now)}, now)
}

// reviewRetention lets go of the informers that are of no more interest.
func (t *tracker) reviewRetention(s *scope, now time.Time) {
	for _, i := range s.informers {
		if i.watch != nil {
			continue
		}
		t.step(i, informer.RetentionChecked{
			Tries: s.tries, Named: t.sink.Named(s.Scope), Unserved: i.feed.cache.Unserved(),
			CapReached: t.capReached,
		}, now)
	}
	s.removeClosed()
}

// trimClosed lets go of one informer, if too many are in doubt: the one that was closed first, among those
// that lack nothing if there are any. To drop one with objects at risk could turn its view fresh.
func (t *tracker) trimClosed(now time.Time) {
	var closed []*tracked
	for _, i := range t.informers() {
		inDoubt := i.state.Reported.DoubtAll && !i.state.Reported.WitnessDown
		mayComeBack := i.state.Phase == informer.Restored || i.state.CutOff()
		if inDoubt && !mayComeBack {
			closed = append(closed, i)
		}
	}
	if len(closed) <= maxClosed {
		return
	}
	slices.SortStableFunc(closed, func(a, b *tracked) int { return a.state.EndedAt.Compare(b.state.EndedAt) })
	current := slices.IndexFunc(closed, func(i *tracked) bool { return !i.feed.cache.Differs() })
	dropped := closed[max(current, 0)]
	t.step(dropped, informer.Dropped{}, now)
	dropped.scope.removeClosed()
}
