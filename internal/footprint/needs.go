package footprint

import (
	"slices"
	"strings"
)

// The bases that are worked out, and never recorded.
const (
	listsToWatch   Basis = "lists_to_watch"
	electsLeader   Basis = "elects_leader"
	recordsEvents  Basis = "records_events"
	opensStream    Basis = "opens_stream"
	signs          Basis = "signs"
	neverRequested Basis = "never_requested"
	grantedSince   Basis = "granted_since"
	mayBeDelegated Basis = "may_be_delegated"
	reliesOnGrant  Basis = "relies_on_grant"
)

// reasons says, for each basis that makes a right needed, why. The first that applies is shown.
var reasons = []struct {
	basis Basis
	text  string
}{
	{Attempted, "asked for, but the request failed for another reason than authorization"},
	{grantedSince, "refused earlier, and granted since"},
	{Applied, "an apply or update creates the object if it is missing"},
	{listsToWatch, "an informer lists when its watch cannot stream"},
	{BlocksOwner, "it sets owner references that block this owner's deletion"},
	{ChangesOwners, "changing an object's owner references takes the right to delete it"},
	{electsLeader, "leader election reads, creates and renews its Lease"},
	{recordsEvents, "an Event is created once, and patched when it repeats"},
	{opensStream, "opening this stream takes get over WebSocket, and create in any case"},
	{Impersonated, "it makes requests in another's name"},
	{signs, "approving or signing a request takes a right on its signer"},
	{Delegated, "it writes a role with this right, and so must hold it"},
	{reliesOnGrant, "it writes or binds a role with rights that it may not hold"},
	{Checked, "it asks the API server whether it has this right"},
	{Sidecar, "the stalewatch sidecar needs it"},
	{neverRequested, "this right never shows as a request, so nothing tells whether it is used"},
	{mayBeDelegated, "it writes or binds a role whose rules were not seen, and must hold all that the role grants"},
}

var leases = Pair{Group: "coordination.k8s.io", Resource: "leases"}

// needs lists every reason to keep a right, whether or not it is granted, and the refusals that stand.
func (u *Usage) needs() Tally {
	needs := Tally{}
	holdsDelegated := u.holdsDelegated()
	for _, use := range u.Uses {
		switch {
		case use.Basis == Refused && u.Rules != nil && u.Rules.Read.After(use.Last) && u.allows(use):
			use.Basis = grantedSince
		case use.Basis == GrantsKnown && holdsDelegated:
			continue
		case use.Basis == GrantsKnown, use.Basis == GrantsUnknown:
			use.Basis = reliesOnGrant
		}
		needs.Add(use)
		for _, key := range implied(use) {
			needs.Add(Use{Pair: key.Pair, Basis: key.Basis, Namespaces: use.Namespaces, More: use.More})
		}
		for _, p := range signerNeeds(use) {
			needs.Add(Use{Pair: p, Basis: signs, Namespaces: []string{""}})
		}
	}
	if u.Rules == nil {
		return needs
	}
	keepAll := slices.ContainsFunc(u.Uses, u.grantsByHolding)
	for p, namespaces := range u.Rules.pairs() {
		switch {
		case neverShows(p):
			needs.Add(Use{Pair: p, Basis: neverRequested, Namespaces: namespaces})
		case keepAll:
			needs.Add(Use{Pair: p, Basis: mayBeDelegated, Namespaces: namespaces})
		}
	}
	return needs
}

// implied lists the rights that go with a use, although they may never be asked for.
func implied(use Use) []Key {
	also := func(basis Basis, verbs ...string) []Key {
		var keys []Key
		for _, verb := range verbs {
			keys = append(keys, Key{Pair: use.With(verb), Basis: basis})
		}
		return keys
	}
	if use.Basis != Requested && use.Basis != Attempted && use.Basis != grantedSince {
		return nil
	}
	resource, subresource, _ := strings.Cut(use.Resource, "/")
	writes := use.Verb == "create" || use.Verb == "update" || use.Verb == "patch"
	switch {
	case use.Verb == "watch":
		return also(listsToWatch, "list")
	case use.With("") == leases && (writes || use.Verb == "get"):
		return also(electsLeader, "get", "create", "update")
	case use.Resource == "events" && writes:
		return also(recordsEvents, "create", "patch")
	case resource == "pods" && slices.Contains([]string{"exec", "attach", "portforward"}, subresource):
		return also(opensStream, "get", "create")
	default:
		return nil
	}
}

// signerNeeds is apart from implied because signers are cluster-wide, wherever the request is.
func signerNeeds(use Use) []Pair {
	signers := Pair{Group: use.Group, Resource: "signers"}
	switch {
	case use.Basis != Requested || use.Verb == "get" || use.Verb == "list" || use.Verb == "watch":
		return nil
	case use.Resource == "certificatesigningrequests/approval", use.Resource == "certificaterequests/status":
		return []Pair{signers.With("approve")}
	case use.Resource == "certificatesigningrequests/status", use.Resource == "podcertificaterequests/status":
		return []Pair{signers.With("sign")}
	case use.Resource == "clustertrustbundles":
		return []Pair{signers.With("attest")}
	default:
		return nil
	}
}

// allows reports whether the rules allow a use on every object, wherever it was seen.
func (u *Usage) allows(use Use) bool {
	if use.More {
		return u.Rules.Allows(use.Pair, "")
	}
	return !slices.ContainsFunc(use.Namespaces, func(namespace string) bool { return !u.Rules.Allows(use.Pair, namespace) })
}

// holdsDelegated reports whether the account itself has every right in the roles that it wrote.
func (u *Usage) holdsDelegated() bool {
	return u.Rules == nil || !slices.ContainsFunc(u.Uses, func(use Use) bool { return use.Basis == Delegated && !u.allows(use) })
}

// grantsByHolding reports whether the use is of a role that we have not seen, and that the account
// has no "escalate" or "bind" for. It then holds that role's rights, and any of its own may be those.
func (u *Usage) grantsByHolding(use Use) bool {
	if use.Basis != GrantsUnknown || u.allows(use) {
		return false
	}
	for _, namespace := range use.Namespaces {
		a := u.Rules.access(use.Pair, namespace)
		if !a.all && len(union(a.names, use.Names)) > len(a.names) {
			return true
		}
	}
	return use.More
}

var (
	requestVerbs = []string{"*", "get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
	// checkedElsewhere are the resources that admission, the kubelet or another server asks about, and
	// the reviews that a container such as kube-rbac-proxy makes past the tap.
	checkedElsewhere = []string{
		"signers", "users", "groups", "uids", "userextras", "securitycontextconstraints", "podsecuritypolicies",
		"nodes/metrics", "nodes/stats", "nodes/log", "nodes/spec", "nodes/proxy", "nodes/pods", "nodes/healthz",
		"nodes/configz", "nodes/checkpoint", "tokenreviews", "subjectaccessreviews",
	}
)

// neverShows reports whether a granted pair can be in use without any request through the tap.
func neverShows(p Pair) bool {
	if p.IsURL() {
		return p.Resource != AnyURL // other servers check URLs too, as for their metrics
	}
	resource, subresource, _ := strings.Cut(p.Resource, "/")
	return !slices.Contains(requestVerbs, p.Verb) || subresource == "finalizers" ||
		slices.Contains(checkedElsewhere, p.Resource) || resource == "userextras"
}

// pairs spells out the rules: each pair, with the namespaces whose own rules list it.
func (r *Rules) pairs() map[Pair][]string {
	pairs := map[Pair][]string{}
	for namespace, rules := range r.In {
		for _, rule := range rules {
			for p := range rule.Pairs() {
				if !GrantedToEveryone(p) {
					pairs[p] = union(pairs[p], []string{namespace})
				}
			}
		}
	}
	return pairs
}
