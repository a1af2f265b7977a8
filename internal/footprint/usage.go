package footprint

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// MaxNamespaces caps the namespaces, and the names, that one Use lists.
	MaxNamespaces = 32
	// MaxUses caps the uses that one sidecar keeps.
	MaxUses = 2048
)

// Basis is how we know that a right matters.
type Basis string

// The bases that a sidecar records. Compare works out further ones from these.
const (
	// Requested is a request of the subject that passed authorization.
	Requested Basis = "requested"
	// Refused is one that did not.
	Refused Basis = "refused"
	// Attempted is one that something else turned down, such as a quota, or that got no answer.
	Attempted Basis = "attempted"
	// Applied is "create", for a request that makes its object if it is missing.
	Applied Basis = "applied"
	// BlocksOwner is "update" on the finalizers of an owner whose deletion an object blocks.
	BlocksOwner Basis = "blocks_owner"
	// ChangesOwners is "delete" on an object whose owners change.
	ChangesOwners Basis = "changes_owners"
	// Delegated is a right in a role that the subject wrote.
	Delegated Basis = "delegated"
	// GrantsKnown is "escalate" or "bind", for a role whose rights are all on record as Delegated.
	GrantsKnown Basis = "grants_known"
	// GrantsUnknown is the same for a role whose rules were not seen.
	GrantsUnknown Basis = "grants_unknown"
	// ReadsParams is "get" or "list" on the parameters of an admission policy that the subject wrote or bound.
	ReadsParams Basis = "reads_params"
	// ReadsUnknownParams is the same on every resource, for a policy whose kind of parameter was not seen.
	ReadsUnknownParams Basis = "reads_unknown_params"
	// Impersonated is "impersonate", for a request made in another's name.
	Impersonated Basis = "impersonated"
	// Checked is a right that the subject asked the API server about.
	Checked Basis = "checked"
	// Sidecar is a right that stalewatch itself uses, or is set to use.
	Sidecar Basis = "sidecar"
)

// Use is all that is known of one pair on one basis.
type Use struct {
	Pair
	Basis Basis `json:"basis"`
	// Namespaces is sorted. "" stands for a request across all of them, or outside any.
	Namespaces []string `json:"in"`
	// Names are the roles that a use on the basis GrantsUnknown is about.
	Names []string `json:"names,omitempty"`
	// More is true if there were more namespaces or names than are listed.
	More  bool      `json:"more,omitempty"`
	Count uint64    `json:"count,omitempty"`
	Last  time.Time `json:"last,omitzero"`
}

// Tally adds uses up. The zero value is not ready: make it with make.
type Tally map[Key]*Use

// Key identifies a Use.
type Key struct {
	Pair
	Basis Basis
}

// Add counts a use, and reports whether that told of anything new but its count and time.
func (t Tally) Add(u Use) (changed bool) {
	key := Key{Pair: u.Pair, Basis: u.Basis}
	sum := t[key]
	if sum == nil {
		sum = &Use{Pair: u.Pair, Basis: u.Basis}
		t[key] = sum
		changed = true
	}
	before := len(sum.Namespaces) + len(sum.Names)
	hadMore := sum.More
	sum.More = sum.More || u.More
	sum.Namespaces = sum.include(sum.Namespaces, u.Namespaces)
	sum.Names = sum.include(sum.Names, u.Names)
	sum.Count += u.Count
	if u.Last.After(sum.Last) {
		sum.Last = u.Last
	}
	return changed || sum.More != hadMore || len(sum.Namespaces)+len(sum.Names) != before
}

// include never changes list in place, since a published Usage may share it.
func (u *Use) include(list, values []string) []string {
	for _, value := range values {
		switch {
		case slices.Contains(list, value):
		case len(list) < MaxNamespaces || value == "":
			list = union(list, []string{value})
		default:
			u.More = true
		}
	}
	return list
}

// Uses lists copies of the uses, in order.
func (t Tally) Uses() []Use {
	uses := make([]Use, 0, len(t))
	for _, u := range t {
		uses = append(uses, *u)
	}
	slices.SortFunc(uses, func(a, b Use) int { return cmp.Or(a.Compare(b.Pair), cmp.Compare(a.Basis, b.Basis)) })
	return uses
}

// Period is a stretch of time in which a sidecar watched.
type Period struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Usage is what one or more sidecars saw of one subject. It is never changed once published.
type Usage struct {
	// Revision rises whenever more than counts and times have changed, within one process.
	Revision uint64   `json:"-"`
	Watched  []Period `json:"watched,omitempty"` // in order, without overlap
	// Account is the service account that the subject and the sidecar share, if it is one.
	Account string `json:"account,omitempty"`
	// OtherAccounts are those of further processes whose uses were added in.
	OtherAccounts []string `json:"-"`
	// Rules is nil if they are not known. NoRules then says why.
	Rules   *Rules `json:"rules,omitempty"`
	NoRules string `json:"no_rules,omitempty"`
	Uses    []Use  `json:"uses,omitempty"`
	// Foreign counts the requests left out because they had other credentials than the rest.
	Foreign uint64 `json:"foreign,omitempty"`
	// Lost counts the requests whose needs are not all on record.
	Lost uint64 `json:"lost,omitempty"`
	// TookOver is true if a replica was seen to become the leader after waiting.
	TookOver bool `json:"took_over,omitempty"`
	// Caches are the subject's, as they last were.
	Caches []Cache `json:"caches,omitempty"`
	// Redacted is true if all that concerns rights was left out.
	Redacted bool `json:"redacted,omitempty"`
}

// Home is the namespace of the account, or "" if that is not a service account.
func (u *Usage) Home() string {
	namespace, _, _ := strings.Cut(strings.TrimPrefix(u.Account, "system:serviceaccount:"), ":")
	return namespace
}

// Requests counts the subject's requests that are on record.
func (u *Usage) Requests() uint64 {
	var total uint64
	for _, use := range u.Uses {
		if use.Basis == Requested || use.Basis == Refused || use.Basis == Attempted {
			total += use.Count
		}
	}
	return total
}

// Duration is how long at least one sidecar watched.
func (u *Usage) Duration() time.Duration {
	var total time.Duration
	for _, p := range u.Watched {
		total += p.To.Sub(p.From)
	}
	return total
}

// Merge adds up the usage of several processes, given in any order. The rules are the latest that
// were read.
func Merge(all ...*Usage) *Usage {
	all = slices.SortedStableFunc(slices.Values(all), func(a, b *Usage) int { return a.rulesRead().Compare(b.rulesRead()) })
	sum := &Usage{}
	tally := Tally{}
	for _, u := range all {
		sum.Watched = append(sum.Watched, u.Watched...)
		sum.OtherAccounts = union(sum.OtherAccounts, append([]string{u.Account}, u.OtherAccounts...))
		sum.Foreign += u.Foreign
		sum.Lost += u.Lost
		sum.TookOver = sum.TookOver || u.TookOver
		sum.Redacted = sum.Redacted || u.Redacted
		sum.NoRules = max(sum.NoRules, u.NoRules)
		if u.Rules != nil {
			sum.takeRules(u)
		}
		for _, use := range u.Uses {
			tally.Add(use)
		}
		sum.Caches = mergeCaches(sum.Caches, u.Caches)
	}
	if sum.Rules != nil {
		sum.NoRules = ""
	}
	sum.OtherAccounts = slices.DeleteFunc(sum.OtherAccounts, func(account string) bool { return account == "" || account == sum.Account })
	sum.Watched = joinPeriods(sum.Watched)
	sum.Uses = tally.Uses()
	return sum
}

func (u *Usage) rulesRead() time.Time {
	if u.Rules == nil {
		return time.Time{}
	}
	return u.Rules.Read
}

// takeRules keeps older rules only for namespaces that the newer process has not read. Its replica may
// be a standby, which works in none.
func (u *Usage) takeRules(newer *Usage) {
	rules := &Rules{Read: newer.Rules.Read, Incomplete: newer.Rules.Incomplete, In: map[string][]Rule{}, Older: map[string]time.Time{}}
	maps.Copy(rules.In, newer.Rules.In)
	if u.Rules != nil && u.Account == newer.Account {
		for namespace, own := range u.Rules.In {
			if _, reread := rules.In[namespace]; !reread && namespace != "" && len(own) > 0 {
				rules.In[namespace] = own
				rules.Older[namespace] = cmp.Or(u.Rules.Older[namespace], u.Rules.Read)
			}
		}
	}
	u.Account = newer.Account
	u.Rules = rules
}

func joinPeriods(periods []Period) []Period {
	slices.SortFunc(periods, func(a, b Period) int { return a.From.Compare(b.From) })
	var joined []Period
	for _, p := range periods {
		last := len(joined) - 1
		switch {
		case last < 0 || p.From.After(joined[last].To):
			joined = append(joined, p)
		case p.To.After(joined[last].To):
			joined[last].To = p.To
		}
	}
	return joined
}

// Redact returns the usage for a caller who may see no names and no rules. Only the caches remain, which the
// metrics show anyway. Uses and refusals are left out because they would reveal the rules.
func (u *Usage) Redact() *Usage {
	return &Usage{Watched: u.Watched, Caches: u.Caches, Redacted: true}
}
