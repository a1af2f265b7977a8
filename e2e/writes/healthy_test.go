package writes_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// nothingToPage holds while every series that an alert on writes reads is 0.
func nothingToPage(m sw.Metrics) error {
	for _, name := range []string{"stale_writes_total", "looping_objects"} {
		for _, series := range m.Select(name, nil) {
			if series.Value > 0 {
				return fmt.Errorf("found %s", series)
			}
		}
	}
	return sw.Equals("looping_objects", nil, 0)(m)
}

func TestHealthyPatternsRaiseNothing(t *testing.T) {
	t.Parallel()
	const quick = 250 * time.Millisecond
	c := shared.Get(t)
	s := startSidecar(t, c, windowFlag)
	// Each pattern has its own resource and namespace, so that none excuses another.
	start := func(resource, kind string, handlers ...func(*cluster.Objects, watch.Event)) *cluster.Objects {
		objects := c.Define(t, schema.GroupVersionResource{Group: cluster.Unique("g") + ".example.com", Version: "v1", Resource: resource}, kind, c.Namespace(t))
		objects.Create("a", "b")
		s.inform(objects, func(event watch.Event) {
			for _, handle := range handlers {
				handle(objects, event)
			}
		})
		return objects
	}
	patch := func(ctx context.Context, of *cluster.Objects, body string) {
		_, _ = s.client(of).Patch(ctx, "a", types.MergePatchType, []byte(body), metav1.PatchOptions{})
	}

	idle := start("idlers", "Idler")
	every(t, quick, func(ctx context.Context) {
		patch(ctx, idle, `{"spec":{"same":true}}`)
		patch(ctx, idle, `{"metadata":{"labels":{"not valid":""}}}`)
	})

	// Another manager writes its own field, and the subject answers with a no-op and a conflict.
	sharing := start("sharers", "Sharer", func(of *cluster.Objects, _ watch.Event) {
		patch(t.Context(), of, `{"spec":{"same":true}}`)
		patch(t.Context(), of, `{"metadata":{"resourceVersion":"`+fmt.Sprint(time.Now().UnixNano())+`"}}`)
	})
	every(t, quick, func(context.Context) { _ = sharing.TryUpdate("a") })

	// One object's status follows another, busy object.
	followed := start("followers", "Follower", func(of *cluster.Objects, event watch.Event) {
		if nameOf(event) == "b" {
			stamp(t.Context(), s.client(of), "a")
		}
	})
	every(t, quick, func(context.Context) { _ = followed.TryUpdate("b") })

	bursting := start("bursters", "Burster")
	every(t, 6*time.Second, func(ctx context.Context) {
		_ = bursting.TryUpdate("a")
		// On a slow machine a burst that ran into the next would be a loop.
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		for range 29 {
			stamp(ctx, s.client(bursting), "a")
		}
	})

	leases := c.Objects(t, coordinationv1.SchemeGroupVersion.WithResource("leases"), "Lease", c.Namespace(t))
	leases.Create("a")
	events := c.Objects(t, corev1.SchemeGroupVersion.WithResource("events"), "Event", c.Namespace(t))
	events.CreateFrom("a", "{involvedObject: {namespace: "+events.Namespace+"}}")
	s.inform(leases)
	s.inform(events)
	every(t, quick, func(ctx context.Context) {
		stamp(ctx, s.client(leases), "a")
		stamp(ctx, s.client(events), "a")
	})

	s.Always(window*3/2, nothingToPage)
	made := func(resource, result string) sw.Condition {
		return sw.AtLeast("requests_total", sw.Labels{"resource": resource, "verb": "patch", "result": result}, 10)
	}
	s.Eventually(nothingToPage, made("idlers", "noop"), made("idlers", "failed"), made("sharers", "noop"), made("sharers", "conflict"),
		made("followers", "ok"), made("bursters", "ok"), made("leases", "ok"), made("events", "ok"))
}

func TestKubeControllerManagerUnderLoadRaisesNothing(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{}) // it acts on everything in its cluster
	s := startSidecarAs(t, c.Admin, windowFlag)
	c.ControllerManager(t, s.subject, "--leader-elect=true", "--leader-elect-renew-deadline=50s", "--leader-elect-lease-duration=60s")
	s.Eventually(sw.AtLeast("verdict", sw.Labels{"stage": "delivered", "verdict": "fresh"}, 50))

	namespace := c.Namespace(t)
	deployments := deploymentsIn(t, c, namespace)
	jobs := c.Objects(t, schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}, "Job", namespace)
	c.Objects(t, corev1.SchemeGroupVersion.WithResource("services"), "Service", namespace).CreateFrom("web", "{spec: {selector: {a: b}, ports: [{port: 80}]}}")
	c.Objects(t, corev1.SchemeGroupVersion.WithResource("resourcequotas"), "ResourceQuota", namespace).CreateFrom("quota", "{spec: {hard: {pods: 9999}}}")
	deployments.CreateFrom("web", deployment)
	jobs.CreateFrom("batch", `{spec: {completions: 9999, parallelism: 3,
  template: {metadata: {labels: {job: batch}}, spec: {restartPolicy: Never, containers: [{name: job, image: none}]}}}}`)
	every(t, 300*time.Millisecond, func(ctx context.Context) { runPods(ctx, c, namespace) })

	round := 0
	for began := time.Now(); time.Since(began) < 2*window || s.Metrics().Sum("requests_total", sw.Labels{"verb": "update"}) < 300; round++ {
		deployments.Patch("web", fmt.Sprintf("{spec: {replicas: %d, template: {metadata: {annotations: {round: '%d'}}}}}", 3+round%5, round/3))
		deployments.CreateFrom(fmt.Sprint("brief-", round), deployment)
		if round > 0 {
			deployments.Delete(fmt.Sprint("brief-", round-1))
		}
		s.Always(time.Second, nothingToPage)
		if time.Since(began) > 2*rig.Patience {
			t.Fatal("the controllers hardly wrote")
		}
	}
	m := s.Eventually(nothingToPage, sw.Equals("skipped_requests_total", nil, 0), sw.AtLeast("requests_total", sw.Labels{"resource": "jobs", "verb": "update"}, 5))
	t.Logf("%g requests, %g conflicts, %g racing writes", m.Sum("requests_total", nil),
		m.Sum("requests_total", sw.Labels{"result": "conflict"}), m.Sum("racing_writes_total", nil))
}

// runPods stands in for a kubelet: a Job's pods succeed, and the others become ready.
func runPods(ctx context.Context, c *cluster.Cluster, namespace string) {
	client := c.Kube.CoreV1().Pods(namespace)
	pending, err := client.List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Pending"})
	if err != nil {
		return
	}
	for _, pod := range pending.Items {
		status := `{"status":{"phase":"Running","podIP":"10.0.0.1","conditions":[{"type":"Ready","status":"True"}]}}`
		if pod.Labels["job"] != "" {
			status = `{"status":{"phase":"Succeeded"}}`
		}
		// A pod may be gone by now.
		_, _ = client.Patch(ctx, pod.Name, types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
	}
}
