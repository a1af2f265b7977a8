package tap

import (
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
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
	informer.List
	page         string // the token for the next page
	informerLike bool
	// askedFrom is the version in its request, and library that of its maker.
	askedFrom string
	library   uint32
}

func (l *listing) clone() *listing {
	clone := *l
	clone.Contents = ledger.CopyOf(l.Contents)
	return &clone
}

// takeListing hands a list over to become an informer's contents, so that no other watch goes on from it.
func (s *scope) takeListing(l *listing) informer.List {
	s.listings = slices.DeleteFunc(s.listings, func(other *listing) bool { return other == l })
	if !l.Began.IsZero() && time.Since(l.At) > listingTTL {
		s.slowLister = true
	}
	return l.List
}

// madeBeside reports whether a list was the program's own, made while the informer was still watching.
func (l *listing) madeBeside(i *tracked) bool {
	early := i.state.EndedAt.Sub(l.Began)
	return !l.informerLike && early > 0 && (!i.state.Ending.MustRelist() || early > informer.MaxBacklog)
}

// listed takes one page of a list.
func (t *tracker) listed(c *call, l *listing) {
	s := t.enter(c)
	defer t.mu.Unlock()
	s.answered = true
	if l.page == "" {
		s.tries.AddList(l.informerLike, time.Now())
		t.listedBeside(s, c, l)
	}
	s.listings = append(s.listings, l)
	if len(s.listings) > maxListings {
		s.listings = slices.Delete(s.listings, 0, 1)
	}
	if n := len(s.listings) - maxFullListings - 1; n >= 0 {
		s.listings[n].Contents = nil
	}
	t.trimListings(l)
}

func (t *tracker) trimListings(keep *listing) {
	var full []*listing
	total := 0
	for _, s := range t.order {
		for _, l := range s.listings {
			if l.Contents != nil && l != keep {
				full = append(full, l)
				total += l.Contents.Len()
			}
		}
	}
	if total <= maxStaged {
		return
	}
	slices.SortFunc(full, func(a, b *listing) int { return a.At.Compare(b.At) })
	for ; total > maxStaged; full = full[1:] {
		total -= full[0].Contents.Len()
		full[0].Contents = nil
	}
}

func (s *scope) expireListings(now time.Time) {
	for n, l := range s.listings {
		awaited := s.slowLister && n == len(s.listings)-1
		if now.Sub(l.At) > listingTTL && !awaited {
			l.Contents = nil
		}
	}
	s.listings = slices.DeleteFunc(s.listings, func(l *listing) bool { return now.Sub(l.At) > listingMemory })
}

// takePage returns the listing that a further page adds to.
func (t *tracker) takePage(c *call) *listing {
	s := t.enter(c)
	defer t.mu.Unlock()
	n := slices.IndexFunc(s.listings, func(l *listing) bool { return l.page == c.page })
	if n < 0 {
		// The page before was unreadable, or passed before we started.
		n = slices.IndexFunc(s.listings, func(l *listing) bool { return l.Unreadable != nil && l.Version == "" })
	}
	if n < 0 {
		return &listing{List: informer.List{Began: c.began}, library: c.library}
	}
	l := s.listings[n]
	s.listings = slices.Delete(s.listings, n, n+1)
	return l
}

// listingFor returns the latest complete list that a watch could go on from. Another library's counts only
// if no informer of the scope uses that library.
func (s *scope) listingFor(c *call) *listing {
	var other *listing
	for _, l := range slices.Backward(s.listings) {
		if l.page != "" || l.Version != c.version {
			continue
		}
		if l.library == c.library {
			return l
		}
		if other == nil && !slices.ContainsFunc(s.informers, func(i *tracked) bool { return i.state.Library == l.library }) {
			other = l
		}
	}
	return other
}

// listingWithItem returns the latest list with an object at the watch's version: some clients take
// the last item's version in place of the list's. idle is the informer that the list would refill, or nil.
func (t *tracker) listingWithItem(s *scope, c *call, idle *tracked) *listing {
	// A watch that we interrupted resumes at an object's version too.
	mayResume := t.mayHaveInterrupted(c.began)
	if idle != nil {
		mayResume = idle.state.Phase == informer.Restored
	}
	if c.reflector || mayResume {
		return nil
	}
	for _, l := range slices.Backward(s.listings) {
		if l.page != "" || l.Contents == nil || l.library != c.library || idle != nil && l.madeBeside(idle) {
			continue
		}
		for _, state := range l.Contents.All() {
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
			fits := l.Version == c.version && l.Contents != nil && (l.informerLike || !c.reflector)
			if fits && (latest == nil || l.At.After(latest.At)) {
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
		reading := t.client(s, i.state.Reflector).OnListBesideWatch(lister, s == of)
		sameLibrary := i.state.Library == 0 || i.state.Library == l.library
		t.step(i, informer.ListedBeside{List: l.List, Reading: reading, MayBeItsOwn: s == of && sameLibrary}, time.Now())
	}
}

// overlaps reports whether two scopes can share an object. Selectors are taken to, since we keep no labels.
func (s *scope) overlaps(other *scope) bool {
	return s.Group == other.Group && s.Resource == other.Resource &&
		(s.Namespace == "" || other.Namespace == "" || s.Namespace == other.Namespace)
}

// evictScope forgets the least recently used idle scope, if one more would exceed maxIdleScopes.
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
