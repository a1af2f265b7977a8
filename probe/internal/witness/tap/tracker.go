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
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

// tracker works out from single calls which informers the subject has.
type tracker struct {
	sink      caches.Sink
	log       *slog.Logger
	reconnect func()
	// progressOf says how far the client of a call has read.
	progressOf func(*call) progress
	warnOnce   sync.Once
	saver      *saver
	born       time.Time
	// restarted is true if the tap has run here before.
	restarted bool
	// lostSummary is true if nothing says how many informers that run followed.
	lostSummary bool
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
	// admissions counts the tries to admit an informer that is over the cap on scopes.
	admissions int
	// restartInDoubt is true from a suspected restart of the subject until something confirms it.
	restartInDoubt bool
	// restartedWhileAway is true once a restored informer has started from nothing, so its process is a new one.
	restartedWhileAway bool
	// lingering is true once we have been told to stop. The subject may have been told so too.
	lingering bool
	// forced is the last relist that we forced, and exit the end of the process that followed one.
	forced forcedRelist
	exit   exitAfterRelist
	// These are as of the last review. watching has the resources with an open watch of more than one
	// name, and capReached is true if some informer is over the cap on scopes.
	known      presence
	watching   map[view.Resource]bool
	capReached bool
	listStyles map[uint32][]informer.ListStyle
}

// scopeKey keeps what the subject asks for itself apart from what it asks in another's name.
type scopeKey struct {
	kube.Scope
	impersonates bool
}

// scope holds the informers that ask for the same objects, and the signs of further ones.
type scope struct {
	scopeKey
	informers []*tracked
	listings  []*listing
	// slowLister is true once a watch has gone on from a list that had lost its contents by then.
	slowLister bool
	// syncing are the open calls that have not reached an informer.
	syncing []*call
	tries   informer.Tries
	// unsynced stands for a client that lists or tries, and has never got as far as a watch.
	unsynced *tracked
	// unsyncedIsGuess is true while nothing has shown that client, so that it has replaced no earlier informer.
	unsyncedIsGuess bool
	starting        startingInformers
	rollback        rollback
	// asked is true once the subject has made a request for the scope in this run of the tap, and
	// askedAtStartup if that was among the first of its process.
	asked, askedAtStartup bool
	// answered is true once that process has been given a list or a watch of the scope.
	answered bool
	used     time.Time
}

// rollback is the last list that took a cache of the scope back in time.
type rollback struct {
	from string // the version that the cache had reached
	at   time.Time
}

func newTracker(cfg spec.Tap, to caches.Sink, reconnect func(), log *slog.Logger) *tracker {
	t := &tracker{
		cfg: cfg, sink: to, log: log, reconnect: reconnect, born: time.Now(),
		scopes: map[scopeKey]*scope{}, watching: map[view.Resource]bool{}, listStyles: map[uint32][]informer.ListStyle{},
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
		t.dropUnsynced(s, time.Now())
		for _, i := range s.informers {
			t.step(i, informer.Dropped{}, time.Now())
		}
	}
	clear(t.scopes)
	t.order = nil
}

// informers yields every informer, by the order of scopes. The caller holds the lock.
func (t *tracker) informers() iter.Seq2[*scope, *tracked] {
	return func(yield func(*scope, *tracked) bool) {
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

func (t *tracker) dropUnsynced(s *scope, now time.Time) {
	if s.unsynced != nil {
		t.step(s.unsynced, informer.Dropped{}, now)
		s.unsynced = nil
	}
}

func (t *tracker) tried(c *call) {
	s := t.enter(c)
	defer t.mu.Unlock()
	s.syncing = append(s.syncing, c)
	t.noteProcess(s, c)
	for _, i := range s.informers {
		if version := i.feed.latestVersion(); c.sentBefore == "" || ledger.Newer(version, c.sentBefore) {
			c.sentBefore = version
		}
	}
	t.noteRefill(s, time.Now())
	if c.lists() {
		t.withdrawCopies(s.informers...)
	}
	if c.bare() || c.startsReflector() {
		t.saver.hurry()
	}
}

func (t *tracker) untrack(c *call) {
	s := t.enter(c)
	defer t.mu.Unlock()
	// A client that the tap saw start from nothing, and that has had no watch since, has no cache from earlier.
	if c.lists() && c.versioned() && s.starting.count == 0 && slices.Contains(s.syncing, c) {
		s.tries.Held = c.version
	}
	if s.isFirstTry(c) && slices.Contains(s.syncing, c) {
		s.starting.tried(c)
	}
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
		s.tries.Add(c.informerLike(), time.Now())
	case c.streaming && (code == http.StatusBadRequest || code == http.StatusUnprocessableEntity):
		// That is how a client finds out that it has to list.
	default:
		t.failed(s, c, code)
	}
	if i := s.nearestIdle(c); i != nil && c.watch {
		t.step(i, informer.WatchRefused{Watch: t.watchOf(s, c)}, time.Now())
	}
	// A client that may list but not watch does hold what it listed.
	if l := s.listingFor(c); c.watch && !c.snapshot && l != nil {
		if i := s.lastIdle(c); i != nil && !l.madeBeside(i) {
			t.step(i, informer.ListKept{List: s.takeListing(l)}, time.Now())
		}
	}
}

// waited takes a short watch of one name, which shows that the list before it was no informer's.
func (t *tracker) waited(c *call) {
	s := t.enter(c)
	defer t.mu.Unlock()
	s.tries = informer.Tries{}
	s.listings = nil
}

// cutShort takes a list that did not reach its end.
func (t *tracker) cutShort(c *call) {
	s := t.enter(c)
	defer t.mu.Unlock()
	if c.endedBy == byClient {
		s.tries.Add(c.informerLike(), time.Now())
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
	now := time.Now()
	if i := s.lastIdle(c); i != nil && c.informerLike() {
		t.step(i, informer.RetryFailed{Began: c.began}, now)
	}
	s.tries.AddFailure(informer.FailedTry{
		InformerLike: c.informerLike(), Resumes: c.watch && !c.snapshot, Versioned: c.versioned(),
		Code: code, Style: c.listStyle(), Library: c.library,
	}, now)
}

// settleTime is how long the client must keep a complete snapshot before we take it for accepted.
func (t *tracker) settleTime(c *call) time.Duration {
	s := t.enter(c)
	defer t.mu.Unlock()
	if s.lastIdle(c) != nil && !s.tries.Rejected {
		return resettle
	}
	return informer.Settle
}

// markUnreadable makes the view unknown until the client lists again.
func (t *tracker) markUnreadable(i *tracked, why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.step(i, informer.ReadFailed{Err: why}, time.Now())
}

// detach takes the end of a watch, and the version from which its client would resume. The watch has no
// informer if it never got past its snapshot.
func (t *tracker) detach(c *call, i *tracked, ending informer.Ending, version string) {
	s := t.enter(c)
	defer t.mu.Unlock()
	now := time.Now()
	switch {
	case ending.Code != 0 || ending.By == informer.ByNetwork:
		t.failed(s, c, ending.Code)
	case i != nil:
		s.tries = informer.Tries{}
	}
	if c.streaming && ending.ClosedByClient() && (i == nil || now.Sub(i.state.BeganAt) < informer.Settle) {
		if i != nil {
			s.tries.Add(true, now) // we took it for accepted too soon
		}
		s.tries.Rejected = true
	}
	if i != nil {
		if ending.ClosedByClient() && c.reflector && c.clientGo && i.feed.takeBackLast(c.endedAt) {
			ending.By = informer.ByClientUnread
		}
		ending.Stuck = i.feed.isStuck()
		// After an error event the connection may still be open, and c.endedAt not yet set.
		endedAt := now
		if ending.Code == 0 {
			endedAt = c.endedAt
		}
		i.watch = nil
		t.step(i, informer.WatchEnded{Ending: ending, Version: version, At: endedAt, Whole: c.whole}, now)
	}
	t.noteRefill(s, now)
}
