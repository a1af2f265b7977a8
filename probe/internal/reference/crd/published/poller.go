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

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

// Reading is the result of one poll for one resource.
type Reading struct {
	Err        error
	Definition *model.Definition // nil if no version is served
	// AsOf is a time at which the definition was still as read.
	AsOf time.Time
	// Modified is when its schemas last changed, at the latest, or zero if the server does not say.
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
	wake   pace.Waker

	mu            sync.Mutex
	subscriptions map[*Subscription]bool
	afresh        map[string]bool // groups whose documents the next round reads whatever their hashes
}

// NewPoller makes a poller, which does nothing until Run is called.
func NewPoller(client *kube.Client) *Poller {
	return &Poller{
		client: client, wake: pace.NewWaker(),
		subscriptions: map[*Subscription]bool{}, afresh: map[string]bool{},
	}
}

// Subscribe starts the readings, unless they are under way.
func (p *Poller) Subscribe(s *Subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.subscriptions[s] {
		p.subscriptions[s] = true
		p.afresh[s.Resource.Group] = true
		p.wake.Wake()
	}
}

// Unsubscribe ends the readings. None is reported after it returns.
func (p *Poller) Unsubscribe(s *Subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.subscriptions, s)
}

// Refresh asks for an exact reading of a resource now, if it is subscribed to.
func (p *Poller) Refresh(resource view.Resource) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.subscriptions {
		if s.Resource == resource {
			p.afresh[resource.Group] = true
			p.wake.Wake()
		}
	}
}

// Run polls until ctx ends. With no subscriptions it makes no requests.
func (p *Poller) Run(ctx context.Context) {
	const gather = 100 * time.Millisecond // subscriptions come in bursts
	groups := map[string]*group{}
	soon := wait.Backoff{Duration: time.Second, Factor: 2, Steps: 16}
	retry := soon
	for pause := time.Hour; pace.Sleep(ctx, pause, p.wake) && pace.Sleep(ctx, gather, nil); {
		p.mu.Lock()
		subscriptions := slices.Collect(maps.Keys(p.subscriptions))
		afresh := maps.Clone(p.afresh)
		clear(p.afresh)
		p.mu.Unlock()
		if len(subscriptions) == 0 {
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
		pause = interval - min(interval/2, 2*time.Second) - rand.N(interval/50+1) - time.Since(began)
		if again {
			pause = min(pause, retry.Step())
		} else {
			retry = soon
		}
		pause = max(pause, min(interval/2, time.Second))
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
			again = p.report(s, reading) || again
		}
	}
	return again
}

func (p *Poller) report(s *Subscription, reading Reading) (again bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.subscriptions[s] && s.Report(reading)
}
