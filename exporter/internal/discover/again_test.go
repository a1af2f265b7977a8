package discover

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
)

// world is a cluster in which the account shop/operator may write the status of all of shop.example.com.
type world struct {
	now       time.Time
	samples   []*sample
	workloads []workload
	// unread kinds are installed, and have no sample.
	unread      []string
	listsUnread bool
}

func runsAsOperator(namespace, name string) workload {
	return workload{kind: "Deployment", namespace: namespace, name: name, account: account{"ServiceAccount", namespace, "operator"}}
}

func (w world) discover(earlier []*Controller) []*Controller {
	rule := rbacv1.PolicyRule{APIGroups: []string{"shop.example.com", "stock.example.com"}, Resources: []string{"*/status"}, Verbs: []string{"patch"}}
	around := &surroundings{
		workloads: w.workloads, listsUnread: w.listsUnread,
		rights: rights{complete: true, grants: map[account][]grant{{"ServiceAccount", "shop", "operator"}: {{rules: []rbacv1.PolicyRule{rule}}}}},
	}
	found := clusterOf(w.samples).Controllers
	found = append(found, absentControllers(found, w.samples, nil)...)
	for _, c := range found {
		around.link(c, found)
	}
	seen := sighting{now: w.now, around: around, samples: map[string]*sample{}, failed: map[string]error{}}
	for _, s := range w.samples {
		seen.samples[s.name()] = s
	}
	for _, name := range w.unread {
		seen.failed[name] = errors.New("no answer")
	}
	seen.exists = func(s *sample) bool { return seen.samples[s.name()] != nil || seen.failed[s.name()] != nil }
	found = seen.carryOver(earlier, found)
	around.giveNames(found)
	return found
}

func describe(controllers []*Controller) string {
	var all []string
	for _, c := range controllers {
		one := summary(&Cluster{Controllers: []*Controller{c}})
		if c.Workload.isSure() {
			one += "@" + c.Workload.Name
		}
		all = append(all, one)
	}
	return strings.Join(all, " ")
}

func TestALaterDiscoveryGivesUpOnlyOnEvidence(t *testing.T) {
	const asBefore = "till()[carts items]@till"
	start := time.Unix(1e9, 0)
	till := []workload{runsAsOperator("shop", "till")}
	answered := func(change func(*sample)) []*sample {
		samples := samplesOf("carts.shop.example.com manager", "items.stock.example.com manager")
		for _, s := range samples {
			change(s)
		}
		return samples
	}
	unchanged := func(*sample) {}
	empty := func(s *sample) { s.objects, s.writers = 0, nil }
	takenOver := func(s *sample) { s.writers = map[string]bool{"rival": true} }
	for name, c := range map[string]struct {
		later world
		want  string
	}{
		"nothing changes":              {world{samples: answered(unchanged), workloads: till}, asBefore},
		"its workload is deleted":      {world{samples: answered(unchanged)}, asBefore},
		"only its webhook is left":     {world{samples: answered(unchanged), workloads: []workload{runsAsOperator("shop", "webhook")}}, asBefore},
		"its objects are deleted":      {world{samples: answered(empty), workloads: till}, asBefore},
		"both are deleted":             {world{samples: answered(empty)}, ""},
		"workloads cannot be read":     {world{samples: answered(empty), listsUnread: true}, asBefore},
		"its kinds cannot be read":     {world{unread: []string{"carts.shop.example.com", "items.stock.example.com"}}, asBefore},
		"one kind is uninstalled":      {world{samples: answered(unchanged)[:1], workloads: till}, "till()[carts]@till"},
		"all kinds are uninstalled":    {world{workloads: till}, ""},
		"its manager gets a new name":  {world{samples: answered(takenOver), workloads: till}, asBefore},
		"another takes over its kinds": {world{samples: answered(takenOver)[:1]}, "rival()[carts]"},
		"no new object is answered":    {world{samples: answered(func(s *sample) { s.writers, s.promise = nil, inStatus })}, asBefore},
		"it works on with no workload": {world{samples: answered(func(s *sample) { s.noteWrite("manager", start.Add(time.Hour)) })[:1]}, "till()[carts]"},
	} {
		known := world{now: start, samples: answered(unchanged), workloads: till}.discover(nil)
		if got := describe(known); got != asBefore {
			t.Fatalf("at first: %s", got)
		}
		for round := range 3 {
			c.later.now = start.Add(time.Duration(round) * time.Minute)
			known = c.later.discover(known)
		}
		if got := describe(known); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEachControllerGetsANameOfItsOwn(t *testing.T) {
	controllers := clusterOf(samplesOf("as.a.io a", "bs.b.io b", "cs.c.io c", "ds.d.io d", "es.e.io e", "fs.f.io till")).Controllers
	around := surroundings{workloads: []workload{
		runsAsOperator("one", "manager"), runsAsOperator("two", "manager"), runsAsOperator("three", "till"),
		runsAsOperator("four", "controller"), runsAsOperator("five", "guessed"),
	}}
	around.workloads[3].subject = "annotated"
	for i := range around.workloads {
		controllers[i].Workload = around.workloads[i].link("", i == 4)
	}
	around.giveNames(controllers)
	var names []string
	for _, c := range controllers {
		names = append(names, c.Name)
	}
	if got := fmt.Sprint(names); got != "[one/manager two/manager till annotated e till/f.io]" {
		t.Error(got)
	}
}

func TestThePartsOfKubernetesAreNoControllers(t *testing.T) {
	all := groupWriters(samplesOf("pods kubelet? calico?", "flowschemas.flowcontrol.apiserver.k8s.io api-priority-and-fairness-config-consumer-v1?",
		"servicecidrs.networking.k8s.io kubernetes-service-cidr-controller?", "customresourcedefinitions.apiextensions.k8s.io kube-apiserver?"))
	if got := describe(slices.DeleteFunc(all, isPartOfKubernetes)); got != "calico()[]" {
		t.Error(got)
	}
}

func TestEntriesRefineWhatWasFound(t *testing.T) {
	cluster := clusterOf(samplesOf("carts.shop.example.com till", "items.shop.example.com till", "keys.vault.example.com vault",
		"odds.example.org "+strings.Repeat("x", 300)))
	refined, err := cluster.Refine(&config.Flags{File: "file"}, []byte(`
version: 1
defaults: {maxReconcileLag: 7m}
subjects:
  - {name: till, team: payments, resources: [{name: items.shop.example.com, maxReconcileLag: 1h}, extras.shop.example.com]}
  - {name: later, team: none}
  - {name: own, resources: [nodes]}
`), config.Environment{})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, s := range refined.Subjects {
		for _, r := range s.Resources {
			got = append(got, strings.Join([]string{s.Name, s.Team, r.Name, r.Status.FieldManager, r.Limits.MaxReconcileLag.String()}, ","))
		}
	}
	want := []string{
		"till,payments,items.shop.example.com,till,1h0m0s", "till,payments,extras.shop.example.com,till,7m0s",
		"till,payments,carts.shop.example.com,till,7m0s", "own,,nodes,,7m0s", "vault,,keys.vault.example.com,vault,7m0s",
	}
	if !slices.Equal(got, want) || !slices.Equal(refined.Waiting, []string{"later"}) || len(refined.Refused) != 1 {
		t.Errorf("got %q, waiting %q, refused %q", got, refined.Waiting, refined.Refused)
	}
}
