// Package crd follows the definitions of custom resources, and tells for each subject whether it is
// behind them.
//
// A tracker follows one definition for all subjects: through a shadow of the CRD if it may, and otherwise
// through package published. Package model compares definitions, drift keeps their history and each
// subject's place in it, and pin reads the manifests that a subject shipped with.
package crd

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/published"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// Follower follows the definitions that its subjects use, and no others.
type Follower struct {
	client *kube.Client
	pool   *shadow.Pool
	log    *slog.Logger
	poller *published.Poller
	// started is when stalewatch began to follow definitions.
	started time.Time

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex // taken before a tracker's lock
	trackers map[view.Resource]*tracker
}

// NewFollower makes a follower. It sends no request until a subject asks about a resource.
func NewFollower(client *kube.Client, pool *shadow.Pool, log *slog.Logger) *Follower {
	f := &Follower{client: client, pool: pool, log: log, poller: published.NewPoller(client), trackers: map[view.Resource]*tracker{}}
	f.started = time.Now()
	f.ctx, f.stop = context.WithCancel(context.Background())
	f.running.Go(func() { f.poller.Run(f.ctx) })
	return f
}

// Close ends all following, and waits until it has ended. No subject may be used afterwards.
func (f *Follower) Close() {
	f.stop()
	f.running.Wait()
}

// join adds a subject to the tracker of a resource, which it starts if need be.
func (f *Follower) join(s *Subject, resource view.Resource) *tracker {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.trackers[resource]
	if t == nil {
		ctx, stop := context.WithCancel(f.ctx)
		t = &tracker{
			resource: resource, stop: stop, log: f.log.With("resource", resource.String()),
			source: view.SourceCRD, users: map[*Subject]*user{},
		}
		f.trackers[resource] = t
		f.running.Go(func() { f.follow(ctx, t) })
	}
	t.add(s)
	return t
}

// leave stops the tracker if the subject was its last.
func (f *Follower) leave(s *Subject, t *tracker) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if t.remove(s) == 0 {
		t.stop()
		delete(f.trackers, t.resource)
	}
}
