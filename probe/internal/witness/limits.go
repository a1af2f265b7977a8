package witness

import (
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// LimitsFor returns the limits of one of the subject's caches. They are those of the narrowest target that
// holds the cache's whole scope. A cache that also holds the objects of a narrower target is held to that
// one's limits too, since it cannot be late for those objects alone.
func (p Plan) LimitsFor(scope kube.Scope) spec.Limits {
	var enclosing *Target
	var overlapping []spec.Limits
	for i := range p.Targets {
		t := &p.Targets[i]
		switch {
		case t.Scope.GroupResource() != scope.GroupResource():
		case holds(t.Scope, scope):
			if enclosing == nil || holds(enclosing.Scope, t.Scope) {
				enclosing = t
			}
		case holds(scope, t.Scope):
			overlapping = append(overlapping, t.Resource.Limits)
		}
	}
	if enclosing != nil {
		overlapping = append(overlapping, enclosing.Resource.Limits)
	}
	if len(overlapping) == 0 {
		overlapping = p.limitsInNamespace(scope)
	}
	if len(overlapping) == 0 {
		overlapping = p.limitsByName(scope)
	}
	if len(overlapping) == 0 {
		return p.Subject.Defaults.Limits
	}
	strictest := overlapping[0]
	for _, limits := range overlapping[1:] {
		strictest.Grace = min(strictest.Grace, limits.Grace)
		strictest.MaxStaleness = min(strictest.MaxStaleness, limits.MaxStaleness)
		strictest.MaxReconcileLag = min(strictest.MaxReconcileLag, limits.MaxReconcileLag)
	}
	return strictest
}

// limitsInNamespace has the limits of the targets that may share objects with a scope, whatever their selectors.
func (p Plan) limitsInNamespace(scope kube.Scope) []spec.Limits {
	var all []spec.Limits
	for i := range p.Targets {
		t := &p.Targets[i]
		sharesNamespace := t.Scope.Namespace == scope.Namespace || t.Scope.Namespace == "" || scope.Namespace == ""
		if t.Scope.GroupResource() == scope.GroupResource() && sharesNamespace {
			all = append(all, t.Resource.Limits)
		}
	}
	return all
}

// holds reports whether every object of the inner scope is certain to be in the outer one.
func holds(outer, inner kube.Scope) bool {
	covers := func(wide, narrow string) bool { return wide == "" || wide == narrow }
	return covers(outer.Namespace, inner.Namespace) && covers(outer.Selector, inner.Selector) && covers(outer.FieldSelector, inner.FieldSelector)
}

// limitsByName goes by the names as they were given, for the time until the API server has confirmed them. Without
// it, a reload would put a stale cache under the default limit for a moment, which may end its episode.
func (p Plan) limitsByName(scope kube.Scope) []spec.Limits {
	var all []spec.Limits
	for _, resource := range p.Subject.Resources {
		name, group, _ := strings.Cut(resource.Name, ".")
		sameResource := name == scope.Resource && (group == "" || group == scope.Group)
		sharesNamespace := len(resource.Namespaces) == 0 || scope.Namespace == "" || slices.Contains(resource.Namespaces, scope.Namespace)
		if sameResource && sharesNamespace {
			all = append(all, resource.Limits)
		}
	}
	return all
}
