package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stalewatch/stalewatch/e2e/internal/sample/held"
)

type reconciler struct {
	manager     ctrl.Manager
	resource    string
	kind        schema.GroupVersionKind
	writeStatus bool
}

func (r *reconciler) newObject() client.Object {
	if typed, err := r.manager.GetScheme().New(r.kind); err == nil {
		return typed.(client.Object)
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(r.kind)
	return object
}

func (r *reconciler) newList() client.ObjectList {
	kind := r.kind.GroupVersion().WithKind(r.kind.Kind + "List")
	if typed, err := r.manager.GetScheme().New(kind); err == nil {
		return typed.(client.ObjectList)
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	return list
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object := r.newObject()
	if err := r.manager.GetCache().Get(ctx, request.NamespacedName, object); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	custom, ok := object.(*unstructured.Unstructured)
	if !ok || !r.writeStatus {
		return ctrl.Result{}, nil
	}
	if observed, _, _ := unstructured.NestedInt64(custom.Object, "status", "observedGeneration"); observed == custom.GetGeneration() {
		return ctrl.Result{}, nil
	}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"observedGeneration":%d}}`, custom.GetGeneration()))
	return ctrl.Result{}, client.IgnoreNotFound(r.manager.GetClient().Status().Patch(ctx, custom, patch))
}

// reconcilers serves the contents of their caches.
type reconcilers []*reconciler

func (all reconcilers) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	contents := held.Cache{}
	for _, r := range all {
		list := r.newList()
		err := r.manager.GetCache().List(request.Context(), list, client.UnsafeDisableDeepCopy)
		if err == nil {
			err = meta.EachListItem(list, func(object runtime.Object) error {
				contents.Add(r.resource, object.(client.Object))
				return nil
			})
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	_ = json.NewEncoder(w).Encode(contents) // fails only if the client has left
}
