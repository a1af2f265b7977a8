package hookd

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/rights"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

const (
	rightsInterval = 10 * time.Minute
	rightsRetry    = 30 * time.Second
)

// watchable finds the resources that the pod's account may watch. If the hook cannot name the resource of
// an informer, it must be one of these. The API server is asked only once there is such an informer.
type watchable struct {
	env     witness.Env
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	askedAt time.Time
	found   atomic.Pointer[[]view.Resource]
}

func newWatchable(env witness.Env) *watchable {
	ctx, cancel := context.WithCancel(context.Background())
	return &watchable{env: env, ctx: ctx, cancel: cancel}
}

// resources returns the last answer at once, and asks again in the background if that is due.
func (w *watchable) resources(now time.Time, subject spec.Subject) []view.Resource {
	found := w.found.Load()
	age := now.Sub(w.askedAt)
	isRetryDue := found == nil && age > rightsRetry
	if age > rightsInterval || isRetryDue {
		w.askedAt = now
		w.running.Go(func() { w.ask(subject) })
	}
	if found == nil {
		return nil
	}
	return *found
}

func (w *watchable) ask(subject spec.Subject) {
	ctx, cancel := context.WithTimeout(w.ctx, rightsRetry)
	defer cancel()
	namespaces := slices.Clone(subject.Defaults.Namespaces)
	if subject.Pod != nil {
		namespaces = append(namespaces, subject.Pod.Namespace)
	}
	found, err := rights.Watchable(ctx, w.env.Client, namespaces)
	if err != nil {
		w.env.Logger.Debug("Could not ask what the account may watch", "err", err)
		return
	}
	w.found.Store(&found)
}

func (w *watchable) close() {
	w.cancel()
	w.running.Wait()
}
