package discover

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/stalewatch/stalewatch/internal/kube"
)

// link finds a controller's Lease, workload and account. Each can lead to the next: a Lease names the
// pod that holds it, and a workload its account. Evidence is tried first, and then names.
func (s *surroundings) link(c *Controller, all []*Controller) {
	c.Lease = s.leaseByManager(c, all)
	c.Account = s.accountByRights(c)
	c.Workload = s.workloadByEvidence(c)
	if c.Workload == nil {
		c.Workload = s.workloadByManager(c)
	}
	if c.Lease == nil {
		c.Lease = s.leaseByWorkload(c)
	}
	if c.Lease == nil {
		c.Lease = s.leaseByName(c)
	}
	if c.Workload == nil {
		c.Workload = s.workloadByEvidence(c)
	}
	if c.Workload == nil {
		c.Workload = s.workloadByProfile(c)
	}
	if c.Workload == nil {
		c.Workload = s.workloadByName(c)
	}
	if w := s.workload(c.Workload); w != nil && (c.Account == nil || !c.Workload.Guess) {
		c.Account = w.account.link("its workload runs as it", c.Workload.Guess)
	}
	if c.Account == nil {
		c.Account = s.accountByName(c)
	}
	if l := s.lease(c.Lease); l != nil && c.wroteAfter(l.lapses.Add(time.Minute)) {
		c.Lease = l.link("it was once its own, but it has worked on without it", true)
	}
	c.ReadsSecrets = ReachUnknown
	c.ChangesRBAC = ReachUnknown
	if c.Account != nil {
		c.ReadsSecrets = s.rights.readsSecrets(c.Account.account())
		c.ChangesRBAC = s.rights.changesRBAC(c.Account.account())
	}
}

func (s *surroundings) lease(link *Link) *lease {
	return only(s.leases, func(l lease) bool { return link != nil && l.namespace == link.Namespace && l.name == link.Name })
}

// showsLife reports whether a Lease or a workload is known for sure to be the controller's.
func (c *Controller) showsLife() bool {
	return c.Lease != nil && !c.Lease.Guess || c.Workload != nil && !c.Workload.Guess
}

func (c *Controller) wroteAfter(moment time.Time) bool {
	for _, k := range c.Kinds {
		if slices.ContainsFunc(c.Managers, func(manager string) bool { return k.sample.written[manager].After(moment) }) {
			return true
		}
	}
	return false
}

// only returns the one item that matches, or nil if none or several do.
func only[T any](items []T, matches func(T) bool) *T {
	i := slices.IndexFunc(items, matches)
	if i < 0 || slices.ContainsFunc(items[i+1:], matches) {
		return nil
	}
	return &items[i]
}

func (l *lease) link(evidence string, guess bool) *Link {
	if l == nil {
		return nil
	}
	return &Link{Kind: "Lease", Namespace: l.namespace, Name: l.name, Evidence: evidence, Guess: guess}
}

func (w *workload) link(evidence string, guess bool) *Link {
	if w == nil {
		return nil
	}
	return &Link{Kind: w.kind, Namespace: w.namespace, Name: w.name, Evidence: evidence, Guess: guess, pages: w.pages}
}

func (a account) link(evidence string, guess bool) *Link {
	return &Link{Kind: a.kind, Namespace: a.namespace, Name: a.name, Evidence: evidence, Guess: guess}
}

func (l *Link) account() account { return account{l.Kind, l.Namespace, l.Name} }

// isHeldBy goes by the pod's name.
func (l lease) isHeldBy(w workload) bool {
	pod := kube.PodOfHolder(l.holder)
	return pod != w.name && kube.WorkloadOf(pod) == w.name
}

// leaseByManager needs a manager's name that can be nobody else's. Another operator called "manager"
// may hold the only Lease of that name and have written no status yet.
func (s *surroundings) leaseByManager(c *Controller, all []*Controller) *Link {
	isOurs := func(manager string) bool { return slices.Contains(c.Managers, manager) }
	shared := slices.ContainsFunc(all, func(other *Controller) bool { return other != c && slices.ContainsFunc(other.Managers, isOurs) })
	return only(s.leases, func(l lease) bool {
		return isOurs(l.manager) && !shared && (c.product != "" || strings.HasPrefix(l.name, l.manager) || c.isProfilesLease(l))
	}).link("its field manager renews it", false)
}

func (c *Controller) isProfilesLease(l lease) bool {
	return c.profile != nil && c.profile.Lease != nil && c.profile.Lease.Name == l.name
}

func (s *surroundings) leaseByWorkload(c *Controller) *Link {
	w := s.workload(c.Workload)
	return only(s.leases, func(l lease) bool {
		return w != nil && l.isHeldBy(*w) && (l.namespace == w.namespace || l.namespace == "kube-system")
	}).link("a pod of its workload holds it", w != nil && c.Workload.Guess)
}

func (s *surroundings) leaseByName(c *Controller) *Link {
	if l := only(s.leases, c.isProfilesLease); l != nil {
		return l.link("its profile names it", true)
	}
	// kubebuilder names a Lease after a hash and the domain of the API group.
	inDomain := func(l lease) bool {
		_, domain, _ := strings.Cut(l.name, ".")
		return slices.ContainsFunc(c.Kinds, func(k Kind) bool { return strings.HasSuffix("."+k.sample.Group, "."+domain) && domain != "" })
	}
	for _, matches := range []func(lease) bool{
		func(l lease) bool { return slices.Contains(c.Managers, l.manager) && inDomain(l) },
		func(l lease) bool { return slices.Contains(c.Managers, l.manager) && !strings.Contains(c.Name, "/") },
		func(l lease) bool { return c.isNamedLike(l.name) },
	} {
		if l := only(s.leases, matches); l != nil {
			return l.link("its name or manager is alike", true)
		}
	}
	return nil
}

func (c *Controller) isNamedLike(name string) bool {
	for _, base := range []string{c.product, c.Name} {
		if rest, found := strings.CutPrefix(name, base); found && base != "" &&
			slices.Contains([]string{"", "-controller", "-operator", "-controller-manager"}, rest) {
			return true
		}
	}
	return false
}

func (s *surroundings) accountByRights(c *Controller) *Link {
	if user := (account{kind: rbacv1.UserKind, name: "system:" + c.Name}); s.rights.grants[user] != nil {
		return user.link("Kubernetes' own component runs as it", false)
	}
	if writers, spelledOut := s.rights.statusWriters(c); len(writers) == 1 {
		return writers[0].link("no other account is granted the status of its kinds", !s.rights.complete || !spelledOut)
	}
	return nil
}

func (s *surroundings) accountByName(c *Controller) *Link {
	a := only(slices.Collect(maps.Keys(s.rights.grants)), func(a account) bool {
		return a.kind == rbacv1.ServiceAccountKind && c.isNamedLike(a.name)
	})
	if a == nil {
		return nil
	}
	return a.link("its name is alike", true)
}

func (s *surroundings) workloadByEvidence(c *Controller) *Link {
	if l := s.lease(c.Lease); l != nil {
		w := only(s.workloads, func(w workload) bool { return l.isHeldBy(w) && w.namespace == l.namespace })
		if w == nil {
			w = only(s.workloads, l.isHeldBy)
		}
		if w != nil {
			return w.link("its pod holds the Lease", c.Lease.Guess)
		}
	}
	if c.Account == nil {
		return nil
	}
	w := only(s.workloads, func(w workload) bool { return w.account == c.Account.account() })
	return w.link("nothing else runs as its account", c.Account.Guess)
}

// workloadByManager needs two things to agree: the workload has the very name of the field manager, and its
// account may write the status that this manager writes, be it through a wildcard.
func (s *surroundings) workloadByManager(c *Controller) *Link {
	commonNames := []string{"manager", "controller", "operator", "controller-manager", "main", "app"}
	mayWriteStatus := func(w workload) bool {
		return slices.ContainsFunc(c.Kinds, func(k Kind) bool {
			reach := s.rights.reach(w.account, k.sample.Group, []string{k.sample.Name + "/status", "*/status"}, []string{"update", "patch"})
			return reach == ReachAll || reach == ReachSome
		})
	}
	return only(s.workloads, func(w workload) bool {
		return slices.Contains(c.Managers, w.name) && !slices.Contains(commonNames, w.name) && mayWriteStatus(w)
	}).link("it has the name of the field manager, and the right to write that status", false)
}

func (c *Controller) isProfilesWorkload(kind, name string) bool {
	return c.profile != nil && c.profile.Workload != nil && c.profile.Workload.Kind == kind && c.profile.Workload.Name == name
}

func (s *surroundings) workloadByProfile(c *Controller) *Link {
	return only(s.workloads, func(w workload) bool { return c.isProfilesWorkload(w.kind, w.name) }).link("its profile names it", true)
}

func (s *surroundings) workloadByName(c *Controller) *Link {
	return only(s.workloads, func(w workload) bool { return c.isNamedLike(w.name) }).link("its name is alike", true)
}

// nextStep takes the controller's workload, or nil if it is not known.
func (c *Controller) nextStep(found *workload) string {
	const noTap = "It hands its address for the API server to the pods that it deploys, so it must not have the tap. "
	isCalicosOperator := slices.ContainsFunc(c.Kinds, func(k Kind) bool { return k.sample.Group == "operator.tigera.io" })
	copiesAddress := isCalicosOperator || found != nil && found.copiesAddress
	w := c.Workload
	switch {
	case c.Sidecar == SidecarYes:
		return fmt.Sprintf("Ask its sidecar: kubectl -n %s port-forward %s/%s 9976, then stalewatch check --url=localhost:9976",
			w.Namespace, strings.ToLower(w.Kind), w.Name)
	case copiesAddress && w != nil:
		return noTap + fmt.Sprintf(`With the chart installed: kubectl -n %s patch %s %s -p '{"spec":{"template":{"metadata":`+
			`{"labels":{"stalewatch.io/inject":"true"}}}}}'`, w.Namespace, strings.ToLower(w.Kind), w.Name)
	case copiesAddress:
		return noTap + "Find its workload, and pass its manifest through stalewatch inject --image IMAGE"
	case w != nil:
		return fmt.Sprintf(`With the chart installed: kubectl -n %s patch %s %s -p '{"spec":{"template":{"metadata":`+
			`{"labels":{"stalewatch.io/inject":"true"},"annotations":{"stalewatch.io/tap":"true"}}}}}'`,
			w.Namespace, strings.ToLower(w.Kind), w.Name)
	case !slices.ContainsFunc(c.Kinds, func(k Kind) bool { return !isBuiltIn(k.sample.Group) }):
		return "If it exports informer_store_resource_version, give its metrics page to stalewatch run --controller.metrics-url"
	}
	return "Find its workload, and pass its manifest through stalewatch inject --image IMAGE --set tap=true"
}
