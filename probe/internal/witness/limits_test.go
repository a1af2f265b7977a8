package witness

import (
	"slices"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

func TestEachScopeHasItsOwnLimit(t *testing.T) {
	scope := func(namespace, selector string) kube.Scope {
		return kube.Scope{Version: "v1", Resource: "configmaps", Namespace: namespace, Selector: selector}
	}
	target := func(namespace, selector string, limit time.Duration) Target {
		return Target{Scope: scope(namespace, selector), Resource: spec.Resource{Limits: spec.Limits{MaxStaleness: limit}}}
	}
	two := []Target{target("a", "", 10), target("b", "", 3600)}
	nested := []Target{target("", "", 30), target("b", "", 3600), target("b", "x=1", 20)}
	for name, c := range map[string]struct {
		targets []Target
		cache   kube.Scope
		want    time.Duration
	}{
		"the first":                   {two, scope("a", ""), 10},
		"the second":                  {two, scope("b", ""), 3600},
		"part of one":                 {two, scope("b", "x=1"), 3600},
		"both in one cache":           {two, scope("", ""), 10},
		"some of both":                {two, scope("", "x=1"), 10},
		"neither":                     {two, scope("c", ""), 60},
		"another resource":            {two, kube.Scope{Resource: "secrets", Namespace: "a"}, 60},
		"the narrowest that holds it": {nested, scope("b", "y=2"), 3600},
		"it holds a narrower one":     {nested, scope("b", ""), 20},
		"only the widest holds it":    {nested, scope("c", ""), 30},
	} {
		plan := Plan{Targets: slices.Clone(c.targets)}
		plan.Subject.Defaults.Limits.MaxStaleness = 60
		inOrder := plan.LimitsFor(c.cache).MaxStaleness
		slices.Reverse(plan.Targets)
		if reversed := plan.LimitsFor(c.cache).MaxStaleness; inOrder != c.want || reversed != c.want {
			t.Errorf("%s: %d, and %d in the other order; want %d", name, inOrder, reversed, c.want)
		}
	}
}
