package monitoring

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stalewatch/stalewatch/e2e/internal/alerting"
	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// scenario is a fault that is ready to happen. All its targets are labelled with its name as their namespace,
// unless they have one.
type scenario struct {
	targets []target
	inject  func()
	// raises maps each alert, without "Stalewatch", to a pattern for its description.
	raises map[string]string
}

// scenarios are set up and then injected in this order, so the slow ones come last.
var scenarios = []struct {
	name  string
	setUp func(*testing.T, *cluster.Cluster) scenario
}{
	{"definitions", spoiltDefinitions},
	{"leader", abandonedLease},
	{"set-up", brokenSetUp},
	{"killed", killedSidecar},
	{"unscanned", webhookWithoutRights},
	{"uninjected", podWithoutSidecar},
	{"stall", stalledWatches},
	{"errors", failingWatches},
	{"writes", busyWriter},
	{"flaky", repeatedStalls},
}

// longWait matches a `for` that is still 10 s or more after scaling.
var longWait = regexp.MustCompile(`(?m)^( +for:) (\d\ds|\d+m\w*)$`)

// The two other tests follow alerts to their receivers. This one raises all the rest, with no `for` over 10 s.
func TestEveryFaultRaisesItsAlerts(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	var ready []scenario
	var targets []target
	for _, each := range scenarios {
		sc := each.setUp(t, c)
		for _, one := range sc.targets {
			targets = append(targets, target{one.url, model.LabelSet{"namespace": model.LabelValue(each.name)}.Merge(one.labels)})
		}
		ready = append(ready, sc)
	}
	expectEveryAlertIn(t, ready)
	s := startStackWith(t, func(rules string) string { return longWait.ReplaceAllString(rules, "$1 10s") }, targets...)
	fired := s.recordAlerts()
	for _, sc := range ready {
		sc.inject()
	}
	for i, sc := range ready {
		for name, pattern := range sc.raises {
			rig.Eventually(t, name+" in "+scenarios[i].name, func() error { return fired.has("Stalewatch"+name, scenarios[i].name, pattern) })
		}
	}
	s.expectNone("the standalone instance repeated a sidecar's alert", `ALERTS{namespace="standalone", alertstate="firing"}`)
	s.expectHealthyRules()
}

func expectEveryAlertIn(t *testing.T, all []scenario) {
	raised := map[string]bool{"ReferenceBlind": true, "VerdictUnknown": true} // by the outage
	for _, sc := range all {
		for name := range sc.raises {
			raised[name] = true
		}
	}
	paths, err := filepath.Glob(filepath.Join(rig.Root(t), "alerts", "*.rules.yaml"))
	rig.Check(t, err)
	for _, path := range paths {
		for _, match := range regexp.MustCompile(`alert: Stalewatch(\w+)`).FindAllStringSubmatch(alerting.Scaled(t, path), -1) {
			if !raised[match[1]] {
				t.Errorf("no scenario raises Stalewatch%s", match[1])
			}
		}
	}
}

// descriptions holds every text that each alert has had while firing, by name and namespace.
type descriptions struct {
	mu    sync.Mutex
	texts map[[2]string][]string
}

func (s *stack) recordAlerts() *descriptions {
	d := &descriptions{texts: map[[2]string][]string{}}
	repeat(s.t, func(context.Context) {
		var reply struct {
			Data struct {
				Alerts []struct {
					State               string
					Labels, Annotations map[string]string
				}
			}
		}
		_ = alerting.GetJSON(s.Prometheus, "/api/v1/alerts", nil, &reply) // the next try will do
		d.mu.Lock()
		defer d.mu.Unlock()
		for _, a := range reply.Data.Alerts {
			if key := [2]string{a.Labels["alertname"], a.Labels["namespace"]}; a.State == "firing" {
				d.texts[key] = slices.Compact(append(d.texts[key], a.Annotations["description"]))
			}
		}
	})
	return d
}

func (d *descriptions) has(name, namespace, pattern string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	texts := d.texts[[2]string{name, namespace}]
	for _, text := range texts {
		if regexp.MustCompile(pattern).MatchString(text) && strings.Contains(text, "Run: ") {
			return nil
		}
	}
	return fmt.Errorf("it has said %q, want %q and a command", texts, pattern)
}

// repeat does something three times a second until the test ends.
func repeat(t *testing.T, do func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(t.Context(), do, 300*time.Millisecond) })
	t.Cleanup(running.Wait)
}
