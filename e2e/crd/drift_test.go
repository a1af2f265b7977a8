package crd

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestABriefLooseningIsOnRecord(t *testing.T) {
	t.Parallel()
	w := newWorld(t, shared.Get(t), true)
	w.startWithMetrics()
	if err := w.tryCreate("big", 1000); !apierrors.IsInvalid(err) {
		t.Fatalf("the schema must refuse the object, but: %v", err)
	}

	began := time.Now()
	w.edit("intruder", loosen)
	rig.Eventually(t, "the forbidden object to be accepted", func() error { return w.tryCreate("big", 1000) })
	w.Eventually(drifting)
	time.Sleep(time.Second) // the window itself
	w.edit("cleaner", restore)
	w.Eventually(noDrift, changes("schema", 2), sw.Equals("crd_loosenings_total", widgets, 1))
	longest := time.Since(began).Seconds()

	recorded := w.definition().Changes
	slices.SortFunc(recorded, func(a, b change) int { return strings.Compare(b.Manager, a.Manager) })
	opened, closed := recorded[0], recorded[1]
	if opened.Manager != "intruder" || !opened.Loosening || !slices.Equal(opened.Fields, []field{maximumRemoved}) {
		t.Errorf("the loosening: %+v", opened)
	}
	if closed.Manager != "cleaner" || closed.Loosening || closed.Fields[0].Path != "spec.replicas" ||
		closed.WindowSeconds < 1 || closed.WindowSeconds > longest {
		t.Errorf("the revert, whose window must be from 1 to %.2f s: %+v", longest, closed)
	}
	rig.Eventually(t, "both changes in the evidence log", func() error {
		for _, parts := range [][]string{{"intruder", "spec.replicas", "maximum removed"}, {"cleaner", "spec.replicas", "window"}} {
			if !slices.ContainsFunc(strings.Split(w.Stdout(), "\n"), func(record string) bool {
				return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(record, part) })
			}) {
				return fmt.Errorf("no record has all of %q", parts)
			}
		}
		return nil
	})
}

func TestEachKindOfChange(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.start(nil)
		counts := map[string]float64{}
		for i, step := range []struct {
			operations, kind, what string
			needsRights            bool
		}{
			{"{op: remove, path: " + specSchema + "/x-kubernetes-validations}", "schema", "CEL validation removed", false},
			{"{op: add, path: /spec/versions/1/deprecated, value: true}", "versions", "version deprecated", true},
			{"{op: replace, path: " + specSchema + "/properties/limits/default/cpu, value: 2}", "schema", "default changed", false},
			{
				"{op: replace, path: /spec/conversion, value: {strategy: Webhook, webhook: " +
					"{conversionReviewVersions: [v1], clientConfig: {url: 'https://" + rig.Address(t) + "'}}}}",
				"conversion", "conversion webhook added", true,
			},
			{"{op: replace, path: /spec/conversion, value: {strategy: None}}", "conversion", "conversion webhook removed", true},
			{"{op: remove, path: /spec/versions/1/subresources}", "versions", "status subresource removed", false},
			{
				"{op: replace, path: /spec/versions/0/storage, value: false}, {op: replace, path: /spec/versions/1/storage, value: true}",
				"versions", "storage version changed from v1 to v1beta1", false,
			},
		} {
			manager := fmt.Sprint("writer-", i)
			w.edit(manager, step.operations)
			if step.needsRights && !w.rights {
				continue
			}
			counts[step.kind]++
			w.Eventually(changes("schema", counts["schema"]), changes("versions", counts["versions"]), changes("conversion", counts["conversion"]))
			if !slices.ContainsFunc(w.definition().Changes, func(c change) bool {
				return len(c.Fields) == 1 && c.Fields[0].What == step.what && (c.Manager == manager) == w.rights
			}) {
				t.Errorf("no %q by %s in %+v", step.what, manager, w.definition().Changes)
			}
		}
		w.Now(unknown) // nothing tells whether the subject restarted
	})
}

func TestRightsToOneNameSuffice(t *testing.T) {
	t.Parallel()
	w := newWorld(t, shared.Get(t), false)
	rule := cluster.Rule("apiextensions.k8s.io", "customresourcedefinitions")
	rule.ResourceNames = []string{w.widgets.Name()}
	w.cluster.Grant(t, w.user, "", rule)
	w.rights = true
	w.start(nil, "--resource=ingresses.networking.k8s.io")
	w.edit("intruder", loosen)
	w.Eventually(changes("schema", 1), sw.Absent("crd_up", sw.Resource("ingresses")))
	for _, r := range w.proxy.Requests(fault.Match{Resource: "customresourcedefinitions"}) {
		if r.Name == "" && !strings.HasPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name=") {
			t.Errorf("%s would send us CRDs that no subject uses", r.URL)
		}
	}
}

func TestAChangeUndoneDuringAnOutageIsReplayed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, shared.Get(t), true)
	w.start(nil)
	definitions := fault.Match{Resource: "customresourcedefinitions"}
	w.proxy.AwaitWatch(t, definitions)
	lift := w.proxy.Refuse(definitions, 503)
	w.proxy.Cut(definitions)
	w.Eventually(sw.Equals("crd_up", widgets, 0), unknown)
	w.edit("intruder", loosen)
	w.edit("intruder", restore)
	lift()
	w.Eventually(noDrift, changes("schema", 2), sw.Equals("crd_loosenings_total", widgets, 1))
}

func TestAnAPIServerRestartIsNoChange(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	worlds := []*world{newWorld(t, c, true), newWorld(t, c, false)}
	for _, w := range worlds {
		w.start(nil)
	}
	c.Stop()
	for _, w := range worlds {
		w.Eventually(sw.Equals("crd_up", widgets, 0), unknown)
	}
	c.Restart()
	for _, w := range worlds {
		w.Eventually(noDrift, sw.Equals("crd_changes_total", widgets, 0))
		w.edit("intruder", loosen)
		w.Eventually(changes("schema", 1), sw.Equals("crd_changes_total", widgets, 1))
	}
}

func TestASubjectThatWatchesDefinitionsFollowsThem(t *testing.T) {
	t.Parallel()
	w := newWorld(t, shared.Get(t), true)
	tap := w.startTap()
	sample.Start(t, tap, sample.Options{Watch: []*cluster.Objects{w.widgets}})
	w.Eventually(sw.Fresh(delivered), sw.Equals("watches_definitions", nil, 0))
	sample.Start(t, tap, sample.Options{Watch: []*cluster.Objects{w.cluster.Definitions(t)}})
	w.Eventually(sw.Equals("watches_definitions", nil, 1))

	lift := w.proxy.StallAll(fault.Match{Agent: sample.ClientGo, Resource: "customresourcedefinitions"})
	w.edit("upgrade", loosen)
	w.Eventually(drifting)
	lift()
	w.Eventually(noDrift, changes("schema", 1))
	w.uninstall()
	w.Eventually(noDrift, changes("deleted", 1))
}

// runPod makes a pod of the subject, and reports its container as started at the given time.
func (w *world) runPod(name string, started time.Time) {
	w.t.Helper()
	pods := w.cluster.Objects(w.t, corev1.SchemeGroupVersion.WithResource("pods"), "Pod", w.widgets.Namespace)
	pods.CreateFrom(name, `{metadata: {labels: {app: widgets}},
  spec: {serviceAccountName: stalewatch, containers: [{name: manager, image: none}]}}`)
	w.restartPod(name, started)
}

func (w *world) restartPod(name string, started time.Time) {
	w.t.Helper()
	pods := w.cluster.Objects(w.t, corev1.SchemeGroupVersion.WithResource("pods"), "Pod", w.widgets.Namespace)
	pods.Patch(name, fmt.Sprintf(`status: {containerStatuses: [{name: manager, state: {running: {startedAt: %q}}}]}`,
		started.UTC().Format(time.RFC3339)), "status")
}

func TestStandaloneGoesByTheOldestPod(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.cluster.Grant(t, w.user, w.widgets.Namespace, cluster.Rule("", "pods", "list"))
		w.runPod("a", time.Now().Add(-time.Hour))
		w.runPod("b", time.Now().Add(-time.Hour))
		w.start(nil, "--controller.pod-selector=app=widgets", "--controller.pod-namespace="+w.widgets.Namespace)
		if reads := w.proxy.Requests(fault.Match{Resource: "pods"}); len(reads) > 0 {
			t.Errorf("pods were read with no change pending: %v", reads)
		}
		w.edit("helm", loosen)
		w.Eventually(sw.AtLeast("crd_drift_seconds", widgets, 2))
		w.restartPod("a", time.Now())
		w.Always(3*time.Second, drifting)
		w.restartPod("b", time.Now())
		w.Eventually(noDrift)
	})
}

func TestASidecarNeedsToReadItsPod(t *testing.T) {
	t.Parallel()
	w := newWorld(t, shared.Get(t), true)
	w.runPod("a", time.Now().Add(-time.Hour))
	w.start([]string{"POD_NAME=a", "POD_NAMESPACE=" + w.widgets.Namespace})
	w.edit("helm", loosen)
	w.Eventually(unknown, sw.Equals("crd_loosened", widgets, 1))
	rig.Eventually(t, "the report to name the missing right", func() error {
		if detail := w.definition().Detail; !strings.Contains(detail, "403") {
			return errors.New(detail)
		}
		return nil
	})
	w.cluster.Grant(t, w.user, w.widgets.Namespace, cluster.Rule("", "pods", "get"))
	w.Eventually(sw.AtLeast("crd_drift_seconds", widgets, 2))
	w.restartPod("a", time.Now())
	w.Eventually(noDrift)
}

// BenchmarkDetection reports the longest time from a material edit until it shows in the metrics.
// Each edit follows a poll, which is the worst moment.
func BenchmarkDetection(b *testing.B) {
	for _, rights := range []bool{true, false} {
		b.Run(fmt.Sprint("rights=", rights), func(b *testing.B) {
			w := newWorld(b, shared.Get(b), rights)
			w.Stalewatch = sw.Start(b, w.user, append(w.flags()[:4], "--crd.poll-interval=10s")...)
			w.Eventually(noDrift)
			var worst time.Duration
			for i := 0; b.Loop(); i++ {
				began := time.Now()
				w.edit("bench", []string{loosen, restore}[i%2])
				w.Eventually(changes("schema", float64(i+1)))
				worst = max(worst, time.Since(began))
			}
			b.ReportMetric(worst.Seconds(), "worst-s")
		})
	}
}
