package footprint_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func wantForbidden(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.IsForbidden(err) || !strings.Contains(err.Error(), text) {
		t.Fatalf("want a 403 that says %q, got %v", text, err)
	}
}

func TestOnlyTheAuthorizersRefusalsAreMissingRights(t *testing.T) {
	t.Parallel()
	c, ctx := shared.Get(t), t.Context()
	home := c.Namespace(t)
	tenant := c.ServiceAccount(t, home, "tenant", cluster.Rule("", "services", "list"))
	account := c.ServiceAccount(t, home, "subject", cluster.Rule("", "configmaps", "create"), cluster.Rule("", "pods", "create"),
		cluster.Rule("", "serviceaccounts", "impersonate"), cluster.Rule("", "services", "list"))
	s := startSidecar(t, account)
	core := s.client(account).CoreV1()

	none := corev1.ResourceList{"count/configmaps": resource.MustParse("0")}
	quota, err := c.Kube.CoreV1().ResourceQuotas(home).Create(ctx,
		&corev1.ResourceQuota{ObjectMeta: named("none"), Spec: corev1.ResourceQuotaSpec{Hard: none}}, metav1.CreateOptions{})
	rig.Check(t, err)
	quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none}
	_, err = c.Kube.CoreV1().ResourceQuotas(home).UpdateStatus(ctx, quota, metav1.UpdateOptions{})
	rig.Check(t, err)
	rig.Eventually(t, "the quota to bite", func() error {
		_, err := c.Kube.CoreV1().ConfigMaps(home).Create(ctx, &corev1.ConfigMap{ObjectMeta: named("a")}, metav1.CreateOptions{DryRun: []string{"All"}})
		if err == nil || !strings.Contains(err.Error(), "exceeded quota") {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
	_, err = core.ConfigMaps(home).Create(ctx, &corev1.ConfigMap{ObjectMeta: named("a")}, metav1.CreateOptions{})
	wantForbidden(t, err, "exceeded quota")
	pod := &corev1.Pod{ObjectMeta: named("a"), Spec: corev1.PodSpec{ServiceAccountName: "absent", Containers: []corev1.Container{{Name: "a", Image: "a"}}}}
	_, err = core.Pods(home).Create(ctx, pod, metav1.CreateOptions{})
	wantForbidden(t, err, "error looking up service account")

	config := s.via(account).Config()
	config.Impersonate.UserName = tenant.Name
	asTenant := kubernetes.NewForConfigOrDie(config).CoreV1()
	_, err = asTenant.Services(home).List(ctx, metav1.ListOptions{})
	rig.Check(t, err)
	_, err = asTenant.Secrets(home).List(ctx, metav1.ListOptions{})
	wantForbidden(t, err, "tenant")

	_, err = core.Nodes().Get(ctx, "a", metav1.GetOptions{})
	wantForbidden(t, err, "cannot get")
	s.await(map[string]string{
		"get nodes": "missing", "create configmaps": "needed", "create pods": "needed",
		"impersonate serviceaccounts": "needed", "list services": "unseen", "list secrets": "",
	})
	s.Eventually(sw.Equals("rights", sw.Labels{"state": "missing"}, 1), sw.Equals("rights_refusals_total", nil, 1))

	c.Grant(t, account, "", cluster.Rule("", "nodes", "get"))
	if _, err = core.Nodes().Get(ctx, "a", metav1.GetOptions{}); !errors.IsNotFound(err) {
		t.Fatal(err)
	}
	s.Eventually(sw.Equals("rights", sw.Labels{"state": "missing"}, 0))
}

func TestARoleThatIsTooSmallShowsWhatItLacks(t *testing.T) {
	t.Parallel()
	c, ctx := shared.Get(t), t.Context()
	home := c.Namespace(t)
	account := c.ServiceAccount(t, home, "subject", cluster.Rule("", "configmaps", "patch"), cluster.Rule("", "secrets", "create"))
	s := startSidecar(t, account)
	core := s.client(account).CoreV1()

	_, err := core.ConfigMaps(home).Patch(ctx, "a", types.ApplyPatchType, []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}"), metav1.PatchOptions{FieldManager: "a"})
	wantForbidden(t, err, "cannot create")
	owned := &corev1.Secret{ObjectMeta: named("a")}
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "a", UID: "1", BlockOwnerDeletion: new(true)}}
	_, err = core.Secrets(home).Create(ctx, owned, metav1.CreateOptions{})
	wantForbidden(t, err, "finalizers")
	config := s.via(account).Config()
	config.Impersonate.UserName = "someone"
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Pods(home).List(ctx, metav1.ListOptions{})
	wantForbidden(t, err, "cannot impersonate")

	s.await(map[string]string{
		"create configmaps": "missing", "update deployments/finalizers": "missing", "impersonate users": "missing",
		"patch configmaps": "needed", "create secrets": "needed", "list pods": "",
	})
}

func TestARightThatCannotBeHandedOutIsMissing(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	home := c.Namespace(t)
	account := c.ServiceAccount(t, home, "subject", cluster.Rule(rbacv1.GroupName, "roles", "create"), cluster.Rule("", "secrets", "get"))
	s := startSidecar(t, account)
	role := &rbacv1.Role{ObjectMeta: named("a"), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get", "list", "watch"}},
		{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, ResourceNames: []string{"one"}, Verbs: []string{"patch"}},
	}}
	_, err := s.client(account).RbacV1().Roles(home).Create(t.Context(), role, metav1.CreateOptions{})
	wantForbidden(t, err, "not currently held")
	s.await(map[string]string{
		"list secrets": "missing", "watch secrets": "missing", "patch deployments": "missing", "get secrets": "needed", "escalate roles": "",
	})
}

func TestUsageAddsUpOverRestartsAndKeepsLimitsToNames(t *testing.T) {
	t.Parallel()
	c, ctx := shared.Get(t), t.Context()
	home, other := c.Namespace(t), c.Namespace(t)
	account := c.ServiceAccount(t, home, "subject", cluster.Rule("", "services"), cluster.Rule("", "endpoints"))
	c.Grant(t, account, other, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get", "delete"}, ResourceNames: []string{"key"}})
	c.Secrets(t, other).Create("key")

	first := startSidecar(t, account, "--resource=endpoints")
	_, err := first.client(account).CoreV1().Secrets(other).Get(ctx, "key", metav1.GetOptions{})
	rig.Check(t, err)
	first.await(map[string]string{"get secrets": "used", "delete secrets": "unseen"})
	log := first.stop()

	second := startSidecar(t, account)
	if _, err = second.client(account).CoreV1().Services(home).Get(ctx, "a", metav1.GetOptions{}); !errors.IsNotFound(err) {
		t.Fatal(err)
	}
	second.await(map[string]string{"get services": "used", "list services": "unseen", "get secrets": ""})

	role := draft(t, "--url="+second.URL, log, log)
	for _, want := range []string{
		"# get: requested once, in " + other + "\n- apiGroups: [\"\"]\n  resources: [\"secrets\"]\n  resourceNames: [\"key\"]\n  verbs: [\"get\"]",
		"# get: requested once, in " + home + "\n- apiGroups: [\"\"]\n  resources: [\"services\"]\n  verbs: [\"get\"]",
		"#   secrets: delete\n", "#   services: list, watch\n",
	} {
		if !strings.Contains(role, want) {
			t.Errorf("the draft lacks %q:\n%s", want, role)
		}
	}
	if report, _, _ := sw.Command(t, "evidence", log); !strings.Contains(report, "PR.AA-05") {
		t.Errorf("the evidence report says nothing of rights:\n%s", report)
	}
	if _, page := second.Get("/"); !strings.Contains(page, "list, watch") {
		t.Errorf("the status page says nothing of rights:\n%s", page)
	}
}

func TestWithOtherCredentialsNothingIsCalledUnseen(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	home := c.Namespace(t)
	subject := c.ServiceAccount(t, home, "subject", cluster.Rule("", "services"))
	s := startSidecar(t, c.ServiceAccount(t, home, "watcher", cluster.Rule("", "secrets")))
	_, err := s.client(subject).CoreV1().Services(home).List(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)

	got := s.await(map[string]string{"list services": "used"})
	if got.RulesKnown || len(got.Rights) != 1 || !strings.Contains(got.Caveats[0], "credentials") {
		t.Errorf("got %+v", got)
	}
	s.Now(sw.Absent("rights", sw.Labels{"state": "unseen"}))
	if role, stderr, code := sw.Command(t, "footprint", "--output=role", "--url="+s.URL); code == 0 || role != "" || !strings.Contains(stderr, "credentials") {
		t.Errorf("exit code %d, %q, %q", code, role, stderr)
	}
}

func TestTheRightsGateTurnsItAllOff(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	account := c.ServiceAccount(t, c.Namespace(t), "subject", cluster.Rule("", "services"))
	s := startSidecar(t, account, "--feature-gates=Rights=false")
	_, err := s.client(account).CoreV1().Services("default").List(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
	if _, err := footprint(t, "--url="+s.URL); err == nil || !strings.Contains(err.Error(), "Rights gate") {
		t.Errorf("from the sidecar: %v", err)
	}
	if _, err := footprint(t, s.stop()); err == nil || !strings.Contains(err.Error(), "no usage in the logs") {
		t.Errorf("from its log: %v", err)
	}
	if count := rulesReviews(t, c, account); count > 0 {
		t.Errorf("it read its rules %d times", count)
	}
}

func rulesReviews(t *testing.T, c *cluster.Cluster, account cluster.Access) int {
	return len(slices.DeleteFunc(c.AuditLog(t, account), func(e cluster.AuditEvent) bool {
		return e.ObjectRef.Resource != "selfsubjectrulesreviews"
	}))
}

func TestFiveThousandNamespaces(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	account := c.ServiceAccount(t, c.Namespace(t), "subject", cluster.Rule("", "services"))
	s := startSidecar(t, account)
	core := s.client(account).CoreV1()
	var visits errgroup.Group
	visits.SetLimit(8)
	for i := range 5000 {
		visits.Go(func() error {
			if _, err := core.Services(fmt.Sprint("tenant-", i)).Get(t.Context(), "a", metav1.GetOptions{}); !errors.IsNotFound(err) {
				return fmt.Errorf("got %w", err)
			}
			return nil
		})
	}
	rig.Check(t, visits.Wait())
	s.await(map[string]string{"get services": "used", "list services": "unseen"})

	if _, usage := s.Get("/api/v1/usage"); len(usage) > 8<<10 {
		t.Errorf("the usage takes %d bytes", len(usage))
	}
	// Once for the cluster, and once for the account's own namespace.
	if count := rulesReviews(t, c, account); count != 2 {
		t.Errorf("it read its rules %d times", count)
	}
	if role := draft(t, "--url="+s.URL, "--narrow"); !strings.Contains(role, "kind: ClusterRole\n") || strings.Contains(role, "kind: Role\n") {
		t.Errorf("want a ClusterRole alone:\n%s", role)
	}
}
