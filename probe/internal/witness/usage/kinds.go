package usage

import (
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/kube"
)

// maxKinds caps the kinds whose resource is looked up.
const maxKinds = 256

// kind is how an object refers to a resource, as in an owner reference.
type kind struct{ apiVersion, name string }

func (k kind) isPlausible() bool { return k.name != "" && len(k.apiVersion)+len(k.name) <= maxText }

// kindUse is a right on a resource that is known only by its kind.
type kindUse struct {
	kind        kind
	basis       footprint.Basis
	verb        string
	subresource string // with its slash, as in "/finalizers"
	namespace   string
}

// kindLookup is the search for one kind's resource.
type kindLookup struct {
	served *kube.APIResource // nil until it is found
	// waiting has the uses that came before that. Their pairs have only a verb and a subresource.
	waiting footprint.Tally
}

// noteKindUse returns the use if the kind's resource is known, and otherwise keeps it until it is.
func (usage *accountUsage) noteKindUse(u kindUse) []footprint.Use {
	lookup := usage.kinds[u.kind]
	if lookup == nil {
		if len(usage.kinds) >= maxKinds {
			usage.lost++
			return nil
		}
		lookup = &kindLookup{waiting: footprint.Tally{}}
		usage.kinds[u.kind] = lookup
	}
	use := footprint.Use{
		Pair:  footprint.Pair{Resource: u.subresource, Verb: u.verb},
		Basis: u.basis, Namespaces: []string{strings.Clone(u.namespace)}, Count: 1,
	}
	if lookup.served != nil {
		return lookup.place(use)
	}
	if isNamespace(u.namespace) {
		lookup.waiting.Add(use)
	}
	return nil
}

// place gives a use the kind's resource, once for each namespace.
func (l *kindLookup) place(use footprint.Use) []footprint.Use {
	use.Group = l.served.Group
	use.Resource = l.served.Name + use.Resource
	namespaces := slices.Clone(use.Namespaces)
	if !l.served.Namespaced {
		namespaces = []string{""}
	}
	uses := make([]footprint.Use, len(namespaces))
	for i, namespace := range namespaces {
		use.Namespaces = []string{namespace}
		uses[i] = use
	}
	return uses
}

// unresolved lists the kinds whose resource is not known yet.
func (usage *accountUsage) unresolved() []kind {
	var kinds []kind
	for k, lookup := range usage.kinds {
		if lookup.served == nil {
			kinds = append(kinds, k)
		}
	}
	return kinds
}
