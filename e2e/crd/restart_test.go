package crd

import (
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// restart kills stalewatch, and starts it again with the same flags.
func (w *world) restart() {
	w.t.Helper()
	w.Restart()
	w.Eventually(sw.Equals("crd_up", widgets.With("source", w.source()), 1))
}

func TestARestartOfStalewatchDoesNotClearDrift(t *testing.T) {
	for name, start := range map[string]func(*world) *sample.Controller{
		"metrics": func(w *world) *sample.Controller { return w.startWithMetrics() },
		"tap":     (*world).startWithTap,
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, w *world) {
				controller := start(w)
				// Without the right to read CRDs, an edit in a controller's first 4 s looks like its own installation.
				w.Always(5*time.Second, noDrift)
				w.edit("helm", loosen)
				w.Eventually(sw.AtLeast("crd_drift_seconds", widgets, 3))
				w.restart()
				w.Eventually(unknown)
				if detail := w.definition().Detail; !strings.Contains(detail, "before stalewatch did") {
					t.Errorf("the report says %q", detail)
				}
				w.Eventually(sw.Equals("subject_verdict", sw.Labels{"verdict": "fresh"}, 1), unknown)
				controller.Restart()
				w.Eventually(noDrift)
			})
		})
	}
}

func TestARestartOfStalewatchFindsNoDriftWhereThereWasNone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, shared.Get(t), true)
	w.startWithTap()
	w.restart()
	w.Eventually(sw.Fresh(delivered), noDrift)
}

func TestThePageNamesWhoLoosenedAndARewrittenRuleIsNoLoosening(t *testing.T) {
	t.Parallel()
	w := newWorld(t, shared.Get(t), true)
	w.startWithMetrics()
	w.edit("careful", "{op: replace, path: "+specSchema+`/x-kubernetes-validations/0/rule, value: "!has(self.mode) || self.mode == 'user'"}`)
	w.Eventually(drifting, sw.Equals("crd_loosened", widgets, 0), sw.Equals("crd_loosenings_total", widgets, 0))
	w.edit("intruder", loosen)
	w.edit("bystander", "{op: add, path: "+specSchema+"/properties/extra, value: {type: string}}")
	w.Eventually(changes("schema", 3), sw.Equals("crd_loosened", widgets, 1))

	page, err := rig.Page(nil, w.URL+"/")
	rig.Check(t, err)
	_, box, _ := strings.Cut(page, "was loosened</h3>")
	box, _, _ = strings.Cut(box, "</div>")
	if !strings.Contains(box, "intruder") || strings.Contains(box, "bystander") || strings.Contains(box, "careful") {
		t.Errorf("the page says of the loosening: %s", box)
	}
	if !strings.Contains(page, "stricter or laxer") {
		t.Errorf("the page does not call the rule's direction unknown: %s", page)
	}
}
