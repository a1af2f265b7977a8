package answers

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func check(t *testing.T, as cluster.Access, wantCode int, flags ...string) (stdout, stderr string) {
	t.Helper()
	stdout, stderr, code := sw.Command(t, append([]string{"check", "--kubeconfig=" + as.Kubeconfig(t)}, flags...)...)
	if code != wantCode {
		t.Fatalf("check %v: exit code %d, want %d\n%s\n%s", flags, code, wantCode, stderr, stdout)
	}
	return stdout, stderr
}

func TestCheckFromOutside(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	reader := c.ServiceAccount(t, w.Namespace, "reader", cluster.Rule(w.Group, w.Resource))
	widgets := "--resource=" + w.Name()
	reconciled(w, "current")
	reconciled(w, "late")

	stdout, _ := check(t, reader, 0, widgets)
	contains(t, stdout, "Verdict: fresh", "Status only, for 1 of 1 resource", "says nothing of the controller's cache")

	// The difference is older than the run, so its age is unknown until it has outlasted the limit.
	w.Update("late")
	stdout, stderr := check(t, reader, 2, widgets, "--timeout=15s")
	contains(t, stdout, "age_unknown", "Next step:")
	contains(t, stderr, "outlast the limit of 5m", "Stopped after")

	stdout, stderr = check(t, reader, 1, widgets, "--max-reconcile-lag=6s", "--output=json")
	if strings.Contains(stderr, "ended") {
		t.Errorf("the end of the run is logged as the end of the episode:\n%s", stderr)
	}
	var report sw.Report
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		t.Fatalf("%v in:\n%s", err, stdout)
	}
	v, err := report.View(sw.View("widgets", "reconciled"))
	if err != nil || v.Remedy == "" || len(v.Objects) != 1 ||
		v.Objects[0].Name != "late" || v.Objects[0].ReferenceVersion != "2" || v.Objects[0].HeldVersion != "1" {
		t.Errorf("%v: the late widget and both its generations are not in:\n%s", err, stdout)
	}
}

func TestCheckSaysWhatWouldMakeItKnown(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	reader := c.ServiceAccount(t, c.Namespace(t), "reader", cluster.Rule("", "configmaps"))
	for resource, want := range map[string]string{
		"configmaps":          "Turn on the tap or the hook",
		"deployments":         "Grant its service account",
		"gadgets.example.com": "gadgets",
	} {
		stdout, _ := check(t, reader, 2, "--resource="+resource)
		contains(t, stdout, want, "Next step:", "Verdict: unknown")
	}
	stdout, _ := check(t, reader, 2, "--profile=flux-helm-controller")
	contains(t, stdout, "Nothing is judged")

	reader.Token = "wrong"
	_, stderr := check(t, reader, 3, "--resource=configmaps")
	contains(t, stderr, "401")
}

// With nothing changing, only the canary can show that a watch has stalled.
func TestCheckWaitsForItsCanary(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps, proxy := c.ConfigMaps(t, c.Namespace(t)), fault.Start(t, c)
	maps.Create("a")
	controller := sample.Start(t, proxy.For(c.Admin), sample.Options{Watch: []*cluster.Objects{maps}})
	flags := []string{"--resource=cm", "--namespace=" + maps.Namespace, "--max-staleness=10s", "--canary.enabled", controller.MetricsFlag()}

	stdout, _ := check(t, c.Admin, 0, flags...)
	contains(t, stdout, "Cache judged for 1 of 1 resource")
	controller.AwaitCurrent(maps)
	if left := controller.Cache(maps); len(left) != 1 {
		t.Errorf("check left its canary behind: %v", left)
	}

	proxy.StallAll(fault.Match{})
	stdout, _ = check(t, c.Admin, 1, flags...)
	contains(t, stdout, "configmaps is stale at cached")
}
