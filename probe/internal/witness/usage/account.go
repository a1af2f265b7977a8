package usage

import (
	"hash/maphash"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/stalewatch/stalewatch/internal/footprint"
)

const (
	// maxWritten caps the roles and bindings that are remembered, at 8 bytes each.
	maxWritten = 1 << 15
	// standbyReads is how often a replica must read a Lease before writing it, to count as having waited.
	standbyReads = 3
)

// accountUsage is the usage of one set of credentials.
type accountUsage struct {
	tally    footprint.Tally
	requests uint64
	lost     uint64

	// written has the hashes of the roles and bindings whose content was seen.
	written map[uint64]bool
	seed    maphash.Seed
	kinds   map[kind]*kindLookup
	// policies has the kind of parameter of each admission policy that was written.
	policies map[policyID]kind

	leaseName  string
	leaseReads int
	tookOver   bool
}

func newAccountUsage() *accountUsage {
	return &accountUsage{
		tally: footprint.Tally{}, written: map[uint64]bool{}, seed: maphash.MakeSeed(),
		kinds: map[kind]*kindLookup{}, policies: map[policyID]kind{},
	}
}

// note returns the uses of an observation, with those that depend on earlier requests.
func (usage *accountUsage) note(o observation) []footprint.Use {
	if o.own {
		usage.requests++
	}
	if o.lost {
		usage.lost++
	}
	if o.lease != nil {
		usage.noteLease(*o.lease)
	}
	uses := o.uses
	if o.grant != nil {
		uses = append(uses, usage.noteGrant(*o.grant)...)
	}
	if o.params != nil {
		uses = append(uses, usage.noteParams(*o.params)...)
	}
	for _, use := range o.kindUses {
		uses = append(uses, usage.noteKindUse(use)...)
	}
	return uses
}

// add reports whether the use was new. Its text is copied, or it would keep a whole URL alive.
func (usage *accountUsage) add(use footprint.Use) bool {
	known := usage.tally[footprint.Key{Pair: use.Pair, Basis: use.Basis}]
	if known == nil && len(usage.tally) >= footprint.MaxUses {
		usage.lost++
		return usage.lost == 1
	}
	if known == nil {
		use.Pair = footprint.Pair{Group: strings.Clone(use.Group), Resource: strings.Clone(use.Resource), Verb: strings.Clone(use.Verb)}
	}
	addsNamespace := known != nil && !known.More && !slices.Contains(known.Namespaces, use.Namespaces[0])
	if known == nil || addsNamespace {
		use.Namespaces = slices.Clone(use.Namespaces)
		use.Namespaces[0] = strings.Clone(use.Namespaces[0])
	}
	return usage.tally.Add(use)
}

// clearRefusal forgets that a pair was refused in a namespace, and reports whether it had been.
func (usage *accountUsage) clearRefusal(pair footprint.Pair, namespace string) bool {
	key := footprint.Key{Pair: pair, Basis: footprint.Refused}
	refused := usage.tally[key]
	if refused == nil || !slices.Contains(refused.Namespaces, namespace) {
		return false
	}
	refused.Namespaces = slices.DeleteFunc(slices.Clone(refused.Namespaces), func(name string) bool { return name == namespace })
	if len(refused.Namespaces) == 0 {
		delete(usage.tally, key)
	}
	return true
}

func (usage *accountUsage) noteLease(request leaseRequest) {
	if request.name != usage.leaseName {
		usage.leaseName = strings.Clone(request.name)
		usage.leaseReads = 0
	}
	switch request.verb {
	case "get":
		usage.leaseReads++
	case "update", "patch":
		usage.tookOver = usage.tookOver || usage.leaseReads >= standbyReads
		usage.leaseReads = 0
	}
}

// noteGrant returns the right "escalate" or "bind". A write of a role or binding needs it, unless the account
// already holds all of that role's rights.
func (usage *accountUsage) noteGrant(g grant) []footprint.Use {
	known := !g.partial
	if g.object.isBinding() && !g.partial {
		known = usage.written[maphash.Comparable(usage.seed, g.role)]
	}
	object := maphash.Comparable(usage.seed, g.object)
	if g.partial {
		known = usage.written[object]
	} else if known && len(usage.written) < maxWritten {
		usage.written[object] = true
	}

	use := footprint.Use{
		Pair:  footprint.Pair{Group: rbacv1.GroupName, Resource: g.object.resource, Verb: "escalate"},
		Basis: footprint.GrantsKnown, Namespaces: []string{g.namespace}, Count: 1,
	}
	name := g.object.name
	if g.object.isBinding() {
		use.Resource = g.role.resource
		use.Verb = "bind"
		name = g.role.name
	}
	if !known {
		use.Basis = footprint.GrantsUnknown
		use.Names = []string{strings.Clone(name[:min(len(name), maxText)])}
	}
	uses := []footprint.Use{use}
	if g.partial && g.object.resource == "rolebindings" {
		use.Resource = "roles" // it may bind either kind
		uses = append(uses, use)
	}
	return uses
}
