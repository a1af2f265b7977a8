package tap

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

const (
	// bareWatchGap is how soon after a list a watch from no version must start to go on from it.
	bareWatchGap = 5 * time.Second
	// shadowLag is how much later than the subject our shadow may hear of a change.
	shadowLag = time.Second
)

// origin is what a watch goes on from. Either part may be nil.
type origin struct {
	informer *informer
	list     *listing
	start    habit.Start
}

// attach finds or makes the informer that a watch feeds. It returns nil if the watch's first events
// are the contents: the caller collects those, and calls attachSnapshot.
func (t *tracker) attach(c *call) *informer {
	s := t.enter(c)
	defer t.mu.Unlock()
	from := t.originOf(s, c)
	reading := t.client(s, c.reflector).OnWatch(from.start)
	if reading.Action == habit.TakeEvents {
		return nil
	}
	if c.snapshot && from.informer != nil && from.informer.dropped {
		from.informer.feed.cache.TakeBackUnread() // a bare watch does not send those deletions again
	}
	i := t.begin(s, c, from.informer)
	switch {
	case reading.Action == habit.TakeList && from.start.List == habit.OtherList:
		shared := *from.list // other watches may go on from it too
		shared.contents = ledger.CopyOf(shared.contents)
		t.fill(s, i, &shared)
	case reading.Action == habit.TakeList:
		t.fill(s, i, from.list)
		// Before a bare watch, a list replaces the contents only if the user says so.
		i.LostGhosts = i.LostGhosts && c.bare() && t.cfg.Habits.PlainLists == ""
	case reading.Action == habit.Presume:
		t.fill(s, i, &listing{version: c.version, at: c.began, presumed: true})
	case reading.Action == habit.Forget:
		i.Listed = i.Listed || from.informer == nil && t.mayHaveInterrupted(c.began)
		t.fill(s, i, &listing{version: c.version, at: c.began})
	case c.snapshot:
		t.sink.Relist(s.Scope)
	}
	i.Listed = i.Listed || from.list != nil
	if c.reflector && c.clientGo {
		i.ListStyle = cmp.Or(i.ListStyle, styleMarked) // its first list went unseen
	}
	if c.snapshot {
		i.feed.cache.Rewatch(c.began.Add(shadowLag))
	}
	if reading.Doubt != "" {
		i.Doubt = reading.Doubt
		i.feed.cache.SetDoubt(doubtOf(c))
	}
	if i.restored && reading.Action == habit.Keep {
		t.reviewCopy(i, c)
	}
	i.restored = false
	i.report(t.conditionOf(s, i, i.attached))
	return i
}

// doubtOf covers what a watch may leave wrong from its start.
func doubtOf(c *call) ledger.Doubt {
	if c.snapshot {
		return ledger.Doubt{Until: c.began.Add(shadowLag), OnlyGhosts: true}
	}
	return ledger.Doubt{Version: c.version, Until: c.began}
}

// attachSnapshot is attach for a watch whose first events have been collected.
func (t *tracker) attachSnapshot(c *call, snapshot *listing) *informer {
	s := t.enter(c)
	defer t.mu.Unlock()
	refilled := s.lastIdle(c)
	if refilled != nil && !refilled.restored && !refilled.dropped && refilled.ended.Sub(c.began) > closeDelay {
		refilled = s.lastIdleBefore(c) // it was still watching beside this list, so it is another cache
	}
	i := t.begin(s, c, refilled)
	t.fill(s, i, snapshot)
	i.Listed = c.streaming
	if c.streaming {
		i.LostGhosts = false
		i.ListStyle = styleMarked
	}
	i.restored = false
	s.tries = tries{} // it has lasted already
	i.report(t.conditionOf(s, i, i.attached))
	return i
}

// begin gives a watch to an informer, which it makes if i is nil.
func (t *tracker) begin(s *scope, c *call, i *informer) *informer {
	s.untrack(c)
	if i == nil {
		i = s.unsynced
		s.unsynced = nil
		if i == nil {
			i = t.open(s)
		}
		s.informers = append(s.informers, i)
	}
	i.LostGhosts = i.LostGhosts || t.lostGhosts(i, c)
	i.watch = c
	i.watches++
	i.attached = time.Now()
	i.orphaned = false
	i.cutOff = false
	i.mayHaveExited = false
	i.Accept = c.accept
	i.SingleName = c.singleName
	i.Reflector = c.reflector
	i.Bare = c.bare() || i.Bare && !i.Listed
	i.feed.restart(c.version, c.began)
	return i
}

// fill gives an informer the contents that its watch starts from.
func (t *tracker) fill(s *scope, i *informer, l *listing) {
	s.listings = slices.DeleteFunc(s.listings, func(o *listing) bool { return o == l })
	s.slowLister = s.slowLister || !l.began.IsZero() && time.Since(l.at) > listingTTL
	if i.filled {
		t.withdrawCopies(i)
	}
	if i.filled && !i.restored && !l.began.IsZero() {
		t.sink.Relist(s.Scope)
	}
	switch {
	case l.contents != nil:
		s.shareSetback(i, l)
		i.feed.cache.Replace(l.contents, l.version, l.at)
	case l.presumed:
		i.feed.cache.Presume(l.version, l.at)
	default:
		i.feed.cache.Resume(l.version, l.at)
	}
	i.filled = true
	i.ListStyle = cmp.Or(i.ListStyle, l.style)
	i.unknown = l.contents == nil && !l.presumed
	i.version = l.version
	i.unreadable = l.unreadable
	i.Doubt = ""
	if !l.began.IsZero() || l.presumed {
		i.relisting.ignored = 0
	}
}

func (t *tracker) originOf(s *scope, c *call) origin {
	var from origin
	switch {
	case c.streaming:
		from.start.From = habit.StreamingList
	case c.snapshot:
		from = s.originOfBare(c)
		from.start.From = habit.FromNothing
	default:
		from = t.originOfVersion(s, c)
	}
	from.start.SingleName = c.singleName
	from.start.Earlier = t.earlierOf(from.informer, c)
	return from
}

func (t *tracker) earlierOf(i *informer, c *call) habit.Earlier {
	switch {
	case i == nil || !i.filled:
		return habit.NoCache
	case c.snapshot && (i.unknown || i.unreadable != nil || i.condition.Hidden && !i.orphaned && !i.restored):
		return habit.NoCache // there is nothing to carry over, or the last watch was only a wait
	case i.restored && !c.snapshot && i.version != c.version:
		return habit.Interrupted
	case i.tookBack && !c.snapshot:
		return habit.Interrupted // it goes on with no list, so it may have kept those events after all
	case i.dropped || i.orphaned || i.mayHaveExited:
		return habit.Closed
	case i.hadStopped(t.traffic.subject().connected):
		return habit.Closed // a process with no watch open can be restarted unseen
	default:
		return habit.Ended
	}
}

// hadStopped reports whether the informer had given up watching when the subject last connected anew.
// Stopped alone does not tell, since it is cleared as soon as the next watch is asked for.
func (i *informer) hadStopped(connected time.Time) bool {
	return i.Stopped && connected.After(i.ended) || !i.restored && connected.Sub(i.ended) > shortestPatience
}

func (s *scope) originOfBare(c *call) origin {
	from := origin{informer: s.lastIdle(c)}
	for _, l := range slices.Backward(s.listings) {
		// A list made while the informer was still watching was someone else's.
		between := from.informer == nil || !l.began.Before(from.informer.ended) || from.informer.mustRelist()
		// Before its first watch, a client may work through the list for as long as we keep that.
		soon := from.informer == nil || c.began.Sub(l.at) < bareWatchGap
		if between && soon && l.page == "" && l.contents != nil {
			from.list = l
			from.start.List = habit.SameScope
			break
		}
	}
	return from
}

// originOfVersion works out what a watch from a version continues: an informer as it is, or a list,
// which refills the informer if there is one.
func (t *tracker) originOfVersion(s *scope, c *call) origin {
	nearest, l := s.nearestIdle(c), s.listingFor(c)
	exact := nearest != nil && nearest.version == c.version
	if exact && (l == nil || l.madeBeside(nearest)) {
		return origin{informer: nearest}
	}
	if l == nil {
		l = t.listingWithItem(s, c, nearest)
	}
	if l == nil {
		if n := slices.IndexFunc(s.listings, func(l *listing) bool { return l.unreadable != nil }); n >= 0 {
			l = s.listings[n]
		}
	}
	if l != nil {
		return origin{informer: s.lastIdle(c), list: l, start: habit.Start{List: habit.SameScope}}
	}
	if other := t.otherListingFor(s, c); other != nil {
		return origin{informer: s.lastIdle(c), list: other, start: habit.Start{List: habit.OtherList}}
	}
	if nearest != nil && nearest.Accept != c.accept {
		return origin{} // another informer's, which we do not know
	}
	return origin{informer: nearest}
}

// lastIdle returns the informer that a new list most likely refills: one that has long been idle
// is rather one that died.
func (s *scope) lastIdle(c *call) *informer {
	return s.bestIdle(c, func(a, b *informer) int { return b.ended.Compare(a.ended) })
}

// lastIdleBefore is lastIdle among the informers whose watch had ended when the call began.
func (s *scope) lastIdleBefore(c *call) *informer {
	before := scope{informers: slices.DeleteFunc(slices.Clone(s.informers), func(i *informer) bool {
		return i.ended.Sub(c.began) > closeDelay
	})}
	return before.lastIdle(c)
}

func (s *scope) nearestIdle(c *call) *informer {
	return s.bestIdle(c, func(a, b *informer) int {
		return cmp.Or(cmp.Compare(distance(a.version, c.version), distance(b.version, c.version)), b.ended.Compare(a.ended))
	})
}

func (s *scope) bestIdle(c *call, order func(a, b *informer) int) *informer {
	idle := slices.DeleteFunc(slices.Clone(s.informers), func(i *informer) bool { return i.watch != nil })
	idle = prefer(idle, func(i *informer) bool { return i.Accept == c.accept })
	if c.watch {
		// One process can have informers of several libraries on one scope.
		idle = prefer(idle, func(i *informer) bool { return i.Reflector == c.reflector })
		idle = prefer(idle, func(i *informer) bool { return i.Bare == c.bare() })
	}
	if len(idle) == 0 {
		return nil
	}
	return slices.MinFunc(idle, order)
}

// prefer returns the informers that fit, or all of them if none does.
func prefer(informers []*informer, fits func(*informer) bool) []*informer {
	if !slices.ContainsFunc(informers, fits) {
		return informers
	}
	return slices.DeleteFunc(informers, func(i *informer) bool { return !fits(i) })
}

// distance only ranks candidates, so versions that are not numbers are simply far apart.
func distance(a, b string) uint64 {
	x, errX := strconv.ParseUint(a, 10, 64)
	y, errY := strconv.ParseUint(b, 10, 64)
	switch {
	case a == b:
		return 0
	case errX != nil || errY != nil:
		return math.MaxUint64
	default:
		return max(x, y) - min(x, y)
	}
}

// continues reports whether a watch starts exactly where a list or an informer left off.
func (t *tracker) continues(c *call) bool {
	s := t.enter(c)
	defer t.mu.Unlock()
	i := s.nearestIdle(c)
	if c.snapshot {
		return i != nil
	}
	return s.listingFor(c) != nil || (i != nil && i.version == c.version)
}

// expects reports whether an informer of the scope is between two watches.
func (t *tracker) expects(c *call) bool {
	s := t.enter(c)
	defer t.mu.Unlock()
	return s.lastIdle(c) != nil
}
