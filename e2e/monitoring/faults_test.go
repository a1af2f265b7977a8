package monitoring

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/stalewatch/stalewatch/e2e/internal/alerting"
	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// groupInterval is the example's, scaled: the longest that Alertmanager holds back a notification.
const groupInterval = 5 * time.Minute / alerting.SpeedUp

// pod is a controller-runtime controller with a sidecar that taps it.
type pod struct {
	name       string
	sidecar    *sw.Stalewatch
	controller *sample.Controller
	tapped     cluster.Access
}

// startPod starts a pod of the subject that its name begins with.
func startPod(t *testing.T, as cluster.Access, name string, watch []*cluster.Objects, flags ...string) pod {
	t.Helper()
	subject, _, _ := strings.Cut(name, "-")
	tap, dir := rig.Address(t), t.TempDir()
	p := pod{name: name, tapped: as.Via("https://"+tap, dir+"/ca.crt")}
	p.sidecar = sw.Start(t, as, append(flags, "--subject="+subject, "--max-staleness=10s", "--tap.listen-address="+tap, "--tap.dir="+dir)...)
	p.controller = sample.Start(t, p.tapped, sample.Options{Program: sample.Runtime, Watch: watch, WriteStatus: true})
	for _, w := range watch {
		p.sidecar.Eventually(sw.Fresh(sw.View(w.Resource, "delivered")))
	}
	return p
}

func (p pod) targets(place model.LabelSet) []target {
	place = place.Merge(model.LabelSet{"pod": model.LabelValue(p.name)})
	return []target{
		{p.sidecar.URL, place.Merge(model.LabelSet{"container": "stalewatch"})},
		{p.controller.URL, place.Merge(model.LabelSet{"container": "manager"})},
	}
}

func TestLostSecretDeletePagesOnceAndResolves(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	widgets := c.Widgets(t)
	secrets := c.Secrets(t, widgets.Namespace)
	widgets.Create("widget")
	secrets.Create("revoked", "kept")
	proxy := fault.Start(t, c)

	watch := []*cluster.Objects{secrets, widgets}
	first := startPod(t, proxy.For(c.Admin), "shop-0", watch,
		"--canary.enabled", "--canary.resource="+widgets.Name(), "--canary.namespace="+widgets.Namespace, "--canary.interval=5s", "--team=retail")
	second := startPod(t, proxy.For(c.Admin), "shop-1", watch)
	// A healthy subject in the same namespace, with a resource that no witness covers.
	other := sw.Start(t, c.Admin, "--subject=other", "--team=search", "--namespace="+widgets.Namespace, "--resource=configmaps,"+widgets.Name())
	// It finds nothing, and is there for the panel on searches.
	searching := sw.Start(t, c.Admin, "--all", "--namespace="+c.Namespace(t))
	place := model.LabelSet{"cluster": "eu", "namespace": "ops"}
	hooked := startHookedPod(t, c.Admin, widgets, place)
	keepListing(t, first.tapped, widgets.Namespace)
	s := startStack(t, slices.Concat(first.targets(place), second.targets(place), []target{{other.URL, place}, {searching.URL, place}, hooked})...)
	s.expectNone("alerts fired before the fault", `count_over_time(ALERTS{alertstate="firing"}[1h])`)

	// Both replicas lose the delete, and get the change after it.
	proxy.Drop(fault.Match{Agent: sample.Runtime, Resource: "secrets"}, fault.Deletion("revoked"))
	secrets.Delete("revoked")
	secrets.Update("kept")

	for _, receiver := range []string{"on-call", "security"} {
		alert := s.Await(t, receiver, "firing").Alerts[0]
		for name, want := range map[string]string{
			"severity": "critical", "cis_safeguard": "8.11", "nist_csf": "PR.AA-05", "owasp_nhi": "NHI1:2025",
			"cluster": "eu", "namespace": "ops", "subject": "shop", "team": "retail",
		} {
			if got := alert.Labels[name]; got != want {
				t.Errorf("%s got %s=%q, want %q", receiver, name, got, want)
			}
		}
		if text := alert.Annotations["description"]; !strings.Contains(text, "secrets at delivered in shop-") || !strings.Contains(text, ": event_lost.") {
			t.Errorf("the description names no resource, pod and cause: %s", text)
		}
	}
	pages := []string{"on-call: firing StalewatchIdentityStale shop", "security: firing StalewatchIdentityStale shop"}
	s.awaitInhibited("StalewatchCacheDivergent", 1)
	s.awaitInhibited("StalewatchBudgetBurnFast", 1)
	rig.Always(t, groupInterval, "one notification for each receiver", s.Exactly("", pages...))

	exerciseDashboards(t, s, c, widgets)

	first.controller.Restart()
	second.controller.Restart()
	s.Await(t, "on-call", "resolved")
	s.Await(t, "security", "resolved")
	// The spent budget, and the definition that was edited for the dashboards, are worth tickets.
	rig.Check(t, s.Exactly("tickets", append(pages,
		"on-call: resolved StalewatchIdentityStale shop", "security: resolved StalewatchIdentityStale shop")...)())
	s.expectNone("alerts fired for the healthy subject", `count_over_time(ALERTS{alertstate="firing", subject="other"}[1h])`)
	s.expectHealthyRules()
}

func TestOutageNotifiesOnceAndBlamesNobody(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	widgets := c.Widgets(t)
	secrets := c.Secrets(t, widgets.Namespace)
	widgets.Create("widget")
	secrets.Create("secret")
	shop := startPod(t, c.Admin, "shop-0", []*cluster.Objects{secrets, widgets})
	gate := startPod(t, c.Admin, "gate-0", []*cluster.Objects{secrets, c.ConfigMaps(t, widgets.Namespace)})
	// No cluster label, as on a Prometheus that adds it only on the way out.
	s := startStack(t, slices.Concat(shop.targets(model.LabelSet{"namespace": "shops"}), gate.targets(model.LabelSet{"namespace": "gates"}))...)

	c.Stop()
	s.Await(t, "on-call", "firing")
	// The outage lasts until its consequences fire too.
	s.awaitInhibited("StalewatchVerdictUnknown", 2)
	rig.Check(t, s.Exactly("", "on-call: firing StalewatchReferenceBlind gate, firing StalewatchReferenceBlind shop")())

	c.Restart()
	// As after a lost Lease. Left alone they would wait out client-go's backoff of up to a minute,
	// which is half an hour on the scaled clock, and deserve their alerts.
	shop.controller.Restart()
	gate.controller.Restart()
	s.Await(t, "on-call", "resolved")
	// The two subjects may resolve apart, but nothing new may fire.
	for _, n := range s.Notifications()[1:] {
		if text := n.String(); !strings.Contains(text, "resolved") || strings.Count(text, "StalewatchReferenceBlind") != len(n.Alerts) {
			t.Errorf("a second notification came: %s", n)
		}
	}
	s.expectNone("stale alerts were pending or firing", `count_over_time(ALERTS{alertname=~".*Stale|.*Divergent|.*Behind|.*Burn.*"}[1h])`)
	rig.Eventually(t, "every alert to end", s.Holds(`absent(ALERTS{alertstate="firing"})`))
	for _, p := range []pod{shop, gate} {
		p.sidecar.Eventually(sw.Fresh(sw.View("secrets", "delivered")), sw.NoEpisode(sw.Labels{}))
	}
	s.expectHealthyRules()
}
