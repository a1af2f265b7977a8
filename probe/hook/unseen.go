package hook

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The kinds of thing that the hook finds and does not follow.
const (
	unseenInformer  = "informer"  // a shared informer, which can be hooked
	unseenReflector = "reflector" // a reflector with a store of its own
	unseenWatch     = "watch"     // a lasting watch with no reflector
	unseenHandler   = "handler"   // added to a hooked informer, but not through the hook
	unseenUnstarted = "unstarted" // a hooked informer that is read from, and has not started
)

const (
	// Between these two gaps, searching takes one part in searchShare of the time.
	minSearchGap = 2 * time.Second
	maxSearchGap = 30 * time.Second
	searchShare  = 1000
	// An unchanged count can hide that one informer took another's place, so a dump is trusted this long.
	dumpLife = time.Minute
	// A watch that ends sooner than this only waited for something, and fed no cache.
	lastingWatch = 5 * time.Second
	// startupTime lets a hooked reflector that has just started make its first request.
	startupTime = 250 * time.Millisecond

	maxUnseen     = 100
	maxRequesters = 4096
	maxPathsEach  = 8
)

// search finds the informers and watches of the process that the hook does not follow. It looks at
// goroutines, and so finds them even if their client was made without Transport.
type search struct {
	reporter      *reporter
	hookedWatches atomic.Int64

	// running guards what the last dump showed.
	running  sync.Mutex
	count    watchCount
	nextDump time.Duration
	found    map[uint64]unseen        // by the goroutine that makes the requests
	watches  map[uint64]time.Duration // when each watch with no reflector was first seen, by its goroutine

	mu         sync.Mutex
	requesters map[uint64]*requester
}

// requester is a goroutine that has opened watches through Transport, for no hooked informer.
type requester struct {
	paths []string
	last  time.Duration
}

func (s *search) sawWatch(path string) {
	id := currentGoroutine().id
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.requesters[id]
	if r == nil {
		if len(s.requesters) >= maxRequesters {
			return
		}
		r = &requester{}
		s.requesters[id] = r
	}
	r.last = s.reporter.clock()
	if len(r.paths) < maxPathsEach && !slices.Contains(r.paths, path) {
		r.paths = append(r.paths, path)
	}
}

// run returns what is not followed, and how long to wait before the next search.
func (s *search) run() (all []unseen, gap time.Duration) {
	s.running.Lock()
	defer s.running.Unlock()
	start := time.Now()
	count := s.countUnhooked()
	var dump map[uint64]goroutine
	switch {
	case count == watchCount{}:
		s.found = nil
		s.watches = nil
	case count != s.count || s.reporter.clock() >= s.nextDump:
		dump = allGoroutines()
	}
	s.count = count
	gap = min(max(time.Since(start)*searchShare, minSearchGap), maxSearchGap)
	if dump != nil {
		time.Sleep(startupTime)
		s.read(dump)
	}
	return s.list(), gap
}

func (s *search) countUnhooked() watchCount {
	count := countWatches()
	for _, t := range s.reporter.list() {
		if t.isRunning() {
			count.reflectors--
		}
	}
	count.watches -= int(s.hookedWatches.Load())
	return watchCount{reflectors: max(count.reflectors, 0), watches: max(count.watches, 0)}
}

func (s *search) read(dump map[uint64]goroutine) {
	now := s.reporter.clock()
	hooked := map[uint64]bool{}
	for _, t := range s.reporter.list() {
		hooked[t.reflector.Load()] = true
	}
	found := map[uint64]unseen{}
	watches := map[uint64]time.Duration{}
	s.nextDump = now + dumpLife
	for _, g := range dump {
		if g.outermost(isReflectorLoop) >= 0 && !hooked[g.id] {
			found[g.id] = describeReflector(g, dump[g.parent])
		}
		opener := dump[g.parent]
		if g.outermost(isWatchReceiver) < 0 || hooked[g.parent] || opener.outermost(isReflectorLoop) >= 0 {
			continue
		}
		since, known := s.watches[g.id]
		if !known {
			since = now
		}
		watches[g.id] = since
		if _, reopened := s.found[g.parent]; reopened || now-since >= lastingWatch {
			found[g.parent] = describeWatch(g, opener)
		} else {
			s.nextDump = now + lastingWatch
		}
	}
	s.found = found
	s.watches = watches
}

// describeReflector names who started it. A reflector's goroutine is the child of the one that runs its informer.
func describeReflector(g, parent goroutine) unseen {
	callers := slices.Clone(g.frames[g.outermost(isReflectorLoop)+1:])
	if parent.outermost(isInformerController) >= 0 {
		callers = append(callers, parent.frames...)
	}
	kind := unseenReflector
	if slices.ContainsFunc(callers, func(f frame) bool { return strings.HasPrefix(f.function, informerMethods) }) {
		kind = unseenInformer
	}
	return unseen{Kind: kind, place: responsible(callers).place()}
}

func isInformerController(function string) bool {
	return strings.HasPrefix(function, "k8s.io/client-go/tools/cache.(*controller).Run")
}

// describeWatch names the outermost function of the goroutine that opened it, which stays the same
// whatever that goroutine does next.
func describeWatch(g, opener goroutine) unseen {
	if len(opener.frames) == 0 {
		return unseen{Kind: unseenWatch, place: responsible(g.frames[len(g.frames)-1:]).place()}
	}
	callers := slices.Clone(opener.frames)
	slices.Reverse(callers[:len(callers)-1]) // the go statement stays last
	return unseen{Kind: unseenWatch, place: responsible(callers).place()}
}

// list adds the paths that Transport saw, the handlers that bypass the hook, and the informers that are read too soon.
func (s *search) list() []unseen {
	counts := map[unseen]int{}
	for _, t := range s.reporter.list() {
		if path, bypassing := t.bypassingHandlers(); bypassing > 0 {
			counts[unseen{Kind: unseenHandler, Path: path}] += bypassing
		}
	}
	for caller, count := range s.reporter.unstarted.read() {
		counts[unseen{Kind: unseenUnstarted, place: caller.place()}] += count
	}
	s.mu.Lock()
	for id, u := range s.found {
		if s.requesters[id] == nil {
			counts[u]++
			continue
		}
		for _, path := range s.requesters[id].paths {
			u.Path = path
			counts[u]++
		}
	}
	now := s.reporter.clock()
	maps.DeleteFunc(s.requesters, func(id uint64, r *requester) bool {
		_, found := s.found[id]
		return !found && now-r.last > 2*dumpLife
	})
	s.mu.Unlock()

	all := []unseen{}
	for u, count := range counts {
		u.Count = count
		all = append(all, u)
	}
	slices.SortFunc(all, func(a, b unseen) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Function, b.Function), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Kind, b.Kind))
	})
	if len(all) > maxUnseen {
		// The rest go in one entry without a name, so that declaring the first out of scope hides none.
		rest := unseen{Kind: unseenInformer}
		for _, u := range all[maxUnseen:] {
			rest.Count += u.Count
		}
		all = append(all[:maxUnseen], rest)
	}
	return all
}
