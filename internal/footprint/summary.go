package footprint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// largeCache is the size from which a cache is worth a headline.
	largeCache = 10 << 20
	// maxNamed caps the things that one sentence lists.
	maxNamed   = 4
	timeLayout = "2006-01-02 15:04"
)

// howToSee is for a caller from whom a sidecar hides the rights.
const howToSee = "read the sidecar's log, authenticate, or use kubectl port-forward unless the pod has hostNetwork"

// Summary is a footprint as people and programs read it. Its text can quote the cluster.
type Summary struct {
	Account        string    `json:"account,omitempty"`
	From           time.Time `json:"from,omitzero"`
	To             time.Time `json:"to,omitzero"`
	WatchedSeconds int64     `json:"watchedSeconds"`
	// RulesKnown is false if nothing can be said of rights that were not used.
	RulesKnown      bool `json:"rulesKnown"`
	RulesIncomplete bool `json:"rulesIncomplete"`
	// Granted counts the pairs that the rules spell out.
	Granted int           `json:"granted"`
	States  map[State]int `json:"states"`
	// Headlines are what matters most, first. Each continues a sentence that begins with the subject's name.
	Headlines []string `json:"headlines"`
	// Caveats say what was not seen or is not known.
	Caveats []string `json:"caveats"`
	Rights  []Right  `json:"rights"`
	Caches  []Cache  `json:"caches"` // largest first
}

// Summarize compares the usage with the rules, and puts the outcome in words.
func (u *Usage) Summarize() *Summary {
	s := &Summary{
		Account: u.Account, WatchedSeconds: int64(u.Duration().Seconds()), States: map[State]int{},
		RulesKnown: u.Rules != nil, RulesIncomplete: u.Rules != nil && u.Rules.Incomplete,
		Rights: append([]Right{}, u.Compare()...), Caches: append([]Cache{}, u.Caches...),
	}
	if len(u.Watched) > 0 {
		s.From = u.Watched[0].From
		s.To = u.Watched[len(u.Watched)-1].To
	}
	slices.SortFunc(s.Caches, func(a, b Cache) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Target(), b.Target()))
	})
	for _, r := range s.Rights {
		s.States[r.State]++
		if r.Listed {
			s.Granted++
		}
	}
	s.Headlines = u.headlines(s)
	s.Caveats = u.caveats(s)
	return s
}

// Where lists the rights that pass a test.
func (s *Summary) Where(test func(Right) bool) []Right {
	return slices.DeleteFunc(slices.Clone(s.Rights), func(r Right) bool { return !test(r) })
}

// Watched says for how long, and when, as in "Watched for 3h2m, from ... to ... UTC."
func (s *Summary) Watched() string {
	length := time.Duration(s.WatchedSeconds) * time.Second
	text := length.String()
	if length >= 48*time.Hour {
		text = fmt.Sprintf("%d days", length/(24*time.Hour))
	} else if length >= time.Hour {
		text = strings.TrimSuffix(length.Truncate(time.Minute).String(), "0s")
	}
	return fmt.Sprintf("Watched for %s, between %s and %s UTC.", text, s.From.UTC().Format(timeLayout), s.To.UTC().Format(timeLayout))
}

// Totals counts the rights by state, in a sentence.
func (s *Summary) Totals() string {
	if !s.RulesKnown {
		return fmt.Sprintf("Rights: %d used, %d needed, %d missing.", s.States[Used], s.States[Needed], s.States[Missing])
	}
	return fmt.Sprintf("Its rules list %s. Rights: %d used, %d needed, %d unseen, %d missing.",
		plural(s.Granted, "verb-resource pair"), s.States[Used], s.States[Needed], s.States[Unseen], s.States[Missing])
}

func (u *Usage) headlines(s *Summary) []string {
	lines := []string{}
	say := func(format, noun string, rights []Right) {
		if len(rights) > 0 {
			lines = append(lines, fmt.Sprintf(format, plural(len(rights), noun), some(rights)))
		}
	}
	say("was refused %s: %s", "right", s.Where(func(r Right) bool { return r.State == Missing }))
	if line := u.secretsHeadline(); line != "" {
		lines = append(lines, line)
	}
	say("holds %s: %s", "wildcard", s.Where(func(r Right) bool { return r.Wildcard && r.Listed }))
	say("holds %s that it was not seen to use: %s", "high-risk right", s.Where(func(r Right) bool {
		return r.State == Unseen && r.Risk == High && !r.Wildcard
	}))
	say("holds %s that it used in a few namespaces only: %s", "cluster-wide right", s.Where(func(r Right) bool { return r.OnlyIn != nil }))
	for _, c := range s.Caches {
		if c.Bytes >= largeCache && c.Target() != "secrets" {
			lines = append(lines, clauses(fmt.Sprintf("caches %s %s (%s)", Thousands(c.Objects), c.Target(), c.Size()), c.Read()))
		}
	}
	return lines
}

// secretsHeadline joins the right, the cache and the reads, as far as each is known.
func (u *Usage) secretsHeadline() string {
	may := u.secretsInReach()
	at := slices.IndexFunc(u.Caches, func(c Cache) bool { return c.Target() == "secrets" })
	if at < 0 {
		return may
	}
	c := u.Caches[at]
	held := plural(c.Objects, "Secret")
	if may != "" {
		held = Thousands(c.Objects) + " of them"
	}
	return clauses(may, fmt.Sprintf("caches %s (%s)", held, c.Size()), c.Read())
}

func (u *Usage) secretsInReach() string {
	if u.Rules == nil {
		return ""
	}
	var namespaces []string
	for _, namespace := range slices.Sorted(maps.Keys(u.Rules.In)) {
		reads := func(verb string) bool { return u.Rules.Allows(Pair{Resource: "secrets", Verb: verb}, namespace) }
		if reads("get") || reads("list") || reads("watch") {
			namespaces = append(namespaces, namespace)
		}
	}
	switch {
	case len(namespaces) == 0:
		return ""
	case namespaces[0] == "":
		return "may read every Secret"
	default:
		return "may read the Secrets in " + few(namespaces)
	}
}

func (u *Usage) caveats(s *Summary) []string {
	if u.Redacted {
		return []string{"Its rights are hidden from this caller: " + howToSee + "."}
	}
	if u.Requests() == 0 {
		return []string{"None of its requests is on record, so nothing is known of its rights. That takes the tap, and the Rights gate."}
	}
	var lines []string
	switch {
	case u.Rules == nil:
		lines = append(lines, "Its rules are not known, so no right can be called unseen: "+u.NoRules+".")
	case u.Rules.Incomplete:
		lines = append(lines, "The API server calls these rules incomplete: another authorizer may allow more.")
	}
	if u.Lost > 0 {
		lines = append(lines, fmt.Sprintf("%s could not be analysed in full, so a right in use may be absent, or shown as unseen.", plural(u.Lost, "request")))
	}
	if u.Foreign > 0 {
		lines = append(lines, fmt.Sprintf("Left out: %s made with other credentials.", plural(u.Foreign, "request")))
	}
	if len(u.OtherAccounts) > 0 && u.Account != "" {
		lines = append(lines, fmt.Sprintf("These are the rights of %s alone, but the uses include those of %s.", u.Account, few(u.OtherAccounts)))
	}
	if u.stoodBy() {
		lines = append(lines, "It read a Lease and never held one. If it is a standby, the leader's work was not seen.")
	}
	lines = append(lines, u.notSeen(s))
	if u.Rules == nil {
		return lines
	}
	if slices.ContainsFunc(s.Rights, func(r Right) bool { return r.Wildcard }) {
		lines = append(lines, `A wildcard can hide rights that never show as a request, such as one that an admission webhook asks about.`)
	}
	if len(u.Rules.Older) > 0 {
		oldest := slices.MinFunc(slices.Collect(maps.Values(u.Rules.Older)), time.Time.Compare)
		lines = append(lines, fmt.Sprintf("The rules in %s were last read at %s UTC or later, by another process, and may have changed.",
			few(slices.Sorted(maps.Keys(u.Rules.Older))), oldest.UTC().Format(timeLayout)))
	}
	return append(lines, "Not covered: init containers, other containers and other pods that share the account, and its Roles in namespaces where it made no request.")
}

func (u *Usage) notSeen(s *Summary) string {
	var events []string
	if !slices.ContainsFunc(s.Rights, func(r Right) bool { return r.Requests > 0 && IsDeletion(r.Verb) }) {
		events = append(events, "a deletion")
	}
	if !u.TookOver {
		events = append(events, "a failover")
	}
	const rare = "Rights for rare work, such as a rotation or a restore, stay unseen until it happens."
	if len(events) == 0 {
		return rare
	}
	return "Not seen to happen: " + strings.Join(events, ", ") + ". " + rare
}

func clauses(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(clause string) bool { return clause == "" }), "; ")
}

// some names the first few rights, the high-risk ones before others.
func some(rights []Right) string {
	slices.SortStableFunc(rights, func(a, b Right) int { return cmp.Compare(a.Risk, b.Risk) })
	names := make([]string, len(rights))
	for i, r := range rights {
		names[i] = r.Verb + " on " + r.Target()
	}
	return few(names)
}

func few(names []string) string {
	if len(names) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}
	return strings.Join(names, ", ")
}
