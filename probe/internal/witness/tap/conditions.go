package tap

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/witness/mirror"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

const (
	// retention is how long an informer that is no longer judged is kept in case it resumes.
	retention = 3 * time.Minute
	// maxBacklog is how far a parser may trail the traffic before its view is unknown.
	maxBacklog = 2 * time.Second
	// maxClosed caps the informers that the subject has closed, and that are kept in doubt. Each costs a
	// shadow, and a few are enough to raise the question.
	maxClosed = 8

	detailUnused = "no request has come through the tap"
	detailGone   = "the subject closed its watches and its connections"
)

type condition = mirror.Condition

// review applies every rule that depends on time passing.
func (t *tracker) review(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	missed := t.reviewPresence(now)
	clear(t.watching)
	t.full = false
	cached := map[view.Resource]bool{}
	for s, i := range t.informers() {
		resource := s.GroupResource()
		t.watching[resource] = t.watching[resource] || i.watch != nil && !i.SingleName
		t.full = t.full || i.overCap
		cached[resource] = cached[resource] || !i.condition.Hidden
	}
	t.reviewListStyles()
	t.admitOne(now)

	unwatched := map[view.Resource]uint64{}
	for _, s := range t.order {
		s.expireListings(now)
		t.reviewShed(s)
		for _, i := range s.informers {
			if missed && i.watch == nil {
				i.unreadable = errOverflow // its next watch may be the one that we missed
			}
			t.reviewInformer(s, i, now)
		}
		s.informers = slices.DeleteFunc(s.informers, func(i *informer) bool { return t.discard(s, i, now) })
		if t.reviewUnwatched(s, cached[s.GroupResource()], now) {
			unwatched[s.GroupResource()]++
		}
	}
	t.removeScopes(func(s *scope) bool { return s.idle() && len(s.listings) == 0 && now.Sub(s.used) > longestBackoff })
	t.sink.SetUnwatched(unwatched)
	t.trimClosed()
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
		t.sink.SetUp(false, detailUnused)
	case t.subjectGone(now) && subject.connections == 0:
		t.sink.SetUp(false, detailGone)
	default:
		t.sink.SetUp(true, "")
	}
	return missed
}

func (t *tracker) subjectGone(now time.Time) bool {
	return !t.known.gone.IsZero() && now.Sub(t.known.gone) >= restartGap
}

// admitOne tries to judge one of the informers for which there was no room. They take turns.
func (t *tracker) admitOne(now time.Time) {
	var waiting []*informer
	for _, i := range t.informers() {
		if i.overCap && i.watch != nil {
			waiting = append(waiting, i)
		}
	}
	if len(waiting) == 0 {
		return
	}
	i := waiting[t.admissions%len(waiting)]
	t.admissions++
	if opened, err := t.sink.open(i.watch.scope); err == nil {
		i.feed.replace(opened, now)
		i.overCap = false
		i.unknown = true
		i.condition = condition{}
	}
}

func (t *tracker) reviewInformer(s *scope, i *informer, now time.Time) {
	if i.watch != nil && now.Sub(i.attached) >= settle && !s.tries.lastFruitless.After(i.attached) {
		s.tries = tries{}
	}
	i.feed.reviewReader(t.progressOf, now)
	// After a restart of the tap no ghost can be dated, so a doubt that lingered would excuse them all.
	if i.Doubt == view.CauseWatchRestarted && !i.restored && i.feed.cache.DropIdleDoubt(now) {
		i.Doubt = ""
	}
	if i.watch == nil && t.known.connections == 0 {
		i.cutOff = i.cutOff || i.Reflector && !i.dropped && !i.Stopped
		if i.cutOff {
			i.awayAt = now
		}
		i.mayHaveExited = i.Bare && i.code != 0 && !i.expired && now.Sub(i.ended) >= restartGap
	}
	i.report(t.conditionOf(s, i, now))
	if !i.restored {
		i.Stopped = i.condition.Stopped && !i.condition.WitnessDown
	}
}

func (t *tracker) conditionOf(s *scope, i *informer, now time.Time) condition {
	var c condition
	switch {
	case i.watch == nil:
		c = t.idleCondition(s, i, now)
		c.Refill = s.refill()
	case i.watch.queue.backlog(now) > maxBacklog && now.Sub(i.attached) > maxBacklog:
		c.Facts = judge.Facts{Unreadable: true, Detail: errOverflow.Error()}
	case s.tries.failing && s.tries.informerLike >= persistent && now.Sub(i.attached) < settle:
		c.Facts = s.tries.facts() // each of the last ones was accepted too, and then failed
	}
	if i.LostGhosts && i.Bare && t.cfg.Habits.BareWatches != spec.BareWatchesClear {
		c.Incomplete = true
		c.Detail = cmp.Or(c.Detail, detailLostGhosts)
	}
	if i.unreadable != nil {
		c.Unreadable = true
		c.Detail = i.unreadable.Error()
	}
	if !c.DoubtAll {
		c.Habit = i.Doubt
	}
	if c.Habit == "" && i.restored && !c.Hidden {
		c.Habit = view.CauseResumed
	}
	return c
}

// cannotResync reports whether a reflector closed its own watch, was answered when it listed again, and
// still has no watch. That is what client-go does about an object that it cannot decode. Its tries can
// be a minute apart, so waiting for several would leave its cache fresh for too long.
func (s *scope) cannotResync(i *informer, now time.Time) bool {
	closedItsWatch := i.watch == nil && i.Reflector && i.dropped && !i.restored
	// A streaming list that is closed young counts as a try itself, and that alone is no second list.
	listedSince := s.tries.informerLike > 0 && !s.tries.failing && s.tries.last.Sub(i.ended) > closeDelay
	return closedItsWatch && listedSince && now.Sub(s.tries.first) >= settle && now.Sub(s.tries.last) < longestBackoff
}

// idleCondition describes an informer that has no watch.
func (t *tracker) idleCondition(s *scope, i *informer, now time.Time) condition {
	// Within half the limit nothing can turn stale, so that long any client may take to come back. A
	// cache that is stale already keeps its cause meanwhile.
	patience := t.sink.Limits(s.Scope).MaxStaleness / 2
	overdue := now.Sub(i.ended) > patience
	tried := !s.tries.last.Before(i.ended) && (s.tries.informerLike > 1 || s.tries.failing)
	trying := tried && s.tries.ongoing(now) || slices.ContainsFunc(s.syncing, func(c *call) bool { return c.informerLike() })

	var c condition
	switch {
	case trying && s.tries.failing && (tried || s.tries.informerLike >= persistent):
		c.Facts = s.tries.facts()
	case trying && s.tries.informerLike >= persistent, s.cannotResync(i, now):
		c.Facts = judge.Facts{Unsynced: true, Detail: detailRepeating}
	case trying:
		c.Reopening = overdue
	case overdue:
		c.Facts = judge.Facts{WatchClosed: true, Stopped: true, Detail: i.ending()}
	default:
		c.JustClosed = i.dropped || i.SingleName
	}

	switch {
	case i.orphaned:
		c.Hidden = true
	case i.restored && i.Reflector && !i.Stopped && !trying && (now.Sub(t.born) < longestBackoff || now.Sub(i.awayAt) < longestBackoff):
		c.DoubtAll = true // it may be waiting for its next try, and meanwhile gets no changes
	case i.restored && (i.Reflector || i.SingleName) && !i.Stopped && !trying:
		c.Hidden = true // if its process still ran, it would be back
	case i.restored && !trying:
		c.DoubtAll = true // it may have died with the connection, or with its process
		c.Habit = view.CauseInformerClosed
	case c.Stopped:
		reading := t.client(s, i.Reflector).OnStop(habit.Stop{
			Closed: i.dropped, Failed: i.code != 0 || i.cutOff, Renewed: i.watches > 1, Brief: i.ended.Sub(i.attached) < patience,
			SingleName: i.SingleName, TimedOut: i.timedOut, OthersWatched: t.watching[s.GroupResource()],
			LeftBehind: i.cutOff && t.known.connections > 0 && i.retried.Before(t.known.connected),
			Replaced:   slices.ContainsFunc(s.informers, func(o *informer) bool { return o.replaces(i) }),
		})
		c.Hidden = reading.Action == habit.LeaveOut
		c.DoubtAll = reading.Doubt != ""
		c.Habit = reading.Doubt
	}
	switch {
	case t.subjectGone(now):
		c.WitnessDown = true
		c.Detail = detailGone
	case i.restored && !t.known.seen:
		c.WitnessDown = true
		c.Detail = detailUnused
	}
	return c
}

func (o outcome) ending() string {
	switch {
	case o.code != 0:
		return fmt.Sprintf("the last watch ended with %d %s", o.code, http.StatusText(o.code))
	case o.dropped:
		return "the subject closed its last watch"
	case o.timedOut:
		return "the last watch ran into the timeout that the subject had asked for"
	default:
		return ""
	}
}

// discard closes an informer that is of no more interest.
func (t *tracker) discard(s *scope, i *informer, now time.Time) bool {
	if i.watch != nil {
		return false
	}
	if s.tries.failing && !s.tries.last.Before(i.ended) {
		i.code = s.tries.code
	}
	named := t.sink.Named(s.Scope)
	unserved := i.condition.Stopped && !named && (i.code == http.StatusNotFound || i.feed.cache.Unserved())
	unjudged := i.condition.Hidden || (t.subjectGone(now) && !named)
	// A subject can wait on any number of single names, and each would count against the scope cap.
	inTheWay := i.condition.Hidden && !i.restored && (i.SingleName || i.overCap || t.full && !i.orphaned)
	expired := now.Sub(i.ended) > retention && now.Sub(i.awayAt) > retention
	if unserved || inTheWay || unjudged && expired {
		i.feed.cache.Close()
		return true
	}
	return false
}

// trimClosed lets go of one informer, if too many are in doubt: the one that was closed first, among those
// that lack nothing if there are any. To drop one with objects at risk could turn its view fresh.
func (t *tracker) trimClosed() {
	type closedInformer struct {
		*informer
		of *scope
	}
	var closed []closedInformer
	for s, i := range t.informers() {
		if i.condition.DoubtAll && !i.restored && !i.cutOff && !i.condition.WitnessDown {
			closed = append(closed, closedInformer{i, s})
		}
	}
	if len(closed) <= maxClosed {
		return
	}
	slices.SortStableFunc(closed, func(a, b closedInformer) int { return a.ended.Compare(b.ended) })
	current := slices.IndexFunc(closed, func(c closedInformer) bool { return !c.feed.cache.Differs() })
	dropped := closed[max(current, 0)]
	dropped.feed.cache.Close()
	dropped.of.informers = slices.DeleteFunc(dropped.of.informers, func(i *informer) bool { return i == dropped.informer })
}
