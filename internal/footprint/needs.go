package footprint

import (
	"maps"
	"slices"
)

// The bases that are worked out, and never recorded.
const (
	listsToWatch   Basis = "lists_to_watch"
	electsLeader   Basis = "elects_leader"
	recordsEvents  Basis = "records_events"
	opensStream    Basis = "opens_stream"
	signs          Basis = "signs"
	checkedInside  Basis = "checked_inside"
	admitsPods     Basis = "admits_pods"
	maintains      Basis = "maintains"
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
	{checkedInside, "the API server checks it inside a write that the controller makes"},
	{admitsPods, "OpenShift admits pods by it, the controller's own too"},
	{ReadsParams, "writing or binding an admission policy takes the right to read its parameters"},
	{Delegated, "it writes a role with this right, and so must hold it"},
	{reliesOnGrant, "it writes or binds a role with rights that it may not hold"},
	{Checked, "it asks the API server whether it has this right"},
	{Sidecar, "the stalewatch sidecar needs it"},
	{maintains, "it creates these, and may have to change or remove them later"},
	{neverRequested, "this right never shows as a request, so nothing tells whether it is used"},
	{ReadsUnknownParams, "it writes or binds an admission policy whose parameters may be of any kind, and must be able to read them"},
	{mayBeDelegated, "it writes or binds a role whose rules were not seen, and must hold all that the role grants"},
}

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
		for _, key := range checkedWithin(use) {
			needs.Add(Use{Pair: key.Pair, Basis: key.Basis, Namespaces: union(use.Namespaces, []string{""}), More: use.More})
		}
	}
	if u.Rules == nil {
		return needs
	}
	if u.Rules.areOfOpenShift() {
		needs.Add(Use{Pair: securityContexts, Basis: admitsPods, Namespaces: slices.Sorted(maps.Keys(u.Rules.In))})
	}
	keepAll := slices.ContainsFunc(u.Uses, u.grantsByHolding)
	unknownReads := slices.DeleteFunc(slices.Clone(u.Uses), func(use Use) bool { return use.Basis != ReadsUnknownParams })
	for p, namespaces := range u.Rules.pairs() {
		for _, read := range unknownReads {
			if !p.IsURL() && (p.Verb == read.Verb || p.Verb == "*") {
				needs.Add(Use{Pair: p.With(read.Verb), Basis: ReadsUnknownParams, Namespaces: namespaces})
			}
		}
		switch {
		case neverShows(p):
			needs.Add(Use{Pair: p, Basis: neverRequested, Namespaces: namespaces})
		case keepAll:
			needs.Add(Use{Pair: p, Basis: mayBeDelegated, Namespaces: namespaces})
		}
	}
	return needs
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

// grantsByHolding reports whether the account handed out a role that we have not seen, without having
// "escalate" or "bind". It must then hold that role's rights itself, so any of its rights may be needed.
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
