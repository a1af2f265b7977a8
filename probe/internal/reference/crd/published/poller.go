// Package published follows definitions through what the API server tells every client: discovery and
// OpenAPI. It is the fallback for a process that may not read CRDs.
package published

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

// Reading is the result of one poll for one resource.
type Reading struct {
	Err        error
	Definition *model.Definition // nil if no version is served
	// AsOf is a time at which the definition was still as read.
	AsOf time.Time
	// Modified is when its schemas last changed, at the latest.
	Modified time.Time
}

// Subscription asks for readings of one resource.
type Subscription struct {
	Resource view.Resource
	Interval func() time.Duration
	// Report takes each reading, and returns true to ask for another soon.
	Report func(Reading) (again bool)
}

// Poller serves all subscriptions in common rounds. A round takes one request for the index of
// documents and one for each version of each group; a document is read only when its hash has changed.
type Poller struct {
	client *kube.Client
	wake   chan struct{}

	mu            sync.Mutex
	subscriptions map[*Subscription]bool
	afresh        map[string]bool // groups whose documents the next round reads whatever their hashes
}

// NewPoller makes a poller, which does nothing until Run is called.
func NewPoller(client *kube.Client) *Poller {
	return &Poller{
		client: client, wake: make(chan struct{}, 1),
		subscriptions: map[*Subscription]bool{}, afresh: map[string]bool{},
	}
}

// Subscribe starts the readings. One that is under way may still be reported after cancel.
func (p *Poller) Subscribe(s *Subscription) (cancel func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscriptions[s], p.afresh[s.Resource.Group] = true, true
	p.poke()
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.subscriptions, s)
		if len(p.subscriptions) == 0 {
			p.poke() // to let go of the schemas
		}
	}
}

// Refresh asks for an exact reading of a resource now, if it is subscribed to.
func (p *Poller) Refresh(resource view.Resource) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.subscriptions {
		if s.Resource == resource {
			p.afresh[resource.Group] = true
			p.poke()
		}
	}
}

func (p *Poller) poke() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Run polls until ctx ends. With no subscriptions it makes no requests.
func (p *Poller) Run(ctx context.Context) {
	const firstRetry = time.Second
	groups, retry := map[string]*group{}, firstRetry
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-due:
		case <-p.wake:
			time.Sleep(100 * time.Millisecond) // subscriptions come in bursts
		}
		p.mu.Lock()
		subscriptions, afresh := slices.Collect(maps.Keys(p.subscriptions)), p.afresh
		p.afresh = map[string]bool{}
		select {
		case <-p.wake: // this round answers it
		default:
		}
		p.mu.Unlock()
		if due = nil; len(subscriptions) == 0 {
			clear(groups)
			continue
		}

		began := time.Now()
		again := p.round(ctx, groups, subscriptions, afresh)
		interval := subscriptions[0].Interval()
		for _, s := range subscriptions {
			interval = min(interval, s.Interval())
		}
		// A little early, so that a change shows within the interval although the server publishes it late.
		wait := interval - min(interval/2, 2*time.Second) - rand.N(interval/50+1) - time.Since(began)
		if again {
			wait, retry = min(wait, retry), min(2*retry, interval)
		} else {
			retry = firstRetry
		}
		due = time.After(max(wait, min(interval/2, firstRetry)))
	}
}

func (p *Poller) round(ctx context.Context, groups map[string]*group, subscriptions []*Subscription, afresh map[string]bool) (again bool) {
	began := time.Now()
	byGroup := map[string][]*Subscription{}
	for _, s := range subscriptions {
		byGroup[s.Resource.Group] = append(byGroup[s.Resource.Group], s)
	}
	maps.DeleteFunc(groups, func(name string, _ *group) bool { return byGroup[name] == nil })
	documents, indexErr := kube.JSON[index](ctx, p.client, kube.Request{Path: "/openapi/v3"})
	if indexErr != nil {
		indexErr = fmt.Errorf("read /openapi/v3: %w", indexErr)
	}
	for name, members := range byGroup {
		if groups[name] == nil {
			groups[name] = &group{name: name, versions: map[string]*version{}}
		}
		var wanted []string
		for _, s := range members {
			wanted = append(wanted, s.Resource.Name)
		}
		err := indexErr
		if err == nil {
			err = groups[name].read(ctx, p.client, documents.addresses(name), wanted, afresh[name], began)
		}
		for _, s := range members {
			reading := Reading{Err: err}
			if err == nil {
				reading = groups[name].reading(s.Resource.Name, began)
			}
			again = s.Report(reading) || again
		}
	}
	return again
}
