package writes_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// must returns a function that fails the test if a call that gives an object and an error has failed.
func must(t *testing.T) func(any, error) {
	return func(_ any, err error) {
		t.Helper()
		rig.Check(t, err)
	}
}

// mustFail is the opposite of must.
func mustFail(t *testing.T) func(any, error) {
	return func(_ any, err error) {
		t.Helper()
		if err == nil {
			t.Fatal("the API server accepted a write that it should refuse")
		}
	}
}

func TestWhatTheSubjectCouldHaveKnownIsNoStaleWrite(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps, secrets := c.ConfigMaps(t, c.Namespace(t)), c.Secrets(t, c.Namespace(t))
	maps.Create("got", "got-gone", "dry", "unchanged", "no-op", "own", "blamed")
	maps.CreateFrom("selected", "{metadata: {labels: {a: b}}}")
	secrets.Create("listed")
	s := startSidecar(t, c, neverStale, "--grace-period=1s")
	s.inform(maps)
	s.inform(secrets)
	s.stall()

	ctx, ok := t.Context(), must(t)
	core := s.protobuf().CoreV1()
	client := core.ConfigMaps(maps.Namespace)
	patch := func(name string, options metav1.PatchOptions) {
		ok(client.Patch(ctx, name, types.MergePatchType, setContent, options))
	}
	rig.Check(t, client.Delete(ctx, "own", metav1.DeleteOptions{}))
	maps.Update("got", "dry", "selected", "blamed")
	maps.Patch("no-op", string(setContent))
	maps.Delete("got-gone")
	secrets.Update("listed")
	s.Eventually(sw.Divergent(delivered(maps), 0, 5, 2, 0), sw.Divergent(delivered(secrets), 0, 1, 0, 0))

	ok(client.Get(ctx, "got", metav1.GetOptions{}))
	patch("got", metav1.PatchOptions{})
	mustFail(t)(client.Get(ctx, "got-gone", metav1.GetOptions{}))
	ok(client.Create(ctx, configMap("got-gone", ""), metav1.CreateOptions{}))
	ok(client.List(ctx, metav1.ListOptions{LabelSelector: "a=b"}))
	patch("selected", metav1.PatchOptions{})
	ok(core.Secrets(secrets.Namespace).List(ctx, metav1.ListOptions{}))
	rig.Check(t, core.Secrets(secrets.Namespace).Delete(ctx, "listed", metav1.DeleteOptions{}))
	patch("dry", metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	rig.Check(t, client.Delete(ctx, "dry", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	patch("no-op", metav1.PatchOptions{})
	patch("unchanged", metav1.PatchOptions{})
	ok(client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "own"}}, metav1.CreateOptions{}))
	patch("own", metav1.PatchOptions{})
	// None of those reads showed this object. Its second write follows the answer to its first.
	patch("blamed", metav1.PatchOptions{})
	rig.Check(t, client.Delete(ctx, "blamed", metav1.DeleteOptions{}))

	s.Eventually(requests("delete", "ok", 3), requests("delete", "noop", 1), requests("patch", "ok", 5), requests("patch", "noop", 2),
		kinds("stale_writes_total", map[string]float64{"overwrote": 1}), kinds("racing_writes_total", nil))
	if diff := cmp.Diff(map[string]string{"blamed": "patch overwrote"}, s.named()); diff != "" {
		t.Error(diff)
	}
}

func TestEveryFormOfWriteIsRead(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	widgets := c.Widgets(t)
	namespace := widgets.Namespace
	maps := c.ConfigMaps(t, namespace)
	widgets.Create("status", "json-patch", "tested", "yaml", "applied", "old-uid", "gone")
	maps.Create("forced", "large", "garbled", "guarded")
	s := startSidecar(t, c, neverStale, "--grace-period=1s")
	tested, oldUID, gone, guarded := widgets.Get("tested"), widgets.Get("old-uid"), widgets.Get("gone"), maps.Get("guarded")
	s.inform(widgets)
	s.inform(maps)
	s.stall()
	widgets.Update("status", "json-patch", "tested", "yaml")
	widgets.Delete("applied", "old-uid", "gone")
	widgets.Create("old-uid")
	maps.Update("forced", "large", "garbled", "guarded")
	s.Eventually(sw.Divergent(delivered(widgets), 0, 4, 2, 1), sw.Divergent(delivered(maps), 0, 4, 0, 0))

	ctx, ok, refused := t.Context(), must(t), mustFail(t)
	client, typed := s.client(widgets), s.protobuf().CoreV1().ConfigMaps(namespace)
	options := metav1.PatchOptions{FieldManager: "subject"}
	manifest := func(name string) []byte {
		return []byte("apiVersion: " + widgets.GroupVersion().String() + "\nkind: Widget\nmetadata:\n  name: " + name + "\nspec:\n  colour: red\n")
	}
	ok(client.Patch(ctx, "status", types.MergePatchType, []byte(`{"status":{"ready":true}}`), options, "status"))
	ok(client.Patch(ctx, "json-patch", types.JSONPatchType, []byte(`[{"op":"add","path":"/spec/colour","value":"red"}]`), options))
	refused(client.Patch(ctx, "tested", types.JSONPatchType,
		[]byte(`[{"op":"test","path":"/metadata/resourceVersion","value":"`+tested.GetResourceVersion()+`"}]`), options))
	ok(client.Patch(ctx, "yaml", types.ApplyYAMLPatchType, manifest("yaml"), options))
	ok(client.Patch(ctx, "applied", types.ApplyYAMLPatchType, manifest("applied"), options))
	refused(client.Patch(ctx, "old-uid", types.MergePatchType, []byte(`{"metadata":{"uid":"`+oldUID.GetUID()+`"}}`), options))
	refused(client.Update(ctx, gone, metav1.UpdateOptions{}))
	ok(typed.Update(ctx, configMap("forced", ""), metav1.UpdateOptions{}))
	// Its answer is compressed, and has the metadata after the data.
	ok(s.client(maps).Patch(ctx, "large", types.MergePatchType, []byte(`{"data":{"key":"`+strings.Repeat("x", 900<<10)+`"}}`), options))
	refused(typed.Patch(ctx, "garbled", types.MergePatchType, []byte(`{"data":`), options))
	refused(nil, typed.Delete(ctx, "guarded", *metav1.NewRVDeletionPrecondition(guarded.GetResourceVersion())))

	s.Eventually(requests("delete", "conflict", 1), sw.Equals("skipped_requests_total", sw.Labels{"reason": "unreadable"}, 1))
	want := map[string]string{
		"status": "patch overwrote", "json-patch": "patch overwrote", "tested": "patch refused", "yaml": "patch overwrote",
		"applied": "patch revived", "old-uid": "patch refused", "gone": "update refused",
		"forced": "update overwrote", "large": "patch overwrote", "guarded": "delete refused",
	}
	if diff := cmp.Diff(want, s.named()); diff != "" {
		t.Error(diff)
	}
}

func TestScaleAndEviction(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	namespace := c.Namespace(t)
	c.ServiceAccount(t, namespace, "default")
	pods, deployments := podsIn(t, c, namespace), deploymentsIn(t, c, namespace)
	const pod = "{spec: {containers: [{name: web, image: none}]}}"
	pods.CreateFrom("evicted", pod)
	deployments.CreateFrom("scaled", deployment)
	s := startSidecar(t, c, neverStale, "--grace-period=1s")
	s.inform(pods)
	s.inform(deployments)
	s.stall()
	pods.Delete("evicted")
	pods.CreateFrom("evicted", pod)
	deployments.Update("scaled")
	s.Eventually(sw.Divergent(delivered(pods), 0, 0, 0, 1), sw.Divergent(delivered(deployments), 0, 1, 0, 0))

	ctx, client := t.Context(), s.protobuf()
	scale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{Name: "scaled", Namespace: namespace}, Spec: autoscalingv1.ScaleSpec{Replicas: 9}}
	must(t)(client.AppsV1().Deployments(namespace).UpdateScale(ctx, "scaled", scale, metav1.UpdateOptions{}))
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: "evicted", Namespace: namespace}}
	eviction.DeleteOptions = &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
	rig.Check(t, client.CoreV1().Pods(namespace).EvictV1(ctx, eviction))
	eviction.DeleteOptions = nil
	rig.Check(t, client.CoreV1().Pods(namespace).EvictV1(ctx, eviction))

	s.Eventually(requests("create", "ok", 1), requests("create", "noop", 1), sw.Equals("skipped_requests_total", nil, 0))
	if diff := cmp.Diff(map[string]string{"scaled": "update overwrote", "evicted": "create hit_replacement"}, s.named()); diff != "" {
		t.Error(diff)
	}
}

const deployment = `{spec: {replicas: 2, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: none}]}}}}`

func podsIn(t *testing.T, c *cluster.Cluster, namespace string) *cluster.Objects {
	return c.Objects(t, corev1.SchemeGroupVersion.WithResource("pods"), "Pod", namespace)
}

func deploymentsIn(t *testing.T, c *cluster.Cluster, namespace string) *cluster.Objects {
	return c.Objects(t, schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}, "Deployment", namespace)
}

func TestAWaitThatIsOverIsNoCache(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	maps.Create("awaited")
	s := startSidecar(t, c, neverStale, "--grace-period=1s")
	client, byName := s.client(maps), metav1.ListOptions{FieldSelector: "metadata.name=awaited"}
	list, err := client.List(t.Context(), byName)
	rig.Check(t, err)
	byName.ResourceVersion = list.GetResourceVersion()
	wait, err := client.Watch(t.Context(), byName)
	rig.Check(t, err)
	s.Eventually(sw.Fresh(delivered(maps)))
	wait.Stop()
	s.awaitNoWatch()
	maps.Update("awaited")
	s.Eventually(sw.Divergent(delivered(maps), 0, 1, 0, 0))

	rig.Check(t, client.Delete(t.Context(), "awaited", metav1.DeleteOptions{}))
	s.Eventually(requests("delete", "ok", 1), kinds("stale_writes_total", nil))
}

func TestDeletingACollectionOfNothingIsNoChange(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	maps.CreateFrom("selected", "{metadata: {labels: {a: b}}}")
	s := startSidecar(t, c)
	selected, typed := metav1.ListOptions{LabelSelector: "a=b"}, s.protobuf().CoreV1().ConfigMaps(maps.Namespace)
	rig.Check(t, typed.DeleteCollection(t.Context(), metav1.DeleteOptions{}, selected))
	rig.Check(t, typed.DeleteCollection(t.Context(), metav1.DeleteOptions{}, selected))
	rig.Check(t, s.client(maps).DeleteCollection(t.Context(), metav1.DeleteOptions{}, selected))
	s.Eventually(requests("deletecollection", "ok", 1), requests("deletecollection", "noop", 2))
}

func TestAnObjectThatIsOnlyAtRiskMakesNoWriteStale(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	maps.Create("gone")
	s := startSidecar(t, c, soonStale, "--grace-period=1s")
	client := s.client(maps)
	first, err := client.Watch(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
	s.Eventually(sw.Fresh(delivered(maps)))
	// It may be a new process that watches next, which never held the object.
	first.Stop()
	s.awaitNoWatch()
	maps.Delete("gone")
	second, err := client.Watch(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
	defer second.Stop()
	s.Eventually(sw.Cause(delivered(maps), "watch_restarted"))

	must(t)(s.protobuf().CoreV1().ConfigMaps(maps.Namespace).Create(t.Context(), configMap("gone", ""), metav1.CreateOptions{}))
	s.Eventually(requests("create", "ok", 1), kinds("stale_writes_total", nil))
}
