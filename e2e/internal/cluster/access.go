package cluster

import (
	"context"
	"fmt"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Access is a way into a cluster: an address and an identity.
type Access struct {
	Name      string // as the API server knows the user
	Server    string
	CAFile    string
	Token     string
	Namespace string // of the kubeconfig's context
}

// BearerToken lets a fault.Match select this identity's requests.
func (a Access) BearerToken() string { return a.Token }

// Via returns the same identity through another server, such as the tap.
func (a Access) Via(server, caFile string) Access {
	a.Server, a.CAFile = server, caFile
	return a
}

// Config returns a client configuration with no rate limit.
func (a Access) Config() *rest.Config {
	return &rest.Config{
		Host:            a.Server,
		BearerToken:     a.Token,
		TLSClientConfig: rest.TLSClientConfig{CAFile: a.CAFile},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
}

// Kubeconfig writes a kubeconfig, and returns its path.
func (a Access) Kubeconfig(t rig.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	rig.Check(t, clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{"test": {Server: a.Server, CertificateAuthority: a.CAFile}},
		AuthInfos:      map[string]*api.AuthInfo{"test": {Token: a.Token}},
		Contexts:       map[string]*api.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: a.Namespace}},
		CurrentContext: "test",
	}, path))
	return path
}

// Rule allows verbs on one resource; with no verbs, get, list and watch.
func Rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	if len(verbs) == 0 {
		verbs = []string{"get", "list", "watch"}
	}
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// Everything allows every verb on every resource.
func Everything() rbacv1.PolicyRule { return Rule("*", "*", "*") }

// User returns one of Options.Users.
func (c *Cluster) User(t rig.T, name string) Access {
	t.Helper()
	a := c.Admin
	a.Name, a.Token = name, c.plane.Tokens[name]
	if a.Token == "" {
		t.Fatalf("user %q is not in cluster.Options.Users", name)
	}
	return a
}

// ServiceAccount makes a service account that holds rules in every namespace.
func (c *Cluster) ServiceAccount(t rig.T, namespace, name string, rules ...rbacv1.PolicyRule) Access {
	t.Helper()
	ctx, accounts := context.Background(), c.Kube.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	rig.Check(t, err)
	token, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 3600))},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	a := c.Admin
	a.Name, a.Token, a.Namespace = "system:serviceaccount:"+namespace+":"+name, token.Status.Token, namespace
	if len(rules) > 0 {
		c.Grant(t, a, "", rules...)
	}
	return a
}

// Grant gives a user rules in one namespace, or in all if that is empty. It returns, as revoke does,
// when the authorizer has caught up.
func (c *Cluster) Grant(t rig.T, to Access, namespace string, rules ...rbacv1.PolicyRule) (revoke func()) {
	t.Helper()
	ctx, rbac, name := context.Background(), c.Kube.RbacV1(), Unique("grant")
	meta := metav1.ObjectMeta{Name: name}
	// No other grant has the marker, so it tells when this one is in force.
	marker := rbacv1.PolicyRule{APIGroups: []string{"harness.test"}, Resources: []string{name}, Verbs: []string{"use"}}
	_, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{
		ObjectMeta: meta, Rules: append([]rbacv1.PolicyRule{marker}, rules...),
	}, metav1.CreateOptions{})
	rig.Check(t, err)

	role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name}
	subjects := []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: to.Name}}
	unbind := rbac.ClusterRoleBindings().Delete
	if namespace == "" {
		_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}, metav1.CreateOptions{})
	} else {
		unbind = rbac.RoleBindings(namespace).Delete
		_, err = rbac.RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}, metav1.CreateOptions{})
	}
	rig.Check(t, err)

	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               to.Name,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Group: "harness.test", Resource: name, Verb: "use"},
	}}
	rig.Eventually(t, "a grant to take effect", func() error { return c.allowed(review, true) })
	return func() {
		t.Helper()
		rig.Check(t, unbind(ctx, name, metav1.DeleteOptions{}))
		rig.Eventually(t, "a grant to end", func() error { return c.allowed(review, false) })
	}
}

func (c *Cluster) allowed(review *authorizationv1.SubjectAccessReview, want bool) error {
	answer, err := c.Kube.AuthorizationV1().SubjectAccessReviews().Create(context.Background(), review, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if answer.Status.Allowed != want {
		return fmt.Errorf("allowed is %t (%s)", answer.Status.Allowed, answer.Status.Reason)
	}
	return nil
}
