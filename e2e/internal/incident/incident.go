// Package incident lets a test play one of the cases in docs/incidents.md. It asserts what stalewatch
// reports, and records the outcome for `make incidents`.
package incident

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// DirVariable names the folder in which records are left. If it is not set, none is.
const DirVariable = "STALEWATCH_INCIDENTS"

// Record is the outcome of one test.
type Record struct {
	ID, Test string
	Passed   bool
	Witness  string
	Finding  string
	// After is the time from the fault to the finding. Limit is the staleness limit in force, and is
	// 0 for a finding that is not staleness.
	After, Limit time.Duration
	// Unproven is true if the fault showed, but only as an unknown verdict.
	Unproven bool
	// Settings are the flags that were not at their default, apart from the limits and from what to watch.
	Settings string
	// Health and Metrics are what the controller itself showed; they are empty if it has no such page.
	Health, Metrics string
	// Default is what a sidecar with no tap, no hook and no annotation showed. It is empty if none ran.
	Default string
}

// Case is an incident being played.
type Case struct {
	t      rig.T
	record Record
	began  time.Time
	own    *ownSignals
	second *defaultSidecar
}

// Play declares that t plays a case of the catalogue, such as "1" or "H1". The test's name must contain
// "Incident", which is how `make incidents` finds it. Several tests may play one case.
func Play(t rig.T, id string) *Case {
	t.Helper()
	if top, _, _ := strings.Cut(t.Name(), "/"); !strings.Contains(top, "Incident") {
		t.Fatalf("the name of a test that plays an incident must contain \"Incident\"")
	}
	if !slices.ContainsFunc(Catalogue(), func(e Entry) bool { return e.ID == id }) {
		t.Fatalf("there is no incident %q", id)
	}
	c := &Case{t: t, record: Record{ID: id, Test: t.Name()}}
	t.Cleanup(c.save)
	return c
}

// Controller names the base URL of the controller's own /healthz and /metrics. Call it before the
// fault: what they show at the finding is compared with what they show now.
func (c *Case) Controller(url string) { c.own = observe(url) }

// Begin starts the clock. Call it just before the fault or, where the fault is harmless until something
// changes, just before that change. It must not wait for anything that stalewatch does.
func (c *Case) Begin() { c.began = time.Now() }

// Expected is what the report must say of a stale view.
type Expected struct {
	Cause   string
	Objects map[string]string // "namespace/name" to reason; if not nil, exactly these
}

// Stale waits for the view to turn stale and stops the clock. It then asserts that the report gives
// the expected cause and objects, and returns the scrape in which the view was first stale.
func (c *Case) Stale(s *sw.Stalewatch, view sw.Labels, want Expected) sw.Metrics {
	c.t.Helper()
	m := s.Eventually(sw.Stale(view))
	limit := m.Select("max_staleness_seconds", view)
	if len(limit) != 1 {
		c.t.Fatalf("%v must select one view, but has these limits: %v", view, limit)
	}
	c.Found(limit[0].Labels["witness"], fmt.Sprintf("`%s` stale: `%s`%s", limit[0].Labels["stage"], want.Cause, count(want.Objects)))
	c.record.Limit = time.Duration(limit[0].Value * float64(time.Second))
	s.AwaitReport(view, "stale", want.Cause, want.Objects)
	return m
}

// Found stops the clock on a finding other than a stale verdict, which the test has asserted itself.
// The witness may also be "shadow", "audit", "lease", "workload" or "definitions".
func (c *Case) Found(witness, finding string) {
	c.t.Helper()
	if c.began.IsZero() {
		c.t.Fatalf("incident %s: call Begin first", c.record.ID)
	}
	c.record.After = time.Since(c.began)
	c.Quiet(witness, finding)
	if c.second != nil {
		c.record.Default = c.second.outcome(c.began.Add(patience))
	}
}

// Noticed stops the clock on a fault that leaves the verdict unknown. It does not count as caught.
func (c *Case) Noticed(witness, finding string) {
	c.t.Helper()
	c.Found(witness, finding)
	c.record.Unproven = true
}

// Also adds to the finding something else that the test has asserted.
func (c *Case) Also(finding string) { c.record.Finding += "; " + finding }

// Quiet records the outcome of a healthy case, which the test has asserted itself.
func (c *Case) Quiet(witness, outcome string) {
	c.record.Witness, c.record.Finding = witness, outcome
	if c.own != nil {
		c.record.Health, c.record.Metrics = c.own.since()
	}
}

func count(objects map[string]string) string {
	counts := map[string]int{}
	for _, reason := range objects {
		counts[reason]++
	}
	var text string
	for _, reason := range []string{"missing", "outdated", "ghost", "replaced", "unfinished"} {
		if counts[reason] > 0 {
			text += fmt.Sprintf(", %d %s", counts[reason], reason)
		}
	}
	return text
}

func (c *Case) save() {
	if c.record.Finding == "" && !c.t.Failed() {
		// The test was skipped, or never came to an outcome: the scoreboard shows the case as absent.
		return
	}
	c.record.Passed = !c.t.Failed()
	c.record.Settings = strings.Join(sw.Settings(c.t), " ")
	dir := os.Getenv(DirVariable)
	if dir == "" {
		return
	}
	record, err := json.Marshal(c.record)
	rig.Check(c.t, err)
	name := fmt.Sprintf("%s-%d-%s.json", c.record.ID, os.Getpid(), strings.ReplaceAll(c.t.Name(), "/", "-"))
	rig.Check(c.t, os.WriteFile(filepath.Join(dir, name), record, 0o600))
}
