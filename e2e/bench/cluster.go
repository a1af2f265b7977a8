package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

const (
	clusterKinds = 500
	// clusterOperators share the kinds, and all have the field manager "manager".
	clusterOperators = 50

	kindDefinition = `spec: {group: %s, scope: Namespaced, names: {plural: %s, kind: %s}, versions: [{name: v1, served: true, storage: true,
  subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`
)

// wholeCluster times check --all, which includes discovery, at a tenth of the objects and at all.
func (b *bench) wholeCluster(t rig.T) {
	c := cluster.Start(t, cluster.Options{})
	etcd := openStore(t, c).etcd
	b.progress("%d CRDs", clusterKinds)
	kinds := defineKinds(t, c, clusterOperators)
	out := table{{"Objects", "Seconds", "Peak RSS, MiB"}}
	var seconds []float64
	var peak float64
	stored := 0
	for _, objects := range []int{b.clusterObjects / 10, b.clusterObjects} {
		b.progress("%s custom objects", thousands(objects))
		for _, k := range kinds {
			k.store(t, etcd, stored, objects/clusterKinds)
		}
		stored = objects / clusterKinds
		for _, k := range kinds {
			k.awaitCached(t)
		}
		took, mib := checkAll(t, c, stored*clusterKinds)
		seconds = append(seconds, took.Seconds())
		peak = mib
		out = append(out, []string{thousands(objects), fmt.Sprintf("%.1f", took.Seconds()), fmt.Sprintf("%.0f", mib)})
	}
	what := fmt.Sprintf("`check --all` on %d CRDs and %s objects", clusterKinds, thousands(b.clusterObjects))
	b.atMost(what, "%.0f s", seconds[1], 60)
	b.atMost("Its peak RSS", "%.0f MiB", peak, 256)
	b.atMost("Its time over that for a tenth of the objects", "%.1f", seconds[1]/seconds[0], 10)
	out.print(fmt.Sprintf("`check --all` on %d CRDs", clusterKinds))
}

// customKind has one reconciled object, which the others are copies of.
type customKind struct {
	*cluster.Objects
	first *unstructured.Unstructured
}

// defineKinds gives each operator an API group.
func defineKinds(t rig.T, c *cluster.Cluster, operators int) []customKind {
	var kinds []customKind
	for i := range clusterKinds {
		resource := schema.GroupVersionResource{Group: fmt.Sprintf("operator%d.example.com", i%operators), Version: "v1", Resource: fmt.Sprintf("kind%ds", i)}
		kind := fmt.Sprint("Kind", i)
		c.Definitions(t).CreateFrom(resource.GroupResource().String(), fmt.Sprintf(kindDefinition, resource.Group, resource.Resource, kind))
		kinds = append(kinds, customKind{Objects: c.Objects(t, resource, kind, "default")})
	}
	for i := range kinds {
		k := &kinds[i]
		rig.Within(t, patience, k.Name()+" to be served", func() error {
			_, err := k.Client.List(context.Background(), metav1.ListOptions{Limit: 1})
			return err
		})
		k.CreateFrom("first", fmt.Sprintf("spec: {size: 1, settings: %s}", strings.Repeat("x", 512)))
		var err error
		k.first, err = k.Client.Patch(context.Background(), "first", types.MergePatchType,
			[]byte(`{"status":{"observedGeneration":1,"conditions":[{"type":"Ready","status":"True","observedGeneration":1}]}}`),
			metav1.PatchOptions{FieldManager: "manager"}, "status")
		rig.Check(t, err)
	}
	return kinds
}

// store writes the objects with numbers in a range straight into etcd. Number 0 is the first object.
func (k customKind) store(t rig.T, etcd *clientv3.Client, from, to int) {
	object := k.first.DeepCopy()
	object.SetResourceVersion("")
	var batch []clientv3.Op
	for i := max(from, 1); i < to; i++ {
		namespace, name, uid := identify(i)
		object.SetNamespace(namespace)
		object.SetName(name)
		object.SetUID(uid)
		encoded, err := json.Marshal(object)
		rig.Check(t, err)
		batch = append(batch, clientv3.OpPut(strings.Join([]string{"/registry", k.Group, k.Resource, namespace, name}, "/"), string(encoded)))
		if len(batch) == 100 || i == to-1 {
			_, err := etcd.Txn(context.Background()).Then(batch...).Commit()
			rig.Check(t, err)
			batch = nil
		}
	}
}

// awaitCached returns once the watch cache has a later write than those of store.
func (k customKind) awaitCached(t rig.T) {
	version := k.Patch("first", fmt.Sprintf(`metadata: {annotations: {at: "%d"}}`, time.Now().UnixNano())).GetResourceVersion()
	rig.Within(t, patience, "the watch cache", func() error {
		_, err := k.Client.List(context.Background(), metav1.ListOptions{ResourceVersion: version})
		return err
	})
}

// checkAll stops the benchmark unless every object was judged, and found fresh.
func checkAll(t rig.T, c *cluster.Cluster, objects int) (took time.Duration, peak float64) {
	command := rig.Command{Path: rig.Stalewatch(t), Args: []string{"check", "--all", "--output=json", "--kubeconfig=" + c.Admin.Kubeconfig(t)}}
	began := time.Now()
	p := rig.Start(t, command)
	for ; p.Running(); time.Sleep(20 * time.Millisecond) {
		// The last reading stands once the process has gone.
		status := fmt.Sprintf("/proc/%d/status", p.PID())
		if kib, err := strconv.ParseFloat(strings.TrimSuffix(procField(status, "VmHWM"), " kB"), 64); err == nil {
			peak = kib / 1024
		}
	}
	took = time.Since(began)
	var report struct {
		Subjects []struct {
			Resources []struct{ Shadow struct{ Objects int } }
		}
	}
	rig.Check(t, json.Unmarshal([]byte(p.Stdout()), &report))
	judged := 0
	for _, s := range report.Subjects {
		for _, r := range s.Resources {
			judged += r.Shadow.Objects
		}
	}
	if code := p.Wait(); code != 0 || judged != objects {
		t.Fatalf("check --all judged %d of %d objects, with exit code %d:\n%s", judged, objects, code, p.Stderr())
	}
	return took, peak
}
