// Package rights reads the rules of the service account that we share with a subject, and guesses what
// the subject watches from what it may list and watch.
package rights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/traces"
)

// nowhere is a namespace that does not exist: asking about it returns only the cluster-wide rules.
const nowhere = "stalewatch-no-such-namespace"

// Choice is a resource to judge.
type Choice struct {
	kube.APIResource
	Namespaces []string // none means all
	// Status is true if its status is the subject's to write, as far as rights can tell.
	Status bool
}

// Result is what was chosen, and the reason for each resource that was not.
type Result struct {
	Chosen  []Choice
	LeftOut map[string]string
	// Wildcards are the rights to watch whole API groups, by group. They name no resource, and none is chosen by them.
	Wildcards []traces.Wildcard
}

// grant is what the rules allow on one resource.
type grant struct {
	everywhere   bool
	namespaces   []string
	writesStatus bool
}

// Discover chooses up to limit resources, from the rights across the cluster and in the namespaces.
func Discover(ctx context.Context, client *kube.Client, catalog *kube.Catalog, namespaces []string, limit int) (Result, error) {
	result := Result{LeftOut: map[string]string{}}
	grants := map[view.Resource]*grant{}
	for _, namespace := range append([]string{""}, namespaces...) {
		rules, _, err := Read(ctx, client, namespace)
		if err != nil {
			return Result{}, err
		}
		collect(grants, result.LeftOut, rules, namespace)
		result.Wildcards = append(result.Wildcards, wildcardsIn(rules, namespace)...)
	}

	// An account that writes no status at all is not the subject's own, and so tells nothing of that.
	writer := slices.ContainsFunc(slices.Collect(maps.Values(grants)), func(g *grant) bool { return g.writesStatus })
	for resource, g := range grants {
		served, err := catalog.Resolve(ctx, cmp.Or(resource.Group, "core")+"/"+resource.Name)
		switch {
		case err != nil && !errors.Is(err, kube.ErrNotServed):
			result.LeftOut[resource.String()] = err.Error()
		case err != nil || served.Scope().GroupResource() != resource || !served.Watchable:
			result.LeftOut[resource.String()] = "not installed"
		case !g.everywhere && !served.Namespaced:
			result.LeftOut[resource.String()] = "cluster-scoped, and granted only in a namespace"
		default:
			result.Chosen = append(result.Chosen, Choice{served, g.namespaces, served.HasStatus && (g.writesStatus || !writer)})
		}
	}
	slices.SortFunc(result.Chosen, func(a, b Choice) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name))
	})
	for _, over := range result.Chosen[min(limit, len(result.Chosen)):] {
		result.LeftOut[over.Scope().GroupResource().String()] = fmt.Sprintf("beyond the cap of %d (--max-discovered)", limit)
	}
	result.Chosen = result.Chosen[:min(limit, len(result.Chosen))]
	return result, nil
}

// wildcardsIn lists the API groups in which the rules let every resource be listed and watched.
func wildcardsIn(rules []footprint.Rule, namespace string) []traces.Wildcard {
	var groups []string
	for _, r := range rules {
		mayWatch := slices.Contains(r.Verbs, "*") || slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch")
		if mayWatch && len(r.Names) == 0 && slices.Contains(r.Resources, "*") {
			groups = append(groups, r.Groups...)
		}
	}
	slices.Sort(groups)
	var wildcards []traces.Wildcard
	for _, group := range slices.Compact(groups) {
		wildcard := traces.Wildcard{Group: group}
		if namespace != "" {
			wildcard.Namespaces = []string{namespace}
		}
		wildcards = append(wildcards, wildcard)
	}
	return wildcards
}

// rank puts first what is likeliest to be the subject's own.
func rank(c Choice) int {
	rank := 0
	if !c.Status {
		rank += 2
	}
	if !strings.Contains(c.Group, ".") || strings.HasSuffix(c.Group, ".k8s.io") {
		rank++
	}
	return rank
}

func collect(grants map[view.Resource]*grant, leftOut map[string]string, rules []footprint.Rule, namespace string) {
	verbs := map[view.Resource][]string{}
	for _, r := range rules {
		for _, group := range r.Groups {
			for _, name := range r.Resources {
				if resource := (view.Resource{Group: group, Name: name}); len(r.Names) == 0 {
					verbs[resource] = append(verbs[resource], r.Verbs...)
				}
			}
		}
	}
	may := func(resource view.Resource, verb string) bool {
		return slices.Contains(verbs[resource], verb) || slices.Contains(verbs[resource], "*")
	}
	for resource := range verbs {
		if !may(resource, "list") || !may(resource, "watch") || strings.Contains(resource.Name, "/") {
			continue
		}
		if reason := exclusion(resource); reason != "" {
			leftOut[resource.String()] = reason
			continue
		}
		if grants[resource] == nil {
			grants[resource] = &grant{everywhere: namespace == ""}
		}
		g, status := grants[resource], view.Resource{Group: resource.Group, Name: resource.Name + "/status"}
		if !g.everywhere {
			g.namespaces = append(g.namespaces, namespace)
		}
		g.writesStatus = g.writesStatus || may(status, "update") || may(status, "patch")
	}
}

func exclusion(r view.Resource) string {
	switch {
	case r.Group == "*" || r.Name == "*":
		return "a wildcard names no resource"
	case r == view.Resource{Name: "secrets"}:
		return "Secrets are judged only when named"
	case r == view.Resource{Group: "coordination.k8s.io", Name: "leases"}:
		return "granted for leader election"
	case r.Name == "events" && (r.Group == "" || r.Group == "events.k8s.io"):
		return "granted for writing events"
	case everyoneMayWatch(r):
		return "granted to every service account"
	default:
		return ""
	}
}

func everyoneMayWatch(r view.Resource) bool {
	return footprint.GrantedToEveryone(footprint.Pair{Group: r.Group, Resource: r.Name, Verb: "watch"})
}
