package probe

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/reference/rights"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/status"
)

// answerLife is how long the API server's answers on a found scope are reused. Some subjects start an
// informer every few seconds, and each makes a new plan.
const answerLife = 30 * time.Minute

// found is what the tap and the hook have learnt of the subject.
type found struct {
	scopes   []kube.Scope // sorted
	programs []string
}

// scopesOf lists the scopes of the caches that a witness sets against a reference.
func scopesOf(observations []judge.Observation) []kube.Scope {
	var scopes []kube.Scope
	for _, o := range observations {
		if o.Shadow != nil {
			scopes = append(scopes, o.Scope)
		}
	}
	return scopes
}

// noteFound asks for a new plan if the subject's scopes have changed. They are kept while its witnesses
// are down, so that status goes on showing what a dead subject leaves undone.
func (s *subject) noteFound(r *round) {
	if !r.SeesInformers && s.seesInformers() {
		return
	}
	slices.SortFunc(r.found, func(a, b kube.Scope) int {
		return cmp.Or(view.CompareResources(a.GroupResource(), b.GroupResource()), cmp.Compare(a.Version, b.Version),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Selector, b.Selector), cmp.Compare(a.FieldSelector, b.FieldSelector))
	})
	scopes := slices.Compact(r.found)
	s.found.programs = r.Programs
	if !slices.Equal(scopes, s.found.scopes) {
		s.found.scopes = scopes
		s.replan.Wake()
	}
}

// addFound has the status witness follow the scopes that the tap or the hook found, unless the plan has
// their resource already.
func (p *planner) addFound(ctx context.Context, next *plan) {
	p.mu.Lock()
	latest := p.found
	p.mu.Unlock()
	for _, scope := range latest.scopes {
		resource := scope.GroupResource()
		if slices.ContainsFunc(next.targets, func(t witness.Target) bool { return t.Scope.GroupResource() == resource }) {
			continue
		}
		settings := p.spec.Defaults
		target := witness.Target{Scope: scope, Resource: settings, Origin: witness.Discovered, Need: p.need(settings.Limits)}
		if err := p.decideOnStatus(ctx, &target, latest.programs); err != nil {
			next.incomplete = true // until the next attempt, only its deletions are judged
		}
		next.found = append(next.found, target)
	}
}

// decideOnStatus turns status on for a scope that a witness found, if the subject may be the one that writes
// it. To read status costs whole objects, where metadata would otherwise do.
func (p *planner) decideOnStatus(ctx context.Context, target *witness.Target, programs []string) error {
	settings := target.Resource.Status
	builtIn, reports := status.BuiltIn(target.Scope.GroupResource())
	// Many roles may write the status of a Deployment, and only one program does.
	isNamed := settings.FieldManager != "" || builtIn && slices.Contains(programs, "kube-controller-manager")
	if settings.Disabled || builtIn && (!reports || !isNamed) {
		return nil
	}
	right := perhaps
	if !isNamed {
		var err error
		if right, err = p.statusRight(ctx, target.Scope); err != nil || right == denied {
			return err
		}
	}
	hasStatus, err := p.hasStatus(ctx, target.Scope)
	target.Status = hasStatus
	target.StatusGranted = hasStatus && right == granted
	return err
}

// right says whether our account, which a sidecar shares with the subject, may write a kind's status.
type right int

const (
	denied  right = iota
	perhaps       // by a wildcard, or by an authorizer that does not list its rules
	granted       // by a rule that names the kind
)

func (p *planner) statusRight(ctx context.Context, scope kube.Scope) (right, error) {
	best := denied
	for _, namespace := range slices.Compact([]string{"", scope.Namespace}) {
		review, err := p.answers.review(ctx, p.probe.options.Client, namespace)
		if err != nil {
			return denied, err
		}
		best = max(best, review.statusRight(scope))
		if best == granted {
			break
		}
	}
	return best, nil
}

func (p *planner) hasStatus(ctx context.Context, scope kube.Scope) (bool, error) {
	kind := kube.Scope{Group: scope.Group, Version: scope.Version, Resource: scope.Resource}
	p.answers.expire()
	if has, known := p.answers.hasStatus[kind]; known {
		return has, nil
	}
	served, err := p.probe.options.Client.Resources(ctx, scope.Group, scope.Version)
	for _, resource := range served {
		p.answers.hasStatus[resource.Scope()] = resource.HasStatus
	}
	return p.answers.hasStatus[kind], err
}

// answers remembers what the API server said of our rights in each namespace, and of each kind.
type answers struct {
	since     time.Time
	reviews   map[string]review
	hasStatus map[kube.Scope]bool
}

// review has the rules of our account that allow a write.
type review struct {
	rules      []footprint.Rule
	incomplete bool
}

func (a *answers) expire() {
	if time.Since(a.since) > answerLife {
		*a = answers{since: time.Now(), reviews: map[string]review{}, hasStatus: map[kube.Scope]bool{}}
	}
}

func (a *answers) review(ctx context.Context, client *kube.Client, namespace string) (review, error) {
	a.expire()
	if known, ok := a.reviews[namespace]; ok {
		return known, nil
	}
	rules, incomplete, err := rights.Read(ctx, client, namespace)
	if code := kube.Code(err); code == http.StatusForbidden || code == http.StatusNotFound {
		incomplete = true // we may not ask, so nothing rules the right out
	} else if err != nil {
		return review{}, err
	}
	rules = slices.DeleteFunc(rules, func(rule footprint.Rule) bool {
		return !slices.ContainsFunc(rule.Verbs, func(verb string) bool { return verb == "update" || verb == "patch" || verb == "*" })
	})
	a.reviews[namespace] = review{rules: rules, incomplete: incomplete}
	return a.reviews[namespace], nil
}

func (r review) statusRight(scope kube.Scope) right {
	best := denied
	if r.incomplete {
		best = perhaps
	}
	subresource := scope.Resource + "/status"
	for _, rule := range r.rules {
		namesGroup := slices.Contains(rule.Groups, scope.Group)
		if !namesGroup && !slices.Contains(rule.Groups, "*") {
			continue
		}
		switch {
		case namesGroup && slices.Contains(rule.Resources, subresource):
			return granted
		case slices.ContainsFunc(rule.Resources, func(name string) bool { return name == "*" || name == "*/status" || name == subresource }):
			best = perhaps
		}
	}
	return best
}
