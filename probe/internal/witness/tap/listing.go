package tap

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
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
	style        listStyle
	// presumed stands for a list that we did not see, and take to have been right.
	presumed bool
}

// madeBeside reports whether a list was the program's own, made while the informer was still watching.
func (l *listing) madeBeside(i *informer) bool {
	early := i.ended.Sub(l.began)
	return !l.informerLike && early > 0 && (!i.mustRelist() || early > maxBacklog)
}

// listed takes one page of a list.
func (t *tracker) listed(c *call, l *listing) {
	s := t.enter(c)
	defer t.mu.Unlock()
	if l.page == "" {
		s.tries.add(l.informerLike)
		// A list that works is no news if it is the watch that fails.
		s.tries.failing = s.tries.failing && s.tries.watchFailed
		// A second one with no watch between them shows that it no longer gets as far as a watch.
		s.tries.watchFailed = s.tries.watchFailed && !l.informerLike
		t.listedBeside(s, c, l)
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
	for _, s := range t.order {
		for _, l := range s.listings {
			if l.contents != nil && l != keep {
				full = append(full, l)
				total += l.contents.Len()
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
	for n, l := range s.listings {
		awaited := s.slowLister && n == len(s.listings)-1
		if now.Sub(l.at) > listingTTL && !awaited {
			l.contents = nil
		}
	}
	s.listings = slices.DeleteFunc(s.listings, func(l *listing) bool { return now.Sub(l.at) > listingMemory })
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

// listingWithItem returns the latest list with an object at the watch's version: some clients take
// the last item's version in place of the list's. idle is the informer that the list would refill, or nil.
func (t *tracker) listingWithItem(s *scope, c *call, idle *informer) *listing {
	// A watch that we interrupted resumes at an object's version too.
	mayResume := idle == nil && t.mayHaveInterrupted(c.began) || idle != nil && idle.restored
	if c.reflector || mayResume {
		return nil
	}
	for _, l := range slices.Backward(s.listings) {
		if l.page != "" || l.contents == nil || idle != nil && l.madeBeside(idle) {
			continue
		}
		for _, state := range l.contents.All() {
			if state.Version == c.version {
				return l
			}
		}
	}
	return nil
}

// otherListingFor returns a list of the same resource that a watch starts from, though it is of
// another scope or is only a first page.
func (t *tracker) otherListingFor(of *scope, c *call) *listing {
	var latest *listing
	for _, s := range t.order {
		if s.GroupResource() != of.GroupResource() || s.impersonates != of.impersonates {
			continue
		}
		for _, l := range s.listings {
			// An informer of client-go never starts from one of the program's own lists.
			fits := l.version == c.version && l.contents != nil && (l.informerLike || !c.reflector)
			if fits && (latest == nil || l.at.After(latest.at)) {
				latest = l
			}
		}
	}
	return latest
}

// listedBeside takes a list that the caches of other watches may have been refilled from.
func (t *tracker) listedBeside(of *scope, c *call, l *listing) {
	lister := t.client(of, l.informerLike)
	for s, i := range t.informers() {
		if !of.overlaps(s) || c.singleName && s != of {
			continue
		}
		reading := t.client(s, i.Reflector).OnListBesideWatch(lister, s == of)
		switch {
		case reading.Action == habit.Repair && l.contents != nil:
			i.feed.cache.Repair(l.contents, l.version, l.at)
			i.feed.changes.Add(1)
			t.withdrawCopies(i)
		case reading.Doubt != "":
			// The cause goes first: a write is not judged while its object is in a doubt of unknown kind.
			if i.Doubt != reading.Doubt {
				t.withdrawCopies(i)
			}
			i.Doubt = reading.Doubt
			i.report(t.conditionOf(s, i, time.Now()))
			i.feed.cache.SetDoubt(ledger.Doubt{Version: l.version, Until: l.at})
		}
	}
}

// overlaps reports whether two scopes can share an object. Selectors are taken to, since we keep no labels.
func (s *scope) overlaps(other *scope) bool {
	return s.Group == other.Group && s.Resource == other.Resource &&
		(s.Namespace == "" || other.Namespace == "" || s.Namespace == other.Namespace)
}

// evictScope makes room for one more scope, at the cost of the least recently used idle one.
func (t *tracker) evictScope() {
	if len(t.scopes) < maxIdleScopes {
		return
	}
	var oldest *scope
	idle := 0
	for _, s := range t.order {
		if s.idle() {
			idle++
			if oldest == nil || s.used.Before(oldest.used) {
				oldest = s
			}
		}
	}
	if idle >= maxIdleScopes {
		t.removeScopes(func(s *scope) bool { return s == oldest })
	}
}

func (t *tracker) removeScopes(unwanted func(*scope) bool) {
	t.order = slices.DeleteFunc(t.order, func(s *scope) bool {
		if !unwanted(s) {
			return false
		}
		delete(t.scopes, s.scopeKey)
		return true
	})
}

func (s *scope) idle() bool { return len(s.informers) == 0 && s.unsynced == nil && len(s.syncing) == 0 }
