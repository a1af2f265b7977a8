package core

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestIncident22StuckDeletion(t *testing.T) {
	w, s := watchWorker(t)
	w.create(t, "b", "spec: {size: 1}", "True")
	w.objects.Delete("b")
	w.objects.AwaitGone("b")
	s.Eventually(caughtUpByStatus, sw.Equals("shadow_objects", widgets, 1), sw.Equals("stuck_deletions", widgets, 0))
	in := incident.Play(t, "22")
	in.Default(incident.Pod{Cluster: shared.Get(t), Watches: w.objects})

	w.stop()
	in.Begin()
	w.objects.Delete("a")
	s.Eventually(sw.Fresh(reconciled), sw.AtLeast("staleness_seconds", reconciled, 0.001))
	s.Eventually(sw.Equals("stuck_deletions", widgets, 1), subjectIs("unknown"))
	in.Noticed("status", "`reconciled` unknown: `deletion_unanswered`; 1 stuck deletion, with its finalizer and age")
	s.AwaitReport(reconciled, "unknown", "deletion_unanswered", map[string]string{w.objects.Key("a"): "terminating"})
	expectCheck(t, []string{"--url=" + s.URL}, 2, w.objects.Key("a")+"; held by the finalizer "+workersFinalizer+" for ")

	startWorker(t, w.objects)
	s.Eventually(caughtUpByStatus, sw.Equals("stuck_deletions", widgets, 0), sw.NoEpisode(nil))
}

func TestIncidentH12FinalizersThatWait(t *testing.T) {
	w, s := watchWorker(t)
	in := incident.Play(t, "H12")
	w.create(t, "draining", "spec: {drain: true}", "True")
	w.create(t, "theirs", "spec: {size: 1}", "True")
	patchYAMLAs(t, "backup", w.objects, "theirs", "metadata: {finalizers: ["+workersFinalizer+", example.com/backup]}")
	w.create(t, "guarded", "spec: {size: 1}", "True")
	patchYAMLAs(t, workersManager, w.objects, "guarded", "metadata: {finalizers: ["+workersFinalizer+", example.com/in-use]}")
	w.objects.Delete("draining", "theirs", "guarded")

	// The admission plugin gives a claim its protection, and no controller runs here to take it off.
	c := shared.Get(t)
	claims := c.Objects(t, corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), "PersistentVolumeClaim", w.objects.Namespace)
	claims.CreateFrom("data", `{metadata: {finalizers: [kubernetes.io/pvc-protection]},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	claims.Delete("data")
	ofClaims := watch(t, c.Admin, "--resource="+claims.Name(), "--namespace="+claims.Namespace, "--status.field-manager=core.test")

	s.Eventually(caughtUpByStatus, sw.Equals("exempt_objects", reconciled, 3))
	s.Always(pastTheLimit, sw.Fresh(reconciled), subjectIs("fresh"))
	s.Eventually(sw.Equals("stuck_deletions", widgets, 1)) // the one that is draining
	ofClaims.Now(sw.Equals("shadow_objects", nil, 1), sw.Equals("stuck_deletions", nil, 0), sw.Cause(nil, "no_observed_generation"))
	in.Quiet("status", "fresh; a clean-up that says it waits is a finding, and guards and others' finalizers are exempt")
}

// Of a ConfigMap, stalewatch reads only the metadata, and that in protobuf.
func TestDeletionOfAKindWithoutStatus(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	for _, name := range []string{"before", "after"} {
		maps.CreateFrom(name, "data: {a: b}")
		patchYAMLAs(t, workersManager, maps, name, "metadata: {finalizers: ["+workersFinalizer+"]}")
	}
	maps.CreateFrom("from-manifest", "{metadata: {finalizers: [example.com/hold]}, data: {a: b}}")
	maps.Delete("before", "from-manifest")
	s := watch(t, c.Admin, "--resource=configmaps", "--namespace="+maps.Namespace)
	s.Eventually(sw.Equals("shadow_objects", nil, 3))
	maps.Delete("after")
	stuck := map[string]string{maps.Key("before"): "terminating", maps.Key("after"): "terminating"}
	s.AwaitReport(sw.View("configmaps", "reconciled"), "unknown", "deletion_unanswered", stuck)
	s.Now(sw.Equals("stuck_deletions", nil, 2))

	maps.Patch("before", "metadata: {finalizers: null}")
	maps.Patch("after", "metadata: {finalizers: null}")
	s.Eventually(sw.Equals("stuck_deletions", nil, 0), sw.Cause(nil, "no_witness"))
}
