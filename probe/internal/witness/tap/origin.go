package tap

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

// No request names its informer. This file works out which informer and which list a watch goes on from.

// bareWatchGap is how soon after a list a watch from no version must start to go on from it.
const bareWatchGap = 5 * time.Second

// origin is what a watch goes on from. The informer and the list may each be nil.
type origin struct {
	informer *tracked
	list     *listing
	listKind habit.List
}

func (t *tracker) originOf(s *scope, c *call) origin {
	switch {
	case c.streaming:
		return origin{}
	case c.snapshot:
		return s.originOfBare(c)
	default:
		return t.originOfVersion(s, c)
	}
}

func (s *scope) originOfBare(c *call) origin {
	from := origin{informer: s.lastIdle(c)}
	for _, l := range slices.Backward(s.listings) {
		// A list made while the informer was still watching was someone else's.
		between := from.informer == nil || !l.Began.Before(from.informer.state.EndedAt) || from.informer.state.Ending.MustRelist()
		// Before its first watch, a client may work through the list for as long as we keep that.
		soon := from.informer == nil || c.began.Sub(l.At) < bareWatchGap
		if between && soon && !l.informerLike && l.library == c.library && l.page == "" && l.Contents != nil {
			from.list = l
			from.listKind = habit.SameScope
			break
		}
	}
	return from
}

// originOfVersion works out what a watch from a version continues: an informer as it is, or a list,
// which refills the informer if there is one.
func (t *tracker) originOfVersion(s *scope, c *call) origin {
	nearest, l := s.nearestIdle(c), s.listingFor(c)
	exact := nearest != nil && nearest.state.Version == c.version
	if exact && (l == nil || l.madeBeside(nearest)) {
		return origin{informer: nearest}
	}
	if l == nil {
		l = t.listingWithItem(s, c, nearest)
	}
	if l == nil {
		if n := slices.IndexFunc(s.listings, func(l *listing) bool { return l.Unreadable != nil }); n >= 0 {
			l = s.listings[n]
		}
	}
	if l != nil {
		return origin{informer: s.relistedBy(c, l.askedFrom), list: l, listKind: habit.SameScope}
	}
	if other := t.otherListingFor(s, c); other != nil {
		return origin{informer: s.lastIdle(c), list: other, listKind: habit.OtherList}
	}
	if nearest != nil && (nearest.state.Accept != c.accept || nearest.awaitsSuccessor()) {
		return origin{} // another informer's, which we do not know
	}
	return origin{informer: nearest}
}

// refilledBy returns the informer whose contents the first events of a watch replace, or nil.
func (s *scope) refilledBy(c *call) *tracked {
	i := s.relistedBy(c, c.version)
	if i == nil || i.state.Phase == informer.Restored {
		return i
	}
	// A client may close its old watch only after it has opened a new one, but not one that streams its lists.
	if i.state.Ending.ClosedByClient() && !c.streaming {
		return i
	}
	if i.state.EndedAt.Sub(c.began) > informer.CloseDelay {
		return s.lastIdleBefore(c) // it was still watching beside this list, so it is another cache
	}
	return i
}

// relistedBy returns the informer that a list refills. client-go asks for the list from the version that it has reached.
func (s *scope) relistedBy(c *call, askedFrom string) *tracked {
	for _, i := range s.candidates(c) {
		if i.state.Version == askedFrom && askedFrom != "" && !i.awaitsSuccessor() {
			return i
		}
	}
	return s.lastIdle(c)
}

// lookAlikes returns the other informers that a watch may just as well belong to, and that hold something else than i.
func (s *scope) lookAlikes(c *call, i *tracked) []*tracked {
	return slices.DeleteFunc(s.candidates(c), func(other *tracked) bool {
		if other == i || other.state.OfEarlierProcess() || other.state.Reported.Hidden {
			return true
		}
		// The version tells informers apart. Without one, only a sibling that has given up is ruled out.
		mayBeTheMaker := other.state.Version == i.state.Version || !c.reflector && !other.state.Stopped
		return !mayBeTheMaker || maps.Equal(other.feed.cache.Differences(), i.feed.cache.Differences())
	})
}

// lastIdle returns the informer that a new list most likely refills: one that has long been idle
// is rather one that died.
func (s *scope) lastIdle(c *call) *tracked {
	current := scope{informers: slices.DeleteFunc(slices.Clone(s.informers), (*tracked).awaitsSuccessor)}
	return current.bestIdle(c, func(a, b *tracked) int { return b.state.EndedAt.Compare(a.state.EndedAt) })
}

// lastIdleBefore is lastIdle among the informers whose watch had ended when the call began.
func (s *scope) lastIdleBefore(c *call) *tracked {
	before := scope{informers: slices.DeleteFunc(slices.Clone(s.informers), func(i *tracked) bool {
		return i.state.EndedAt.Sub(c.began) > informer.CloseDelay
	})}
	return before.lastIdle(c)
}

func (s *scope) nearestIdle(c *call) *tracked {
	return s.bestIdle(c, func(a, b *tracked) int {
		nearerFirst := cmp.Compare(distance(a.state.Version, c.version), distance(b.state.Version, c.version))
		return cmp.Or(nearerFirst, b.state.EndedAt.Compare(a.state.EndedAt))
	})
}

func (s *scope) bestIdle(c *call, order func(a, b *tracked) int) *tracked {
	idle := s.candidates(c)
	if len(idle) == 0 {
		return nil
	}
	return slices.MinFunc(idle, order)
}

// candidates returns the informers without a watch that are the most like the maker of a call.
func (s *scope) candidates(c *call) []*tracked {
	idle := slices.DeleteFunc(slices.Clone(s.informers), func(i *tracked) bool {
		otherLibrary := i.state.Library != 0 && i.state.Library != c.library
		awaitsBareWatch := i.state.Bare && i.state.OfEarlierProcess() && !i.state.Listed
		return i.watch != nil || otherLibrary || awaitsBareWatch && !c.bare() && i.state.Version != c.version
	})
	idle = prefer(idle, func(i *tracked) bool { return i.state.Accept == c.accept })
	if c.watch {
		// One process can have informers of several libraries on one scope.
		idle = prefer(idle, func(i *tracked) bool { return i.state.Reflector == c.reflector })
		idle = prefer(idle, func(i *tracked) bool { return i.state.Bare == c.bare() })
	}
	return idle
}

// prefer returns the informers that fit, or all of them if none does.
func prefer(informers []*tracked, fits func(*tracked) bool) []*tracked {
	if !slices.ContainsFunc(informers, fits) {
		return informers
	}
	return slices.DeleteFunc(informers, func(i *tracked) bool { return !fits(i) })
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
	return s.listingFor(c) != nil || (i != nil && i.state.Version == c.version)
}

// expects reports whether an informer of the scope is between two watches.
func (t *tracker) expects(c *call) bool {
	s := t.enter(c)
	defer t.mu.Unlock()
	return s.lastIdle(c) != nil
}
