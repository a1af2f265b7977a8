package footprint

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Grant is one right in a drafted role.
type Grant struct {
	Pair
	// Namespace is "" for the ClusterRole.
	Namespace string
	// Names, if there are any, limit it to those objects, as the account's present rules do.
	Names  []string
	Reason string
}

// Draft is the rights to keep. It grants nothing that the rules do not.
type Draft struct {
	Grants []Grant // by namespace and pair
	// AnyNamespace is true if rights used in some namespaces are kept for all.
	AnyNamespace bool
	// Ungranted are uses that succeeded where no rule that was read allows them. The draft lacks them.
	Ungranted []Use
}

// Draft works out the rights to keep, and where. A controller that watches all namespaces may be
// given work in a new one tomorrow, so its rights stay cluster-wide unless narrow is set.
func (u *Usage) Draft(narrow bool) (*Draft, error) {
	if err := u.draftable(); err != nil {
		return nil, err
	}
	needs := u.needs()
	draft := &Draft{AnyNamespace: !narrow && slices.ContainsFunc(u.Uses, watchesAll)}
	d := drafter{usage: u, needs: needs, anyNamespace: draft.AnyNamespace, kept: map[place]Grant{}}
	for _, need := range byPriority(needs) {
		if !d.keep(need) && need.Basis == Requested {
			draft.Ungranted = append(draft.Ungranted, need)
		}
	}
	for _, g := range d.kept {
		wide, found := d.kept[place{Pair: g.Pair}]
		if g.Namespace != "" && found && includes(wide.Names, g.Names) {
			continue
		}
		// A reviewer must not take a right for the sidecar's alone if the subject uses it too.
		if used := needs[Key{Pair: g.Pair, Basis: Requested}]; used != nil && !strings.HasPrefix(g.Reason, d.reason(*used)) {
			g.Reason += "; " + d.reason(*used)
		}
		draft.Grants = append(draft.Grants, g)
	}
	if len(draft.Grants) == 0 {
		return nil, errors.New("no rule that was read grants anything that it uses: another authorizer allows its requests, or its rights are gone")
	}
	slices.SortFunc(draft.Grants, func(a, b Grant) int { return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), a.Compare(b.Pair)) })
	return draft, nil
}

func (u *Usage) draftable() error {
	switch {
	case u.Redacted:
		return errors.New("the sidecar hides its rights from this caller: " + howToSee)
	case u.Requests() == 0:
		return errors.New("none of its requests is on record: it must run behind the tap, with the Rights gate on")
	case u.Rules == nil:
		return fmt.Errorf("its rules are not known, so a draft could grant more than it has: %s", u.NoRules)
	case u.stoodBy() && !slices.ContainsFunc(u.Uses, isWrite):
		return errors.New("it read a Lease and wrote nothing, as a standby does: add the leader's --url or log")
	default:
		return nil
	}
}

// stoodBy reports whether the subject read a Lease, and never wrote one.
func (u *Usage) stoodBy() bool {
	read := slices.ContainsFunc(u.Uses, func(use Use) bool { return use.Basis == Requested && use.Pair == leases.With("get") })
	return read && !slices.ContainsFunc(u.Uses, func(use Use) bool { return use.With("") == leases && isWrite(use) })
}

func isWrite(use Use) bool {
	return use.Basis == Requested && !slices.Contains([]string{"get", "list", "watch"}, use.Verb)
}

// includes reports whether one limit to names allows all that another does. No names is no limit.
func includes(wide, narrow []string) bool {
	isSubset := len(narrow) > 0 && len(union(wide, narrow)) == len(wide)
	return len(wide) == 0 || isSubset
}

// byPriority puts first the need whose reason a grant should carry, and leaves refusals out.
func byPriority(needs Tally) []Use {
	order := []Basis{Requested}
	for _, reason := range reasons {
		order = append(order, reason.basis)
	}
	uses := slices.DeleteFunc(needs.Uses(), func(use Use) bool { return use.Basis == Refused || GrantedToEveryone(use.Pair) })
	slices.SortStableFunc(uses, func(a, b Use) int { return cmp.Compare(slices.Index(order, a.Basis), slices.Index(order, b.Basis)) })
	return uses
}

func watchesAll(use Use) bool {
	return use.Basis == Requested && (use.Verb == "watch" || use.Verb == "list") && slices.Contains(use.Namespaces, "")
}

type place struct {
	Pair
	namespace string
}

type drafter struct {
	usage        *Usage
	needs        Tally
	anyNamespace bool
	kept         map[place]Grant
}

// keep grants a need as far as the rules do, and reports whether that was everywhere that it arose.
func (d *drafter) keep(need Use) bool {
	reason := d.reason(need)
	wide := need.More || slices.Contains(need.Namespaces, "") || d.followsWork(need)
	if wide && d.grant(need.Pair, "", reason).all {
		return true
	}
	everywhere := !need.More
	for _, namespace := range d.usage.placesOf(need) {
		everywhere = d.grant(need.Pair, namespace, reason).granted() && everywhere
	}
	return everywhere
}

// followsWork reports whether a need that arose in some namespaces may arise in others.
func (d *drafter) followsWork(need Use) bool {
	if !d.anyNamespace || slices.Contains([]Basis{Sidecar, neverRequested, mayBeDelegated, ReadsUnknownParams}, need.Basis) {
		return false
	}
	watch := d.needs[Key{Pair: need.With("watch"), Basis: Requested}]
	if watch != nil && slices.Contains(watch.Namespaces, "") {
		return true
	}
	// A Lease for leader election stays in one namespace, and so does a watch of the subject's own namespace.
	// A watch elsewhere may wait for something that it has just deployed, and could be anywhere next time.
	watches := need.Verb == "watch" || need.Basis == listsToWatch
	atHome := slices.Equal(need.Namespaces, []string{d.usage.Home()})
	return need.With("") != leases && (!watches || !atHome)
}

func (d *drafter) grant(p Pair, namespace, reason string) access {
	a := d.usage.Rules.access(p, namespace)
	at := place{Pair: p, namespace: namespace}
	if _, found := d.kept[at]; a.granted() && !found {
		d.kept[at] = Grant{Pair: p, Namespace: namespace, Names: a.names, Reason: reason}
	}
	return a
}

func (d *drafter) reason(need Use) string {
	if need.Basis == Requested {
		return "requested " + d.usage.Occasions(need)
	}
	for _, reason := range reasons {
		if reason.basis == need.Basis {
			return reason.text
		}
	}
	return "a newer sidecar recorded it as " + string(need.Basis)
}
