package footprint

import "slices"

// Risk is how much harm a right can do.
type Risk string

// The levels of risk.
const (
	High   Risk = "high"
	Normal Risk = "normal"
)

var writeVerbs = []string{"create", "update", "patch"}

// dangers follows the ways to escalate that Kubernetes' own guide to RBAC lists.
var dangers = []struct {
	what string
	Rule
}{
	{"reads Secrets", Rule{Groups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get", "list", "watch"}}},
	{"runs workloads, and so can use any account and Secret in their namespace", Rule{
		Groups: []string{"", "apps", "batch"}, Verbs: writeVerbs,
		Resources: []string{
			"pods", "pods/ephemeralcontainers", "replicationcontrollers", "deployments", "replicasets", "statefulsets",
			"daemonsets", "jobs", "cronjobs",
		},
	}},
	{"runs commands in pods", Rule{Groups: []string{""}, Resources: []string{"pods/exec", "pods/attach"}, Verbs: []string{"get", "create"}}},
	{"can mount a node's files", Rule{Groups: []string{""}, Resources: []string{"persistentvolumes"}, Verbs: []string{"create"}}},
	{"reaches the kubelet, past admission and audit", Rule{Groups: []string{""}, Resources: []string{"nodes/proxy"}, Verbs: []string{"*"}}},
	{"can grant rights that it lacks", Rule{Groups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"escalate", "bind"}}},
	{"acts as another identity", Rule{Groups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"impersonate"}}},
	{"issues certificates", Rule{Groups: []string{"*"}, Resources: []string{"signers"}, Verbs: []string{"approve", "sign"}}},
	{"issues certificates", Rule{Groups: []string{"certificates.k8s.io"}, Resources: []string{"certificatesigningrequests"}, Verbs: []string{"create"}}},
	{"issues certificates", Rule{Groups: []string{"certificates.k8s.io"}, Resources: []string{"certificatesigningrequests/approval"}, Verbs: writeVerbs}},
	{"issues tokens", Rule{Groups: []string{""}, Resources: []string{"serviceaccounts/token"}, Verbs: []string{"create"}}},
	{"controls admission webhooks", Rule{
		Groups: []string{"admissionregistration.k8s.io"}, Verbs: []string{"create", "update", "patch", "delete", "deletecollection"},
		Resources: []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"},
	}},
	{"changes Namespaces, whose labels set pod security", Rule{Groups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"update", "patch"}}},
}

// danger says what makes a pair high-risk, and is empty for any other.
func danger(p Pair) string {
	if p.IsWildcard() {
		return "a wildcard also grants whatever is added later"
	}
	for _, d := range dangers {
		if d.Covers(p) {
			return d.what
		}
	}
	return ""
}

// IsDeletion reports whether the verb removes objects.
func IsDeletion(verb string) bool {
	return slices.Contains([]string{"delete", "deletecollection"}, verb)
}
