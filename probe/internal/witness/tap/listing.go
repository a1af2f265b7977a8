package tap

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

const (
	// A list that no watch follows keeps its contents for listingTTL, and its version for listingMemory.
	listingTTL    = time.Minute
	listingMemory = 15 * time.Minute
	// Of one scope, maxListings are remembered, and the last maxFullListings with their contents.
	maxListings     = 16
	maxFullListings = 4
	// maxStaged caps the objects of all waiting lists. The latest list is kept whatever its size.
	maxStaged = 250_000
	// maxIdleScopes caps the scopes that are remembered though they have no informer.
	maxIdleScopes = 1024
)

// listing is a list that the client was given. It becomes an informer's contents only when a watch
// goes on from it, so an uncached list can neither make a view nor cure one.
type listing struct {
	// contents is nil if we did not see them all, or no longer have them.
	contents     *ledger.Table
	unreadable   error
	version      string
	page         string // the token for the next page
	began, at    time.Time
	informerLike bool
}

// listed takes one page of a list.
func (t *tracker) listed(c *call, l *listing) {
	s := t.enter(c)
	defer t.mu.Unlock()
	if l.page == "" {
		s.tries.add(l.informerLike)
		// A list that works is no news if it is the watch that fails.
		s.tries.failing = s.tries.failing && s.tries.watchFailed
	}
	s.listings = append(s.listings, l)
	if len(s.listings) > maxListings {
		s.listings = slices.Delete(s.listings, 0, 1)
	}
	if n := len(s.listings) - maxFullListings - 1; n >= 0 {
		s.listings[n].contents = nil
	}
	t.trimListings(l)
}

func (t *tracker) trimListings(keep *listing) {
	var full []*listing
	total := 0
	for _, s := range t.scopes {
		for _, l := range s.listings {
			if l.contents != nil && l != keep {
				full = append(full, l)
				total = total + l.contents.Len()
			}
		}
	}
	if total <= maxStaged {
		return
	}
	slices.SortFunc(full, func(a, b *listing) int { return a.at.Compare(b.at) })
	for ; total > maxStaged; full = full[1:] {
		total -= full[0].contents.Len()
		full[0].contents = nil
	}
}

func (s *scope) expireListings(now time.Time) {
	s.listings = slices.DeleteFunc(s.listings, func(l *listing) bool {
		if now.Sub(l.at) > listingTTL {
			l.contents = nil
		}
		return now.Sub(l.at) > listingMemory
	})
}

// takePage returns the listing that a further page adds to.
func (t *tracker) takePage(c *call) *listing {
	s := t.enter(c)
	defer t.mu.Unlock()
	n := slices.IndexFunc(s.listings, func(l *listing) bool { return l.page == c.page })
	if n < 0 {
		// The page before was unreadable, or passed before we started.
		n = slices.IndexFunc(s.listings, func(l *listing) bool { return l.unreadable != nil && l.version == "" })
	}
	if n < 0 {
		return &listing{began: c.began}
	}
	l := s.listings[n]
	s.listings = slices.Delete(s.listings, n, n+1)
	return l
}

// listingFor returns the latest complete list that a watch could go on from.
func (s *scope) listingFor(c *call) *listing {
	for _, l := range slices.Backward(s.listings) {
		if l.page == "" && l.version == c.version {
			return l
		}
	}
	return nil
}

// origin works out what a watch from a version continues: an informer as it is, or a list, which
// refills the informer if there is one.
func (s *scope) origin(c *call) (*informer, *listing) {
	nearest, l := s.nearestIdle(c), s.listingFor(c)
	exact := nearest != nil && nearest.version == c.version
	// A list made while the informer was still watching was someone else's.
	if exact && (l == nil || (l.began.Before(nearest.ended) && !l.informerLike && !nearest.mustRelist())) {
		return nearest, nil
	}
	if l == nil {
		if n := slices.IndexFunc(s.listings, func(l *listing) bool { return l.unreadable != nil }); n >= 0 {
			l = s.listings[n]
		}
	}
	if l != nil {
		return s.lastIdle(c), l
	}
	if nearest != nil && nearest.accept != c.accept {
		return nil, nil // another informer's, which we do not know
	}
	return nearest, nil
}

// mustRelist reports whether the last watch ended in a way that cannot be resumed. The client can
// then begin its list before we have taken in that end.
func (i *informer) mustRelist() bool { return i.code != 0 || i.dropped }

// lastIdle returns the informer that a new list most likely refills: one that has long been idle
// is rather one that died.
func (s *scope) lastIdle(c *call) *informer {
	return s.bestIdle(c, func(a, b *informer) int { return b.ended.Compare(a.ended) })
}

func (s *scope) nearestIdle(c *call) *informer {
	return s.bestIdle(c, func(a, b *informer) int {
		return cmp.Or(cmp.Compare(distance(a.version, c.version), distance(b.version, c.version)), b.ended.Compare(a.ended))
	})
}

func (s *scope) bestIdle(c *call, order func(a, b *informer) int) *informer {
	idle := slices.DeleteFunc(slices.Clone(s.informers), func(i *informer) bool { return i.watch != nil })
	if alike := slices.DeleteFunc(slices.Clone(idle), func(i *informer) bool { return i.accept != c.accept }); len(alike) > 0 {
		idle = alike
	}
	if len(idle) == 0 {
		return nil
	}
	return slices.MinFunc(idle, order)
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
	return s.listingFor(c) != nil || (i != nil && i.version == c.version)
}

// expects reports whether an informer of the scope is between two watches.
func (t *tracker) expects(c *call) bool {
	s := t.enter(c)
	defer t.mu.Unlock()
	return s.lastIdle(c) != nil
}

// evictScope makes room for one more scope, at the cost of the least recently used idle one.
func (t *tracker) evictScope() {
	if len(t.scopes) < maxIdleScopes {
		return
	}
	var oldest *scope
	idle := 0
	for _, s := range t.scopes {
		if s.idle() {
			idle++
			if oldest == nil || s.used.Before(oldest.used) {
				oldest = s
			}
		}
	}
	if idle >= maxIdleScopes {
		delete(t.scopes, oldest.Scope)
	}
}

func (s *scope) idle() bool { return len(s.informers) == 0 && s.unsynced == nil && len(s.syncing) == 0 }
