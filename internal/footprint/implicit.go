package footprint

import (
	"slices"
	"strings"
)

// This file has what is known of the rights that are used without a request of their own.

var leases = Pair{Group: "coordination.k8s.io", Resource: "leases"}

// wasAllowed is true of the bases that stand for a request that authorization lets through.
func wasAllowed(use Use) bool {
	return slices.Contains([]Basis{Requested, Attempted, Applied, grantedSince}, use.Basis)
}

func changesObject(verb string) bool { return slices.Contains(writeVerbs, verb) }

// implied lists the rights that go with a use, in the same namespaces, although they may never be asked for.
func implied(use Use) []Key {
	also := func(basis Basis, verbs ...string) []Key {
		var keys []Key
		for _, verb := range verbs {
			keys = append(keys, Key{Pair: use.With(verb), Basis: basis})
		}
		return keys
	}
	resource, subresource, _ := strings.Cut(use.Resource, "/")
	switch {
	case !wasAllowed(use):
		return nil
	case use.Verb == "watch":
		return also(listsToWatch, "list")
	case use.With("") == leases && (changesObject(use.Verb) || use.Verb == "get"):
		return also(electsLeader, "get", "create", "update")
	case use.Resource == "events" && changesObject(use.Verb):
		return also(recordsEvents, "create", "patch")
	case resource == "pods" && slices.Contains([]string{"exec", "attach", "portforward"}, subresource):
		return also(opensStream, "get", "create")
	case use.Verb == "create" && storesObject(use.Pair):
		return also(maintains, "update", "patch", "delete")
	default:
		return nil
	}
}

// storesObject is false for a create that stores nothing, such as a review or an eviction.
func storesObject(p Pair) bool {
	return !strings.Contains(p.Resource, "/") && !strings.HasSuffix(p.Resource, "reviews") && p.With("") != Pair{Resource: "bindings"}
}

// innerChecks are the rights on other resources that the API server checks while it carries out a write.
var innerChecks = []struct {
	writeOf, resource string
	verbs             []string
	basis             Basis
}{
	{"certificatesigningrequests/approval", "signers", []string{"approve"}, signs},
	{"certificaterequests/status", "signers", []string{"approve"}, signs},
	{"certificatesigningrequests/status", "signers", []string{"sign"}, signs},
	{"podcertificaterequests/status", "signers", []string{"sign"}, signs},
	{"clustertrustbundles", "signers", []string{"attest"}, signs},
	{"resourceclaims/status", "resourceclaims/binding", []string{"update", "patch"}, checkedInside},
	{"resourceclaims/status", "resourceclaims/driver", []string{
		"associated-node:update", "associated-node:patch", "arbitrary-node:update", "arbitrary-node:patch",
	}, checkedInside},
	{"routes", "routes/custom-host", []string{"create", "update"}, checkedInside},
}

// checkedWithin lists a use's innerChecks. Unlike implied rights, they may be checked cluster-wide.
func checkedWithin(use Use) []Key {
	if !wasAllowed(use) || !changesObject(use.Verb) {
		return nil
	}
	var keys []Key
	for _, check := range innerChecks {
		if check.writeOf != use.Resource {
			continue
		}
		for _, verb := range check.verbs {
			keys = append(keys, Key{Pair: Pair{Group: use.Group, Resource: check.resource, Verb: verb}, Basis: check.basis})
		}
	}
	return keys
}

// securityContexts is the right by which OpenShift admits a pod: the subject's own, and those that it makes.
var securityContexts = Pair{Group: "security.openshift.io", Resource: "securitycontextconstraints", Verb: "use"}

// areOfOpenShift recognises OpenShift by the rules that it gives to every account.
func (r *Rules) areOfOpenShift() bool {
	return slices.ContainsFunc(r.In[""], func(rule Rule) bool {
		return slices.ContainsFunc(rule.Groups, func(group string) bool { return strings.HasSuffix(group, ".openshift.io") })
	})
}

var (
	requestVerbs = []string{"*", "get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
	// requestSubresources are those that have a URL. Any other may be checked only inside another request.
	requestSubresources = []string{
		"status", "scale", "log", "exec", "attach", "portforward", "proxy", "eviction", "token", "approval",
		"ephemeralcontainers", "resize", "finalize",
	}
	// checkedElsewhere are the resources that admission, the kubelet or another server asks about, and
	// the reviews that a container such as kube-rbac-proxy makes past the tap.
	checkedElsewhere = []string{
		"signers", "users", "groups", "uids", "userextras", "securitycontextconstraints", "podsecuritypolicies",
		"nodes/log", "nodes/proxy", "tokenreviews", "subjectaccessreviews",
	}
)

// neverShows reports whether a granted pair can be in use without any request through the tap.
func neverShows(p Pair) bool {
	if p.IsURL() {
		return p.Resource != AnyURL // other servers check URLs too, as for their metrics
	}
	_, subresource, isSubresource := strings.Cut(p.Resource, "/")
	if isSubresource && !slices.Contains(requestSubresources, subresource) && p.Resource != "pods/binding" {
		return true
	}
	return !slices.Contains(requestVerbs, p.Verb) || slices.Contains(checkedElsewhere, p.Resource)
}
