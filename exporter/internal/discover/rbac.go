package discover

import (
	"cmp"
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/stalewatch/stalewatch/internal/kube"
)

// account is a service account, a user or a group.
type account struct{ kind, namespace, name string }

// grant is the rules that one binding gives, in one namespace or in all.
type grant struct {
	namespace string
	rules     []rbacv1.PolicyRule
}

// rights are worked out from roles and bindings, since an access review is a write to the API.
type rights struct {
	grants map[account][]grant
	// complete is false if some roles or bindings could not be read.
	complete bool
}

func (r *reader) rights(ctx context.Context) rights {
	type role struct{ namespace, name string }
	roles := map[role][]rbacv1.PolicyRule{}
	found := rights{grants: map[account][]grant{}, complete: true}
	scope := func(resource string) kube.Scope {
		return kube.Scope{Group: rbacv1.GroupName, Version: "v1", Resource: resource}
	}
	for _, resource := range []string{"clusterroles", "roles"} {
		ok := listAll(ctx, r, scope(resource), func(o rbacv1.Role) {
			roles[role{o.Namespace, o.Name}] = o.Rules
			r.noteViewRole(o)
		})
		found.complete = found.complete && ok
	}
	for _, resource := range []string{"clusterrolebindings", "rolebindings"} {
		ok := listAll(ctx, r, scope(resource), func(binding rbacv1.RoleBinding) {
			bound := role{name: binding.RoleRef.Name}
			if binding.RoleRef.Kind == "Role" {
				bound.namespace = binding.Namespace
			}
			for _, subject := range binding.Subjects {
				to := accountOf(subject, binding.Namespace)
				found.grants[to] = append(found.grants[to], grant{binding.Namespace, roles[bound]})
			}
		})
		found.complete = found.complete && ok
	}
	return found
}

// accountOf knows the two ways to name a service account.
func accountOf(subject rbacv1.Subject, bindingNamespace string) account {
	if subject.Kind == rbacv1.ServiceAccountKind {
		return account{subject.Kind, cmp.Or(subject.Namespace, bindingNamespace), subject.Name}
	}
	if rest, found := strings.CutPrefix(subject.Name, "system:serviceaccount:"); found && subject.Kind == rbacv1.UserKind {
		namespace, name, _ := strings.Cut(rest, ":")
		return account{rbacv1.ServiceAccountKind, namespace, name}
	}
	return account{kind: subject.Kind, name: subject.Name}
}

func (r rights) reach(of account, group string, resources, verbs []string) Reach {
	reach := ReachNone
	if !r.complete {
		reach = ReachUnknown
	}
	holders := []account{of, {kind: rbacv1.GroupKind, name: "system:authenticated"}}
	if of.kind == rbacv1.ServiceAccountKind {
		holders = append(holders,
			account{kind: rbacv1.GroupKind, name: "system:serviceaccounts"},
			account{kind: rbacv1.GroupKind, name: "system:serviceaccounts:" + of.namespace})
	}
	for _, holder := range holders {
		for _, g := range r.grants[holder] {
			for _, rule := range g.rules {
				if !allows(rule.APIGroups, group) || !allows(rule.Resources, resources...) || !allows(rule.Verbs, verbs...) {
					continue
				}
				if g.namespace == "" && len(rule.ResourceNames) == 0 {
					return ReachAll
				}
				reach = ReachSome
			}
		}
	}
	return reach
}

func (r rights) readsSecrets(of account) Reach {
	return r.reach(of, "", []string{"secrets"}, []string{"get", "list", "watch"})
}

func (r rights) changesRBAC(of account) Reach {
	return r.reach(of, rbacv1.GroupName, []string{"roles", "rolebindings", "clusterroles", "clusterrolebindings"},
		[]string{"create", "update", "patch", "delete", "deletecollection", "bind", "escalate"})
}

// statusWriters returns the service accounts that may write the status of one of c's custom kinds, by a
// rule that names the API group. An administrator's wildcard says nothing about who a controller is.
// spelledOut is false if no such rule names a status: all of a group may as well be a pipeline's.
func (r rights) statusWriters(c *Controller) (found []account, spelledOut bool) {
	writes := func(rule rbacv1.PolicyRule) bool {
		return allows(rule.Verbs, "update", "patch") && slices.ContainsFunc(c.Kinds, func(k Kind) bool {
			s := k.sample
			return slices.Contains(rule.APIGroups, s.Group) && !isBuiltIn(s.Group) && allows(rule.Resources, s.Name+"/status", "*/status")
		})
	}
	namesStatus := func(rule rbacv1.PolicyRule) bool {
		return writes(rule) && slices.ContainsFunc(rule.Resources, func(resource string) bool { return strings.HasSuffix(resource, "/status") })
	}
	for to, grants := range r.grants {
		var rules []rbacv1.PolicyRule
		for _, g := range grants {
			rules = append(rules, g.rules...)
		}
		if to.kind == rbacv1.ServiceAccountKind && slices.ContainsFunc(rules, writes) {
			found = append(found, to)
			spelledOut = spelledOut || slices.ContainsFunc(rules, namesStatus)
		}
	}
	return found, spelledOut
}

// allows says whether a field of a rule has a wildcard or one of the values.
func allows(field []string, values ...string) bool {
	return slices.ContainsFunc(field, func(entry string) bool { return entry == "*" || slices.Contains(values, entry) })
}
