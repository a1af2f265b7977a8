package rights

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/kube"
)

type rulesReview struct {
	Status struct {
		Resources []struct {
			Groups    []string `json:"apiGroups"`
			Resources []string `json:"resources"`
			Verbs     []string `json:"verbs"`
			Names     []string `json:"resourceNames"`
		} `json:"resourceRules"`
		URLs []struct {
			URLs  []string `json:"nonResourceURLs"`
			Verbs []string `json:"verbs"`
		} `json:"nonResourceRules"`
		Incomplete bool `json:"incomplete"`
	} `json:"status"`
}

// Read asks for the rules of our own account in a namespace, which include the cluster-wide ones. With
// "" it gets those alone. They are incomplete if an authorizer cannot list what it allows.
func Read(ctx context.Context, client *kube.Client, namespace string) (rules []footprint.Rule, incomplete bool, err error) {
	asked := namespace
	if namespace == "" {
		asked = nowhere
	}
	reply, err := kube.JSON[rulesReview](ctx, client, kube.Request{
		Method: http.MethodPost, Path: "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
		Body: fmt.Appendf(nil, `{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectRulesReview","spec":{"namespace":%q}}`, asked),
	})
	if err != nil {
		return nil, false, fmt.Errorf("ask for our own rights: %w", err)
	}
	for _, r := range reply.Status.Resources {
		rules = append(rules, footprint.Rule(r))
	}
	// A RoleBinding to a ClusterRole shows that role's URLs too, but does not grant them.
	if namespace != "" {
		return rules, reply.Status.Incomplete, nil
	}
	for _, r := range reply.Status.URLs {
		if slices.Contains(r.URLs, "*") {
			r.URLs = []string{footprint.AnyURL}
		}
		rules = append(rules, footprint.Rule{Groups: []string{""}, Resources: r.URLs, Verbs: r.Verbs})
	}
	return rules, reply.Status.Incomplete, nil
}
