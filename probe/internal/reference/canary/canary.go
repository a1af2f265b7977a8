// Package canary writes one dedicated object at intervals and times it to each stage, on one clock.
package canary

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// Options describe a canary and its surroundings.
type Options struct {
	spec.Canary
	Subject  string
	Client   *kube.Client
	Pool     *shadow.Pool
	Need     shadow.Need
	Observer view.Observer
	Logger   *slog.Logger
}

// Canary is the writing and timing of one object.
type Canary struct {
	options Options
	timer   timer
	stop    func()

	mu       sync.Mutex
	resource view.Resource // empty until resolved
	key      string
	err      error
}

// Start begins to write.
func Start(o Options) *Canary {
	c := &Canary{options: o, timer: timer{observe: o.Observer.CanaryLag, arrived: map[view.ID]moment{}}}
	c.stop = pace.Go(c.run)
	return c
}

// Close stops writing and removes the object.
func (c *Canary) Close() { c.stop() }

// Err returns the error of the last attempt to write.
func (c *Canary) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Arrived takes an object that has reached a stage. An empty key stands for a watermark.
func (c *Canary) Arrived(id view.ID, key, version string, at time.Time) {
	c.mu.Lock()
	ours := id.Resource == c.resource && (key == "" || key == c.key)
	c.mu.Unlock()
	if ours {
		c.timer.arrive(id, version, at)
	}
}

// Changed implements ledger.Follower.
func (c *Canary) Changed(change ledger.Change) {
	if change.To.Exists() {
		id := view.ID{Subject: c.options.Subject, Resource: c.resource, Stage: view.StageShadow, Witness: view.WitnessNone}
		c.Arrived(id, change.Key, change.Version, change.Seen)
	}
}

// Listed implements ledger.Follower.
func (c *Canary) Listed(*ledger.Reference, time.Time) {}

func (c *Canary) report(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && c.err == nil {
		c.options.Logger.Warn("The canary cannot be written", "err", err)
	}
	c.err = nil
	if err != nil {
		c.err = fmt.Errorf("write the canary: %w", err)
	}
}

func (c *Canary) run(ctx context.Context) {
	var o *object
	for backoff := pace.NewBackoff(c.options.Interval); ; {
		var err error
		if o, err = resolve(ctx, c.options); err == nil {
			break
		}
		c.report(ctx, err)
		if !pace.Sleep(ctx, backoff.Step(), nil) {
			return
		}
	}
	c.mu.Lock()
	c.resource = o.scope.GroupResource()
	c.key = kube.Key(o.scope.Namespace, o.name)
	c.mu.Unlock()

	// A shadow of its own, because the canary may lie outside every scope that is judged.
	scope, need := o.scope, c.options.Need
	scope.FieldSelector = "metadata.name=" + o.name
	need.Follower = c
	defer c.options.Pool.Acquire(scope, need).Release()
	defer func() {
		if err := o.remove(); err != nil {
			c.options.Logger.Warn("The canary could not be removed; the next start will reuse it", "err", err)
		}
	}()
	for pause := time.Second; pace.Sleep(ctx, pause, nil); pause = pace.Around(c.options.Interval) {
		version, began, err := o.write()
		c.report(ctx, err)
		if err == nil {
			c.timer.wrote(version, began)
		}
	}
}
