package discover

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/internal/kube"
)

// samplesOf reads lines of "plural.group manager...". A manager that ends in "?" reports no generation.
func samplesOf(lines ...string) []*sample {
	var all []*sample
	for _, line := range lines {
		words := strings.Fields(line)
		plural, group, _ := strings.Cut(words[0], ".")
		s := &sample{
			APIResource: kube.APIResource{Group: group, Version: "v1", Name: plural, HasStatus: true, Namespaced: true},
			kind:        "Kind", objects: 1, writers: map[string]bool{},
		}
		for _, word := range words[1:] {
			manager, silent := strings.CutSuffix(word, "?")
			s.writers[manager] = !silent
		}
		all = append(all, s)
	}
	return all
}

func clusterOf(samples []*sample) *Cluster {
	controllers := groupWriters(samples)
	assignKinds(controllers, samples, config.ProfileSubjects())
	slices.SortFunc(controllers, func(a, b *Controller) int { return strings.Compare(a.Name, b.Name) })
	return &Cluster{Controllers: controllers, NotJudged: notJudged(controllers, samples)}
}

func summary(c *Cluster) string {
	var all []string
	for _, controller := range c.Controllers {
		var kinds []string
		for _, k := range controller.judged() {
			kinds = append(kinds, k.sample.Name)
		}
		all = append(all, fmt.Sprintf("%s(%s)%s", controller.Name, controller.Profile, slices.Sorted(slices.Values(kinds))))
	}
	return strings.Join(all, " ")
}

func TestManagersBecomeControllersInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for want, lines := range map[string][]string{
		"manager/a.example.com()[as bs] manager/b.example.com()[cs]": {"as.a.example.com manager", "bs.a.example.com manager", "cs.b.example.com manager"},
		"acme-db()[dbs] acme-queue()[queues]":                        {"dbs.db.acme.com acme-db", "queues.queue.acme.com acme-queue"},
		"kro(kro)[apps resourcegraphdefinitions]":                    {"apps.example.com kro", "resourcegraphdefinitions.kro.run kro"},
		"cert-manager(cert-manager)[certificates clusterissuers issuers]": {
			"certificates.cert-manager.io cert-manager-certificates-readiness cert-manager-certificates-issuing?",
			"issuers.cert-manager.io cert-manager-issuers", "orders.acme.cert-manager.io cert-manager-orders?", "clusterissuers.cert-manager.io",
		},
		"k3s(kube-controller-manager)[deployments poddisruptionbudgets] scaler()[]": {
			"deployments.apps k3s scaler?", "poddisruptionbudgets.policy k3s", "jobs.batch k3s?",
		},
		"external-secrets(external-secrets)[externalsecrets]": {"externalsecrets.external-secrets.io external-secrets?"},
		"helm-controller(flux-helm-controller)[helmreleases]": {"helmreleases.helm.toolkit.fluxcd.io helm-controller"},
		"": {"orphans.example.com"},
	} {
		for range 10 {
			random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
			if got := summary(clusterOf(samplesOf(lines...))); got != want {
				t.Errorf("%q:\n got %s\nwant %s", lines, got, want)
				break
			}
		}
	}
}

func TestWhoReportsAGeneration(t *testing.T) {
	for _, c := range []struct{ manager, subresource, owns, status, want string }{
		{"a", "status", `{"f:observedGeneration":{}}`, `{"observedGeneration":2}`, "map[a:true]"},
		{"a", "status", `{"f:observedGeneration":{}}`, `{"observedGeneration":"3"}`, "map[a:true]"},
		{"a", "status", `{"f:observedGeneration":{}}`, `{"observedGeneration":"5864795846"}`, "map[a:false]"},
		{"a", "status", `{"f:phase":{}}`, `{"observedGeneration":2}`, "map[a:false]"},
		{"a", "status", `{"f:conditions":{}}`, `{"conditions":[{},{"observedGeneration":1}]}`, "map[a:true]"},
		{"a", "status", `{"f:conditions":{"k:x":{"f:type":{}}}}`, `{"conditions":[{"observedGeneration":1}]}`, "map[a:false]"},
		{"a", "", `{"f:observedGeneration":{}}`, `{"observedGeneration":2}`, "map[]"},
		{"kubectl-edit", "status", `{"f:observedGeneration":{}}`, `{"observedGeneration":2}`, "map[]"},
	} {
		s := samplesOf("widgets.example.com")[0]
		s.add(fmt.Appendf(nil, `{"metadata":{"generation":3,"managedFields":[{"manager":%q,"subresource":%q,"fieldsV1":{"f:status":%s}}]},"status":%s}`,
			c.manager, c.subresource, c.owns, c.status))
		if got := fmt.Sprint(s.writers); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestReach(t *testing.T) {
	operator := account{rbacv1.ServiceAccountKind, "shop", "operator"}
	secrets := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"watch"}}
	named := secrets
	named.ResourceNames = []string{"one"}
	writing := secrets
	writing.Verbs = []string{"create"}
	for _, c := range []struct {
		to        rbacv1.Subject
		namespace string
		rule      rbacv1.PolicyRule
		want      Reach
	}{
		{rbacv1.Subject{Kind: "ServiceAccount", Namespace: "shop", Name: "operator"}, "", secrets, ReachAll},
		{rbacv1.Subject{Kind: "ServiceAccount", Name: "operator"}, "shop", secrets, ReachSome},
		{rbacv1.Subject{Kind: "ServiceAccount", Name: "operator"}, "other", secrets, ReachNone},
		{rbacv1.Subject{Kind: "User", Name: "system:serviceaccount:shop:operator"}, "", named, ReachSome},
		{rbacv1.Subject{Kind: "Group", Name: "system:serviceaccounts:shop"}, "", secrets, ReachAll},
		{rbacv1.Subject{Kind: "Group", Name: "system:authenticated"}, "", writing, ReachNone},
	} {
		r := rights{complete: true, grants: map[account][]grant{accountOf(c.to, c.namespace): {{c.namespace, []rbacv1.PolicyRule{c.rule}}}}}
		if got := r.readsSecrets(operator); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
		r.complete = false
		if got := r.readsSecrets(operator); got == ReachNone {
			t.Errorf("%+v: none, although some roles were not seen", c)
		}
	}
}

func TestAGuessStaysOutOfTheConfig(t *testing.T) {
	cluster := clusterOf(samplesOf("as.a.example.com manager", "resourcegraphdefinitions.kro.run kro", "bs.b.example.org other"))
	around := surroundings{
		rights: rights{grants: map[account][]grant{{"ServiceAccount", "b", "other-controller"}: {}}},
		leases: []lease{
			{namespace: "a", name: "1f2e.example.com", manager: "manager"},
			{namespace: "kro-system", name: "controller.kro.run", manager: "kro", holder: "kro-7d9f8b6c5d-x2x9z_1"},
			{namespace: "b", name: "other-operator", manager: "unrelated"},
		},
		workloads: []workload{{kind: "Deployment", namespace: "kro-system", name: "kro", account: account{"ServiceAccount", "kro-system", "kro"}}},
	}
	var guesses []bool
	for _, c := range cluster.Controllers {
		around.link(c, cluster.Controllers)
		guesses = append(guesses, c.Lease.Guess)
	}
	if kro := cluster.Controllers[0]; fmt.Sprint(guesses) != "[false true true]" || kro.Account.Name != "kro" || kro.Account.Guess {
		t.Errorf("guessed Leases: %v; kro's account: %+v", guesses, kro.Account)
	}
	if guessed := cluster.Controllers[2].Account; guessed == nil || !guessed.Guess {
		t.Errorf("the account that is only named alike: %+v", guessed)
	}
	subjects, err := cluster.Subjects(new(config.Flags), config.Environment{})
	if err != nil || subjects[0].Lease == nil || subjects[1].Lease != nil || subjects[2].Lease != nil {
		t.Errorf("error %v, subjects %+v", err, subjects)
	}
}

func TestAnAccountWithAWholeGroupIsAGuessAndSoIsItsLease(t *testing.T) {
	owner := account{"ServiceAccount", "ci", "runner"}
	for resource, guess := range map[string]bool{"*": true, "widgets/status": false} {
		rule := rbacv1.PolicyRule{APIGroups: []string{"example.com"}, Resources: []string{resource}, Verbs: []string{"*"}}
		around := surroundings{
			rights:    rights{complete: true, grants: map[account][]grant{owner: {{rules: []rbacv1.PolicyRule{rule}}}}},
			leases:    []lease{{namespace: "ci", name: "lock", manager: "other", holder: "runner-7d9f8b6c5d-x2x9z_1"}},
			workloads: []workload{{kind: "Deployment", namespace: "ci", name: "runner", account: owner}},
		}
		all := clusterOf(samplesOf("widgets.example.com manager")).Controllers
		around.link(all[0], all)
		if c := all[0]; c.Account.Guess != guess || c.Workload.Guess != guess || c.Lease.Guess != guess {
			t.Errorf("with %s: account %+v, workload %+v, Lease %+v", resource, c.Account, c.Workload, c.Lease)
		}
	}
}

func TestAKindIsJudgedInTheNamespacesThatCanBeRead(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/closed/") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		fmt.Fprint(w, `{"items":[{"status":{"observedGeneration":1},"metadata":{"generation":1,"managedFields":[
			{"manager":"a","subresource":"status","fieldsV1":{"f:status":{"f:observedGeneration":{}}}}]}}]}`)
	}))
	defer server.Close()
	client, err := kube.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	r := reader{Options: Options{Client: client, Progress: io.Discard, Namespaces: []string{"closed", "open"}}}
	cluster := clusterOf(r.sampleAll(t.Context(), []kube.APIResource{samplesOf("widgets.example.com")[0].APIResource}))
	cluster.namespaces = r.Namespaces
	if subjects := cluster.subjects(); len(subjects) != 1 || !slices.Equal(*subjects[0].Resources[0].Namespaces, []string{"open"}) {
		t.Errorf("subjects: %+v", subjects)
	}
	if warnings := fmt.Sprint(r.warnings()); !strings.Contains(warnings, "widgets.example.com in closed") {
		t.Error(warnings)
	}
}

func TestALeaseThatItsControllerHasOutlivedIsAGuess(t *testing.T) {
	lapsed := time.Unix(1e9, 0)
	for written, guess := range map[time.Duration]bool{-time.Hour: false, time.Hour: true} {
		samples := samplesOf("widgets.example.com shop")
		samples[0].noteWrite("shop", lapsed.Add(written))
		around := surroundings{leases: []lease{{namespace: "a", name: "shop-lock", manager: "shop", lapses: lapsed}}}
		all := clusterOf(samples).Controllers
		around.link(all[0], all)
		if all[0].Lease.Guess != guess {
			t.Errorf("with a write %s after it lapsed: %+v", written, all[0].Lease)
		}
	}
}

func TestAProfilesLeaseStillCountsOnEvidence(t *testing.T) {
	cluster := clusterOf(samplesOf("resourcegraphdefinitions.kro.run kro"))
	around := surroundings{leases: []lease{{namespace: "kro-system", name: "controller.kro.run", manager: "another-name"}}}
	around.link(cluster.Controllers[0], cluster.Controllers)
	subjects, err := cluster.Subjects(new(config.Flags), config.Environment{})
	if err != nil {
		t.Fatal(err)
	}
	if got := subjects[0].Lease; got == nil || !got.Guessed || got.Namespace != "kro-system" {
		t.Errorf("its Lease: %+v", got)
	}
}

func TestOddNamesStayText(t *testing.T) {
	lines := []string{"as.example.com \x1b[2Jevil\u202e: {", "chassis.example.org true", "sheep.example.net a,b"}
	for i := range config.MaxResources + 1 {
		lines = append(lines, fmt.Sprintf("kind%ds.big.example.com provider", i))
	}
	cluster := clusterOf(samplesOf(lines...))
	var text, file strings.Builder
	if err := cluster.WriteText(&text); err != nil || strings.ContainsAny(text.String(), "\x1b\u202e") {
		t.Errorf("error %v, text %q", err, &text)
	}
	if err := cluster.WriteConfig(&file); err != nil || strings.ContainsAny(file.String(), "\x1b\u202e") {
		t.Errorf("error %v, config %q", err, &file)
	}
	subjects, err := (&config.Flags{File: "file"}).Subjects([]byte(file.String()), config.Environment{})
	if err != nil || len(subjects) != len(cluster.Controllers)+1 {
		t.Fatalf("error %v, %d subjects", err, len(subjects))
	}
	if manager := cluster.Controllers[0].Managers[0]; !subjects[0].Resources[0].Status.IsManager(manager) {
		t.Errorf("%q is not the manager of %+v", manager, subjects[0])
	}
}

func TestAPageThatIsCutShortIsAnError(t *testing.T) {
	const page = `{"kind":"List","items":[1,2],"metadata":{"continue":"more"}}`
	for length := range len(page) + 1 {
		var meta metav1.ListMeta
		sum := 0
		err := decodePage(json.NewDecoder(strings.NewReader(page[:length])), &meta, func(n int) { sum += n })
		if whole := length == len(page); whole != (err == nil) || whole && (sum != 3 || meta.Continue != "more") {
			t.Errorf("%s: error %v, sum %d", page[:length], err, sum)
		}
	}
}

func TestAnEndlessKindIsSampledAtALimitedRate(t *testing.T) {
	for item, wantPages := range map[string]int{
		`{}`: maxSample / pageSize,
		`{"metadata":{"managedFields":[{"manager":"a","subresource":"status","fieldsV1":{"f:status":{}}}]}}`: 2,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"metadata":{"continue":"%sx"},"items":[%s%s]}`, r.URL.Query().Get("continue"), strings.Repeat(item+",", pageSize-1), item)
		}))
		defer server.Close()
		client, err := kube.New(&rest.Config{Host: server.URL, WrapTransport: LimitRate})
		if err != nil {
			t.Fatal(err)
		}
		r := reader{Options: Options{Client: client, Progress: io.Discard}}
		s := r.sampleAll(t.Context(), []kube.APIResource{{Group: "example.com", Version: "v1", Name: "widgets", HasStatus: true}})[0]
		if !s.partial || s.objects != wantPages*pageSize {
			t.Errorf("%s: sampled %d objects, partial %t", item, s.objects, s.partial)
		}
	}

	limited := LimitRate(http.NewFileTransport(http.Dir(t.TempDir())))
	began := time.Now()
	for range requestsPerSecond {
		response, err := limited.RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil))
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
	}
	if took := time.Since(began); took < 400*time.Millisecond {
		t.Errorf("%d requests took only %s", requestsPerSecond, took)
	}
}
