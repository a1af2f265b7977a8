package footprint

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// State is what is known of a right's use.
type State string

// The states. A right that is unseen may well be used on a day that was not watched.
const (
	Missing State = "missing"
	Unseen  State = "unseen"
	Needed  State = "needed"
	Used    State = "used"
)

// States lists every state, the most pressing first.
func States() []State { return []State{Missing, Unseen, Needed, Used} }

// fewNamespaces is how many namespaces count as few, and are worth naming.
const fewNamespaces = 5

// Right is one pair that is granted, used or refused.
type Right struct {
	Pair
	State  State  `json:"state"`
	Risk   Risk   `json:"risk"`
	Reason string `json:"reason"`
	// Danger says what makes the risk high.
	Danger   string `json:"danger,omitempty"`
	Wildcard bool   `json:"wildcard,omitempty"`
	// Listed is true if a rule spells the pair out. Otherwise a wildcard grants it, or nothing known.
	Listed bool `json:"listed"`
	// ClusterWide is true if it is granted on every object in the cluster.
	ClusterWide bool `json:"clusterWide"`
	// OnlyIn is set for a cluster-wide right that was used in a few namespaces only.
	OnlyIn   []string  `json:"onlyUsedIn,omitempty"`
	Requests uint64    `json:"requests,omitempty"`
	LastSeen time.Time `json:"lastSeen,omitzero"`
}

// Compare gives a state to each pair that the rules list, and to each that was used, needed or refused.
// What every account may do is left out, unless it was refused. With no request on record, it returns
// nothing: a controller that bypasses the tap would seem to use no right at all.
func (u *Usage) Compare() []Right {
	if u.Requests() == 0 {
		return nil
	}
	needs := u.needs()
	listed := map[Pair][]string{}
	if u.Rules != nil {
		listed = u.Rules.pairs()
	}
	pairs := slices.Collect(maps.Keys(listed))
	for _, need := range needs {
		if u.counts(*need) {
			pairs = append(pairs, need.Pair)
		}
	}
	slices.SortFunc(pairs, Pair.Compare)
	pairs = slices.Compact(pairs)

	rights := make([]Right, len(pairs))
	for i, p := range pairs {
		rights[i] = u.judge(p, needs)
		rights[i].Listed = listed[p] != nil
	}
	return rights
}

// counts reports whether a need is listed among the subject's rights. A need that is only implied is left
// out if no rule grants it, since the subject evidently works without it.
func (u *Usage) counts(need Use) bool {
	switch {
	case need.Basis == Refused:
		return true
	case GrantedToEveryone(need.Pair):
		return false
	case need.Basis == Requested, u.Rules == nil:
		return true
	default:
		return u.grantsSome(need)
	}
}

func (u *Usage) grantsSome(need Use) bool {
	return slices.ContainsFunc(u.placesOf(need), func(namespace string) bool { return u.Rules.access(need.Pair, namespace).granted() })
}

// placesOf lists the namespaces that a need may be about.
func (u *Usage) placesOf(need Use) []string {
	if need.More {
		return union(need.Namespaces, slices.Collect(maps.Keys(u.Rules.In)))
	}
	return need.Namespaces
}

func (u *Usage) judge(p Pair, needs Tally) Right {
	r := Right{Pair: p, Risk: Normal, Danger: danger(p), Wildcard: p.IsWildcard()}
	if r.Danger != "" {
		r.Risk = High
	}
	r.ClusterWide = u.Rules != nil && u.Rules.Allows(p, "")
	used := needs[Key{Pair: p, Basis: Requested}]
	if used != nil {
		r.Requests = used.Count
		r.LastSeen = used.Last
		if r.ClusterWide && inFewNamespaces(*used) {
			r.OnlyIn = used.Namespaces
		}
	}

	refused := needs[Key{Pair: p, Basis: Refused}]
	why := u.whyNeeded(p, needs)
	switch {
	case refused != nil:
		r.State = Missing
		r.Reason = "refused by authorization " + u.Occasions(*refused)
		if used != nil {
			r.Reason += "; allowed " + u.Occasions(*used)
		}
		r.LastSeen = refused.Last
	case used != nil:
		r.State = Used
		r.Reason = "requested " + u.Occasions(*used)
		if u.Rules != nil && !u.grantsSome(*used) {
			r.Reason += "; no rule that was read grants it now"
		}
	case why != "":
		r.State = Needed
		r.Reason = why
	default:
		r.State = Unseen
		r.Reason = u.whyUnseen(p, needs)
	}
	return r
}

func inFewNamespaces(use Use) bool {
	return !use.More && len(use.Namespaces) <= fewNamespaces && !slices.Contains(use.Namespaces, "")
}

func (u *Usage) whyNeeded(p Pair, needs Tally) string {
	for _, reason := range reasons {
		if need := needs[Key{Pair: p, Basis: reason.basis}]; need != nil && u.counts(*need) {
			return reason.text
		}
	}
	return ""
}

func (u *Usage) whyUnseen(p Pair, needs Tally) string {
	since := "since watching began"
	if len(u.Watched) > 0 {
		since = "since " + u.Watched[0].From.UTC().Format(timeLayout) + " UTC"
	}
	if !p.IsWildcard() {
		return "granted, and not seen " + since
	}
	wildcard := Rule{Groups: []string{p.Group}, Resources: []string{p.Resource}, Verbs: []string{p.Verb}}
	covered := map[Pair]bool{}
	for key := range needs {
		if key.Basis != Refused && wildcard.Covers(key.Pair) && !GrantedToEveryone(key.Pair) {
			covered[key.Pair] = true
		}
	}
	return fmt.Sprintf("a wildcard: of all that it grants, %d used or needed, and nothing else seen %s", len(covered), since)
}

// Occasions says how often and where, as in "3 times, in shop and web".
func (u *Usage) Occasions(use Use) string {
	times := fmt.Sprintf("%d times", use.Count)
	if use.Count == 1 {
		times = "once"
	}
	switch {
	case slices.Contains(use.Namespaces, ""):
		return times + ", cluster-wide"
	case use.More:
		return fmt.Sprintf("%s, in more than %d namespaces", times, len(use.Namespaces))
	case len(use.Namespaces) > fewNamespaces:
		return fmt.Sprintf("%s, in %d namespaces", times, len(use.Namespaces))
	default:
		return times + ", in " + strings.Join(use.Namespaces, ", ")
	}
}
