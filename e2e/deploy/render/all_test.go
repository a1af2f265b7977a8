package render

import (
	"slices"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

func TestFindingAllControllersOnlyReadsAndNamesNoSecrets(t *testing.T) {
	for aggregate, wantRoles := range map[string]int{"true": 2, "false": 1} {
		objects := render(t, "{injector: {enabled: false}, standalone: {all: true, rbac: {aggregateView: "+aggregate+"}}}")
		roles := ofKind(objects, "ClusterRole")
		if len(roles) != wantRoles {
			t.Errorf("with aggregateView %s there are %d cluster roles", aggregate, len(roles))
		}
		for _, role := range append(roles, ofKind(objects, "Role")...) {
			for _, rule := range role.Rules {
				writes := slices.ContainsFunc(rule.Verbs, func(verb string) bool { return !slices.Contains([]string{"get", "list", "watch"}, verb) })
				tooWide := slices.ContainsFunc(rule.Resources, func(r string) bool { return slices.Contains([]string{"*", "secrets", "configmaps", "pods"}, r) })
				if writes || tooWide {
					t.Errorf("%s has the rule %v", role.Metadata.Name, rule)
				}
			}
		}
	}
	_, stderr, code := rig.Run(t, helm(t, "helm", "standalone: {all: true, shards: 2}", "template", "stalewatch"))
	if code == 0 || !strings.Contains(stderr, "cannot be sharded") {
		t.Errorf("with shards, helm exited with %d: %s", code, stderr)
	}
}
