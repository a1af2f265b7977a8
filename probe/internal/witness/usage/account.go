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
func (b *accountUsage) note(o observation) []footprint.Use {
	if o.own {
		b.requests++
	}
	if o.lost {
		b.lost++
	}
	if o.lease != nil {
		b.noteLease(*o.lease)
	}
	uses := o.uses
	if o.grant != nil {
		uses = append(uses, b.noteGrant(*o.grant)...)
	}
	if o.params != nil {
		uses = append(uses, b.noteParams(*o.params)...)
	}
	for _, use := range o.kindUses {
		uses = append(uses, b.noteKindUse(use)...)
	}
	return uses
}

// add reports whether the use was new. Its text is copied, or it would keep a whole URL alive.
func (b *accountUsage) add(use footprint.Use) bool {
	known := b.tally[footprint.Key{Pair: use.Pair, Basis: use.Basis}]
	if known == nil && len(b.tally) >= footprint.MaxUses {
		b.lost++
		return b.lost == 1
	}
	if known == nil {
		use.Pair = footprint.Pair{Group: strings.Clone(use.Group), Resource: strings.Clone(use.Resource), Verb: strings.Clone(use.Verb)}
	}
	if known == nil || !known.More && !slices.Contains(known.Namespaces, use.Namespaces[0]) {
		use.Namespaces = slices.Clone(use.Namespaces)
		use.Namespaces[0] = strings.Clone(use.Namespaces[0])
	}
	return b.tally.Add(use)
}

// clearRefusal forgets that a pair was refused in a namespace, and reports whether it had been.
func (b *accountUsage) clearRefusal(pair footprint.Pair, namespace string) bool {
	key := footprint.Key{Pair: pair, Basis: footprint.Refused}
	refused := b.tally[key]
	if refused == nil || !slices.Contains(refused.Namespaces, namespace) {
		return false
	}
	refused.Namespaces = slices.DeleteFunc(slices.Clone(refused.Namespaces), func(name string) bool { return name == namespace })
	if len(refused.Namespaces) == 0 {
		delete(b.tally, key)
	}
	return true
}

func (b *accountUsage) noteLease(request leaseRequest) {
	if request.name != b.leaseName {
		b.leaseName = strings.Clone(request.name)
		b.leaseReads = 0
	}
	switch request.verb {
	case "get":
		b.leaseReads++
	case "update", "patch":
		b.tookOver = b.tookOver || b.leaseReads >= standbyReads
		b.leaseReads = 0
	}
}

// noteGrant returns the "escalate" or "bind" that a write takes, unless the account holds the role's rights.
func (b *accountUsage) noteGrant(g grant) []footprint.Use {
	known := !g.partial
	if g.object.isBinding() && !g.partial {
		known = b.written[maphash.Comparable(b.seed, g.role)]
	}
	object := maphash.Comparable(b.seed, g.object)
	if g.partial {
		known = b.written[object]
	} else if known && len(b.written) < maxWritten {
		b.written[object] = true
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
