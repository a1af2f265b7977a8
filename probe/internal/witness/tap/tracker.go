package tap

import (
	"iter"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// tracker works out from single calls which informers the subject has.
type tracker struct {
	sink      sink
	log       *slog.Logger
	reconnect func()
	// progressOf says how far the client of a call has read.
	progressOf func(*call) progress
	warnOnce   sync.Once
	saver      *saver
	born       time.Time
	// restarted is true if the tap has run here before.
	restarted bool
	// lostBareCaches is true if that run may have followed a bare cache of which nothing is left.
	lostBareCaches bool
	// earlierCaches is the most informers that it may have followed, until as many are known again.
	earlierCaches int
	traffic       traffic
	observers     sync.WaitGroup

	mu     sync.Mutex
	cfg    spec.Tap
	scopes map[scopeKey]*scope
	// order has the same scopes, oldest first. Go through it, so that no choice depends on a map's order.
	order []*scope
	// admissions counts the tries to find room for an informer.
	admissions int
	// lingering is true once we have been told to stop. The subject may have been told so too.
	lingering bool
	// forced is the last relist that we forced, and exit the end of the process that followed one.
	forced forcedRelist
	exit   exitAfterRelist
	// These are as of the last review. watching has the resources with an open watch of more than one
	// name, and full is true if some informer waits for room under the cap.
	known      presence
	watching   map[view.Resource]bool
	full       bool
	listStyles map[listStyle]bool
}

// scopeKey keeps what the subject asks for itself apart from what it asks in another's name.
type scopeKey struct {
	kube.Scope
	impersonates bool
}

// scope holds the informers that ask for the same objects, and the signs of further ones.
type scope struct {
	scopeKey
	informers []*informer
	listings  []*listing
	// slowLister is true once a watch has gone on from a list that had lost its contents by then.
	slowLister bool
	// syncing are the open calls that have not reached an informer.
	syncing []*call
	tries   tries
	// unsynced stands for a client that lists or tries, and has never got as far as a watch.
	unsynced *informer
	setback  setback
	used     time.Time
}

func newTracker(cfg spec.Tap, to sink, reconnect func(), log *slog.Logger) *tracker {
	t := &tracker{
		cfg: cfg, sink: to, log: log, reconnect: reconnect, born: time.Now(),
		scopes: map[scopeKey]*scope{}, watching: map[view.Resource]bool{}, listStyles: map[listStyle]bool{},
		traffic: traffic{calls: map[view.Resource][]*call{}, expiring: map[resumption]time.Time{}, inUse: map[net.Conn]bool{}},
	}
	t.progressOf = t.askKernel
	t.saver = newSaver(t)
	return t
}

func (t *tracker) close() {
	for _, c := range t.traffic.close() {
		c.end(byServer)
	}
	t.observers.Wait()
	t.saver.save(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.order {
		s.dropUnsynced()
		for _, i := range s.informers {
			i.feed.cache.Close()
		}
	}
	clear(t.scopes)
	t.order = nil
}

// informers yields every informer, by the order of scopes. The caller holds the lock.
func (t *tracker) informers() iter.Seq2[*scope, *informer] {
	return func(yield func(*scope, *informer) bool) {
		for _, s := range t.order {
			for _, i := range s.informers {
				if !yield(s, i) {
					return
				}
			}
		}
	}
}

// enter takes the lock, which the caller releases, and returns the state of a call's scope.
func (t *tracker) enter(c *call) *scope {
	t.mu.Lock()
	if c.process > t.known.process {
		t.noteRestart(t.traffic.subject())
	}
	return t.scope(scopeKey{c.scope, c.impersonates})
}

func (t *tracker) scope(key scopeKey) *scope {
	s := t.scopes[key]
	if s == nil {
		t.evictScope()
		s = &scope{scopeKey: key}
		t.scopes[key] = s
		t.order = append(t.order, s)
	}
	s.used = time.Now()
	return s
}

func (t *tracker) noteRestart(now presence) {
	first := t.known.process == 0
	t.known.process = now.process
	t.sink.SetStarted(now.started)
	if first {
		return // it may be the process whose informers were restored
	}
	for _, s := range t.order {
		s.forget(now.started)
	}
}

// forget drops what belonged to a process that has gone. A client of bare watches looks the same when
// it only reconnects, and then still holds everything, so its cache is kept for its next watch.
func (s *scope) forget(now time.Time) {
	s.informers = slices.DeleteFunc(s.informers, func(i *informer) bool {
		if i.Bare && i.watch == nil {
			i.orphaned = true
			i.ended = now
			return false
		}
		i.feed.cache.Close()
		return true
	})
	s.dropUnsynced()
	s.listings = nil
	s.tries = tries{}
	s.setback = setback{}
}

func (s *scope) dropUnsynced() {
	if s.unsynced != nil {
		s.unsynced.feed.cache.Close()
		s.unsynced = nil
	}
}

func (t *tracker) tried(c *call) {
	s := t.enter(c)
	defer t.mu.Unlock()
	s.syncing = append(s.syncing, c)
	s.noteRefill()
	if c.lists() {
		t.withdrawCopies(s.informers...)
	}
	if c.bare() {
		t.saver.hurry()
	}
}

func (t *tracker) untrack(c *call) {
	s := t.enter(c)
	defer t.mu.Unlock()
	s.untrack(c)
}

func (s *scope) untrack(c *call) {
	s.syncing = slices.DeleteFunc(s.syncing, func(o *call) bool { return o == c })
}

// refused takes a call that got an error or no answer.
func (t *tracker) refused(c *call) {
	<-c.ended
	t.catchUp(c)
	s := t.enter(c)
	defer t.mu.Unlock()
	code := c.reply.code
	switch {
	case c.endedBy == byClient:
		s.tries.add(c.informerLike())
	case c.streaming && (code == http.StatusBadRequest || code == http.StatusUnprocessableEntity):
		// That is how a client finds out that it has to list.
	default:
		t.failed(s, c, code)
	}
	if i := s.nearestIdle(c); i != nil && i.restored && c.watch && i.provesCopy(c) {
		t.reviewCopy(i, c)
	}
	// A client that may list but not watch does hold what it listed.
	if l := s.listingFor(c); c.watch && !c.snapshot && l != nil {
		if i := s.lastIdle(c); i != nil && !l.madeBeside(i) {
			t.fill(s, i, l)
		}
	}
}

// waited takes a short watch of one name, which shows that the list before it was no informer's.
func (t *tracker) waited(c *call) {
	s := t.enter(c)
	defer t.mu.Unlock()
	s.tries = tries{}
	s.listings = nil
}

// cutShort takes a list that did not reach its end.
func (t *tracker) cutShort(c *call) {
	s := t.enter(c)
	defer t.mu.Unlock()
	if c.endedBy == byClient {
		s.tries.add(c.informerLike())
	} else {
		t.failed(s, c, 0)
	}
}

func (t *tracker) failed(s *scope, c *call, code int) {
	// What a tenant may not read is no fault of the subject's, unless it keeps a cache of it.
	tenants := s.impersonates && len(s.informers) == 0
	if !tenants && !t.isRefusedRead(s, c, code) {
		t.sink.WatchError(s.Scope, view.WatchErrorOf(code))
	}
	if i := s.lastIdle(c); i != nil && c.informerLike() && c.began.After(i.retried) {
		i.retried = c.began
	}
	s.tries.add(c.informerLike())
	s.tries.lastFruitless = s.tries.last
	s.tries.failing = code != http.StatusGone
	s.tries.watchFailed = c.watch && !c.snapshot
	s.tries.code = code
	s.tries.style = c.listStyle()
}

// settleTime is how long the client must keep a complete snapshot before we take it for accepted.
func (t *tracker) settleTime(c *call) time.Duration {
	s := t.enter(c)
	defer t.mu.Unlock()
	if s.lastIdle(c) != nil && !s.tries.rejected {
		return resettle
	}
	return settle
}

// open makes an informer, which is followed but not judged while the cap on scopes leaves no room.
func (t *tracker) open(s *scope) *informer {
	i := &informer{created: time.Now()}
	opened, err := t.sink.open(s.Scope)
	if err != nil { // the sink reports it
		opened = noCache{close: func() { t.sink.Withdraw(s.Scope) }}
		i.overCap = true
	}
	i.feed.cache = opened
	return i
}

func (t *tracker) blind(i *informer, why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i.unreadable = why
}

// detach takes the end of a watch, which has no informer if it never got past its snapshot.
func (t *tracker) detach(c *call, i *informer, o outcome) {
	s := t.enter(c)
	defer t.mu.Unlock()
	now := time.Now()
	switch {
	case o.code != 0 || o.broken:
		t.failed(s, c, o.code)
	case i != nil:
		s.tries = tries{}
	}
	if c.streaming && o.dropped && (i == nil || now.Sub(i.attached) < settle) {
		if i != nil {
			s.tries.add(true)  // we took it for accepted too soon
			s.tries.last = now // the try is this watch, and not one that came after it
		}
		s.tries.rejected = true
	}
	if i != nil {
		i.watch = nil
		i.ended = now
		i.outcome = o
	}
	if i != nil && o.dropped && c.reflector && c.clientGo && i.feed.takeBackLast(c.endedAt) {
		// There is no telling how many of those events it kept, so none of them is blamed.
		i.tookBack = true
		i.Doubt = view.CauseInformerClosed
		i.report(t.conditionOf(s, i, now))
		i.feed.cache.SetDoubt(ledger.Doubt{Version: o.version, Until: c.endedAt})
	}
	s.noteRefill()
	if o.expired {
		t.expireNext(c, i, now)
	}
}

// expireNext has a client that tries the same version again, after a 410 of ours or a cut in place of
// one, answered as the API server would answer it.
func (t *tracker) expireNext(c *call, i *informer, now time.Time) {
	if i == nil {
		return
	}
	if c.whole {
		i.relisting.ignored++
	}
	if i.relisting.ignored < maxExpiries {
		t.traffic.expireNextWatch(resumption{c.scope, i.version}, now)
	}
}
