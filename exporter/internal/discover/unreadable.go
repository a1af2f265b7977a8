package discover

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/internal/kube"
)

const (
	// unreadablePrefix starts the name of the subject that stands for an API group which we may not read.
	unreadablePrefix = "unreadable/"
	viewLabel        = "rbac.authorization.k8s.io/aggregate-to-view"
)

// noteFailure records that a kind could not be read in full.
func (r *reader) noteFailure(s *sample, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failed == nil {
		r.failed = map[string]error{}
	}
	r.failed[s.name()] = err
}

// noteViewRole warns of a role through which the chart's aggregated role would get more than it is meant to.
// RBAC has no way to keep such a rule out.
func (r *reader) noteViewRole(role rbacv1.Role) {
	if role.Namespace != "" || role.Labels[viewLabel] != "true" {
		return
	}
	for _, rule := range role.Rules {
		if allows(rule.APIGroups, "") && allows(rule.Resources, "secrets") && allows(rule.Verbs, "get", "list", "watch") {
			r.notes = append(r.notes, fmt.Sprintf("The ClusterRole %s lets every role that aggregates view read Secrets. "+
				"Remove its label %s, or set the chart's standalone.rbac.aggregateView to false.", role.Name, viewLabel))
			return
		}
	}
}

// definitions are the names of the cluster's CRDs. They are nil with an error.
func (r *reader) definitions(ctx context.Context) (map[string]bool, error) {
	names := map[string]bool{}
	scope := kube.Scope{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	_, err := list(ctx, r, listing{scope: scope, accept: acceptMetadata}, func(o struct{ Metadata struct{ Name string } }) {
		names[o.Metadata.Name] = true
	})
	if err != nil {
		r.couldNotSee(scope.GroupResource().String(), err)
		return nil, err
	}
	return names, nil
}

// sighting also returns the custom kinds that could report a generation, and that we may not read.
func (r *reader) sighting(ctx context.Context, served []kube.APIResource, samples []*sample, around *surroundings) (sighting, []*sample) {
	defined, err := r.definitions(ctx)
	definitionsFailed := err != nil && kube.Code(err) != http.StatusForbidden
	isServed := map[string]bool{}
	var unreadable []*sample
	for _, resource := range served {
		s := &sample{APIResource: resource}
		isServed[s.name()] = true
		isCustom := defined[s.name()] || !isBuiltIn(s.Group)
		wasRefused := r.failed[s.name()] != nil && slices.ContainsFunc(r.Earlier.unreadable, func(old *sample) bool { return old.name() == s.name() })
		if wasRefused || isCustom && canReport(resource) && kube.Code(r.failed[s.name()]) == http.StatusForbidden {
			unreadable = append(unreadable, s)
		}
	}
	seen := sighting{now: time.Now(), around: around, samples: map[string]*sample{}, failed: r.failed}
	for _, s := range samples {
		seen.samples[s.name()] = s
	}
	// An API server that is starting leaves custom kinds out of what it serves, but not out of the definitions.
	seen.exists = func(s *sample) bool {
		return isServed[s.name()] || defined[s.name()] || definitionsFailed || slices.Contains(r.staleGroups, s.Group)
	}
	return seen, unreadable
}

// unreadableByGroup leaves out the kinds that a controller is known to have, whose own verdicts show the gap.
func (c *Cluster) unreadableByGroup() map[string][]*sample {
	groups := map[string][]*sample{}
	for _, s := range c.unreadable {
		hasKind := func(controller *Controller) bool {
			return slices.ContainsFunc(controller.judged(), func(k Kind) bool { return k.Resource == s.name() })
		}
		if !slices.ContainsFunc(c.Controllers, hasKind) {
			groups[s.Group] = append(groups[s.Group], s)
		}
	}
	return groups
}

// unreadableSubjects make a gap of each kind that we may not read. Whose it is cannot be known, so its status
// is not judged even if the right comes before the next discovery does.
func (c *Cluster) unreadableSubjects() []subject {
	var subjects []subject
	groups := c.unreadableByGroup()
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		s := subject{Name: unreadablePrefix + group, Namespaces: c.namespaces, Status: statusRule{Enabled: new(false)}}
		for _, kind := range groups[group] {
			s.Resources = append(s.Resources, resource{Name: kind.name()})
		}
		slices.SortFunc(s.Resources, func(a, b resource) int { return strings.Compare(a.Name, b.Name) })
		s.Resources = s.Resources[:min(len(s.Resources), config.MaxResources)]
		subjects = append(subjects, s)
	}
	return subjects
}

// missingRules has a warning for each API group that we may not read, with the rule to add.
func (c *Cluster) missingRules() []string {
	var warnings []string
	groups := c.unreadableByGroup()
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		var plurals []string
		for _, kind := range groups[group] {
			plurals = append(plurals, kind.Name)
		}
		slices.Sort(plurals)
		warnings = append(warnings, fmt.Sprintf("No right to read %s. Add the rule {apiGroups: [%s], resources: [%s], verbs: [get, list, watch]}, "+
			"in the chart to standalone.rbac.extraRules.", group, group, strings.Join(plurals, ", ")))
	}
	return warnings
}
