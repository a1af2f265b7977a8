// Package crd follows the definitions of custom resources, and tells for each subject whether it is
// behind them.
//
// A tracker follows one definition for all subjects: by watching the CRD if it may, and otherwise
// through package published. Package model compares definitions, drift keeps their history and each
// subject's place in it, and pin reads the manifests that a subject shipped with.
package crd

import (
	"context"
	"log/slog"
	"sync"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/published"
)

// Follower follows the definitions that its subjects use, and no others.
type Follower struct {
	client *kube.Client
	log    *slog.Logger
	poller *published.Poller

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	// mu also guards the entries of every subject. It is taken before a tracker's lock.
	mu       sync.Mutex
	trackers map[view.Resource]*tracker
	subjects map[*Subject]bool
}

// NewFollower makes a follower. It sends no request until a subject asks about a resource.
func NewFollower(client *kube.Client, log *slog.Logger) *Follower {
	f := &Follower{
		client: client, log: log, poller: published.NewPoller(client),
		trackers: map[view.Resource]*tracker{}, subjects: map[*Subject]bool{},
	}
	f.ctx, f.stop = context.WithCancel(context.Background())
	f.running.Go(func() { f.poller.Run(f.ctx) })
	return f
}

// Close ends all following, and waits until it has ended.
func (f *Follower) Close() {
	f.mu.Lock()
	f.stop()
	f.mu.Unlock()
	f.running.Wait()
}

// spawn runs work in the background, unless the follower is closed.
func (f *Follower) spawn(work func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() == nil {
		f.running.Go(work)
	}
}

// trackerLocked returns the tracker of a resource, starting it if need be. The follower must be open.
func (f *Follower) trackerLocked(resource view.Resource) *tracker {
	if t := f.trackers[resource]; t != nil {
		return t
	}
	ctx, stop := context.WithCancel(f.ctx)
	t := &tracker{
		resource: resource, stop: stop, log: f.log.With("resource", resource.String()),
		source: view.SourceCRD, entries: map[string]*entry{},
	}
	f.trackers[resource] = t
	f.running.Go(func() { t.run(ctx, f.client, f.poller) })
	return t
}

func (f *Follower) releaseLocked(e *entry) {
	if t := e.tracker; t.release(e) {
		t.stop()
		delete(f.trackers, t.resource)
	}
}
