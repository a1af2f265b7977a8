package footprintreport

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/printable"
)

// switchOver writes how to move an account onto its drafted role, such that nobody else loses a right.
type switchOver struct {
	roleWriter
	rules *footprint.Rules
	draft *footprint.Draft
	// standing is nil if the cluster was not read. unread then says why.
	standing *standing
	unread   error
	// subjects counts the subjects with this account that the file has roles for.
	subjects int
}

func (s switchOver) write() {
	s.comment("")
	s.comment("To switch, apply this file first. Unless it replaces an earlier draft, that takes no right away.")
	switch {
	case s.standing == nil:
		s.writeUnread()
	case len(s.standing.workloads) > s.subjects:
		s.comment("Then STOP: these workloads share the account, and not all were watched: %s.", strings.Join(s.standing.workloads, ", "))
		s.comment("Give the controller an account of its own, and draft again. Until then it must stay in these bindings:")
		for _, b := range s.oldBindings() {
			s.comment("  %s", s.describe(b))
		}
	default:
		s.writeBindings()
	}
}

func (s switchOver) writeUnread() {
	s.comment("Its bindings are not named here, because the cluster was not read: %s.", s.unread)
	s.comment("Draft again with a kubeconfig that may list bindings and pods, to get the command for each. To go on by hand:")
	s.comment("  Check that no other workload runs as %s, and that the pod's other containers need no right.", s.account.user())
	s.comment("  Take that account out of the subjects of its old ClusterRoleBindings. Delete no binding and no role: others may be in them.")
	if read := slices.DeleteFunc(slices.Sorted(maps.Keys(s.rules.In)), func(namespace string) bool { return namespace == "" }); len(read) > 0 {
		s.comment("  Do the same for its RoleBindings in these namespaces, and in no other: %s.", strings.Join(read, ", "))
	}
}

func (s switchOver) writeBindings() {
	if containers := s.standing.containers; len(containers) > 1 {
		s.comment("Only requests through the tap were seen. Of the containers %s, add the rights of any that bypasses it.", strings.Join(containers, ", "))
	}
	s.comment("Then take the account out of its old bindings, as read from %s. Delete none of them.", s.standing.server)
	for _, b := range s.oldBindings() {
		if reason := s.whyStay(b); reason != "" {
			s.comment("  Stay in %s: %s.", s.describe(b), reason)
			continue
		}
		s.comment("  Leave %s:", s.describe(b))
		s.comment("    %s", s.leaveCommand(b))
	}
	s.comment("If a chart or a repository made a binding, change it there too.")
}

// oldBindings leaves out those of a draft that was applied before, which this one replaces.
func (s switchOver) oldBindings() []rbacv1.RoleBinding {
	return slices.DeleteFunc(slices.Clone(s.standing.bindings), func(b rbacv1.RoleBinding) bool {
		return strings.HasSuffix(b.Name, draftSuffix) && b.RoleRef.Name == b.Name
	})
}

// whyStay is empty if the draft has all that the account needs of a binding.
func (s switchOver) whyStay(b rbacv1.RoleBinding) string {
	_, rulesWereRead := s.rules.In[b.Namespace]
	mayExplain := func(use footprint.Use) bool {
		return b.Namespace == "" || use.More || slices.Contains(use.Namespaces, b.Namespace)
	}
	switch {
	case slices.ContainsFunc(b.Subjects, s.account.belongsTo):
		return "it reaches the account through a group, so its rights remain"
	case !rulesWereRead:
		return "the rules in that namespace were not read, so the draft may lack them"
	case b.CreationTimestamp.After(s.rules.Read.Add(time.Second)):
		return "it was made after the rules were read, so the draft may lack them"
	case slices.ContainsFunc(s.draft.Ungranted, mayExplain):
		return "it may be what grants the uses in the warning above"
	default:
		return ""
	}
}

// describe names a binding, its role, and who else is in it.
func (s switchOver) describe(b rbacv1.RoleBinding) string {
	var others []string
	for _, subject := range b.Subjects {
		if !s.account.isNamedBy(subject, b.Namespace) {
			others = append(others, subject.Kind+" "+kube.Key(subject.Namespace, subject.Name))
		}
	}
	company := "nobody else"
	if len(others) > 0 {
		company = strings.Join(others, ", ")
	}
	return fmt.Sprintf("%sBinding %s (to %s %s, shared with %s)", roleKind(b.Namespace), kube.Key(b.Namespace, b.Name), b.RoleRef.Kind, b.RoleRef.Name, company)
}

// leaveCommand removes the account alone. It fails if the subjects have moved since they were read, as
// they do when another account leaves.
func (s switchOver) leaveCommand(b rbacv1.RoleBinding) string {
	type operation struct {
		Op    string          `json:"op"`
		Path  string          `json:"path"`
		Value *rbacv1.Subject `json:"value,omitempty"`
	}
	var patch []operation
	for i, subject := range slices.Backward(b.Subjects) {
		if s.account.isNamedBy(subject, b.Namespace) {
			path := fmt.Sprintf("/subjects/%d", i)
			patch = append(patch, operation{Op: "test", Path: path, Value: &subject}, operation{Op: "remove", Path: path})
		}
	}
	encoded, _ := json.Marshal(patch) // plain data, which always encodes
	command := "kubectl patch " + printable.ShellWord(strings.ToLower(roleKind(b.Namespace))+"binding/"+b.Name)
	if b.Namespace != "" {
		command += " -n " + printable.ShellWord(b.Namespace)
	}
	return command + " --type=json -p " + printable.ShellWord(string(encoded))
}
