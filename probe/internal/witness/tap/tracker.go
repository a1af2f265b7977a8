package tap

import (
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

// tracker works out from single calls which informers the subject has.
type tracker struct {
	cfg       spec.Tap
	sink      sink
	log       *slog.Logger
	reconnect func()
	born      time.Time
	traffic   traffic
	observers sync.WaitGroup

	mu     sync.Mutex
	scopes map[kube.Scope]*scope
	known  presence // as of the last review
}

// scope holds the informers that ask for the same objects, and the signs of further ones.
type scope struct {
	kube.Scope
	informers []*informer
	listings  []*listing
	// syncing are the open calls that have not reached an informer.
	syncing []*call
	tries   tries
	// unsynced stands for an informer that tries, and has never got as far as a watch.
	unsynced *informer
	used     time.Time
}

// informer is one cache of the subject.
type informer struct {
	cache      cache
	accept     string
	singleName bool
	filled     bool // by a list or a resumed watch
	unreadable error
	condition  condition
	healing    healing

	// watch is nil between watches, and the rest is about the last one.
	watch    *call
	attached time.Time
	ended    time.Time
	outcome
}

// outcome is how a watch ended.
type outcome struct {
	version string
	code    int // of an ERROR event
	broken  bool
	dropped bool // the client closed it
}

func newTracker(cfg spec.Tap, to sink, reconnect func(), log *slog.Logger) *tracker {
	return &tracker{
		cfg: cfg, sink: to, log: log, reconnect: reconnect, born: time.Now(), scopes: map[kube.Scope]*scope{},
		traffic: traffic{calls: map[kube.Scope][]*call{}, doomed: map[resumption]time.Time{}, inUse: map[net.Conn]bool{}},
	}
}

func (t *tracker) close() {
	for _, c := range t.traffic.close() {
		c.end(byServer)
	}
	t.observers.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.scopes {
		s.forget()
	}
}

// enter takes the lock, which the caller releases, and returns the state of a call's scope.
func (t *tracker) enter(c *call) *scope {
	t.mu.Lock()
	if c.process > t.known.process {
		t.noteRestart(t.traffic.subject())
	}
	s := t.scopes[c.scope]
	if s == nil {
		t.evictScope()
		s = &scope{Scope: c.scope}
		t.scopes[c.scope] = s
	}
	s.used = time.Now()
	return s
}

func (t *tracker) noteRestart(now presence) {
	t.known.process = now.process
	t.sink.SetStarted(now.started)
	for _, s := range t.scopes {
		s.forget()
	}
}

// forget drops what belonged to a process that has gone.
func (s *scope) forget() {
	for _, i := range s.informers {
		i.cache.Close()
	}
	s.dropUnsynced()
	s.informers = nil
	s.listings = nil
	s.tries = tries{}
}

func (s *scope) dropUnsynced() {
	if s.unsynced != nil {
		s.unsynced.cache.Close()
		s.unsynced = nil
	}
}

func (t *tracker) tried(c *call) {
	s := t.enter(c)
	defer t.mu.Unlock()
	s.syncing = append(s.syncing, c)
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
	// A client that may list but not watch does hold what it listed.
	if l := s.listingFor(c); c.watch && !c.snapshot && l != nil {
		if i := s.lastIdle(c); i != nil {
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
	t.sink.WatchError(s.Scope, view.WatchErrorOf(code))
	s.tries.add(c.informerLike())
	s.tries.failing = code != http.StatusGone
	s.tries.watchFailed = c.watch && !c.snapshot
	s.tries.code = code
}

// attach finds or makes the informer that a watch feeds. It returns nil beyond the scope cap.
func (t *tracker) attach(c *call, snapshot *listing) *informer {
	s := t.enter(c)
	defer t.mu.Unlock()
	s.untrack(c)
	i, l := s.lastIdle(c), snapshot
	if l == nil {
		i, l = s.origin(c)
	}
	if i == nil {
		i = s.unsynced
		s.unsynced = nil
		if i == nil {
			i = t.open(s)
			if i == nil {
				return nil
			}
		}
		s.informers = append(s.informers, i)
	}
	i.watch = c
	i.attached = time.Now()
	i.accept = c.accept
	i.singleName = c.singleName
	if l == nil && !i.filled {
		l = &listing{version: c.version, at: c.began}
	}
	if l != nil {
		t.fill(s, i, l)
	}
	if snapshot != nil {
		s.tries = tries{} // it has lasted already
	}
	i.report(t.conditionOf(s, i, i.attached))
	return i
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

func (t *tracker) open(s *scope) *informer {
	opened, err := t.sink.open(s.Scope)
	if err != nil {
		return nil // the sink reports it
	}
	return &informer{cache: opened}
}

// fill gives an informer the contents that its watch starts from.
func (t *tracker) fill(s *scope, i *informer, l *listing) {
	s.listings = slices.DeleteFunc(s.listings, func(o *listing) bool { return o == l })
	if i.filled {
		t.sink.Relist(s.Scope)
	}
	if l.contents != nil {
		i.cache.Replace(l.contents, l.version, l.at)
	} else {
		i.cache.Resume(l.version, l.at)
		if l.began.IsZero() {
			t.relistResumed(i)
		}
	}
	i.filled = true
	i.version = l.version
	i.unreadable = l.unreadable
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
			s.tries.add(true) // we took it for accepted too soon
		}
		s.tries.rejected = true
	}
	if i != nil {
		i.watch = nil
		i.ended = now
		i.outcome = o
	}
}
