package main

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// tenScopes counts the requests of idle sidecars that each follow a Lease and ten resources. As for a typical
// operator, six are custom resources. One of the four others is too large to be verified by one list.
func (b *bench) tenScopes(t rig.T) {
	b.progress("starting idle sidecars with ten scopes")
	c := cluster.Start(t, cluster.Options{Audit: true, Users: []string{"crd", "nocrd"}})
	openStore(t, c).fill(c, 500)
	flags := []string{"--resource=configmaps,secrets,services,pods", "--lease=default/leader"}
	c.Secrets(t, "default").Create("a")
	for i := range 6 {
		things := c.Define(t, schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: fmt.Sprintf("thing%ds", i)}, fmt.Sprint("Thing", i), "default")
		things.Create("a", "b")
		flags = append(flags, "--resource="+things.Name())
	}
	c.Objects(t, schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}, "Lease", "default").Create("leader")
	c.Grant(t, c.User(t, "crd"), "", cluster.Rule("apiextensions.k8s.io", "customresourcedefinitions"))
	const each = 4
	users := []cluster.Access{c.User(t, "crd"), c.User(t, "nocrd")}
	for _, user := range users {
		c.Grant(t, user, "", cluster.Rule("", "*"), cluster.Rule("example.com", "*"), cluster.Rule("coordination.k8s.io", "leases"))
		for range each {
			sidecar := startStalewatch(t, shadow, "", user, flags...)
			await(t, sidecar.Process, shows(sidecar.url, sw.Equals("shadow_up", nil, 10)))
		}
	}

	// A CRD is verified about every 150 s.
	span := max(b.idle, 150*time.Second)
	b.progress("counting requests for %s, after 1m", span)
	time.Sleep(time.Minute)
	began := time.Now()
	time.Sleep(span)
	out := table{{"May read CRDs", "Requests a minute, each"}}
	var worst float64
	for i, user := range users {
		requests := slices.DeleteFunc(c.AuditLog(t, user), func(e cluster.AuditEvent) bool {
			return e.Received.Before(began) || e.Received.After(began.Add(span))
		})
		rate := float64(len(requests)) / span.Minutes() / each
		worst = max(worst, rate)
		out = append(out, []string{[]string{"yes", "no"}[i], fmt.Sprintf("%.1f", rate)})
	}
	out.print(fmt.Sprintf("Idle with ten scopes and a Lease, at default settings (%s, counted in the audit log)", span))
	b.atMost("Idle requests a minute with ten scopes", "%.1f", worst, 30)
}
