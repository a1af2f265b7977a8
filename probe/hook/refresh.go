package hook

import (
	"slices"
	"time"
)

const (
	// A sweep copies every key, so large stores get fewer.
	sweepGap          = time.Second
	sweepGapPerObject = 50 * time.Microsecond
	// A list is applied shortly after it arrives, so for this long sweeps come ten times as often.
	sweepAfterList = 5 * time.Second
)

// refresh brings the tracker up to date with what an informer tells only when asked.
func (t *tracker) refresh() {
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	t.mu.Lock()
	informer := t.informer
	listedAt := t.listedAt
	unsynced := map[registration]*view{}
	for handle, v := range t.handlers {
		if v.table != nil && !v.synced.Load() {
			unsynced[handle] = v
		}
	}
	t.mu.Unlock()
	if informer == nil {
		return
	}

	stopped := informer.IsStopped()
	if !t.cached.synced.Load() {
		t.cached.synced.Store(informer.HasSynced())
	}
	for handle, v := range unsynced {
		v.synced.Store(handle.HasSynced())
	}
	now := t.reporter.clock()
	gap := t.sweepGap
	if now-listedAt < sweepAfterList {
		gap /= 10
	}
	if stopped || now-t.sweptAt >= gap {
		objects := t.store.sweep(informer.GetStore())
		t.sweptAt = now
		t.sweepGap = max(sweepGap, time.Duration(objects)*sweepGapPerObject)
		if reads := t.reads.Load(); reads != nil {
			reads.markListed()
		}
	}
	t.store.removeLeft(informer.GetStore())

	if stopped {
		t.mu.Lock()
		t.informer = nil
		t.handlers = nil
		t.listeners = listeners{}
		t.mu.Unlock()
	}
}

// finished is true of a stopped informer that was replaced, or whose store nothing can read any more.
func (t *tracker) finished() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.informer == nil && (t.replaced || t.token.Value() == nil)
}

// status is a tracker at one moment.
type status struct {
	scope                    scope
	views                    []*view
	unscoped, mixed, stopped bool
	untracked                string
	// hasHandlers leaves out the handlers that only serve reads.
	hasHandlers bool
	failing     *int
	counts
}

// takeStatus hands over the counts, so its caller must report them.
func (t *tracker) takeStatus() status {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := status{
		scope: t.scope, views: slices.Clone(t.views), failing: t.failing, counts: t.unsent,
		unscoped: t.unscoped, mixed: t.mixed, untracked: t.untracked, stopped: t.informer == nil,
	}
	s.hasHandlers = slices.ContainsFunc(t.views, func(v *view) bool { return v != t.cached && !v.servesReads })
	if t.excess != nil {
		s.views = append(s.views, t.excess)
	}
	t.unsent = counts{}
	return s
}
