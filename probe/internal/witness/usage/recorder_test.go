package usage

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

func tokenOf(account, signature string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"system:serviceaccount:home:`+account+`"}`)) + "." + signature
}

// apiServer answers rules reviews with fixed rules, and knows one kind.
type apiServer struct {
	status  string
	reviews atomic.Int64
}

func (s *apiServer) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.Method == http.MethodPost {
		s.reviews.Add(1)
		fmt.Fprintf(w, `{"status":%s}`, s.status)
	} else {
		_, _ = io.WriteString(w, `{"resources":[{"name":"geese","kind":"Goose","namespaced":false}]}`)
	}
	return w.Result(), nil
}

const everything = `{"resourceRules":[{"apiGroups":["*"],"resources":["*"],"verbs":["*"]}]}`

func startRecorder(t *testing.T, server *apiServer) *Recorder {
	client, err := kube.New(&rest.Config{
		Host: "https://127.0.0.1:1", BearerToken: tokenOf("subject", "ours"),
		WrapTransport: func(http.RoundTripper) http.RoundTripper { return server },
	})
	if err != nil {
		t.Fatal(err)
	}
	r := NewRecorder(client, func() uint64 { return 0 })
	t.Cleanup(pace.Go(r.Run))
	return r
}

// request takes a line such as "GET /api/v1/pods", and for a patch the kind of patch at its end.
func request(line string, code int, body string) *requests.Request {
	words := append(strings.Fields(line), "json")
	target, _ := url.Parse(words[1])
	return &requests.Request{
		RequestInfo: kube.ParseRequest(words[0], target), Path: target.Path, Code: code,
		Header:      http.Header{"Authorization": {"Bearer " + tokenOf("subject", "rotated")}},
		ContentType: "application/" + words[2], Body: []byte(body),
	}
}

func refusal(line, message string) *requests.Request {
	r := request(line, http.StatusForbidden, "")
	r.Refusal = &metav1.Status{Message: message}
	return r
}

func usageOf(r *Recorder) *footprint.Usage {
	time.Sleep(2 * publishEvery) // on the test's own clock
	var report witness.Report
	r.AddTo(&report, time.Now())
	return report.Usage
}

func protobuf(t *testing.T, object interface{ Marshal() ([]byte, error) }) string {
	raw, err := object.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	envelope, err := (&apiruntime.Unknown{Raw: raw}).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return string(protobufMagic) + string(envelope)
}

func TestWhatRequestsAreBookedAs(t *testing.T) {
	const (
		pod            = "/api/v1/namespaces/a/pods/p"
		roles          = "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles"
		bindings       = "/apis/rbac.authorization.k8s.io/v1/namespaces/a/rolebindings"
		goose          = `{"apiVersion":"farm/v1","kind":"Goose","blockOwnerDeletion":true}`
		policies       = "/apis/admissionregistration.k8s.io/v1/mutatingadmissionpolicies"
		policyBindings = "/apis/admissionregistration.k8s.io/v1/mutatingadmissionpolicybindings"
		policy         = `{"metadata":{"name":"p"},"spec":{"paramKind":{"apiVersion":"farm/v1","kind":"Goose"}}}`
		denied         = `pods "p" is forbidden: User "u" cannot get resource "pods" in API group "" in the namespace "a"`
	)
	role := protobuf(t, &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"*"}},
	}})
	for name, c := range map[string]struct {
		requests []*requests.Request
		want     []string
	}{
		"not found is allowed": {[]*requests.Request{request("GET "+pod, 404, "")}, []string{"requested get pods in a"}},
		"a bad token":          {[]*requests.Request{request("GET "+pod, 401, "")}, nil},
		"throttled":            {[]*requests.Request{request("GET "+pod, 429, "")}, []string{"attempted get pods in a"}},
		"refused":              {[]*requests.Request{refusal("GET "+pod, denied)}, []string{"refused get pods in a"}},
		"refused, then allowed": {
			[]*requests.Request{refusal("GET "+pod, denied), request("GET "+pod, 200, "")}, []string{"requested get pods in a"},
		},
		"a webhook quotes a refusal": {
			[]*requests.Request{refusal("GET "+pod, `admission webhook "w" denied the request: `+denied)}, []string{"attempted get pods in a"},
		},
		"a refused URL": {
			[]*requests.Request{refusal("GET /metrics", `forbidden: User "u" cannot get path "/metrics"`), request("GET /apis/apps/v1", 200, "")},
			[]string{"refused get /metrics in "},
		},
		"a path that looks like a wildcard": {[]*requests.Request{request("GET /api/v1/*", 404, ""), request("GET /*", 404, "")}, nil},
		"an apply in YAML": {
			[]*requests.Request{request("PATCH "+pod+" apply-patch+yaml", 200, "metadata:\n  ownerReferences:\n  - "+goose)},
			[]string{"applied create pods in a", "changes_owners delete pods in a", "requested patch pods in a", "blocks_owner update geese.farm/finalizers in "},
		},
		"an apply that creates does not prove the right to delete": {
			[]*requests.Request{
				refusal("DELETE "+pod, strings.Replace(denied, "cannot get", "cannot delete", 1)),
				request("PATCH "+pod+" apply-patch+yaml", 201, `{"metadata":{"ownerReferences":[{"kind":"Goose"}]}}`),
			},
			[]string{"applied create pods in a", "changes_owners delete pods in a", "refused delete pods in a", "requested patch pods in a"},
		},
		"an apply of status": {[]*requests.Request{request("PATCH "+pod+"/status apply-patch+yaml", 200, "{}")}, []string{"requested patch pods/status in a"}},
		"a JSON patch adds an owner": {
			[]*requests.Request{request("PATCH "+pod+" json-patch+json", 200, `[{"op":"add","path":"/metadata/ownerReferences/-","value":`+goose+`}]`)},
			[]string{"changes_owners delete pods in a", "requested patch pods in a", "blocks_owner update geese.farm/finalizers in "},
		},
		"a patch removes the owners": {
			[]*requests.Request{request("PATCH "+pod+" merge-patch+json", 200, `{"metadata":{"ownerReferences":null}}`)},
			[]string{"changes_owners delete pods in a", "requested patch pods in a"},
		},
		"a role in protobuf, and its binding": {
			[]*requests.Request{request("POST "+roles, 201, role), request("POST "+bindings, 201, `{"roleRef":{"kind":"Role","name":"r"}}`)},
			[]string{
				"delegated * secrets in a", "requested create rolebindings in a", "grants_known bind roles in a",
				"requested create roles in a", "grants_known escalate roles in a",
			},
		},
		"a binding of someone else's role": {
			[]*requests.Request{request("POST "+bindings, 201, `{"roleRef":{"kind":"ClusterRole","name":"view"}}`)},
			[]string{"grants_unknown bind clusterroles in a", "requested create rolebindings in a"},
		},
		"a patch that hides a role's rules": {
			[]*requests.Request{request("PATCH "+roles+"/r merge-patch+json", 200, `{"metadata":{"labels":{"a":"b"}}}`)},
			[]string{"grants_unknown escalate roles in a", "requested patch roles in a"},
		},
		"a policy with parameters, and its binding": {
			[]*requests.Request{request("POST "+policies, 201, policy), request("POST "+policyBindings, 201, `{"spec":{"policyName":"p","paramRef":{}}}`)},
			[]string{
				"requested create mutatingadmissionpolicies in ", "requested create mutatingadmissionpolicybindings in ",
				"reads_params get geese.farm in ", "reads_params list geese.farm in ",
			},
		},
		"a policy and a binding without": {
			[]*requests.Request{request("POST "+policies, 201, `{"spec":{}}`), request("POST "+policyBindings, 201, `{"spec":{"policyName":"p"}}`)},
			[]string{"requested create mutatingadmissionpolicies in ", "requested create mutatingadmissionpolicybindings in "},
		},
		"a binding of someone else's policy": {
			[]*requests.Request{request("POST "+policyBindings, 201, `{"spec":{"policyName":"q","paramRef":{"name":"n"}}}`)},
			[]string{"reads_unknown_params get *.* in ", "reads_unknown_params list *.* in ", "requested create mutatingadmissionpolicybindings in "},
		},
		"a patch that hides a policy's parameters": {
			[]*requests.Request{request("PATCH "+policies+"/p json-patch+json", 200, `[{"op":"replace","path":"/spec/paramKind/kind","value":"Goose"}]`)},
			[]string{"reads_unknown_params get *.* in ", "requested patch mutatingadmissionpolicies in "},
		},
		"it asks whether it may": {
			[]*requests.Request{
				request("POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", 201, `{"spec":{"resourceAttributes":{"verb":"list","resource":"nodes"}}}`),
				request("GET "+pod, 200, ""),
			},
			[]string{"checked list nodes in ", "requested get pods in a"},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := startRecorder(t, &apiServer{status: everything})
			for _, request := range c.requests {
				r.Finished(request)
			}
			var got []string
			for _, use := range usageOf(r).Uses {
				text := fmt.Sprintf("%s %s in %s", use.Basis, use.Pair, strings.Join(use.Namespaces, ","))
				got = append(got, strings.NewReplacer("."+rbacv1.GroupName, "", "."+admissionGroup, "").Replace(text))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
		})
	}
}

func TestOtherCredentialsAreLeftOutAndNoTokenIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRecorder(t, &apiServer{status: `{"incomplete":true}`})
		other := request("GET /api/v1/secrets", 200, "")
		other.Header.Set("Authorization", "Bearer "+tokenOf("other", "theirs"))
		r.Finished(other)
		r.Finished(request("GET /api/v1/pods", 200, ""))
		u := usageOf(r)
		encoded, _ := json.Marshal(u)
		if u.Foreign != 1 || len(u.Uses) != 1 || u.Uses[0].Resource != "pods" || !u.Rules.Incomplete || strings.Contains(string(encoded), "e30.") {
			t.Errorf("got %s", encoded)
		}
	})
}

func TestABodyThatWasNotCopiedIsOwnedUpTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRecorder(t, &apiServer{status: everything})
		large := request("POST /api/v1/namespaces/a/pods", 201, "")
		large.BodyLost = true
		r.Finished(large)
		if u := usageOf(r); u.Lost != 1 || u.Requests() != 1 {
			t.Errorf("got %+v", u)
		}
	})
}

func TestAFailoverIsAWriteAfterWaiting(t *testing.T) {
	for methods, want := range map[string]bool{"GET PUT GET PUT GET PUT PUT": false, "GET GET GET": false, "GET GET GET PUT": true} {
		synctest.Test(t, func(t *testing.T) {
			r := startRecorder(t, &apiServer{status: everything})
			for method := range strings.FieldsSeq(methods) {
				r.Finished(request(method+" /apis/coordination.k8s.io/v1/namespaces/a/leases/l", 200, "{}"))
			}
			if got := usageOf(r).TookOver; got != want {
				t.Errorf("%s: %t", methods, got)
			}
		})
	}
}

// Every answer here is at odds with the rules, which is what brings a reading forward.
func TestRulesAreReadAFewTimesAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &apiServer{status: "{}"}
		r := startRecorder(t, server)
		const hours, places = 6, 2 // the cluster and the account's namespace
		for range hours * 360 {
			r.Finished(request("GET /api/v1/namespaces/home/pods", 200, ""))
			time.Sleep(10 * time.Second)
		}
		if got := server.reviews.Load(); got < 2*hours*places || got > (3*hours+2)*places {
			t.Errorf("%d readings", got)
		}
	})
}

func TestMemoryIsBoundedWithManyNamespacesAndResources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &apiServer{status: "{}"}
		r := startRecorder(t, server)
		heapAfter := func(from, to int) int64 {
			for i := from; i < to; i++ {
				for _, resource := range []string{"pods", "secrets", "services", fmt.Sprint("kind", i)} {
					r.Finished(request(fmt.Sprintf("POST /api/v1/namespaces/n%d/%s", i, resource), 201,
						`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Unserved","blockOwnerDeletion":true}]}}`))
				}
			}
			usageOf(r)
			runtime.GC()
			runtime.GC() // pools are emptied only by the second
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		before := heapAfter(0, 2500)
		if grown := heapAfter(2500, 5000) - before; grown > 64<<10 {
			t.Errorf("2,500 more namespaces took %d bytes", grown)
		}
		u := usageOf(r)
		pods := u.Uses[slices.IndexFunc(u.Uses, func(use footprint.Use) bool { return use.Resource == "pods" })]
		if !pods.More || pods.Count != 5000 || u.Lost == 0 || server.reviews.Load() > 2*(1+footprint.MaxNamespaces) {
			t.Errorf("got %+v, %d lost, %d readings", pods, u.Lost, server.reviews.Load())
		}
	})
}
