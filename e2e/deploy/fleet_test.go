package deploy

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/prometheus/common/model"

	"github.com/stalewatch/stalewatch/e2e/internal/alerting"
	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// operator is a controller of the team payments, whose requests pass a proxy.
type operator struct {
	controller
	widgets *cluster.Objects
	proxy   *fault.Proxy
}

func (s *site) installOperator(t *testing.T, c controller) operator {
	t.Helper()
	c.Namespace = s.namespace(t, "restricted")
	s.kubectl(t, c.Namespace, "label", "namespace", c.Namespace, "team=payments")
	proxy := s.behindProxy(t, &c)
	o := operator{controller: c, proxy: proxy, widgets: s.node.WidgetsIn(t, c.Name+".example.com", c.Namespace)}
	o.widgets.CreateFrom("one", "spec: {size: 0}")
	manifest, err := template.ParseFiles("testdata/operator.yaml")
	rig.Check(t, err)
	var text strings.Builder
	rig.Check(t, manifest.Execute(&text, c))
	s.apply(t, c.Namespace, text.String())
	return o
}

// target is the pod's stalewatch, with the labels that the chart's monitors give it.
func (p pod) target() alerting.Target {
	return alerting.Target{
		URL:    "http://" + net.JoinHostPort(p.Status.PodIP, "9976"),
		Labels: model.LabelSet{"namespace": model.LabelValue(p.Namespace), "pod": model.LabelValue(p.Name), "container": "stalewatch"},
	}
}

// fleet installs the chart with no subject, and then two operators, of which one has a sidecar. The values only
// shorten times, as the rules' clock does.
func (s *site) fleet(t *testing.T) {
	s.ownNode(t)
	s.helm(t, helm4, s.home, "uninstall", release, "--ignore-not-found")
	s.uninstallAtEnd(t, helm4, s.home)
	s.upgrade(t, helm4, s.home, `
injector: {timeoutSeconds: 30, defaults: {max-reconcile-lag: 10s}}
standalone: {all: true, interval: 3s, defaults: {maxReconcileLag: 10s}}`)
	s.awaitWebhook(t)
	standalone := s.readyPods(t, s.home, standalonePods, 1)[0]
	standalone.eventually(t, sw.Equals("discovery_successful", nil, 1))

	till := s.installOperator(t, controller{Name: "till"})
	ledger := s.installOperator(t, controller{Name: "ledger", Labelled: true})
	operators := []operator{till, ledger}
	isFresh := func(o operator) sw.Condition {
		subject := sw.Labels{"subject": o.Name}
		return sw.All(sw.Equals("subject_verdict", subject.With("verdict", "fresh"), 1), sw.Equals("witness_up", subject.With("witness", "metrics"), 1))
	}
	sidecar := s.readyPods(t, ledger.Namespace, "app=ledger", 1)[0]
	sidecar.eventually(t, isFresh(ledger))
	standalone.eventually(t, isFresh(till), isFresh(ledger))
	stack := alerting.Start(t, func(rules string) string { return rules }, standalone.target(), sidecar.target())

	t.Log("A reconcile hangs in each, which both instances see")
	for _, o := range operators {
		defer o.proxy.Hang(fault.Match{Verb: "patch", Resource: "widgets"})()
		o.widgets.Update("one")
	}
	hangs := func(o operator) sw.Condition {
		return sw.Cause(sw.Labels{"subject": o.Name, "resource": "work-queues"}, "reconcile_hanging")
	}
	standalone.eventually(t, hangs(till), hangs(ledger))
	sidecar.eventually(t, hangs(ledger))

	// Earlier tests leave kinds behind that it may not read, and those have alerts of their own.
	oneEach := func() error {
		var got []string
		for _, n := range stack.Notifications() {
			for _, alert := range n.Alerts {
				if slices.Contains([]string{till.Name, ledger.Name}, alert.Labels["subject"]) {
					got = append(got, fmt.Sprintf("%s, team %s, in %s", n, alert.Labels["team"], alert.Labels["workload_namespace"]))
				}
			}
		}
		slices.Sort(got)
		want := []string{
			"payments: firing StalewatchReconcileBehind ledger, team payments, in " + ledger.Namespace,
			"payments: firing StalewatchReconcileBehind till, team payments, in " + till.Namespace,
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("received %q, want %q", got, want)
		}
		return nil
	}
	rig.Eventually(t, "a notification for each", oneEach)
	rig.Eventually(t, "the burn rates to fire too", stack.Holds(`count(ALERTS{alertname="StalewatchBudgetBurnFast", alertstate="firing"}) >= 2`))
	const groupInterval = 5 * time.Minute / alerting.SpeedUp
	rig.Always(t, groupInterval, "no other notification", oneEach)
}
