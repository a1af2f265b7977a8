// Package footprint compares what an account may do with what its controller was seen to do. It is
// pure: the probe gathers a Usage, and the exporter stores, adds up and shows it.
package footprint

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"
)

// Pair is one verb on one resource. Resource may end in a subresource, as "widgets/status" does, or be
// a URL such as "/metrics". In a rule, any of the three may be "*".
type Pair struct {
	Group    string `json:"group"`
	Resource string `json:"resource"`
	Verb     string `json:"verb"`
}

// IsURL reports whether the pair is about a URL, and not about objects.
func (p Pair) IsURL() bool { return strings.HasPrefix(p.Resource, "/") }

// IsWildcard reports whether the pair stands for others too.
func (p Pair) IsWildcard() bool {
	return p.Verb == "*" || p.Group == "*" || strings.Contains(p.Resource, "*")
}

// Target spells the resource as kubectl does, as in "deployments.apps/scale".
func (p Pair) Target() string {
	if p.Group == "" {
		return p.Resource
	}
	resource, subresource, found := strings.Cut(p.Resource, "/")
	if found {
		return resource + "." + p.Group + "/" + subresource
	}
	return resource + "." + p.Group
}

func (p Pair) String() string { return p.Verb + " " + p.Target() }

// With returns the pair with another verb.
func (p Pair) With(verb string) Pair {
	p.Verb = verb
	return p
}

// Compare orders pairs by group, resource and verb.
func (p Pair) Compare(q Pair) int {
	return cmp.Or(cmp.Compare(p.Group, q.Group), cmp.Compare(p.Resource, q.Resource), cmp.Compare(p.Verb, q.Verb))
}

// AnyURL is how a Rule spells the nonResourceURL "*".
const AnyURL = "/*"

// Rule is an RBAC rule. One about URLs has them in Resources, and the group "".
type Rule struct {
	Groups    []string `json:"groups"`
	Resources []string `json:"resources"`
	Verbs     []string `json:"verbs"`
	// Names, if there are any, limit the rule to those objects.
	Names []string `json:"names,omitempty"`
}

// Pairs spells the rule out. Wildcards stay as they are.
func (r Rule) Pairs() iter.Seq[Pair] {
	return func(yield func(Pair) bool) {
		for _, group := range r.Groups {
			for _, resource := range r.Resources {
				for _, verb := range r.Verbs {
					if !yield(Pair{Group: group, Resource: resource, Verb: verb}) {
						return
					}
				}
			}
		}
	}
}

// Covers matches as RBAC does, names aside. Only a wildcard covers a wildcard.
func (r Rule) Covers(p Pair) bool {
	return listsOrWildcard(r.Verbs, p.Verb) && listsOrWildcard(r.Groups, p.Group) &&
		slices.ContainsFunc(r.Resources, func(resource string) bool { return coversResource(resource, p) })
}

func listsOrWildcard(list []string, value string) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}

func coversResource(granted string, p Pair) bool {
	switch {
	case granted == p.Resource:
		return true
	case p.IsURL():
		prefix, wildcard := strings.CutSuffix(granted, "*")
		return wildcard && strings.HasPrefix(granted, "/") && strings.HasPrefix(p.Resource, prefix)
	default:
		_, subresource, found := strings.Cut(p.Resource, "/")
		coversSubresource := found && granted == "*/"+subresource
		return granted == "*" || coversSubresource
	}
}

// Rules is what the API server said that the account may do.
type Rules struct {
	// Read is when the cluster-wide rules were read.
	Read time.Time `json:"read,omitzero"`
	// Incomplete is true if another authorizer may allow more.
	Incomplete bool `json:"incomplete,omitempty"`
	// In holds the cluster-wide rules under "", and under each namespace that was read, the rules that
	// hold there besides.
	In map[string][]Rule `json:"in,omitempty"`
	// Older lists the namespaces whose rules come from an earlier process, with when it read its rules.
	Older map[string]time.Time `json:"-"`
}

// access is how far some rules allow a pair.
type access struct {
	all   bool     // on every object
	names []string // otherwise, on these
}

func (a access) granted() bool { return a.all || len(a.names) > 0 }

func (a access) plus(b access) access {
	if a.all || b.all {
		return access{all: true}
	}
	return access{names: union(a.names, b.names)}
}

func accessBy(rules []Rule, p Pair) access {
	var a access
	for _, rule := range rules {
		if rule.Covers(p) {
			a = a.plus(access{all: len(rule.Names) == 0, names: rule.Names})
		}
	}
	return a
}

// access counts the cluster-wide rules, and those of the namespace.
func (r *Rules) access(p Pair, namespace string) access {
	a := accessBy(r.In[""], p)
	if a.all || namespace == "" {
		return a
	}
	return a.plus(accessBy(r.In[namespace], p))
}

// Allows reports whether the rules allow the pair on every object in a namespace, or with "", in all.
func (r *Rules) Allows(p Pair, namespace string) bool { return r.access(p, namespace).all }

// LimitsToNames reports whether the rules allow the pair on some objects only.
func (r *Rules) LimitsToNames(p Pair, namespace string) bool {
	return len(r.access(p, namespace).names) > 0
}

// everyone is what Kubernetes grants to every service account. It belongs to no controller's role.
var everyone = []Rule{
	{Groups: []string{"authorization.k8s.io"}, Resources: []string{"selfsubjectaccessreviews", "selfsubjectrulesreviews"}, Verbs: []string{"create"}},
	{Groups: []string{"authentication.k8s.io"}, Resources: []string{"selfsubjectreviews"}, Verbs: []string{"create"}},
	{Groups: []string{"certificates.k8s.io"}, Resources: []string{"clustertrustbundles"}, Verbs: []string{"get", "list", "watch"}},
	{Groups: []string{""}, Verbs: []string{"get"}, Resources: []string{
		"/api", "/api/*", "/apis", "/apis/*", "/healthz", "/livez", "/readyz", "/openapi", "/openapi/*", "/version", "/version/",
		"/.well-known/openid-configuration", "/.well-known/openid-configuration/", "/openid/v1/jwks", "/openid/v1/jwks/",
	}},
}

// GrantedToEveryone reports whether every service account has the right, as with discovery.
func GrantedToEveryone(p Pair) bool { return accessBy(everyone, p).all }

// union returns a new sorted list.
func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
