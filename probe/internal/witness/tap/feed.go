package tap

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/caches"
)

// feed is the part of an informer that its watch changes without the tracker's lock.
type feed struct {
	mu sync.Mutex
	// cache is replaced only under both locks, so either is enough to read it.
	cache   caches.Handle
	version string
	// changes counts the events and watches that have passed. It needs no lock.
	changes atomic.Uint64
	// additions counts the ADDED events among them.
	additions atomic.Uint64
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
	if event.Type == wire.Added {
		f.additions.Add(1)
	}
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

// latestVersion is the version of its last event, or the one from which its watch began.
func (f *feed) latestVersion() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.version
}

// replace switches to another cache in the middle of a watch, so its earlier contents are unknown.
func (f *feed) replace(with caches.Handle, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	with.Resume(f.version, now)
	f.cache = with
}

// noCache stands in for the cache of an informer that is over the cap on scopes.
type noCache struct {
	close func()
}

func (noCache) Replace(*ledger.Table, string, time.Time)              {}
func (noCache) Repair(*ledger.Table, string, time.Time)               {}
func (noCache) Resume(string, time.Time)                              {}
func (noCache) Presume(string, time.Time)                             {}
func (noCache) Rewatch(time.Time)                                     {}
func (noCache) TakeBackUnread()                                       {}
func (noCache) TakeBackSome()                                         {}
func (noCache) Merge(*ledger.Table, string, time.Time)                {}
func (noCache) MayHaveTaken(*ledger.Table, string, bool, time.Time)   {}
func (noCache) MayHaveRead()                                          {}
func (noCache) Put(string, ledger.State, int, time.Time)              {}
func (noCache) PutReconciled(string, ledger.State, string, time.Time) {}
func (noCache) PutDropped(string, ledger.State, string, time.Time)    {}
func (noCache) Delete(string, string, time.Time)                      {}
func (noCache) Progress(string, time.Time)                            {}
func (noCache) SetDoubt(ledger.Doubt)                                 {}
func (noCache) DropIdleDoubt() bool                                   { return true }
func (noCache) SetRead(time.Time, bool)                               {}
func (noCache) SetCondition(caches.Condition)                         {}
func (noCache) Copy(int) (*ledger.Table, string, ledger.Notes)        { return nil, "", ledger.Notes{} }
func (noCache) Recall(ledger.Notes)                                   {}
func (noCache) Differences() map[string]ledger.State                  { return nil }
func (noCache) StaleSince() (time.Time, bool)                         { return time.Time{}, false }
func (noCache) Divergent(time.Time, int) map[string]string            { return nil }
func (noCache) Cost() view.Cost                                       { return view.Cost{} }
func (noCache) Differs() bool                                         { return false }
func (noCache) Unserved() bool                                        { return false }
func (noCache) Shed() bool                                            { return false }
func (c noCache) Close()                                              { c.close() }
