package soak_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// writer is a controller whose every write has one right answer.
type writer struct {
	t          *testing.T
	random     *rand.Rand
	objects    *cluster.Objects
	proxy      *fault.Proxy
	sidecar    *sw.Stalewatch
	controller *sample.Controller
	clients    []typed.ConfigMapInterface // by way of the tap, in JSON and protobuf

	writes int
	want   map[string]float64 // stale writes by kind
}

// plan is what happens to one object while the controller's watch is stalled.
type plan struct {
	name        string
	meanwhile   string // what another writer does to it
	write       string // what the controller does then
	readsFirst  bool
	heldVersion string
}

// TestSoakOfWrites alternates between a flowing watch, under which no write is stale however it races, and
// a stalled one, under which each write's kind follows from its plan.
func TestSoakOfWrites(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	w := &writer{
		t: t, random: rand.New(rand.NewPCG(*seed, 100)), objects: c.ConfigMaps(t, c.Namespace(t)), proxy: fault.Start(t, c),
		want: map[string]float64{"refused": 0, "hit_replacement": 0, "revived": 0, "overwrote": 0, "while_stale": 0},
	}
	address, dir := rig.Address(t), t.TempDir()
	// No stall reaches the limit, so the answers do not depend on when a verdict turns.
	w.sidecar = sw.Start(t, w.proxy.For(c.Admin), "--subject=writer", "--max-staleness=10m", "--grace-period=3s", "--churn.window=30s",
		"--tap.listen-address="+address, "--tap.dir="+dir)
	access := c.Admin.Via("https://"+address, filepath.Join(dir, "ca.crt"))
	w.controller = sample.Start(t, access, sample.Options{Watch: []*cluster.Objects{w.objects}})
	for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		config := access.Config()
		config.ContentType = contentType
		w.clients = append(w.clients, kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(w.objects.Namespace))
	}
	w.sidecar.Eventually(sw.Fresh(sw.View("configmaps", "delivered")))

	for began, round := time.Now(), 0; round < 2 || time.Since(began) < *duration/3; round++ {
		w.round(round)
	}
	t.Logf("%d writes, of which stale: %v", w.writes, w.want)
}

func (w *writer) pick(options ...string) string { return options[w.random.IntN(len(options))] }

func (w *writer) round(round int) {
	plans := make([]plan, 24)
	for i := range plans {
		p := &plans[i]
		*p = plan{
			name: fmt.Sprintf("map-%d-%d", round, i), readsFirst: w.random.IntN(4) == 0,
			meanwhile: w.pick("nothing", "update", "delete", "replace"), write: w.pick("update", "patch", "apply", "delete", "dry run"),
		}
		w.objects.Create(p.name)
		w.send(p.name, "patch", "")
		w.objects.Update(p.name)
		p.heldVersion = w.objects.Get(p.name).GetResourceVersion()
	}
	w.controller.AwaitCurrent(w.objects)
	w.check()

	lift := w.proxy.StallAll(fault.Match{Agent: sample.ClientGo})
	changed := map[string]float64{}
	for _, p := range plans {
		changed[p.meanwhile]++
		w.changeUnseen(p)
	}
	w.sidecar.Eventually(sw.Divergent(sw.View("configmaps", "delivered"), 0, changed["update"], changed["delete"], changed["replace"]))
	for _, p := range plans {
		w.play(p)
	}
	w.check()
	lift()
	rig.Check(w.t, w.objects.Client.DeleteCollection(w.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	w.controller.AwaitCurrent(w.objects)
}

func (w *writer) changeUnseen(p plan) {
	switch p.meanwhile {
	case "update":
		w.objects.Update(p.name)
	case "delete":
		w.objects.Delete(p.name)
	case "replace":
		w.objects.Delete(p.name)
		w.objects.Create(p.name)
	}
}

func (w *writer) play(p plan) {
	version := p.heldVersion
	if p.readsFirst {
		current, err := w.clients[0].Get(w.t.Context(), p.name, metav1.GetOptions{})
		if errors.IsNotFound(err) {
			p.write = "apply"
		} else {
			rig.Check(w.t, err)
			version = current.ResourceVersion
		}
	}
	w.send(p.name, p.write, version)
	switch {
	case p.readsFirst, p.meanwhile == "nothing", p.write == "dry run":
	case p.write == "update":
		w.want["refused"]++
	case p.meanwhile == "update":
		w.want["overwrote"]++
	case p.meanwhile == "replace":
		w.want["hit_replacement"]++
	case p.write == "apply":
		w.want["revived"]++
	}
}

func (w *writer) send(name, write, version string) {
	w.writes++
	ctx, client := w.t.Context(), w.clients[w.random.IntN(len(w.clients))]
	body := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"write":"%d"}}`, name, w.writes)
	var err error
	switch write {
	case "update":
		_, err = client.Update(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}}, metav1.UpdateOptions{})
	case "patch":
		_, err = client.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{})
	case "apply":
		_, err = client.Patch(ctx, name, types.ApplyYAMLPatchType, body, metav1.PatchOptions{FieldManager: "writer", Force: new(true)})
	case "delete":
		err = client.Delete(ctx, name, metav1.DeleteOptions{})
	case "dry run":
		err = client.Delete(ctx, name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	}
	if !errors.IsConflict(err) && !errors.IsNotFound(err) {
		rig.Check(w.t, err)
	}
}

// check waits until every write is counted, and then wants the exact answer.
func (w *writer) check() {
	m := w.sidecar.Eventually(func(m sw.Metrics) error {
		counted := 0.0
		for _, verb := range []string{"update", "patch", "delete"} {
			counted += m.Sum("requests_total", sw.Labels{"verb": verb})
		}
		if counted != float64(w.writes) {
			return fmt.Errorf("%g of %d writes are counted", counted, w.writes)
		}
		return nil
	})
	for kind, want := range w.want {
		rig.Check(w.t, sw.Equals("stale_writes_total", sw.Labels{"kind": kind}, want)(m))
	}
	rig.Check(w.t, sw.All(sw.Equals("looping_objects", nil, 0), sw.Equals("skipped_requests_total", nil, 0))(m))
}
