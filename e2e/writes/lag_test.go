package writes_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestKubeControllerManagerWithLateWatchesRaisesNothing(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{}) // it acts on everything in its cluster
	s := startSidecar(t, c, windowFlag)
	c.ControllerManager(t, s.subject)
	s.Eventually(sw.AtLeast("verdict", sw.Labels{"stage": "delivered", "verdict": "fresh"}, 50))
	namespace := c.Namespace(t)
	s.Eventually(sw.AtLeast("requests_total", sw.Labels{"resource": "serviceaccounts", "verb": "create", "result": "ok"}, 5))
	s.faults.Delay(subjectOnly, 3*time.Second)

	// Nothing touches the pods in the second namespace, so they are deleted just as they were made.
	untouched := c.Namespace(t)
	running, pending := deploymentsIn(t, c, namespace), deploymentsIn(t, c, untouched)
	sets := c.Objects(t, schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}, "ReplicaSet", untouched)
	jobs := c.Objects(t, schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}, "Job", namespace)
	c.Objects(t, corev1.SchemeGroupVersion.WithResource("services"), "Service", namespace).CreateFrom("web", "{spec: {selector: {a: b}, ports: [{port: 80}]}}")
	running.CreateFrom("web", deployment)
	pending.CreateFrom("web", deployment)
	sets.CreateFrom("bare", `{spec: {replicas: 2, selector: {matchLabels: {set: bare}},
  template: {metadata: {labels: {set: bare}}, spec: {containers: [{name: web, image: none}]}}}}`)
	jobs.CreateFrom("batch", `{spec: {completions: 9999, parallelism: 3,
  template: {metadata: {labels: {job: batch}}, spec: {restartPolicy: Never, containers: [{name: job, image: none}]}}}}`)
	every(t, 300*time.Millisecond, func(ctx context.Context) { runPods(ctx, c, namespace) })

	noFight := sw.Equals("contested_objects", nil, 0)
	pods := func(verb string) float64 {
		return s.Metrics().Sum("requests_total", sw.Labels{"resource": "pods", "verb": verb, "result": "ok"})
	}
	sizes := []int{3, 12, 2, 8, 8, 1, 5}
	for round, began := 0, time.Now(); time.Since(began) < 3*window || pods("delete") < 30; round++ {
		size := sizes[round%len(sizes)]
		rollout := fmt.Sprintf("{spec: {replicas: %d, template: {metadata: {annotations: {round: '%d'}}}}}", size, round/8)
		running.Patch("web", rollout)
		pending.Patch("web", rollout)
		sets.Patch("bare", fmt.Sprintf("{spec: {replicas: %d}}", size))
		jobs.Patch("batch", fmt.Sprintf("{spec: {parallelism: %d}}", size))
		s.Always(time.Second, nothingToPage, noFight)
		if time.Since(began) > 2*rig.Patience {
			t.Fatal("the controllers hardly deleted a pod")
		}
	}
	// Once the owners are left alone, their changes excuse nothing.
	s.Always(window, nothingToPage, noFight)
	m := s.Eventually(sw.Equals("skipped_requests_total", nil, 0), sw.AtLeast("racing_writes_total", nil, 1))
	t.Logf("%g pods made, %g deleted, %g racing writes, %g suspected duplicates",
		pods("create"), pods("delete"), m.Sum("racing_writes_total", nil), m.Sum("suspected_duplicates_total", nil))
}
