// Package crd tests the following of definitions against the real kube-apiserver.
package crd

import (
	"context"
	"fmt"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var shared = cluster.NewShared(cluster.Options{})

func TestMain(m *testing.M) { shared.Main(m) }

// manifest uses what the API server fills in or rewrites when it stores and publishes a CRD.
const manifest = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - &version
    name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata: {type: object, properties: {name: {type: string, maxLength: 40}}}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
          spec:
            type: object
            x-kubernetes-validations: [{rule: "!has(self.mode) || self.mode != 'root'", message: not as root}]
            properties:
              replicas: {type: integer, format: int32, minimum: 0, maximum: 10}
              mode: {type: string, nullable: false}
              port: {x-kubernetes-int-or-string: true}
              ratio: {type: number, maximum: 1.0, exclusiveMaximum: true}
              labels: {type: object, additionalProperties: {type: string}}
              options: {type: object, additionalProperties: true}
              limits: {type: object, default: {cpu: 1}, properties: {cpu: {type: integer}}}
              template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
  - {<<: *version, name: v1beta1, storage: false}
`

const (
	specSchema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec"
	loosen     = "{op: remove, path: " + specSchema + "/properties/replicas/maximum}"
	restore    = "{op: add, path: " + specSchema + "/properties/replicas/maximum, value: 10}"
)

var (
	widgets   = sw.Resource("widgets")
	delivered = sw.View("widgets", "delivered")
	cached    = sw.View("widgets", "cached")

	noDrift  = sw.All(sw.Equals("crd_drift_seconds", widgets, 0), sw.Equals("crd_loosened", widgets, 0))
	drifting = sw.AtLeast("crd_drift_seconds", widgets, 0.001)
	unknown  = sw.All(sw.Absent("crd_drift_seconds", widgets), sw.Equals("crd_drift_known", widgets, 0))
)

func changes(kind string, count float64) sw.Condition {
	return sw.Equals("crd_changes_total", widgets.With("change", kind), count)
}

// world is a Widget CRD in a group of its own, and a stalewatch that follows it through a fault proxy.
type world struct {
	*sw.Stalewatch
	t       testing.TB
	cluster *cluster.Cluster
	proxy   *fault.Proxy
	widgets *cluster.Objects
	rights  bool // stalewatch may read CRDs
	user    cluster.Access
}

// bothWays runs a test with the right to read CRDs and without it.
func bothWays(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	for name, rights := range map[string]bool{"rights": true, "no-rights": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newWorld(t, shared.Get(t), rights))
		})
	}
}

func newWorld(t testing.TB, c *cluster.Cluster, rights bool) *world {
	group, namespace := cluster.Unique("g")+".example.com", c.Namespace(t)
	rules := []rbacv1.PolicyRule{cluster.Rule(group, "*")}
	if rights {
		rules = append(rules, cluster.Rule("apiextensions.k8s.io", "customresourcedefinitions"))
	}
	w := &world{
		t: t, cluster: c, proxy: fault.Start(t, c), rights: rights,
		user:    c.ServiceAccount(t, namespace, "stalewatch", rules...),
		widgets: c.Objects(t, schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}, "Widget", namespace),
	}
	w.install()
	c.AwaitServed(t, w.widgets.GroupVersionResource)
	return w
}

func (w *world) manifest() string { return fmt.Sprintf(manifest, w.widgets.Group) }

func (w *world) install() { w.cluster.Definitions(w.t).CreateFrom(w.widgets.Name(), w.manifest()) }

func (w *world) uninstall() { w.cluster.Uninstall(w.t, w.widgets.Name()) }

// edit applies JSON patch operations, written in YAML, to the CRD as the given field manager.
func (w *world) edit(manager, operations string) {
	w.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte("[" + operations + "]"))
	rig.Check(w.t, err)
	_, err = w.cluster.Definitions(w.t).Client.Patch(context.Background(), w.widgets.Name(), types.JSONPatchType, patch,
		metav1.PatchOptions{FieldManager: manager})
	rig.Check(w.t, err)
}

func (w *world) tryCreate(name string, replicas int64) error {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(w.widgets.GroupVersion().WithKind("Widget"))
	object.SetName(name)
	rig.Check(w.t, unstructured.SetNestedField(object.Object, replicas, "spec", "replicas"))
	_, err := w.widgets.Client.Create(context.Background(), object, metav1.CreateOptions{})
	return err
}

// source is where stalewatch should be reading definitions from.
func (w *world) source() string {
	if w.rights {
		return "crd"
	}
	return "openapi"
}

// flags name the resource. With rights, polling is too slow to explain any finding.
func (w *world) flags() []string {
	interval := "2s"
	if w.rights {
		interval = "1h"
	}
	return []string{
		"--subject=widgets", "--resource=widgets.v1." + w.widgets.Group, "--namespace=" + w.widgets.Namespace,
		"--max-staleness=10s", "--crd.poll-interval=" + interval,
	}
}

// start runs stalewatch, and waits until it has read the definition.
func (w *world) start(env []string, flags ...string) {
	w.t.Helper()
	w.Stalewatch = sw.StartEnv(w.t, w.proxy.For(w.user), env, append(w.flags(), flags...)...)
	w.Eventually(sw.Equals("crd_up", widgets.With("source", w.source()), 1))
}

// startWithMetrics runs a controller, and then a stalewatch that learns its start from its metrics.
func (w *world) startWithMetrics(flags ...string) *sample.Controller {
	w.t.Helper()
	controller := sample.Start(w.t, w.cluster.Admin, sample.Options{Watch: []*cluster.Objects{w.widgets}})
	w.start(nil, append(flags, controller.MetricsFlag())...)
	w.Eventually(sw.Fresh(cached), noDrift)
	w.awaitPoll()
	return controller
}

// startTap runs stalewatch with the tap, and returns the way through it.
func (w *world) startTap() cluster.Access {
	w.t.Helper()
	address, dir := rig.Address(w.t), w.t.TempDir()
	w.start(nil, "--tap.listen-address="+address, "--tap.dir="+dir)
	return w.cluster.Admin.Via("https://"+address, dir+"/ca.crt")
}

// startWithTap runs a controller whose requests pass through the tap.
func (w *world) startWithTap() *sample.Controller {
	w.t.Helper()
	controller := sample.Start(w.t, w.startTap(), sample.Options{Watch: []*cluster.Objects{w.widgets}})
	w.Eventually(sw.Fresh(delivered), noDrift, sw.Equals("dangling_informers", widgets, 0))
	w.awaitPoll()
	return controller
}

// awaitPoll waits, if stalewatch polls, for a whole round that starts after now.
func (w *world) awaitPoll() {
	w.t.Helper()
	index := fault.Match{Where: func(r fault.Request) bool { return r.URL.Path == "/openapi/v3" }}
	before := len(w.proxy.Requests(index))
	rig.Eventually(w.t, "two polls", func() error {
		if polls := len(w.proxy.Requests(index)) - before; !w.rights && polls < 2 {
			return fmt.Errorf("%d so far", polls)
		}
		return nil
	})
}

type field struct {
	Version, Path, What string
	Loosening           bool
}

type change struct {
	Kinds         []string
	Manager       string
	Loosening     bool
	WindowSeconds float64
	Fields        []field
}

type definition struct {
	Detail   string
	Pinned   bool
	PinDrift []field
	Changes  []change
}

// definition returns what the report says of the Widget CRD.
func (w *world) definition() definition {
	w.t.Helper()
	type resource struct {
		Resource   string
		Definition definition
	}
	var report struct {
		Subjects []struct{ Resources []resource }
	}
	w.DecodeReport(&report)
	resources := report.Subjects[0].Resources
	at := slices.IndexFunc(resources, func(r resource) bool { return r.Resource == "widgets" })
	if at < 0 {
		w.t.Fatalf("the report lacks widgets: %+v", report)
	}
	return resources[at].Definition
}

var maximumRemoved = field{Version: "v1", Path: "spec.replicas", What: "maximum removed", Loosening: true}
