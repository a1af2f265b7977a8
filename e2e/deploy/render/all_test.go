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
				tooWide := slices.ContainsFunc(rule.Resources, func(r string) bool { return slices.Contains([]string{"*", "secrets", "configmaps", "pods/log"}, r) })
				listsPods := slices.Contains(rule.Resources, "pods") && !slices.Equal(rule.Verbs, []string{"get"})
				if writes || tooWide || listsPods {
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

func TestOneValueBringsAllThatStandaloneModeNeeds(t *testing.T) {
	objects := render(t, `{injector: {enabled: false}, serviceMonitor: {enabled: true}, networkPolicy: {enabled: true},
  standalone: {all: true, rbac: {getPods: false}}}`)
	for _, kind := range []string{"Deployment", "ServiceMonitor", "NetworkPolicy"} {
		if got := len(ofKind(objects, kind)); got != 1 {
			t.Errorf("there are %d objects of the kind %s, want 1", got, kind)
		}
	}
	for _, role := range ofKind(objects, "ClusterRole") {
		for _, rule := range role.Rules {
			if slices.Contains(rule.Resources, "pods") {
				t.Errorf("without getPods, %s has the rule %v", role.Metadata.Name, rule)
			}
		}
	}
}
