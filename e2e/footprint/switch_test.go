package footprint_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// follow does what a draft says: it applies it, and hands each of its commands to a shell.
func follow(t *testing.T, c *cluster.Cluster, account cluster.Access, role string) {
	t.Helper()
	apply(t, c, role)
	env := []string{
		"KUBECONFIG=" + c.Admin.Kubeconfig(t),
		"PATH=" + filepath.Dir(rig.Kubernetes(t, "", "kubectl")) + string(os.PathListSeparator) + os.Getenv("PATH"),
	}
	for line := range strings.Lines(role) {
		command := strings.TrimSpace(strings.TrimPrefix(line, "#"))
		if !strings.HasPrefix(command, "kubectl ") {
			continue
		}
		if _, stderr, code := rig.Run(t, rig.Command{Path: "/bin/sh", Args: []string{"-c", command}, Env: env}); code != 0 {
			t.Fatalf("%s: %s", command, stderr)
		}
	}
	// A grant of nothing returns once the authorizer has caught up, and so with the draft as well.
	c.Grant(t, account, "")
	c.Grant(t, account, account.Namespace)
}

// wantNoWildcard asks as the administrator, so that the account's audit log shows no refusal.
func wantNoWildcard(t *testing.T, c *cluster.Cluster, account cluster.Access) {
	t.Helper()
	review, err := c.Kube.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: account.Name, ResourceAttributes: &authorizationv1.ResourceAttributes{Resource: "anything", Verb: "get"}},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	if review.Status.Allowed {
		t.Fatalf("the account keeps its old rights: %s", review.Status.Reason)
	}
}

// writePolicy makes an admission policy whose parameters are ConfigMaps. It matches no object.
func writePolicy(t *testing.T, client kubernetes.Interface) (name string, err error) {
	nothing := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{"absent.test"}, APIVersions: []string{"v1"}, Resources: []string{"things"}},
	}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: named(cluster.Unique("policy")), Spec: admissionv1.ValidatingAdmissionPolicySpec{
		ParamKind:        &admissionv1.ParamKind{APIVersion: "v1", Kind: "ConfigMap"},
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: nothing}}},
		Validations:      []admissionv1.Validation{{Expression: "true"}},
	}}
	_, err = client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Create(t.Context(), policy, metav1.CreateOptions{})
	return policy.Name, err
}

// bindPolicy selects the parameters by their labels, which takes the right to list them.
func bindPolicy(t *testing.T, client kubernetes.Interface, policy string) {
	t.Helper()
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named(cluster.Unique("binding")), Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: policy, ValidationActions: []admissionv1.ValidationAction{admissionv1.Warn},
		ParamRef: &admissionv1.ParamRef{Selector: &metav1.LabelSelector{}, ParameterNotFoundAction: new(admissionv1.AllowAction)},
	}}
	_, err := client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Create(t.Context(), binding, metav1.CreateOptions{})
	rig.Check(t, err)
}

func TestRoundTripOfAdmissionPolicies(t *testing.T) {
	t.Parallel()
	for name, ownsPolicy := range map[string]bool{"its own": true, "someone else's": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			account := c.ServiceAccount(t, c.Namespace(t), "subject",
				cluster.Rule(admissionv1.GroupName, "*", "*"), cluster.Rule("", "configmaps"), cluster.Rule("", "secrets"), cluster.Rule("", "nodes", "delete"))
			s := startSidecar(t, account)
			work := func() {
				author := c.Kube
				if ownsPolicy {
					author = s.client(account)
				}
				policy, err := writePolicy(t, author)
				rig.Check(t, err)
				bindPolicy(t, s.client(account), policy)
			}
			work()
			secrets := "needed"
			if ownsPolicy {
				secrets = "unseen"
			}
			s.await(map[string]string{"get configmaps": "needed", "list configmaps": "needed", "watch configmaps": "unseen", "get secrets": secrets})
			follow(t, c, account, draft(t, "--url="+s.URL))
			wantForbidden(t, s.client(account).CoreV1().Nodes().Delete(t.Context(), "absent", metav1.DeleteOptions{}), "cannot delete")
			work()
		})
	}
}

func TestAPolicyWhoseParametersItMayNotReadShowsWhatItLacks(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	account := c.ServiceAccount(t, c.Namespace(t), "subject", cluster.Rule(admissionv1.GroupName, "validatingadmissionpolicies", "create"))
	s := startSidecar(t, account)
	if _, err := writePolicy(t, s.client(account)); !errors.IsInvalid(err) {
		t.Fatalf("want a 422, got %v", err)
	}
	s.await(map[string]string{"get configmaps": "missing"})
}

func TestFollowingADraftLeavesTheOthersInASharedBinding(t *testing.T) {
	t.Parallel()
	c, ctx := shared.Get(t), t.Context()
	home, tenant := c.Namespace(t), c.Namespace(t)
	account, neighbour := c.ServiceAccount(t, home, "subject"), c.ServiceAccount(t, home, "neighbour")
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: named(cluster.Unique("reconcilers")), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{
			{Kind: rbacv1.ServiceAccountKind, Namespace: home, Name: "neighbour"}, {Kind: rbacv1.ServiceAccountKind, Namespace: home, Name: "subject"},
		},
	}
	_, err := c.Kube.RbacV1().ClusterRoleBindings().Create(ctx, binding, metav1.CreateOptions{})
	rig.Check(t, err)
	c.Grant(t, account, "")
	c.Grant(t, account, tenant, cluster.Rule("", "secrets", "list"))
	s := startSidecar(t, account)
	_, err = s.client(account).CoreV1().Services("").List(ctx, metav1.ListOptions{})
	rig.Check(t, err)
	s.await(map[string]string{"list services": "used", "* *": "unseen"})

	if role, stderr, code := sw.Command(t, "footprint", "--output=role", "--url="+s.URL); code == 0 || role != "" || !strings.Contains(stderr, "it was watched for") {
		t.Errorf("after a moment: exit code %d, %q, %q", code, role, stderr)
	}
	role := draft(t, "--url="+s.URL)
	if want := fmt.Sprintf("Leave ClusterRoleBinding %s (to ClusterRole cluster-admin, shared with ServiceAccount %s/neighbour)", binding.Name, home); !strings.Contains(role, want) {
		t.Fatalf("the draft lacks %q:\n%s", want, role)
	}
	follow(t, c, account, role)
	wantNoWildcard(t, c, account)
	_, err = s.client(account).CoreV1().Services("").List(ctx, metav1.ListOptions{})
	rig.Check(t, err)
	// It was never seen to work there, so the draft knows nothing of that namespace.
	_, err = s.client(account).CoreV1().Secrets(tenant).List(ctx, metav1.ListOptions{})
	rig.Check(t, err)
	_, err = kubernetes.NewForConfigOrDie(neighbour.Config()).CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	rig.Check(t, err)
}

func TestACallerOnASharedLoopbackLearnsNoRule(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	home := c.Namespace(t)
	account := c.ServiceAccount(t, home, "private-account", cluster.Rule("", "services"), cluster.Rule("", "persistentvolumes", "create"))
	s := startSidecar(t, account, "--web.shared-loopback", "--resource=services")
	_, err := s.client(account).CoreV1().Services(home).List(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
	s.Eventually(sw.AtLeast("rights", sw.Labels{"state": "unseen", "risk": "high"}, 1))
	for _, path := range []string{"/", "/api/v1/report", "/api/v1/usage", "/metrics"} {
		if _, body := s.Get(path); strings.Contains(body, "persistentvolumes") || strings.Contains(body, "private-account") {
			t.Errorf("%s shows the account or its rules:\n%s", path, body)
		}
	}
	if text, stderr, _ := sw.Command(t, "footprint", "--url="+s.URL); !strings.Contains(text, "hidden from this caller") {
		t.Errorf("footprint says %q and %q", text, stderr)
	}
}

func TestFiveHundredKindsThatAreListedOnce(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	account := c.ServiceAccount(t, c.Namespace(t), "subject", cluster.Rule("absent.test", "*"))
	s := startSidecar(t, account)
	client := s.client(account).CoreV1().RESTClient()
	for i := range 500 {
		if err := client.Get().AbsPath(fmt.Sprintf("/apis/absent.test/v1/kind%ds", i)).Do(t.Context()).Error(); !errors.IsNotFound(err) {
			t.Fatal(err)
		}
	}
	s.Eventually(sw.Equals("requests_total", sw.Labels{"verb": "list"}, 500))
	if _, page := s.Get("/metrics"); strings.Count(page, "\nstalewatch_") > 400 {
		t.Errorf("there are %d series:\n%.3000s", strings.Count(page, "\nstalewatch_"), page)
	}
}
