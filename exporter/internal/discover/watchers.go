package discover

import (
	"slices"
	"strings"
)

// isPartOfKubernetes is true of the API server's own loops and of the kubelet. They write a status, but
// nobody installs them as a controller, and nothing can be put beside them.
func isPartOfKubernetes(c *Controller) bool {
	isOther := func(manager string) bool {
		known := []string{"kube-apiserver", "kubelet", "kubernetes-service-cidr-controller"}
		return !slices.Contains(known, strings.ToLower(manager)) && !strings.HasPrefix(manager, "api-priority-and-fairness-")
	}
	return len(c.Managers) > 0 && !slices.ContainsFunc(c.Managers, isOther)
}

// watchers makes a controller of each other workload that may watch something across the cluster. It has
// no status on record, so only a sidecar can judge it. namespaces, if any, limit where it may run.
func (s *surroundings) watchers(found []*Controller, namespaces []string) []*Controller {
	taken := map[*workload]bool{}
	for _, c := range found {
		taken[s.workload(c.Workload)] = true
	}
	var watchers []*Controller
	for i := range s.workloads {
		w := &s.workloads[i]
		inScope := len(namespaces) == 0 || slices.Contains(namespaces, w.namespace)
		if taken[w] || !inScope || !s.rights.watchesEverywhere(w.account) {
			continue
		}
		c := &Controller{
			Name: w.name, Managers: []string{}, Kinds: []Kind{}, OnlyWatches: true,
			Workload:     w.link("its account may watch across the cluster", false),
			Account:      w.account.link("its workload runs as it", false),
			ReadsSecrets: s.rights.readsSecrets(w.account),
			ChangesRBAC:  s.rights.changesRBAC(w.account),
		}
		c.Lease = s.leaseByWorkload(c)
		c.Team = s.teamOf(c)
		watchers = append(watchers, c)
	}
	return watchers
}

// OnlyWatching names the controllers that have no status on record.
func (c *Cluster) OnlyWatching() []string {
	var names []string
	for _, controller := range c.Controllers {
		if controller.OnlyWatches {
			names = append(names, controller.Name)
		}
	}
	return names
}

// watchesEverywhere counts only what is granted to the account itself. What all accounts may do marks none.
func (r rights) watchesEverywhere(of account) bool {
	for _, g := range r.grants[of] {
		for _, rule := range g.rules {
			if g.namespace == "" && len(rule.Resources) > 0 && len(rule.ResourceNames) == 0 && allows(rule.Verbs, "watch") {
				return true
			}
		}
	}
	return false
}
