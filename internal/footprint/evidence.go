package footprint

import (
	"fmt"
	"slices"
	"time"
)

const (
	// minWatched is the least time from which a role is drafted. It holds a start, and most timers.
	minWatched = time.Hour
	// A controller that may write any kind is taken to handle whatever its users give it if it applies
	// this many kinds that it does not watch, or asks for this many in all.
	manyAppliedKinds = 3
	manyKinds        = 40
)

// applierGroups are the APIs of controllers that deploy whatever a manifest or a chart holds.
var applierGroups = []string{
	"kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io", "argoproj.io", "kro.run", "kubernetes.crossplane.io",
	"helm.crossplane.io", "kappctrl.k14s.io", "fleet.cattle.io",
}

// TooLittleSeen lists the reasons to think that a draft would lack rights which the subject needs.
func (u *Usage) TooLittleSeen() []string {
	var reasons []string
	if watched := u.Duration(); watched < minWatched {
		reasons = append(reasons, fmt.Sprintf("it was watched for %s, and a draft takes at least an hour", watched))
	}
	if u.Lost > 0 {
		reasons = append(reasons, fmt.Sprintf("the needs of %s are not on record", plural(u.Lost, "request")))
	}
	if u.handlesAnyKind() {
		reasons = append(reasons, "it may write any kind, and seems to handle whichever kinds its users give it: the next one would be refused")
	}
	return reasons
}

func (u *Usage) handlesAnyKind() bool {
	if u.Rules == nil || !u.Rules.allowWritingAnyKind() {
		return false
	}
	asked, watched, applied := map[Pair]bool{}, map[Pair]bool{}, map[Pair]bool{}
	for _, use := range u.Uses {
		kind := use.With("")
		switch {
		case use.Basis == Applied:
			applied[kind] = true
		case use.Basis != Requested:
		case use.Verb == "watch" && slices.Contains(applierGroups, use.Group):
			return true
		case storesObject(kind):
			asked[kind] = true
			watched[kind] = watched[kind] || use.Verb == "watch"
		}
	}
	appliedUnwatched := 0
	for kind := range applied {
		if !watched[kind] {
			appliedUnwatched++
		}
	}
	return appliedUnwatched >= manyAppliedKinds || len(asked) >= manyKinds
}

func (r *Rules) allowWritingAnyKind() bool {
	for namespace := range r.In {
		for _, verb := range []string{"create", "update", "patch", "delete"} {
			if r.Allows(Pair{Group: "*", Resource: "*", Verb: verb}, namespace) {
				return true
			}
		}
	}
	return false
}
