package core

import (
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// pastTheLimit is long enough for a false alarm to show.
const pastTheLimit = limit + 2*time.Second

var caughtUpByStatus = sw.All(sw.Fresh(reconciled), sw.Equals("staleness_seconds", reconciled, 0))

// watchWorker starts a worker with the finished object "a", and a stalewatch that knows only the resource.
func watchWorker(t *testing.T) (*worker, *sw.Stalewatch) {
	t.Helper()
	t.Parallel()
	c := shared.Get(t)
	w := startWorker(t, c.Widgets(t))
	w.create(t, "a", "spec: {size: 1}", "True")
	s := watch(t, c.Admin, "--resource="+w.objects.Name())
	s.Eventually(caughtUpByStatus)
	return w, s
}

// expectCheck runs check, and wants an exit code and some texts in what it prints.
func expectCheck(t *testing.T, args []string, wantCode int, texts ...string) {
	t.Helper()
	stdout, stderr, code := sw.Command(t, append([]string{"check"}, args...)...)
	if code != wantCode {
		t.Errorf("check %v exits with %d, want %d:\n%s\n%s", args, code, wantCode, stderr, stdout)
	}
	for _, text := range texts {
		if !strings.Contains(stdout, text) {
			t.Errorf("check %v does not print %q:\n%s", args, text, stdout)
		}
	}
}

func TestIncident21HungWorker(t *testing.T) {
	w, s := watchWorker(t)
	in := incident.Play(t, "21")
	in.Default(incident.Pod{Cluster: shared.Get(t), Watches: w.objects})
	in.Begin()
	w.objects.CreateFrom("hung", "spec: {wait: true}")
	in.Stale(s, reconciled, incident.Expected{Cause: "reconcile_hanging", Objects: map[string]string{w.objects.Key("hung"): "unfinished"}})

	// Whoever looks only now can tell at once, since the status is dated. A deletion does not cure the hang.
	w.objects.Delete("hung")
	s.Always(3*time.Second, sw.Stale(reconciled), sw.Cause(reconciled, "reconcile_hanging"))
	named := []string{"--kubeconfig=" + shared.Get(t).Admin.Kubeconfig(t), "--resource=" + w.objects.Name(), "--max-reconcile-lag=10s", "--timeout=9s"}
	expectCheck(t, named, 1, "reconcile_hanging", w.objects.Key("hung"))

	w.release <- struct{}{}
	s.Eventually(caughtUpByStatus, sw.Equals("shadow_objects", widgets, 1))
}

func TestIncidentH11LongReconcile(t *testing.T) {
	w, s := watchWorker(t)
	in := incident.Play(t, "H11")
	w.create(t, "slow", "spec: {wait: true, timeout: 1m}", "Unknown")
	w.objects.Patch("slow", "spec: {wait: false}") // this edit has to wait for the reconcile
	s.Always(pastTheLimit, sw.Fresh(reconciled))
	w.release <- struct{}{}
	w.awaitReady(t, "slow", "True")
	s.Eventually(caughtUpByStatus, sw.NoEpisode(nil))
	in.Quiet("status", "fresh past the limit, within the object's own `spec.timeout`")
}

func TestIncidentH13BrokenObject(t *testing.T) {
	w, s := watchWorker(t)
	in := incident.Play(t, "H13")
	s.Now(sw.Equals("failing_objects", widgets, 0))
	w.create(t, "broken", "spec: {broken: true}", "False")
	w.objects.Update("broken")
	w.awaitReady(t, "broken", "False")
	failing := sw.Equals("failing_objects", widgets, 1)
	s.Eventually(failing)
	s.Always(pastTheLimit, failing, sw.Fresh(reconciled), subjectIs("fresh"))
	expectCheck(t, []string{"--url=" + s.URL}, 0, "1 failing object", w.objects.Key("broken"))
	in.Quiet("status", "fresh, with one failing object")

	w.objects.Patch("broken", "spec: {broken: false}")
	s.Eventually(sw.Equals("failing_objects", widgets, 0), sw.NoEpisode(nil))
}

func TestWorkThatMayBeWaitingIsUnknown(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	objects.CreateFrom("database", "spec: {size: 1}")
	objects.Patch("database", "status: {conditions: [{type: Ready, status: Unknown, reason: Provisioning, observedGeneration: 1}]}", "status")
	s := watch(t, c.Admin, "--resource="+objects.Name())
	s.AwaitReport(reconciled, "unknown", "reconcile_unfinished", map[string]string{objects.Key("database"): "unfinished"})
	objects.Patch("database", `status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, "status")
	s.Eventually(caughtUpByStatus, sw.NoEpisode(nil))
}

func TestCheckAllFindsAHungAndADeadController(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{}) // the shared one has other tests' controllers
	namespace := c.Namespace(t)
	hung := startWorker(t, c.WidgetsIn(t, "hung.example.com", namespace))
	hung.create(t, "applied", "spec: {wait: true}", "Unknown")
	dead := startWorker(t, c.WidgetsIn(t, "dead.example.com", namespace))
	dead.create(t, "deleted", "spec: {size: 1}", "True")
	dead.stop()
	dead.objects.Delete("deleted")

	all := []string{"--all", "--kubeconfig=" + c.Admin.Kubeconfig(t), "--max-reconcile-lag=5s", "--output=json"}
	expectCheck(t, all, 1, "reconcile_hanging", "applied", "deletion_unanswered", namespace+"/deleted; held by the finalizer "+workersFinalizer)
}
