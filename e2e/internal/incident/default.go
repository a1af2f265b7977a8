package incident

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const (
	// Workload is the Deployment in which a sidecar with default settings believes that it runs.
	Workload = "controller"
	// PodName is its pod.
	PodName = Workload + "-7d9f8b6c5d-x2x9z"

	// limit is both limits of that sidecar, and patience how long after the fault it may take to show it.
	limit    = 10 * time.Second
	patience = 2*limit + 5*time.Second

	missed = "missed"
)

// Pod describes the controller's pod as plain injection would find it.
type Pod struct {
	Cluster *cluster.Cluster
	// Watches is what the controller's account may read, in its namespace, and write the status of.
	Watches *cluster.Objects
	// Verbs, if set, replace get, list and watch.
	Verbs []string
	// AlsoMay is another right of the account, if any.
	AlsoMay rbacv1.PolicyRule
	// URL is the base of the controller's /metrics, if it has that page.
	URL string
	// Via, if set, is a proxy whose faults are to hit the sidecar too.
	Via *fault.Proxy
}

// StartDefault runs stalewatch with what injection gives a pod that has no annotation: the pod's name,
// the controller's account, and a guess at its metrics page. Only the limits are shortened.
func StartDefault(t rig.T, pod Pod) *sw.Stalewatch {
	t.Helper()
	of := pod.Watches
	rules := []rbacv1.PolicyRule{cluster.Rule(of.Group, of.Resource, pod.Verbs...), cluster.Rule(of.Group, of.Resource+"/status", "patch")}
	if len(pod.AlsoMay.Verbs) > 0 {
		rules = append(rules, pod.AlsoMay)
	}
	account := pod.Cluster.ServiceAccount(t, of.Namespace, Workload)
	pod.Cluster.Grant(t, account, of.Namespace, rules...)
	if pod.Via != nil {
		account = pod.Via.For(account)
	}
	flags := []string{"--max-staleness=" + limit.String(), "--max-reconcile-lag=" + limit.String()}
	if pod.URL != "" {
		flags = append(flags, "--controller.metrics-guess="+pod.URL+"/metrics")
	}
	return sw.StartEnv(t, account, []string{"POD_NAME=" + PodName, "POD_NAMESPACE=" + of.Namespace}, flags...)
}

// defaultSidecar is the second stalewatch of a case.
type defaultSidecar struct {
	*sw.Stalewatch
	// before is what it showed while the controller was well.
	before []string
}

// Default starts a second stalewatch beside the controller, by StartDefault, and records what that makes
// of the fault. Call it before the fault. It does nothing unless the scoreboard is being made, since
// a miss takes long to establish.
func (c *Case) Default(pod Pod) {
	c.t.Helper()
	if os.Getenv(DirVariable) == "" {
		return
	}
	s := StartDefault(c.t, pod)
	c.second = &defaultSidecar{Stalewatch: s}
	// It has settled once it has shown the same for longer than a first plan and a first list take.
	var changed time.Time
	rig.Eventually(c.t, "the default sidecar to settle", func() error {
		if now := signals(s.Metrics()); changed.IsZero() || !slices.Equal(now, c.second.before) {
			c.second.before = now
			changed = time.Now()
		}
		if time.Since(changed) < 3*time.Second || strings.Contains(fmt.Sprint(c.second.before), "starting") {
			return fmt.Errorf("it shows %q", c.second.before)
		}
		return nil
	})
}

// OnlyDefault is for a case that needs no other stalewatch than one with default settings.
func (c *Case) OnlyDefault(pod Pod) *sw.Stalewatch {
	c.t.Helper()
	c.second = &defaultSidecar{Stalewatch: StartDefault(c.t, pod)}
	return c.second.Stalewatch
}

// outcome waits for the sidecar to raise something that it did not show before the fault. An unknown
// verdict stands only if nothing firmer follows in time.
func (d *defaultSidecar) outcome(deadline time.Time) string {
	for {
		news := slices.DeleteFunc(signals(d.Metrics()), func(signal string) bool { return slices.Contains(d.before, signal) })
		switch {
		case len(news) > 0 && (isCatch(news[0]) || time.Now().After(deadline)):
			return news[0]
		case time.Now().After(deadline) && len(d.before) > 0:
			return missed + ": `unknown` before and after"
		case time.Now().After(deadline):
			return missed
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// signals lists what a scrape shows to be amiss, the gravest first.
func signals(m sw.Metrics) []string {
	var stale, findings, unknown []string
	for _, cause := range m.Select("cause", nil) {
		view := sw.View(cause.Labels["resource"], cause.Labels["stage"]).With("witness", cause.Labels["witness"])
		if m.Verdict(view) == "stale" {
			stale = append(stale, "stale: `"+cause.Labels["cause"]+"`")
		} else {
			unknown = append(unknown, "`unknown`: `"+cause.Labels["cause"]+"`")
		}
	}
	for _, gap := range m.Select("coverage_gaps", nil) {
		if cause := gap.Labels["cause"]; cause == "not_running" || cause == "no_leader" {
			findings = append(findings, "gap `"+cause+"`")
		} else {
			unknown = append(unknown, "`unknown`: `"+cause+"`")
		}
	}
	if m.Sum("stuck_deletions", nil) > 0 {
		findings = append(findings, "stuck deletion")
	}
	if m.Sum("crd_drift_seconds", nil) > 0 {
		findings = append(findings, "drift")
	}
	if len(unknown) == 0 && m.Sum("subject_verdict", sw.Labels{"verdict": "unknown"}) > 0 {
		unknown = append(unknown, "`unknown`")
	}
	return slices.Concat(stale, findings, unknown)
}

// isCatch is true of an outcome that names a fault, and does not merely withhold the verdict fresh.
func isCatch(outcome string) bool {
	return outcome != "" && !strings.HasPrefix(outcome, missed) && !strings.HasPrefix(outcome, "`unknown`")
}
