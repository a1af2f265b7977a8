package discover

import (
	"fmt"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/internal/spec"
)

func TestAKindThatNobodyHasAnsweredGetsAController(t *testing.T) {
	const (
		defaulted = `{"status":{"observedGeneration":-1}}`
		restored  = `{"status":{"observedGeneration":3}}`
		bare      = `{}`
	)
	for _, c := range []struct {
		kind, object string
		schema       promise
		workload     *workload
		want         string
	}{
		{kind: "widgets.shop.example.com", object: defaulted, want: "shop.example.com()[widgets]"},
		{kind: "widgets.shop.example.com", object: bare, schema: inStatus, want: "shop.example.com()[widgets]"},
		{kind: "kustomizations.kustomize.toolkit.fluxcd.io", object: bare, want: "flux-kustomize-controller(flux-kustomize-controller)[kustomizations]"},
		{kind: "widgets.shop.example.com", object: bare},
		{kind: "widgets.shop.example.com", object: restored},
		{kind: "deployments.apps", object: bare},
		{kind: "widgets.shop.example.com", object: bare, schema: inConditions},
		{kind: "widgets.shop.example.com", object: bare, schema: inConditions, workload: &workload{name: "shop-operator", ready: 1}},
		{kind: "widgets.shop.example.com", object: bare, schema: inConditions, workload: &workload{name: "shop-operator"}, want: "shop.example.com()[widgets]"},
	} {
		samples := samplesOf(c.kind)
		samples[0].promise = c.schema
		samples[0].add([]byte(c.object))
		var around surroundings
		if c.workload != nil {
			around.workloads = []workload{*c.workload}
		}
		all := absentControllers(nil, samples, config.ProfileSubjects())
		for _, controller := range all {
			around.link(controller, all)
		}
		if got := summary(&Cluster{Controllers: slices.DeleteFunc(all, around.isImagined)}); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestWhichWorkloadEntersTheConfig(t *testing.T) {
	deployment := func(namespace, name string) workload {
		return workload{kind: spec.Deployment, namespace: namespace, name: name}
	}
	around := surroundings{
		leases: []lease{{namespace: "shop", name: "shop-lock", manager: "shop", holder: "till-7d9f8b6c5d-x2x9z_1"}},
		workloads: []workload{
			deployment("shop", "till"), deployment("other", "alike-controller"), deployment("flux-system", "helm-controller"),
			deployment("new", "absent-operator"),
		},
	}
	samples := samplesOf("as.a.example.com shop", "bs.b.example.com alike", "helmreleases.helm.toolkit.fluxcd.io helm-controller",
		"resourcegraphdefinitions.kro.run kro", "cs.absent.example.com")
	samples[4].promise = inStatus
	cluster := clusterOf(samples)
	cluster.Controllers = append(cluster.Controllers, absentControllers(cluster.Controllers, samples, nil)...)
	for _, c := range cluster.Controllers {
		around.link(c, cluster.Controllers)
	}
	subjects, err := cluster.Subjects(new(config.Flags), config.Environment{})
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{
		"shop":               "&{Deployment shop till false}",
		"alike":              "<nil>",
		"helm-controller":    "&{Deployment flux-system helm-controller true}",
		"kro":                "<nil>",
		"absent.example.com": "&{Deployment new absent-operator false}",
	}
	if len(subjects) != len(want) {
		t.Fatalf("subjects: %+v", subjects)
	}
	for _, s := range subjects {
		if got := fmt.Sprint(s.Workload); got != want[s.Name] {
			t.Errorf("%s: workload %s, want %s", s.Name, got, want[s.Name])
		}
	}
}

func TestAControllerWithNoGenerationIsJudgedIfItsLifeShows(t *testing.T) {
	samples := samplesOf("brokers.example.com shop?", "notes.example.org scribe?", "pods kubelet?")
	cluster := clusterOf(samples)
	around := surroundings{leases: []lease{{namespace: "a", name: "shop-lock", manager: "shop"}, {namespace: "a", name: "kubelet", manager: "kubelet"}}}
	for _, c := range cluster.Controllers {
		around.link(c, cluster.Controllers)
	}
	cluster.holdings = findHoldings(cluster.Controllers, samples)
	subjects, err := cluster.printableSubjects()
	if err != nil || len(subjects) != 1 {
		t.Fatalf("error %v, subjects %+v", err, subjects)
	}
	if s := subjects[0]; s.Lease.Name != "shop-lock" || len(s.Resources) != 1 || !s.Resources[0].Status.OnlyDeletions {
		t.Errorf("%+v", s)
	}
}

func TestAWorkloadWithTheManagersNameNeedsTheRightToo(t *testing.T) {
	runner := account{"ServiceAccount", "ns", "runner"}
	everything := []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}}}
	for _, c := range []struct {
		name  string
		rules []rbacv1.PolicyRule
		guess bool
	}{{"meta", everything, false}, {"meta", nil, true}, {"manager", everything, true}} {
		around := surroundings{
			rights:    rights{complete: true, grants: map[account][]grant{runner: {{rules: c.rules}}}},
			workloads: []workload{{kind: spec.StatefulSet, namespace: "ns", name: c.name, account: runner}},
		}
		all := clusterOf(samplesOf("things.example.com " + c.name)).Controllers
		around.link(all[0], all)
		if all[0].Workload.Guess != c.guess {
			t.Errorf("%s with %v: %+v", c.name, c.rules, all[0].Workload)
		}
	}
}
