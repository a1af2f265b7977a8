// Package workload follows the Deployment, StatefulSet or DaemonSet that runs a subject, to tell a
// subject that is idle from one that is down, and that from one that was turned off.
package workload

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/named"
)

// refusedPause is how many limits pass before we ask again for a guessed workload that we may not read.
// Each refusal is a line in the cluster's audit log.
const refusedPause = 10

// Follower polls one workload, once for each limit while it is well.
type Follower struct {
	client   *kube.Client
	settings spec.Workload
	limit    time.Duration
	workload *target
	// ownPod is read instead if a sidecar cannot read its workload. It is nil from outside.
	ownPod *target
	stop   func()

	mu    sync.Mutex
	state State
}

// target is one object to read.
type target struct {
	named.Object
	kind string
	// err is a lasting refusal, which stands until retry.
	err   error
	retry time.Time
}

// Start begins to poll. pod is the one that we share with the subject, or nil.
func Start(client *kube.Client, settings spec.Workload, pod *spec.Pod, limit time.Duration) *Follower {
	f := &Follower{client: client, settings: settings, limit: limit, state: State{Pending: true, began: time.Now()}}
	f.workload = newTarget(settings.Kind, settings.Namespace, settings.Name)
	if settings.Namespace == "" {
		f.workload.SearchEvery = limit
	}
	if pod != nil && settings.Guessed && settings.Kind != spec.BarePod {
		f.ownPod = newTarget(spec.BarePod, pod.Namespace, pod.Name)
	}
	f.stop = pace.Go(f.run)
	return f
}

func newTarget(kind, namespace, name string) *target {
	scope := kube.Scope{Group: "apps", Version: "v1", Resource: strings.ToLower(kind) + "s", Namespace: namespace}
	if kind == spec.BarePod {
		scope.Group = ""
	}
	return &target{kind: kind, Object: named.Object{Scope: scope, Name: name}}
}

// Close stops polling.
func (f *Follower) Close() { f.stop() }

// State returns what the last reading showed.
func (f *Follower) State() State {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state
}

func (f *Follower) run(ctx context.Context) {
	for pause := time.Duration(0); pace.Sleep(ctx, pause, nil); {
		state := f.poll(ctx, f.State())
		f.mu.Lock()
		f.state = state
		f.mu.Unlock()
		pause = f.interval(state)
	}
}

// interval is short while the verdict hangs on the next reading.
func (f *Follower) interval(state State) time.Duration {
	switch {
	case state.Pending:
		return pace.Around(f.limit / 12)
	case !state.Known || state.Ready > 0:
		return pace.Around(min(f.limit, time.Minute))
	}
	pause := pace.Around(min(f.limit/4, 15*time.Second))
	if left := f.limit - state.Down(); left >= 0 {
		return min(pause, left+time.Millisecond)
	}
	return pause
}

func (f *Follower) poll(ctx context.Context, before State) State {
	from := f.workload
	o, err := f.read(ctx, from)
	if named.IsOutOfReach(err) && f.ownPod != nil {
		if pod, podErr := f.read(ctx, f.ownPod); !named.IsOutOfReach(podErr) {
			from, o, err = f.ownPod, pod, podErr
		}
	}
	now := time.Now()
	if err == nil {
		state := before.next(o.reading(from.kind), now)
		state.Kind = from.kind
		state.Key = from.Key()
		state.OneOfMany = from == f.ownPod
		return state
	}
	err = fmt.Errorf("read the %s %s: %w", from.kind, from.Key(), err)
	return before.lose(err, f.settings.Guessed, now, f.limit)
}

func (f *Follower) read(ctx context.Context, t *target) (object, error) {
	if time.Now().Before(t.retry) {
		return object{}, t.err
	}
	o, err := named.Get[object](ctx, f.client, &t.Object)
	if f.settings.Guessed && (kube.Code(err) == http.StatusForbidden || errors.Is(err, named.ErrAmbiguous)) {
		t.err = err
		t.retry = time.Now().Add(refusedPause * f.limit)
	}
	return o, err
}
