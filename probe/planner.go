package probe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/reference/rights"
)

// rediscoverInterval is how often a plan that lacks nothing is made again.
const rediscoverInterval = 10 * time.Minute

// planner keeps a subject's plan in step with what the cluster serves.
type planner struct {
	*subject
	// resolved remembers each name, so that a resource that goes away is still judged as itself.
	resolved map[string]kube.APIResource
	chosen   rights.Result
	logged   []string
	lostAt   time.Time // when a profile's resource last went away
}

func (p *planner) run(ctx context.Context) {
	for attempts := 0; ; attempts++ {
		next := p.make(ctx)
		if ctx.Err() != nil {
			return
		}
		if !slices.Equal(next.problems, p.logged) {
			for _, problem := range next.problems {
				p.log.Warn("Not everything can be judged yet", "reason", problem)
			}
			p.logged = next.problems
		}
		p.adopt(next)
		p.probe.judgeNow.Ring()

		limit := p.spec.Defaults.Limits.MaxStaleness
		pause := pace.Around(min(rediscoverInterval, 10*limit))
		if next.incomplete {
			pause = pace.Backoff(attempts, limit/2)
		} else {
			attempts = 0
		}
		// A flapping gauge must not turn into a flood of discovery requests.
		if !pace.Sleep(ctx, min(pause, time.Second/2), nil) || !pace.Sleep(ctx, pause-time.Second/2, p.replan) {
			return
		}
	}
}

func (p *planner) make(ctx context.Context) plan {
	var next plan
	learn := !slices.ContainsFunc(p.spec.Resources, func(r spec.Resource) bool { return !r.Optional })
	perObject := p.spec.Tap != nil || p.spec.Hook != nil
	if len(p.spec.Resources) == 0 && perObject && p.scraper == nil {
		return next
	}
	catalog, err := p.probe.options.Client.Discover(ctx)
	if err != nil {
		next.problems, next.incomplete = []string{err.Error()}, true
	}
	for _, resource := range p.spec.Resources {
		p.addNamed(ctx, &next, catalog, err, resource)
	}
	gauges := learn && p.scraper != nil && p.addGauges(ctx, &next, catalog)
	if len(p.spec.Resources) == 0 && !perObject && !gauges {
		p.addRights(ctx, &next, catalog)
	}
	if len(p.spec.Resources) > 0 && !slices.ContainsFunc(p.spec.Resources, p.isResolved) && learn && err == nil {
		next.problems, next.incomplete = append(next.problems, "none of the profile's resources is installed"), true
	}
	return next
}

func (p *planner) isResolved(resource spec.Resource) bool {
	_, known := p.resolved[resource.Name]
	return known
}

// resolve falls back on the last answer. The catalog is nil if discovery failed.
func (p *planner) resolve(ctx context.Context, catalog *kube.Catalog, name string) (served kube.APIResource, known bool, err error) {
	if catalog != nil {
		if served, err = catalog.Resolve(ctx, name); err == nil {
			p.resolved[name] = served
		}
	}
	served, known = p.resolved[name]
	return served, known, err
}

func (p *planner) addNamed(ctx context.Context, next *plan, catalog *kube.Catalog, catalogErr error, resource spec.Resource) {
	served, known, err := p.resolve(ctx, catalog, resource.Name)
	absent := errors.Is(err, kube.ErrNotServed)
	if absent && resource.Optional {
		if known {
			p.lostAt = time.Now()
		}
		delete(p.resolved, resource.Name)
		// An API server that is starting leaves custom resources out of discovery for a moment.
		next.incomplete = next.incomplete || time.Since(p.lostAt) < time.Minute
		return
	}
	if known && !served.Watchable {
		known, err = false, fmt.Errorf("resource %q cannot be listed and watched", resource.Name)
	}
	if err != nil {
		next.problems, next.incomplete = append(next.problems, err.Error()), true
	}
	switch {
	case known && resource.Optional:
		p.add(next, served, resource, fromProfile, served.HasStatus)
	case known:
		p.add(next, served, resource, named, served.HasStatus)
	case absent:
		p.await(next, resource, ledger.Ruling{Verdict: view.Unknown, Cause: view.CauseNotServed, Detail: err.Error()})
	default:
		detail := errors.Join(catalogErr, err).Error()
		p.await(next, resource, ledger.Ruling{Verdict: view.Unknown, Cause: view.CauseReferenceBlind, Detail: detail})
	}
}

func (p *planner) add(next *plan, served kube.APIResource, resource spec.Resource, from origin, status bool) {
	if !served.Namespaced && len(resource.Namespaces) > 0 {
		resource.Namespaces = resource.Namespaces[:1]
	}
	for _, namespace := range p.ownedNamespaces(resource) {
		scope := served.Scope()
		scope.Selector, scope.FieldSelector = resource.Selector, resource.FieldSelector
		if served.Namespaced {
			scope.Namespace = namespace
		}
		scope = scope.Canonical()
		// Two spellings of one resource are one scope.
		if !slices.ContainsFunc(next.orders, func(o order) bool { return o.scope == scope }) {
			next.orders = append(next.orders, order{scope, resource, from, status && !resource.Status.Disabled})
		}
	}
}

// addGauges adds the resources that the subject's gauges name. It returns false once it is clear that
// the subject exports none.
func (p *planner) addGauges(ctx context.Context, next *plan, catalog *kube.Catalog) bool {
	page, read := p.scraper.Page()
	if p.spec.StopsInformers {
		return false // the gauge of a stopped informer just freezes
	}
	added := 0
	for _, resource := range slices.SortedFunc(maps.Keys(page.Stores), compareResources) {
		if slices.ContainsFunc(next.orders, func(o order) bool { return o.scope.GroupResource() == resource }) {
			continue
		}
		if added++; added > p.spec.MaxScopes {
			next.dropped++
			continue
		}
		settings := p.spec.Defaults
		settings.Name = resource.Group + "/" + page.Stores[resource].Version + "/" + resource.Name
		if served, known, _ := p.resolve(ctx, catalog, settings.Name); known {
			p.add(next, served, settings, fromGauge, false)
		}
	}
	return len(page.Stores) > 0 || read.IsZero()
}

func (p *planner) addRights(ctx context.Context, next *plan, catalog *kube.Catalog) {
	namespaces := p.spec.Defaults.Namespaces
	if len(namespaces) == 0 && p.spec.Pod != nil {
		namespaces = []string{p.spec.Pod.Namespace}
	}
	if catalog != nil {
		result, err := rights.Discover(ctx, p.probe.options.Client, catalog, namespaces, p.spec.MaxDiscovered)
		if err != nil {
			next.problems, next.incomplete = append(next.problems, err.Error()+"; name the resources with --resource"), true
		} else if !reflect.DeepEqual(result, p.chosen) {
			p.chosen = result
			p.logChoices()
		}
	}
	for _, choice := range p.chosen.Chosen {
		settings := p.spec.Defaults
		settings.Name = choice.Scope().GroupResource().String()
		if len(choice.Namespaces) > 0 {
			settings.Namespaces = choice.Namespaces
		}
		p.add(next, choice.APIResource, settings, fromRights, choice.Status)
	}
	if len(p.chosen.Chosen) == 0 && !next.incomplete {
		next.problems = append(next.problems, "our rights point to no resource; name them with --resource or --profile")
		next.incomplete = true
	}
}

func (p *planner) logChoices() {
	for _, choice := range p.chosen.Chosen {
		p.log.Info("Chose a resource from our rights", "resource", choice.Scope().GroupResource().String(),
			"namespaces", strings.Join(choice.Namespaces, ","), "status", choice.Status)
	}
	for _, resource := range slices.Sorted(maps.Keys(p.chosen.LeftOut)) {
		p.log.Info("Left out a resource", "resource", resource, "reason", p.chosen.LeftOut[resource])
	}
}
