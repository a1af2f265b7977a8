package rights

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Watchable lists what our account may watch, across the cluster or in one of the namespaces.
// Wildcards stay as they are.
func Watchable(ctx context.Context, client *kube.Client, namespaces []string) ([]view.Resource, error) {
	var all []view.Resource
	for _, namespace := range append([]string{""}, namespaces...) {
		rules, _, err := Read(ctx, client, namespace)
		if err != nil {
			return nil, err
		}
		for _, rule := range rules {
			if !slices.Contains(rule.Verbs, "watch") && !slices.Contains(rule.Verbs, "*") {
				continue
			}
			for _, group := range rule.Groups {
				for _, name := range rule.Resources {
					resource := view.Resource{Group: group, Name: name}
					if !strings.Contains(name, "/") && !everyoneMayWatch(resource) {
						all = append(all, resource)
					}
				}
			}
		}
	}
	slices.SortFunc(all, func(a, b view.Resource) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(all), nil
}
