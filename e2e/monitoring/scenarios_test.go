package monitoring

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var controllersTraffic = fault.Match{Agent: sample.ClientGo}

func scraped(url string) []target {
	return []target{{url, model.LabelSet{"pod": "pod-0", "container": "stalewatch"}}}
}

// tappedPod is a client-go controller behind a tap, and both behind a fault proxy.
type tappedPod struct {
	*sw.Stalewatch
	proxy *fault.Proxy
	// tapped is the way that the controller takes.
	tapped cluster.Access
}

func startTapped(t *testing.T, c *cluster.Cluster, as cluster.Access, watch []*cluster.Objects, flags ...string) tappedPod {
	t.Helper()
	address, dir := rig.Address(t), t.TempDir()
	p := tappedPod{proxy: fault.Start(t, c), tapped: as.Via("https://"+address, dir+"/ca.crt")}
	p.Stalewatch = sw.Start(t, p.proxy.For(as),
		append(flags, "--subject="+cluster.Unique("shop"), "--max-staleness=10s", "--tap.listen-address="+address, "--tap.dir="+dir)...)
	sample.Start(t, p.tapped, sample.Options{Watch: watch})
	for _, w := range watch {
		p.Eventually(sw.Fresh(sw.View(w.Resource, "delivered")))
		p.proxy.AwaitWatch(t, fault.Match{Agent: sample.ClientGo, Resource: w.Resource})
	}
	return p
}

// client makes requests as if it were the controller.
func (p tappedPod) client(t *testing.T, of *cluster.Objects) dynamic.ResourceInterface {
	config := p.tapped.Config()
	config.UserAgent = sample.ClientGo
	client, err := dynamic.NewForConfig(config)
	rig.Check(t, err)
	return client.Resource(of.GroupVersionResource).Namespace(of.Namespace)
}

func stalledWatches(t *testing.T, c *cluster.Cluster) scenario {
	maps := c.ConfigMaps(t, c.Namespace(t))
	secrets := c.Secrets(t, maps.Namespace)
	maps.Create("gone")
	p := startTapped(t, c, c.Admin, []*cluster.Objects{maps, secrets})
	return scenario{scraped(p.URL), func() {
		p.proxy.StallAll(controllersTraffic)
		maps.Delete("gone")
		secrets.Create("new")
	}, map[string]string{
		"CacheStale":     `missing a change for \d\d+ s\. Likeliest cause for configmaps at delivered in pod-0: watch_silent\..* Deleted, and still held: 1\..* port-forward pod-0`,
		"IdentityStale":  `s\. Likeliest cause for secrets at delivered in \S+ \w+\. Created, and not seen yet: 1\. Run:`, // and nothing of a revocation
		"CacheDivergent": "now has 1 of them",
		"BudgetBurnFast": `stale for about \d+ s`,
		"BudgetBurnSlow": `stale for about \d+ s`,
	}}
}

func repeatedStalls(t *testing.T, c *cluster.Cluster) scenario {
	secrets := c.Secrets(t, c.Namespace(t))
	maps := c.ConfigMaps(t, secrets.Namespace)
	secrets.Create("a", "b")
	maps.Create("b")
	p := startTapped(t, c, c.Admin, []*cluster.Objects{secrets, maps})
	return scenario{scraped(p.URL), func() {
		for episode := range 3 {
			lift := p.proxy.StallAll(controllersTraffic)
			secrets.Update("a")
			p.Eventually(sw.AtLeast("staleness_seconds", sw.View("secrets", "delivered"), 13)) // stale for longer than a scrape takes
			rig.Check(t, annotate(t.Context(), p.client(t, secrets), "b", "controller"))
			rig.Check(t, annotate(t.Context(), p.client(t, maps), "b", "controller"))
			p.Eventually(sw.AtLeast("stale_writes_total", nil, float64(2*(episode+1))))
			lift()
			p.Eventually(sw.Fresh(sw.View("secrets", "delivered")))
		}
	}, map[string]string{
		"RepeatedEpisodes":   `\d times in the last hour`,
		"IdentityStale":      `was \d+ s behind, and has caught up`,
		"IdentityStaleWrite": "credentials or rights",
		"StaleWrite":         "accepted writes",
	}}
}

// annotate writes a new value to one field, as a field manager.
func annotate(ctx context.Context, client dynamic.ResourceInterface, name, manager string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"owner":%q}}}`, cluster.Unique(manager))
	_, err := client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manager})
	return err
}

// busyWriter fights over one object, keeps failing on another, and keeps asking for a right that it lacks.
func busyWriter(t *testing.T, c *cluster.Cluster) scenario {
	widgets := c.Widgets(t)
	widgets.CreateFrom("contested", "spec: {size: 1}") // an empty object gets no managedFields
	outdated := widgets.CreateFrom("stuck", "{}")
	widgets.Update("stuck")
	account := c.ServiceAccount(t, widgets.Namespace, "writer", cluster.Rule(widgets.Group, widgets.Resource, "*"))
	p := startTapped(t, c, account, []*cluster.Objects{widgets}, "--churn.window=10s")
	allowed, forbidden := p.client(t, widgets), p.client(t, c.Secrets(t, widgets.Namespace))
	return scenario{scraped(p.URL), func() {
		// The alerts show whether these went as intended.
		repeat(t, func(ctx context.Context) {
			_ = annotate(ctx, allowed, "contested", "controller")
			_ = annotate(ctx, widgets.Client, "contested", "enforcer")
			_, _ = allowed.Update(ctx, outdated, metav1.UpdateOptions{})
			_, _ = forbidden.Get(ctx, "a", metav1.GetOptions{})
		})
	}, map[string]string{"Fight": "over 1 of the widgets", "WriteLoop": "in a loop", "RightMissing": "kept refusing"}}
}

func failingWatches(t *testing.T, c *cluster.Cluster) scenario {
	widgets := c.Widgets(t)
	maps := c.ConfigMaps(t, widgets.Namespace)
	widgets.Create("ghost")
	then := widgets.ListVersion()
	widgets.Delete("ghost")
	p := startTapped(t, c, c.Admin, []*cluster.Objects{widgets, maps})
	return scenario{scraped(p.URL), func() {
		ofWidgets := fault.Match{Agent: sample.ClientGo, Resource: "widgets"}
		p.proxy.ReplayList(ofWidgets, then)
		p.proxy.Expire(ofWidgets)

		// An informer's backoff cannot be scaled, so the test does the retrying.
		p.proxy.Refuse(fault.Match{Agent: sample.ClientGo, Resource: "configmaps"}, http.StatusInternalServerError)
		client := p.client(t, maps)
		repeat(t, func(ctx context.Context) { _, _ = client.Watch(ctx, metav1.ListOptions{}) })
	}, map[string]string{"VersionRegression": "an older state", "WatchErrorLoop": "configmaps: server_error"}}
}

const gadgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.alerts.example.com}
spec:
  group: alerts.example.com
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer, maximum: 10}}}}}
`

func spoiltDefinitions(t *testing.T, c *cluster.Cluster) scenario {
	widgets := c.Widgets(t)
	loosened := c.Objects(t, schema.GroupVersionResource{Group: "alerts.example.com", Version: "v1", Resource: "gadgets"}, "Gadget", widgets.Namespace)
	c.Definitions(t).CreateFrom(loosened.Name(), gadgets)
	c.AwaitServed(t, loosened.GroupVersionResource)
	p := startTapped(t, c, c.Admin, []*cluster.Objects{widgets, loosened}, "--crd.pin="+rig.File(t, "crd.yaml", gadgets))
	return scenario{scraped(p.URL), func() {
		c.Definitions(t).Patch(loosened.Name(), `{"spec":{"versions":[{"name":"v1","served":true,"storage":true,`+
			`"schema":{"openAPIV3Schema":{"type":"object","properties":{"size":{"type":"integer"}}}}}]}}`)
		c.Definitions(t).Delete(widgets.Name())
	}, map[string]string{
		"CRDDrift": "gadgets.alerts.example.com changed", "CRDPinDrift": "Differences: 1", "SchemaLoosened": "get crd gadgets.alerts.example.com",
		"DanglingInformer": "an informer for widgets",
	}}
}

// abandonedLease is seen by a sidecar and by a standalone instance.
func abandonedLease(t *testing.T, c *cluster.Cluster) scenario {
	widgets := c.Widgets(t)
	widgets.Create("a")
	lease := "--lease=" + widgets.Key("lock")
	controller := sample.Start(t, c.Admin, sample.Options{Watch: []*cluster.Objects{widgets}, WriteStatus: true, Flags: []string{lease, "--identity=pod-0_6f1c"}})
	flags := []string{"--subject=elected", "--resource=" + widgets.Name(), "--max-reconcile-lag=10s", lease}
	sidecar := sw.StartEnv(t, c.Admin, []string{"POD_NAME=pod-0", "POD_NAMESPACE=" + widgets.Namespace}, flags...)
	standalone := sw.Start(t, c.Admin, flags...)
	for _, s := range []*sw.Stalewatch{sidecar, standalone} {
		s.Eventually(sw.Fresh(sw.View("widgets", "reconciled")), sw.Equals("leader_live", nil, 1))
	}
	return scenario{append(scraped(sidecar.URL), target{standalone.URL, model.LabelSet{"namespace": "standalone"}}), func() {
		controller.Resign()
		widgets.Update("a")
	}, map[string]string{"NoLeader": "No replica of elected .* -n " + widgets.Namespace + " describe lease lock", "ReconcileBehind": `has waited \d+ s\. Likeliest cause for widgets: no_leader`}}
}

// brokenSetUp judges nothing, and cannot write its evidence.
func brokenSetUp(t *testing.T, c *cluster.Cluster) scenario {
	config := rig.File(t, "config.yaml", "{version: 1, subjects: [{name: idle, resources: [{name: configmaps}]}]}")
	address := rig.Address(t)
	process := rig.Start(t, rig.Command{Path: "/bin/sh", Args: []string{
		"-c", `exec "$@" 1</dev/null`, "sh", rig.Stalewatch(t), "run", "--kubeconfig=" + c.Admin.Kubeconfig(t),
		"--web.listen-address=" + address, "--config.file=" + config, "--evidence.interval=1s",
	}})
	process.Await("to be ready", rig.Answers(nil, "http://"+address+"/-/ready"))
	return scenario{scraped("http://" + address), func() {
		rig.Check(t, os.WriteFile(config, []byte("version: 99"), 0o600))
	}, map[string]string{"CoverageGap": "idle", "EvidenceDropped": `dropped about \d+`, "ConfigReloadFailed": "last good configuration"}}
}

func killedSidecar(t *testing.T, c *cluster.Cluster) scenario {
	s := sw.Start(t, c.Admin, "--subject=killed", "--resource=configmaps")
	s.Eventually(sw.Equals("shadow_up", sw.Resource("configmaps"), 1))
	return scenario{scraped(s.URL), s.Kill, map[string]string{"SidecarDown": "Scrapes fail for 1", "SidecarGone": "a verdict on killed"}}
}

func startWebhook(t *testing.T, c *cluster.Cluster, as cluster.Access) []target {
	dir, address := t.TempDir(), rig.Address(t)
	rig.Check(t, os.Symlink(c.CertFile, filepath.Join(dir, "tls.crt")))
	rig.Check(t, os.Symlink(c.KeyFile, filepath.Join(dir, "tls.key")))
	process := rig.Start(t, rig.Command{Path: rig.Stalewatch(t), Args: []string{
		"webhook", "--kubeconfig=" + as.Kubeconfig(t), "--image=stalewatch:test", "--certificate.dir=" + dir, "--scan-interval=2s",
		"--webhook.listen-address=" + rig.Address(t), "--web.listen-address=" + address, "--webhook.shutdown-delay=0s",
	}})
	process.Await("to serve", rig.Answers(nil, "http://"+address+"/metrics"))
	return scraped("http://" + address)
}

func webhookWithoutRights(t *testing.T, c *cluster.Cluster) scenario {
	nobody := c.ServiceAccount(t, c.Namespace(t), "webhook", cluster.Rule("", "configmaps"))
	return scenario{startWebhook(t, c, nobody), func() {}, map[string]string{"InjectionScanFailing": "can list pods"}}
}

// No configuration names the webhook, so the API server lets the pod through as if it were away.
func podWithoutSidecar(t *testing.T, c *cluster.Cluster) scenario {
	pods := c.Objects(t, schema.GroupVersionResource{Version: "v1", Resource: "pods"}, "Pod", c.Namespace(t))
	c.ServiceAccount(t, pods.Namespace, "controller", cluster.Rule("", "configmaps"))
	return scenario{startWebhook(t, c, c.Admin), func() {
		pods.CreateFrom("a", `{metadata: {labels: {stalewatch.io/inject: "true"}}, spec: {serviceAccountName: controller, containers: [{name: a, image: a}]}}`)
	}, map[string]string{"InjectionMissed": fmt.Sprintf("In %s, 1 of the pods", pods.Namespace)}}
}
