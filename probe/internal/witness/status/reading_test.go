package status

import (
	"hash/maphash"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
)

func readOnce(status spec.Status, v version) reading {
	anyone := func(string) bool { return true }
	return reader{rule: compile(status), seed: maphash.MakeSeed()}.read(parse(v.json()), anyone, 0)
}

func TestRuleReadsEveryForm(t *testing.T) {
	hashed := spec.Status{ObservedGeneration: []spec.Field{{Path: "status.syncedResourceVersion", Separator: "-"}}}
	exempting := spec.Status{Exempt: []spec.Match{
		{Path: "spec.suspend", Values: []string{"true"}},
		{Annotation: "kro.run/reconcile", Values: []string{"suspended"}},
		{Path: "spec.refreshInterval", Values: []string{"0s"}, Unless: &spec.Match{Path: "spec.refreshPolicy", Values: []string{"OnChange"}}},
	}}
	for name, c := range map[string]struct {
		status          spec.Status
		object          version
		observed        int64
		reports, exempt bool
	}{
		"number":     {object: version{status: `"observedGeneration":2`}, observed: 2, reports: true},
		"string":     {object: version{status: `"observedGeneration":"3"`}, observed: 3, reports: true},
		"minus one":  {object: version{status: `"observedGeneration":-1`}, reports: true},
		"not number": {object: version{status: `"observedGeneration":"5f7d"`}},
		"empty":      {},
		"highest": {
			object:   version{status: `"observedGeneration":-1,"conditions":[{"observedGeneration":3},{},{"observedGeneration":1}]`},
			observed: 3, reports: true,
		},
		"conditions that are no list": {object: version{status: `"conditions":"none"`}},
		"with hash":                   {status: hashed, object: version{status: `"syncedResourceVersion":"2-ab12"`}, observed: 2, reports: true},
		"suspended":                   {status: exempting, object: version{spec: `"suspend":true`}, exempt: true},
		"not suspended":               {status: exempting, object: version{spec: `"suspend":false`}},
		"annotated":                   {status: exempting, object: version{metadata: `,"annotations":{"kro.run/reconcile":"suspended"}`}, exempt: true},
		"no exception applies":        {status: exempting, object: version{spec: `"refreshInterval":"0s","refreshPolicy":"Periodic"`}, exempt: true},
		"an exception applies":        {status: exempting, object: version{spec: `"refreshInterval":"0s","refreshPolicy":"OnChange"`}},
	} {
		c.object.generation = 3
		got := readOnce(c.status, c.object)
		if got.Generation != 3 || got.Observed != c.observed || got.reports != c.reports || got.exempt != c.exempt {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestTimeouts(t *testing.T) {
	const kustomization, release = "kustomize.toolkit.fluxcd.io/v1", "helm.toolkit.fluxcd.io/v2"
	checking := conditions(1, "Reconciling=True/Progressing", "Ready=Unknown/Progressing", "Healthy=Unknown/Progressing")
	for name, c := range map[string]struct {
		paths  []string
		object version
		want   time.Duration
	}{
		"none":                          {},
		"the usual field":               {object: version{spec: `"timeout":"20m"`}, want: 20 * time.Minute},
		"seconds, in a profile's field": {paths: []string{"spec.deadline"}, object: version{spec: `"deadline":90,"timeout":"1h"`}, want: 90 * time.Second},
		"turned off":                    {paths: []string{}, object: version{apiVersion: release, spec: `"timeout":"1h"`}},
		"not a duration":                {object: version{spec: `"timeout":"soon"`}},
		"negative":                      {object: version{spec: `"timeout":"-1h"`}},
		"huge":                          {object: version{spec: `"timeout":"2562047h"`}, want: maxTimeout},
		"Helm's default":                {object: version{apiVersion: release}, want: 5 * time.Minute},
		"one of Helm's actions":         {object: version{apiVersion: release, spec: `"upgrade":{"timeout":"1h"}`}, want: time.Hour},
		"an interval, while fetching":   {object: version{apiVersion: kustomization, spec: `"interval":"1h"`}},
		"an interval, while checking":   {object: version{apiVersion: kustomization, spec: `"interval":"1h"`, status: checking}, want: time.Hour},
		"a timeout beats the interval": {
			object: version{apiVersion: kustomization, spec: `"interval":"1h","timeout":"2m"`, status: checking}, want: 2 * time.Minute,
		},
	} {
		if got := compile(spec.Status{Timeouts: c.paths}).timeout(c.object.json()); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestVariantsOfAName(t *testing.T) {
	for _, c := range []struct {
		manager, program string
		want             bool
	}{
		{"shop", "shop", true},
		{"shop-status", "shop", true},
		{"kro.run/applyset", "kro", true},
		{"gotk-kustomize-controller", "kustomize-controller", true},
		{"shopper", "shop", false},
		{"kube-controller-manager", "manager", false},
		{"source-controller", "kustomize-controller", false},
		{"shop", "", false},
	} {
		if got := IsVariantOf(c.manager, c.program); got != c.want {
			t.Errorf("%q of %q: got %t", c.manager, c.program, got)
		}
	}
}
