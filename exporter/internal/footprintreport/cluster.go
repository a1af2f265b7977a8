package footprintreport

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stalewatch/stalewatch/internal/kube"
)

const pageSize = 500

// clusterTimeout bounds all the reading for one account.
const clusterTimeout = 30 * time.Second

const accountPrefix = "system:serviceaccount:"

// account is a service account.
type account struct{ namespace, name string }

// accountOf returns the zero value unless the user is a service account. The name may come from a damaged log.
func accountOf(user string) account {
	rest, isAccount := strings.CutPrefix(user, accountPrefix)
	namespace, name, _ := strings.Cut(rest, ":")
	if !isAccount || len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return account{}
	}
	return account{namespace, name}
}

func (a account) user() string { return accountPrefix + a.namespace + ":" + a.name }

// isNamedBy reports whether a binding's subject is this account and nobody else.
func (a account) isNamedBy(s rbacv1.Subject, bindingNamespace string) bool {
	if s.Kind == rbacv1.ServiceAccountKind {
		return s.Name == a.name && cmp.Or(s.Namespace, bindingNamespace) == a.namespace
	}
	return s.Kind == rbacv1.UserKind && s.Name == a.user()
}

func (a account) belongsTo(s rbacv1.Subject) bool {
	groups := []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + a.namespace}
	return s.Kind == rbacv1.GroupKind && slices.Contains(groups, s.Name)
}

// standing is what an account is bound to, and what runs as it. The rules that a sidecar reads tell neither.
type standing struct {
	server string
	// bindings has both kinds. A ClusterRoleBinding is one with no namespace.
	bindings  []rbacv1.RoleBinding
	workloads []string
	// containers are those of its pods, apart from the sidecar.
	containers []string
}

type pod struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		InitContainers []container `json:"initContainers"`
		Containers     []container `json:"containers"`
	} `json:"spec"`
}

type container struct {
	Name string `json:"name"`
}

// readStanding only lists, with the user's own credentials.
func readStanding(ctx context.Context, client *kube.Client, a account) (*standing, error) {
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	s := &standing{server: client.Config().Host}
	named := false
	for _, resource := range []string{"clusterrolebindings", "rolebindings"} {
		err := kube.Each(ctx, client, "/apis/rbac.authorization.k8s.io/v1/"+resource, url.Values{}, pageSize, func(b rbacv1.RoleBinding) {
			direct := slices.ContainsFunc(b.Subjects, func(subject rbacv1.Subject) bool { return a.isNamedBy(subject, b.Namespace) })
			named = named || direct
			// Kubernetes' own bindings give every account the same few rights.
			isBuiltIn := b.Labels["kubernetes.io/bootstrapping"] == "rbac-defaults"
			throughGroup := !isBuiltIn && slices.ContainsFunc(b.Subjects, a.belongsTo)
			if direct || throughGroup {
				s.bindings = append(s.bindings, b)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource, err)
		}
	}
	if !named {
		return nil, fmt.Errorf("no binding at %s names the account, so it may be another cluster", s.server)
	}
	ofAccount := url.Values{"fieldSelector": {"spec.serviceAccountName=" + a.name}}
	if err := kube.Each(ctx, client, "/api/v1/namespaces/"+a.namespace+"/pods", ofAccount, pageSize, s.addPod); err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	return s, nil
}

func (s *standing) addPod(p pod) {
	if workload := kube.WorkloadOf(p.Metadata.Name); !slices.Contains(s.workloads, workload) {
		s.workloads = append(s.workloads, workload)
	}
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if c.Name != "stalewatch" && !slices.Contains(s.containers, c.Name) {
			s.containers = append(s.containers, c.Name)
		}
	}
}
