package probe

import (
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// plan is the scopes to judge without being told of them by a witness that sees informers.
type plan struct {
	targets []witness.Target
	// scopes has those of the targets.
	scopes map[kube.Scope]bool
	// found are the other scopes that such a witness has shown, whose status and deletions are followed.
	found []witness.Target
	// hasWildcards is true if kinds are looked for under wildcard rights. programs are the names that their
	// field managers are compared with.
	hasWildcards bool
	programs     []string
	// unresolved are named resources that could not be resolved.
	unresolved []unresolved
	// quietUntil keeps them out of the results while the first answer is due. They go by the name as
	// given, and a flash of "deploy" would stand in the evidence log as a resource never proven.
	quietUntil time.Time
	problems   []string
	dropped    int
	// incomplete is true if the plan is worth making again soon.
	incomplete bool
}

// noteScope reports whether the plan had no target for the scope yet.
func (p *plan) noteScope(scope kube.Scope) (isNew bool) {
	if p.scopes == nil {
		p.scopes = map[kube.Scope]bool{}
	}
	isNew = !p.scopes[scope]
	p.scopes[scope] = true
	return isNew
}

// addProblem records something that another attempt may mend.
func (p *plan) addProblem(problem string) {
	p.problems = append(p.problems, problem)
	p.incomplete = true
}

type unresolved struct {
	resource view.Resource
	limit    time.Duration
	// reference says why there is none.
	reference ledger.Trust
}

// owns reports whether the thing with these names falls to our shard.
func owns(shard spec.Shard, names ...string) bool {
	if shard.Total <= 1 {
		return true
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(strings.Join(names, "\x00"))) // a hash never fails
	return int(hash.Sum32()>>8)%shard.Total == shard.Index
}

// firstPlan stands in until the API server has answered.
func (s *subject) firstPlan() plan {
	p := plan{quietUntil: time.Now().Add(3 * time.Second)}
	for _, resource := range s.spec.Resources {
		s.addUnresolved(&p, resource, ledger.Trust{Fault: view.CauseStarting})
	}
	return p
}

// addUnresolved shows a named resource as unknown, under the name that it was given.
func (s *subject) addUnresolved(p *plan, resource spec.Resource, reference ledger.Trust) {
	readings, err := kube.ParseSpelling(resource.Name)
	if err != nil || resource.Optional || len(s.ownedNamespaces(resource)) == 0 {
		return
	}
	reading := readings[len(readings)-1]
	if first := readings[0]; strings.HasPrefix(first.Version, "v1") || strings.HasPrefix(first.Version, "v2") {
		reading = first
	}
	name := view.Resource{Group: reading.Group, Name: reading.Name}
	p.unresolved = append(p.unresolved, unresolved{name, resource.Limits.MaxStaleness, reference})
}

// ownedNamespaces picks our shard's part of a resource. It goes by the name as given, so that all
// shards agree whether or not they have resolved it.
func (s *subject) ownedNamespaces(resource spec.Resource) []string {
	namespaces := resource.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	return slices.DeleteFunc(slices.Clone(namespaces), func(namespace string) bool {
		return !owns(s.probe.options.Shard, s.name, resource.Name, namespace, resource.Selector, resource.FieldSelector)
	})
}
