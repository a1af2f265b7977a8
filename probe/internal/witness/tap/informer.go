package tap

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/mirror"
)

// informer is one cache of the subject. The tracker's lock guards all but feed.
type informer struct {
	// shed is true while there is no memory for its contents.
	shed bool
	traits
	created   time.Time
	feed      feed
	condition condition
	// filled is true once a list or a watch has given it contents. They are unknown if that list went
	// unseen, and unreadable says why we have lost track of them since.
	filled, unknown bool
	unreadable      error
	// overCap is true while there is no room to judge it.
	overCap bool
	// restored is true until an informer that was saved before our restart watches again, and orphaned
	// while one is kept from a process that seems to have exited.
	restored, orphaned bool
	// cutOff is true if its last watch ended as the subject lost every connection.
	cutOff bool
	// awayAt is the last time at which the subject had no connection to resume it on.
	awayAt time.Time
	// retried is when it last began a list or watch that failed.
	retried time.Time
	// mayHaveExited is true if a client of bare watches was sent an error, and then left for a while.
	mayHaveExited bool
	healing       backoff
	relisting     relisting

	// watch is nil between watches, and the rest is about the last one.
	watch    *call
	watches  int
	attached time.Time
	ended    time.Time
	outcome
}

// traits are what is known of an informer beyond its contents. They are saved with them.
type traits struct {
	Accept     string `json:"accept"`
	SingleName bool   `json:"singleName"`
	Reflector  bool   `json:"reflector"`
	// Bare is true if it watches from no version, and Listed if it has been known to list.
	Bare   bool `json:"bare"`
	Listed bool `json:"listed"`
	// ListStyle is that of its first list. Later ones may differ, as client-go's do.
	ListStyle listStyle `json:"listStyle,omitempty"`
	// Stopped is true if it has given up watching while its process went on.
	Stopped bool `json:"stopped"`
	// LostGhosts is true if it may hold deleted objects that we have had no record of since a restart.
	LostGhosts bool `json:"lostGhosts,omitempty"`
	// Doubt names the habit by which it may have caught up unseen.
	Doubt view.Cause `json:"doubt,omitempty"`
}

// outcome is how a watch ended.
type outcome struct {
	version string
	code    int // of an ERROR event
	broken  bool
	dropped bool // the client closed it
	expired bool // we ended it with a 410
	// timedOut is true if the server ended it at the timeout that the client had asked for.
	timedOut bool
	// tookBack is true if its last events are taken not to have reached the cache.
	tookBack bool
}

// feed is the part of an informer that its watch changes without the tracker's lock.
type feed struct {
	mu sync.Mutex
	// cache is replaced only under both locks, so either is enough to read it.
	cache   cache
	version string
	// changes counts the events and watches that have passed. It needs no lock.
	changes atomic.Uint64
	// unread are the pieces of its watches that the client is not yet known to have read.
	unread []piece
	stuck  bool
}

// deliver passes one event of a watch on to the cache.
func (f *feed) deliver(event *wire.Event, from piece) {
	o := &event.Object
	f.mu.Lock()
	to := f.cache
	f.version = o.Version
	if len(f.unread) == 0 || f.unread[len(f.unread)-1] != from {
		f.unread = append(f.unread, from)
	}
	f.mu.Unlock()

	switch event.Type {
	case wire.Bookmark:
		to.Progress(o.Version, from.At)
	case wire.Deleted:
		to.Delete(kube.Key(o.Namespace, o.Name), o.Version, from.At)
	default:
		to.Put(kube.Key(o.Namespace, o.Name), stateOf(o), o.Size, from.At)
	}
	// Only now, so that a copy that was saved meanwhile is saved again.
	f.changes.Add(1)
}

// restart is called as a watch begins. A client that asks for one has read what it will of the last.
func (f *feed) restart(version string, now time.Time) {
	f.mu.Lock()
	f.version = version
	f.changes.Add(1)
	f.unread = nil
	f.stuck = false
	f.mu.Unlock()
	f.cache.SetRead(now, false)
}

// replace switches to another cache in the middle of a watch, so its earlier contents are unknown.
func (f *feed) replace(with cache, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	with.Resume(f.version, now)
	f.cache = with
}

func (i *informer) report(c condition) {
	if c != i.condition {
		i.condition = c
		i.feed.cache.SetCondition(c)
	}
}

// replaces reports whether i has taken the place of one that has no watch. One that had run beside it
// from the start, or for long, is another cache.
func (i *informer) replaces(old *informer) bool {
	startedLater := i.created.Sub(old.created) >= settle
	return i.watch != nil && startedLater && old.ended.Sub(i.created) < overlapWindow
}

// mustRelist reports whether the last watch ended in a way that cannot be resumed. The client can
// then begin its list before we have taken in that end.
func (i *informer) mustRelist() bool { return i.code != 0 || i.dropped || i.expired }

// noCache stands in for a cache that the cap on scopes leaves no room for.
type noCache struct{ close func() }

func (noCache) Replace(*ledger.Table, string, time.Time)   {}
func (noCache) Repair(*ledger.Table, string, time.Time)    {}
func (noCache) Resume(string, time.Time)                   {}
func (noCache) Presume(string, time.Time)                  {}
func (noCache) Rewatch(time.Time)                          {}
func (noCache) TakeBackUnread()                            {}
func (noCache) Put(string, ledger.State, int, time.Time)   {}
func (noCache) Delete(string, string, time.Time)           {}
func (noCache) Progress(string, time.Time)                 {}
func (noCache) SetDoubt(ledger.Doubt)                      {}
func (noCache) DropIdleDoubt(time.Time) bool               { return true }
func (noCache) SetRead(time.Time, bool)                    {}
func (noCache) SetCondition(mirror.Condition)              {}
func (noCache) Copy(int) (*ledger.Table, string, []string) { return nil, "", nil }
func (noCache) RecallSkipped([]string)                     {}
func (noCache) StaleSince() (time.Time, bool)              { return time.Time{}, false }
func (noCache) Differs() bool                              { return false }
func (noCache) Unserved() bool                             { return false }
func (c noCache) Close()                                   { c.close() }
