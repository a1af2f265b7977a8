package probe

import (
	"context"
	"errors"
	"slices"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/reference/traces"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/status"
)

// clues are what the rounds have learnt of the subject that can tie it to a kind.
type clues struct {
	queues []string // by name
	lease  string   // the key of the Lease that it renews
}

// noteClues asks for a new plan when there is a new clue. Clues are kept while the subject is away.
func (s *subject) noteClues(r *round) {
	if !s.plan.hasWildcards {
		return
	}
	next := s.clues
	if r.queues != nil && len(r.queues.Queues) > 0 {
		next.queues = nil
		for _, q := range r.queues.Queues {
			next.queues = append(next.queues, q.Name)
		}
	}
	if r.Leader != nil && r.Leader.Lease != "" && (r.tenure.Ours || r.tenure.HeldByOther) {
		next.lease = r.Leader.Lease
	}
	if next.lease != s.clues.lease || !slices.Equal(next.queues, s.clues.queues) {
		s.clues = next
		s.replan.Wake()
	}
}

// addTraced adds those of the kinds under a wildcard right that show the subject's work. It reports whether
// the search is still at its start.
func (p *planner) addTraced(ctx context.Context, next *plan, catalog *kube.Catalog) (pending bool) {
	// From outside, our rights are not the subject's, and nothing is known of it but a name that the user made up.
	if !p.local() || len(p.chosen.Wildcards) == 0 {
		return false
	}
	next.hasWildcards = true
	p.mu.Lock()
	known := p.clues
	p.mu.Unlock()
	names := []string{p.name}
	if p.spec.Workload != nil {
		names = append(names, p.spec.Workload.Name)
	}
	pause := p.spec.Defaults.Limits.MaxStaleness
	if p.hasTraces {
		pause *= 10 // only further kinds are left to find
	}
	result := p.sampler.Look(traces.Task{Wildcards: p.chosen.Wildcards, Names: names, Lease: known.lease, Pause: pause})
	if result.Err != nil {
		next.addProblem(result.Err.Error() + "; name the resources with --resource")
	}
	next.programs = distinctiveNames(append(names, result.LeaseManager))

	found := findTraces(result.Kinds, next.programs, known.queues)
	p.hasTraces = len(found) > 0
	remaining := p.spec.MaxDiscovered
	for _, trace := range found {
		resource := trace.Scope().GroupResource()
		if slices.ContainsFunc(next.targets, func(t witness.Target) bool { return t.Scope.GroupResource() == resource }) {
			continue
		}
		if remaining <= 0 {
			next.dropped++
			continue
		}
		remaining--
		p.addTrace(ctx, next, catalog, trace)
	}
	return result.Pending
}

func (p *planner) addTrace(ctx context.Context, next *plan, catalog *kube.Catalog, found trace) {
	settings := p.spec.Defaults
	settings.Name = found.Group + "/" + found.Name
	if len(found.Namespaces) > 0 {
		settings.Namespaces = found.Namespaces
	}
	served, known, err := p.resolve(ctx, catalog, settings.Name)
	if !known || errors.Is(err, kube.ErrNotServed) {
		next.incomplete = next.incomplete || !errors.Is(err, kube.ErrNotServed)
		return
	}
	first := len(next.targets)
	p.add(next, served, settings, witness.FromRights, served.HasStatus && found.mayWriteStatus)
	for i := first; i < len(next.targets); i++ {
		next.targets[i].MayBelongToOther = !found.hasQueue
	}
}

// trace is a kind on which the subject works.
type trace struct {
	traces.Kind
	// hasQueue is true if one of the subject's work queues is named after this kind, and after no other.
	hasQueue bool
	// mayWriteStatus is false if it only holds a finalizer there, and another controller writes the status.
	mayWriteStatus bool
}

func findTraces(kinds []traces.Kind, programs, queues []string) []trace {
	hasQueue := map[int]bool{}
	for _, queue := range queues {
		var named []int
		for i, kind := range kinds {
			if judge.IsQueueFor(queue, kind.Scope().GroupResource()) {
				named = append(named, i)
			}
		}
		// Several groups may have a kind of one name, such as Cluster.
		if len(named) == 1 {
			hasQueue[named[0]] = true
		}
	}
	isSubject := func(manager string) bool {
		return slices.ContainsFunc(programs, func(program string) bool { return status.IsVariantOf(manager, program) })
	}
	var found []trace
	for i, kind := range kinds {
		writesStatus := slices.ContainsFunc(kind.StatusWriters, isSubject)
		if writesStatus || hasQueue[i] || slices.ContainsFunc(kind.Finalizers, isSubject) {
			found = append(found, trace{
				Kind: kind, hasQueue: hasQueue[i], mayWriteStatus: writesStatus || hasQueue[i] || len(kind.StatusWriters) == 0,
			})
		}
	}
	return found
}

// distinctiveNames leaves out the names that many programs share. Every operator that was built with
// kubebuilder is called "manager".
func distinctiveNames(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.Contains([]string{"", "manager", "controller", "controller-manager", "operator", "main", "app"}, name)
	})
}
