package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// deploymentManifest is applied so that the API server makes managedFields as large as a workload's.
const deploymentManifest = `
metadata: {labels: {app: web, team: shop}, annotations: {example.com/owner: shop}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: web
        image: web
        args: [--port=8080]
        env: [{name: A, value: a}, {name: B, value: b}, {name: C, value: c}]
        ports: [{containerPort: 8080, name: http}]
        resources: {requests: {cpu: 10m, memory: 64Mi}}
        readinessProbe: {httpGet: {path: /, port: 8080}}
`

// fightCost runs a shadow with fight detection beside one without, on the same changes.
func (b *bench) fightCost(t rig.T) {
	size := b.sizes[len(b.sizes)-1]
	b.progress("fight detection, at %s objects", thousands(size))
	c := cluster.Start(t, cluster.Options{})
	s := openStore(t, c)
	deployments := c.Objects(t, appsv1.SchemeGroupVersion.WithResource("deployments"), "Deployment", "default")
	deployments.CreateFrom("web", deploymentManifest)
	owners := slices.Concat(s.template.ManagedFields, deployments.Patch("web", "status: {replicas: 1}", "status").GetManagedFields())
	labeller := metav1.ManagedFieldsEntry{
		Manager: "labeller", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1",
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{"f:extra":{}}}}`),
	}
	s.template.ManagedFields = owners
	s.fill(c, size)

	var cpu, peak [2]series
	for range b.repeats {
		b.within(t, func(t rig.T) {
			var both [2]*contender
			var before [2]time.Duration
			for i, on := range []bool{false, true} {
				both[i] = startStalewatch(t, shadow, "", c.Admin, "--resource=configmaps", fmt.Sprint("--feature-gates=Fights=", on))
				both[i].await(t, s.total())
				awaitRest(both[i].Process)
				before[i] = both[i].CPUTime()
			}
			// Every object is written twice in a row, and one in ten gains a manager by the second write.
			began := time.Now()
			for n := range b.changes {
				s.template.ManagedFields = owners
				if n%20 == 1 {
					s.template.ManagedFields = append(slices.Clip(owners), labeller)
				}
				time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / time.Duration(b.rate))))
				_, err := s.etcd.Do(context.Background(), s.put(n/2*7919%s.ours))
				rig.Check(t, err)
			}
			s.growTo(s.ours + 1)
			for i, one := range both {
				one.await(t, s.total())
				cpu[i] = append(cpu[i], float64((one.CPUTime()-before[i]).Microseconds())/float64(b.changes))
				peak[i] = append(peak[i], one.PeakMiB())
			}
		})
	}
	table{
		{"Fights", "CPU a change, µs", "Peak RSS, MiB"},
		{"off", cpu[0].show("%.0f"), peak[0].show("%.1f")},
		{"on", cpu[1].show("%.0f"), peak[1].show("%.1f")},
	}.print(fmt.Sprintf("Fight detection (%s objects with three managers; median and range of %d)", thousands(size), b.repeats))
	b.atMost("CPU a change with fight detection over that without", "%.2f", cpu[1].median()/cpu[0].median(), 1.1)
	b.atMost("Peak RSS with fight detection over that without", "%.2f", peak[1].median()/peak[0].median(), 1.1)
}
