package footprintreport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/printable"
)

const draftSuffix = "-trimmed"

// roleWriter writes YAML by hand, since an encoder has no place for a comment on each verb.
type roleWriter struct {
	io.Writer
	name string
	// account is zero if the subject's is not a service account.
	account account
}

func (c *command) writeRoles(ctx context.Context, w io.Writer, subjects []evidence.SubjectUsage) error {
	for i, s := range subjects {
		if s.Cluster != subjects[0].Cluster {
			return fmt.Errorf("roles are drafted for one cluster at a time: choose with --cluster among %s", listSubjects(subjects))
		}
		draft, err := c.draft(s)
		if err != nil && len(subjects) > 1 {
			return fmt.Errorf("no role for %q, so choose another with --subject: %w", s.Subject, err)
		}
		if err != nil {
			return fmt.Errorf("no role for %q: %w", s.Subject, err)
		}
		if i > 0 {
			fmt.Fprintln(w, "---")
		}
		// With the namespace in the name, two installations of one operator do not replace each other's binding.
		name := strings.TrimPrefix(s.Home()+"-"+s.Subject+draftSuffix, "-")
		out := roleWriter{Writer: w, name: notInName.ReplaceAllString(name, "-"), account: accountOf(s.Account)}
		out.preface(s, draft)
		if out.account != (account{}) {
			steps := switchOver{roleWriter: out, rules: s.Rules, draft: draft, subjects: countWithAccount(subjects, s.Account)}
			steps.standing, steps.unread = c.standingOf(ctx, out.account)
			steps.write()
		}
		for j, grants := range groupBy(draft.Grants, func(g footprint.Grant) string { return g.Namespace }) {
			if j > 0 {
				fmt.Fprintln(w, "---")
			}
			out.role(grants)
			out.binding(grants[0].Namespace)
		}
	}
	return nil
}

func (c *command) draft(s evidence.SubjectUsage) (*footprint.Draft, error) {
	draft, err := s.Draft(c.narrow)
	if reasons := s.TooLittleSeen(); err == nil && len(reasons) > 0 && !c.force {
		return nil, fmt.Errorf("too little is known: %s. If you know that all its work was seen, add --force", strings.Join(reasons, "; "))
	}
	return draft, err
}

func (c *command) standingOf(ctx context.Context, a account) (*standing, error) {
	if c.offline {
		return nil, errors.New("--offline was given")
	}
	client, err := c.connect()
	if err != nil {
		return nil, err
	}
	return readStanding(ctx, client, a)
}

func countWithAccount(subjects []evidence.SubjectUsage, name string) int {
	count := 0
	for _, s := range subjects {
		if s.Account == name {
			count++
		}
	}
	return count
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9.:_-]+`)

func (w roleWriter) comment(format string, args ...any) {
	fmt.Fprintln(w, strings.TrimSpace("# "+printable.Line(fmt.Sprintf(format, args...))))
}

func (w roleWriter) preface(s evidence.SubjectUsage, draft *footprint.Draft) {
	summary := s.Summarize()
	kept := map[footprint.Pair]bool{}
	for _, g := range draft.Grants {
		kept[g.Pair] = true
	}
	w.comment("A draft of the rights of %s. Review it: stalewatch has applied nothing.", s.Subject)
	before := strconv.Itoa(summary.Granted)
	if wildcards := summary.Where(func(r footprint.Right) bool { return r.Wildcard && r.Listed }); len(wildcards) > 0 {
		before += fmt.Sprintf(" (with %s)", layout.Plural(len(wildcards), "wildcard"))
	}
	w.comment("Verb-resource pairs: %s before, %d in this draft.", before, len(kept))
	w.comment("%s It made %s.", summary.Watched(), layout.Plural(s.Requests(), "request"))
	for _, reason := range s.TooLittleSeen() {
		w.comment("Drafted only because of --force: %s.", reason)
	}
	for _, caveat := range summary.Caveats {
		w.comment("%s", caveat)
	}
	if draft.AnyNamespace {
		w.comment("It looks for work in all namespaces, so rights used in a few stay cluster-wide. --narrow confines them.")
	}
	if w.account == (account{}) {
		w.comment("Its account is not a service account, so the bindings are yours to write.")
	}
	if len(draft.Ungranted) > 0 {
		w.comment("")
		w.comment("WARNING: used where no rule that was read allows it, and so not granted there. Keep what grants these now:")
		for _, use := range draft.Ungranted {
			w.comment("  %s, %s", use.Pair, s.Occasions(use))
		}
	}
	w.list("Refused now, and not added:", summary.Rows(footprint.Missing))
	w.list("Dropped, since they were not seen in use:", summary.Rows(footprint.Unseen))
}

func (w roleWriter) list(heading string, rows []footprint.Row) {
	if len(rows) == 0 {
		return
	}
	w.comment("")
	w.comment("%s", heading)
	for _, r := range rows {
		if r.Risk == footprint.High {
			r.Verbs += " (high risk)"
		}
		w.comment("  %s: %s", r.Target, r.Verbs)
	}
}

func roleKind(namespace string) string {
	if namespace == "" {
		return "ClusterRole"
	}
	return "Role"
}

func (w roleWriter) header(kind, namespace string) {
	fmt.Fprintf(w, "apiVersion: rbac.authorization.k8s.io/v1\nkind: %s\nmetadata:\n  name: %s\n", kind, quote(w.name))
	if namespace != "" {
		fmt.Fprintf(w, "  namespace: %s\n", quote(namespace))
	}
}

// role takes the grants of one namespace.
func (w roleWriter) role(grants []footprint.Grant) {
	w.header(roleKind(grants[0].Namespace), grants[0].Namespace)
	fmt.Fprintln(w, "rules:")
	for _, rule := range groupBy(grants, func(g footprint.Grant) string { return quote(append([]string{g.Group, g.Resource}, g.Names...)...) }) {
		for _, same := range groupBy(rule, func(g footprint.Grant) string { return g.Reason }) {
			w.comment("%s: %s", strings.Join(verbsOf(same), ", "), same[0].Reason)
		}
		switch g := rule[0]; {
		case g.Resource == footprint.AnyURL:
			fmt.Fprintln(w, `- nonResourceURLs: ["*"]`)
		case g.IsURL():
			fmt.Fprintf(w, "- nonResourceURLs: [%s]\n", quote(g.Resource))
		default:
			fmt.Fprintf(w, "- apiGroups: [%s]\n  resources: [%s]\n", quote(g.Group), quote(g.Resource))
		}
		if names := rule[0].Names; len(names) > 0 {
			fmt.Fprintf(w, "  resourceNames: [%s]\n", quote(names...))
		}
		fmt.Fprintf(w, "  verbs: [%s]\n", quote(verbsOf(rule)...))
	}
}

func (w roleWriter) binding(namespace string) {
	if w.account == (account{}) {
		return
	}
	fmt.Fprintln(w, "---")
	w.header(roleKind(namespace)+"Binding", namespace)
	fmt.Fprintf(w, "roleRef:\n  apiGroup: rbac.authorization.k8s.io\n  kind: %s\n  name: %s\n", roleKind(namespace), quote(w.name))
	fmt.Fprintf(w, "subjects:\n- kind: ServiceAccount\n  namespace: %s\n  name: %s\n", quote(w.account.namespace), quote(w.account.name))
}

func verbsOf(grants []footprint.Grant) []string {
	verbs := make([]string, len(grants))
	for i, g := range grants {
		verbs[i] = g.Verb
	}
	return verbs
}

// quote relies on YAML's double quotes taking Go's escapes.
func quote(values ...string) string {
	values = slices.Clone(values)
	for i, value := range values {
		values[i] = strconv.QuoteToASCII(value)
	}
	return strings.Join(values, ", ")
}

// groupBy keeps the order in which keys first appear.
func groupBy(grants []footprint.Grant, keyOf func(footprint.Grant) string) [][]footprint.Grant {
	var groups [][]footprint.Grant
	index := map[string]int{}
	for _, g := range grants {
		key := keyOf(g)
		if _, found := index[key]; !found {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], g)
	}
	return groups
}
