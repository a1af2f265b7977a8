package discover

import (
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
)

func TestAControllerThatVanishedEarlierIsToldFromAnIdleOne(t *testing.T) {
	now := time.Unix(1e9, 0)
	const pod = "till-7d9f8b6c5d-x2x9z_1"
	leaseOf := func(holder string, lapses time.Duration) []lease {
		return []lease{{namespace: "shop", name: "1f2e.example.com", manager: "manager", holder: holder, lapses: now.Add(lapses)}}
	}
	ready := func(names ...string) (all []workload) {
		for _, name := range names {
			w := runsAsOperator("shop", name)
			w.ready = 1
			all = append(all, w)
		}
		return all
	}
	for name, c := range map[string]struct {
		around     surroundings
		wrote      time.Duration
		workload   string
		unattended bool
	}{
		"it runs":                                {around: surroundings{workloads: ready("till")}, workload: "till"},
		"two workloads share its account":        {around: surroundings{workloads: ready("till", "webhook")}},
		"nothing is left":                        {unattended: true},
		"workloads cannot be read":               {around: surroundings{listsUnread: true}},
		"its Lease is left":                      {around: surroundings{leases: leaseOf(pod, -time.Hour)}, wrote: -2 * time.Hour, workload: "till"},
		"its Lease and its webhook are left":     {around: surroundings{leases: leaseOf(pod, -time.Hour), workloads: ready("webhook")}, wrote: -2 * time.Hour, workload: "till"},
		"it released its Lease":                  {around: surroundings{leases: leaseOf("", -time.Hour)}, wrote: -2 * time.Hour, unattended: true},
		"it worked on under another name":        {around: surroundings{leases: leaseOf(pod, -time.Hour), workloads: ready("till2")}, workload: "till2"},
		"it leads from outside the cluster":      {around: surroundings{leases: leaseOf("laptop_1", time.Second)}},
		"a machine, and no pod, last led for it": {around: surroundings{leases: leaseOf("node-1_1", -time.Hour)}, wrote: -2 * time.Hour, unattended: true},
	} {
		rule := rbacv1.PolicyRule{APIGroups: []string{"shop.example.com"}, Resources: []string{"*/status"}, Verbs: []string{"patch"}}
		c.around.rights = rights{complete: true, grants: map[account][]grant{{"ServiceAccount", "shop", "operator"}: {{rules: []rbacv1.PolicyRule{rule}}}}}
		samples := samplesOf("carts.shop.example.com manager")
		samples[0].noteWrite("manager", now.Add(c.wrote))
		found := clusterOf(samples).Controllers
		c.around.link(found[0], found)
		c.around.recallWorkload(found[0], now)
		workload := ""
		if found[0].Workload.isSure() {
			workload = found[0].Workload.Name
		}
		if unattended := c.around.isUnattended(found[0], now); workload != c.workload || unattended != c.unattended {
			t.Errorf("%s: the workload is %q, and unattended is %t", name, workload, unattended)
		}
	}
}

func TestOnlyAWriteMadeWithNoWorkloadShowsThatAControllerRunsElsewhere(t *testing.T) {
	start := time.Unix(1e9, 0)
	around := surroundings{rights: rights{complete: true}}
	search := func(before *Cluster, at time.Duration) *Cluster {
		cluster := clusterOf(samplesOf("carts.shop.example.com till"))
		cluster.began = start.Add(at)
		around.noteUnattended(cluster.Controllers, before, cluster.began)
		return cluster
	}
	first := search(&Cluster{}, 0)
	attended := search(&Cluster{}, 0)
	attended.Controllers[0].unattendedSince = time.Time{}
	for name, c := range map[string]struct {
		got  *Cluster
		want time.Duration
	}{
		"at the first search, its last pod may still be ending": {first, shutdownSlack},
		"a later search keeps the time":                         {search(first, time.Hour), shutdownSlack},
		"something ran it at the search before":                 {search(attended, time.Hour), time.Hour + shutdownSlack},
		"it is new since the search before":                     {search(&Cluster{began: start}, time.Hour), -time.Second},
	} {
		if got := c.got.Controllers[0].unattendedSince.Sub(start); got != c.want {
			t.Errorf("%s: writes count from %s, want %s", name, got, c.want)
		}
	}
}
