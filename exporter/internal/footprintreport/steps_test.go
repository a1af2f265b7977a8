package footprintreport

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/kube"
)

var (
	shopAccount  = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: "ops", Name: "shop"}
	otherAccount = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: "ops", Name: "other"}
)

func binding(key string, subjects ...rbacv1.Subject) rbacv1.RoleBinding {
	namespace, name := kube.SplitKey(key)
	return rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, Subjects: subjects,
	}
}

// clusterOf serves one object a page.
func clusterOf(t *testing.T, bindings []rbacv1.RoleBinding, pods ...string) func() (*kube.Client, error) {
	lists := map[string][]metav1.Object{}
	for _, b := range bindings {
		resource := strings.ToLower(roleKind(b.Namespace)) + "bindings"
		lists[resource] = append(lists[resource], &b)
	}
	for _, name := range pods {
		lists["pods"] = append(lists["pods"], &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []metav1.Object `json:"items"`
		}
		at, _ := strconv.Atoi(r.FormValue("continue"))
		list := lists[path.Base(r.URL.Path)]
		page.Items = list[at:min(at+1, len(list))]
		if at+1 < len(list) {
			page.Metadata.Continue = strconv.Itoa(at + 1)
		}
		if err := json.NewEncoder(w).Encode(page); err != nil || r.Method != http.MethodGet {
			t.Errorf("%s %s: %v", r.Method, r.URL, err)
		}
	}))
	t.Cleanup(server.Close)
	return func() (*kube.Client, error) { return kube.New(&rest.Config{Host: server.URL}) }
}

func TestTheStepsOfADraft(t *testing.T) {
	shared := binding("shared", otherAccount, shopAccount)
	recent := binding("recent", shopAccount)
	recent.CreationTimestamp = metav1.NewTime(start.Add(time.Minute))
	unexplained := shop()
	unexplained.Uses = append(unexplained.Uses, footprint.Use{
		Pair: footprint.Pair{Resource: "nodes", Verb: "get"}, Basis: footprint.Requested, Namespaces: []string{""}, Count: 1,
	})
	for name, c := range map[string]struct {
		bindings []rbacv1.RoleBinding
		pods     []string
		usage    *footprint.Usage
		want     string
		commands int
	}{
		"a shared binding": {
			bindings: []rbacv1.RoleBinding{binding("unrelated", otherAccount), shared, binding("ops-shop-trimmed", shopAccount)},
			pods:     []string{"shop-0", "shop-1"}, commands: 1,
			want: "Leave ClusterRoleBinding shared (to ClusterRole shared, shared with ServiceAccount ops/other):\n" +
				`#     kubectl patch clusterrolebinding/shared --type=json -p '[{"op":"test","path":"/subjects/1",`,
		},
		"a subject that takes the binding's namespace": {
			bindings: []rbacv1.RoleBinding{binding("ops/lease", rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: "shop"})},
			want:     "kubectl patch rolebinding/lease -n ops", commands: 1,
		},
		"a name that a shell would act on": {
			bindings: []rbacv1.RoleBinding{binding("a'$(b)\nc", shopAccount)}, want: `kubectl patch 'clusterrolebinding/a'\''$(b)\nc' `, commands: 1,
		},
		"a group": {
			bindings: []rbacv1.RoleBinding{shared, binding("all", rbacv1.Subject{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:ops"})},
			want:     "through a group", commands: 1,
		},
		"a namespace in which it did no work": {bindings: []rbacv1.RoleBinding{binding("tenant/work", shopAccount)}, want: "were not read"},
		"a binding that is newer":             {bindings: []rbacv1.RoleBinding{recent}, want: "made after"},
		"a use that no rule explains":         {bindings: []rbacv1.RoleBinding{shared}, usage: unexplained, want: "the warning above"},
		"a shared account":                    {bindings: []rbacv1.RoleBinding{shared}, pods: []string{"backup-x2x4z", "shop-0"}, want: "not all were watched: backup, shop"},
		"another cluster":                     {want: "may be another cluster"},
	} {
		if c.usage == nil {
			c.usage = shop()
		}
		got, err := output(t, command{output: "role", connect: clusterOf(t, c.bindings, c.pods...)}, logOf(t, "eu", c.usage))
		if err != nil || !strings.Contains(got, c.want) || strings.Count(got, "kubectl patch") != c.commands {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestAForcedDraftSaysSo(t *testing.T) {
	u := shop()
	u.Watched[0].To = start.Add(5 * time.Second)
	if got, err := output(t, command{output: "role", force: true}, logOf(t, "eu", u)); err != nil || !strings.Contains(got, "--force: it was watched for 5s") {
		t.Errorf("%v\n%s", err, got)
	}
}
