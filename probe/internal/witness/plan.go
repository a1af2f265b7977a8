package witness

import (
	"reflect"
	"slices"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/reference/shadow"
)

// Plan is what to judge, apart from the scopes that a witness finds by itself.
type Plan struct {
	Subject spec.Subject
	Targets []Target
	// Found are the other scopes that the tap or the hook has found. They are for the status witness.
	Found []Target
	// Unresolved are named resources that the API server has not confirmed.
	Unresolved []view.Resource
}

// Origin says how a scope got into the plan.
type Origin int

// The origins.
const (
	Named Origin = iota
	FromProfile
	Discovered // by a witness
	FromRights
)

// Target is one scope to judge, and how.
type Target struct {
	Scope    kube.Scope
	Resource spec.Resource
	Origin   Origin
	// Status is true if the objects' status is to be judged.
	Status bool
	// StatusGranted is true of a discovered kind if the subject's role names its status as one to write.
	StatusGranted bool
	// MayBelongToOther is true of a kind that only a manager's name ties to the subject. Its other objects are not judged.
	MayBelongToOther bool
	Namespaced       bool
	Need             shadow.Need
}

// Running is something that was started for a target.
type Running[T any] struct {
	Target Target
	Value  T
}

// Retarget returns one running value for each target. It keeps those whose target is unchanged, and
// starts new ones before it stops old ones, so that a shadow that both need lives on.
func Retarget[T any](old []Running[T], targets []Target, start func(Target) T, stop func(T)) []Running[T] {
	byScope := make(map[kube.Scope][]int, len(old))
	for i := range old {
		scope := old[i].Target.Scope
		byScope[scope] = append(byScope[scope], i)
	}
	kept := make([]bool, len(old))
	next := make([]Running[T], 0, len(targets))
	for _, target := range targets {
		candidates := byScope[target.Scope]
		n := slices.IndexFunc(candidates, func(i int) bool { return !kept[i] && reflect.DeepEqual(old[i].Target, target) })
		if n < 0 {
			next = append(next, Running[T]{target, start(target)})
			continue
		}
		kept[candidates[n]] = true
		next = append(next, old[candidates[n]])
	}
	for i := range old {
		if !kept[i] {
			stop(old[i].Value)
		}
	}
	return next
}
