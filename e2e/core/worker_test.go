package core

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

const (
	workersManager   = "shop-operator"
	workersFinalizer = "example.com/cleanup"
)

// worker is a controller with one worker, which reports its progress as Flux's controllers do. An object's
// spec steers it: with `wait: true` the reconcile returns only when the test lets it, with `broken: true` it
// fails, and with `drain: true` the clean-up says that it is waiting and keeps the finalizer.
type worker struct {
	objects *cluster.Objects
	// release lets one waiting reconcile go on.
	release chan struct{}
	// stop ends the worker wherever it is, as if its process were killed.
	stop func()
}

func startWorker(t *testing.T, objects *cluster.Objects) *worker {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	events, err := objects.Client.Watch(ctx, metav1.ListOptions{})
	rig.Check(t, err)
	done := make(chan struct{})
	w := &worker{objects: objects, release: make(chan struct{}), stop: func() {
		cancel()
		<-done
	}}
	go func() {
		defer close(done)
		generations := map[types.UID]int64{}
		for event := range events.ResultChan() {
			object, isObject := event.Object.(*unstructured.Unstructured)
			if !isObject || event.Type == apiwatch.Deleted || generations[object.GetUID()] == object.GetGeneration() {
				continue
			}
			generations[object.GetUID()] = object.GetGeneration()
			if err := w.reconcile(ctx, object); err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) {
				t.Errorf("reconciling %s: %v", object.GetName(), err)
			}
		}
	}()
	t.Cleanup(w.stop)
	return w
}

func (w *worker) reconcile(ctx context.Context, object *unstructured.Unstructured) error {
	is := func(field string) bool {
		value, _, _ := unstructured.NestedBool(object.Object, "spec", field)
		return value
	}
	switch deleted := object.GetDeletionTimestamp() != nil; {
	case deleted && is("drain"):
		return w.report(ctx, object, metav1.Condition{Type: "Ready", Status: "False", Reason: "Deleting"})
	case deleted:
		return w.setFinalizers(ctx, object, slices.DeleteFunc(object.GetFinalizers(), func(f string) bool { return f == workersFinalizer }))
	case !slices.Contains(object.GetFinalizers(), workersFinalizer):
		if err := w.setFinalizers(ctx, object, append(object.GetFinalizers(), workersFinalizer)); err != nil {
			return err
		}
	}
	err := w.report(ctx, object,
		metav1.Condition{Type: "Reconciling", Status: "True", Reason: "Progressing"},
		metav1.Condition{Type: "Ready", Status: "Unknown", Reason: "Progressing"})
	if err != nil {
		return err
	}
	if is("wait") {
		select {
		case <-w.release:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if is("broken") {
		return w.report(ctx, object,
			metav1.Condition{Type: "Reconciling", Status: "True", Reason: "ProgressingWithRetry"},
			metav1.Condition{Type: "Ready", Status: "False", Reason: "BuildFailed"})
	}
	return w.report(ctx, object, metav1.Condition{Type: "Ready", Status: "True", Reason: "Succeeded"})
}

func (w *worker) setFinalizers(ctx context.Context, object *unstructured.Unstructured, finalizers []string) error {
	list, _ := json.Marshal(finalizers) // strings always encode
	return w.patch(ctx, object, fmt.Appendf(nil, `{"metadata":{"finalizers":%s}}`, list))
}

func (w *worker) report(ctx context.Context, object *unstructured.Unstructured, conditions ...metav1.Condition) error {
	for i := range conditions {
		conditions[i].ObservedGeneration = object.GetGeneration()
		conditions[i].LastTransitionTime = metav1.Now()
	}
	list, _ := json.Marshal(conditions) // conditions always encode
	return w.patch(ctx, object, fmt.Appendf(nil, `{"status":{"conditions":%s}}`, list), "status")
}

func (w *worker) patch(ctx context.Context, object *unstructured.Unstructured, patch []byte, subresource ...string) error {
	options := metav1.PatchOptions{FieldManager: workersManager}
	_, err := w.objects.Client.Patch(ctx, object.GetName(), types.MergePatchType, patch, options, subresource...)
	return err
}

// create makes an object, and waits until its Ready condition has the given status.
func (w *worker) create(t *testing.T, name, manifest, ready string) {
	t.Helper()
	w.objects.CreateFrom(name, manifest)
	w.awaitReady(t, name, ready)
}

func (w *worker) awaitReady(t *testing.T, name, ready string) {
	t.Helper()
	rig.Eventually(t, name+" to have Ready="+ready, func() error {
		object := w.objects.Get(name)
		conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		for _, c := range conditions {
			if c, _ := c.(map[string]any); c["type"] == "Ready" && c["status"] == ready && c["observedGeneration"] == object.GetGeneration() {
				return nil
			}
		}
		return fmt.Errorf("it has %v", conditions)
	})
}

// patchYAMLAs applies a merge patch, written in YAML, under the name of a field manager.
func patchYAMLAs(t *testing.T, manager string, objects *cluster.Objects, name, patch string, subresource ...string) {
	t.Helper()
	body, err := yaml.YAMLToJSON([]byte(patch))
	rig.Check(t, err)
	_, err = objects.Client.Patch(t.Context(), name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: manager}, subresource...)
	rig.Check(t, err)
}
