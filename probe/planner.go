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
	"github.com/stalewatch/stalewatch/probe/internal/reference/traces"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// rediscoverInterval is how often a plan that lacks nothing is made again.
const rediscoverInterval = 10 * time.Minute

// planner keeps a subject's plan in step with what the cluster serves.
type planner struct {
	*subject
	// resolved remembers each name, so that a resource that goes away is still judged as itself.
	resolved  map[string]kube.APIResource
	chosen    rights.Result
	answers   answers
	sampler   *traces.Sampler
	hasTraces bool // the sampler has found a kind of the subject's
	logged    []string
	lostAt    time.Time // when a profile's resource last went away
}

func (p *planner) run(ctx context.Context) {
	limit := p.spec.Defaults.Limits.MaxStaleness
	backoff := pace.NewBackoff(limit / 2)
	for {
		next := p.make(ctx)
		p.addFound(ctx, &next)
		if !next.hasWildcards {
			p.sampler.Look(traces.Task{}) // there is nothing to sample
		}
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
		p.probe.judgeNow.Wake()

		pause := pace.Around(min(rediscoverInterval, 10*limit))
		if next.incomplete {
			pause = backoff.Step()
		} else {
			backoff = pace.NewBackoff(limit / 2)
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
	discoverers := witnessesThatCan[witness.Discoverer](p.subject)
	if len(p.spec.Resources) == 0 && p.seesInformers() && len(discoverers) == 0 {
		return next
	}
	catalog, err := p.probe.options.Client.Discover(ctx)
	if err != nil {
		next.addProblem(err.Error())
	}
	for _, resource := range p.spec.Resources {
		p.addNamed(ctx, &next, catalog, err, resource)
	}
	discovered := false
	for _, d := range discoverers {
		if learn && p.addDiscovered(ctx, &next, catalog, d) {
			discovered = true
		}
	}
	if len(p.spec.Resources) == 0 && !p.seesInformers() && !discovered {
		p.addRights(ctx, &next, catalog)
	}
	if len(p.spec.Resources) > 0 && !slices.ContainsFunc(p.spec.Resources, p.isResolved) && learn && err == nil {
		next.addProblem("none of the profile's resources is installed")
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
		served, err = catalog.Resolve(ctx, name)
		if err == nil {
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
		known = false
		err = fmt.Errorf("resource %q cannot be listed and watched", resource.Name)
	}
	if err != nil {
		next.addProblem(err.Error())
	}
	switch {
	case known && resource.Optional:
		p.add(next, served, resource, witness.FromProfile, served.HasStatus)
	case known:
		p.add(next, served, resource, witness.Named, served.HasStatus)
	case absent:
		p.addUnresolved(next, resource, ledger.Trust{Fault: view.CauseNotServed, Detail: err.Error()})
	default:
		detail := errors.Join(catalogErr, err).Error()
		p.addUnresolved(next, resource, ledger.Trust{Fault: view.CauseReferenceBlind, Detail: detail})
	}
}

func (p *planner) add(next *plan, served kube.APIResource, resource spec.Resource, from witness.Origin, status bool) {
	if !served.Namespaced && len(resource.Namespaces) > 0 {
		resource.Namespaces = resource.Namespaces[:1]
	}
	for _, namespace := range p.ownedNamespaces(resource) {
		scope := served.Scope()
		scope.Selector = resource.Selector
		scope.FieldSelector = resource.FieldSelector
		if served.Namespaced {
			scope.Namespace = namespace
		}
		scope = scope.Canonical()
		// Two spellings of one resource are one scope.
		if next.noteScope(scope) {
			next.targets = append(next.targets, witness.Target{
				Scope: scope, Resource: resource, Origin: from, Status: status && !resource.Status.Disabled,
				Namespaced: served.Namespaced, Need: p.need(resource.Limits),
			})
		}
	}
}

// addDiscovered adds the resources that a witness names. It returns false once it is clear that there
// will be none.
func (p *planner) addDiscovered(ctx context.Context, next *plan, catalog *kube.Catalog, source witness.Discoverer) bool {
	versions, looked := source.Discover()
	if p.spec.StopsInformers {
		return false // the gauge of a stopped informer just freezes
	}
	added := 0
	for _, resource := range view.SortedResources(versions) {
		if slices.ContainsFunc(next.targets, func(t witness.Target) bool { return t.Scope.GroupResource() == resource }) {
			continue
		}
		added++
		if added > p.spec.MaxScopes {
			next.dropped++
			continue
		}
		settings := p.spec.Defaults
		settings.Name = resource.Group + "/" + versions[resource] + "/" + resource.Name
		served, known, err := p.resolve(ctx, catalog, settings.Name)
		switch {
		case known:
			first := len(next.targets)
			p.add(next, served, settings, witness.Discovered, false)
			for i := first; i < len(next.targets); i++ {
				if p.decideOnStatus(ctx, &next.targets[i], nil) != nil {
					next.incomplete = true
				}
			}
		case err != nil && !errors.Is(err, kube.ErrNotServed):
			next.addProblem(err.Error())
			p.addUnresolved(next, settings, ledger.Trust{Fault: view.CauseReferenceBlind, Detail: err.Error()})
		}
	}
	return len(versions) > 0 || !looked
}

func (p *planner) addRights(ctx context.Context, next *plan, catalog *kube.Catalog) {
	namespaces := p.spec.Defaults.Namespaces
	if len(namespaces) == 0 && p.spec.Pod != nil {
		namespaces = []string{p.spec.Pod.Namespace}
	}
	if catalog != nil {
		result, err := rights.Discover(ctx, p.probe.options.Client, catalog, namespaces, p.spec.MaxDiscovered)
		if err != nil {
			next.addProblem(err.Error() + "; name the resources with --resource")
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
		p.add(next, choice.APIResource, settings, witness.FromRights, choice.Status)
	}
	pending := p.addTraced(ctx, next, catalog)
	if len(p.chosen.Chosen) == 0 && len(next.targets) == 0 && !pending && !next.incomplete {
		next.addProblem("our rights point to no resource; name them with --resource or --profile")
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
