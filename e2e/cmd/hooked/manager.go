package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/stalewatch/stalewatch/probe/hook"
)

// startManager runs a controller-runtime manager with one controller for each resource.
func (c *controller) startManager(ctx context.Context, config *rest.Config, s scope) error {
	log.SetLogger(klog.Background())
	selector, err := labels.Parse(s.selector)
	if err != nil {
		return err
	}
	options := manager.Options{Metrics: server.Options{BindAddress: "0"}}
	options.Controller.SkipNameValidation = new(true)
	options.Cache.DefaultLabelSelector = selector
	if s.namespace != "" {
		options.Cache.DefaultNamespaces = map[string]cache.Config{s.namespace: {}}
	}
	options.Cache.NewInformer = func(lw toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		// A real controller assigns hook.NewInformer itself. The faults need to reach the store.
		return c.keep(hook.NewInformer(lw, example, resync, indexers))
	}
	mgr, err := manager.New(config, options)
	if err != nil {
		return err
	}
	// A predicate runs inside the event handler, so it is where a controller-runtime handler blocks.
	inHandler := predicate.NewPredicateFuncs(func(client.Object) bool {
		c.pass()
		return true
	})
	for _, resource := range s.resources {
		object, err := objectOf(mgr, resource)
		if err != nil {
			return err
		}
		err = builder.ControllerManagedBy(mgr).For(object, builder.WithPredicates(inHandler)).Complete(
			reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				into := object.DeepCopyObject().(client.Object)
				return reconcile.Result{}, client.IgnoreNotFound(mgr.GetClient().Get(ctx, req.NamespacedName, into))
			}))
		if err != nil {
			return err
		}
		// Asking now makes the informer, so that /readyz waits for it.
		if _, err := mgr.GetCache().GetInformer(ctx, object); err != nil {
			return err
		}
	}
	go func() {
		if err := mgr.Start(ctx); err != nil {
			fmt.Fprintln(os.Stderr, "hooked: the manager ended:", err)
		}
	}()
	return nil
}

// objectOf returns a typed object for a built-in resource, and otherwise an unstructured one.
func objectOf(mgr manager.Manager, resource schema.GroupVersionResource) (client.Object, error) {
	kind, err := mgr.GetRESTMapper().KindFor(resource)
	if err != nil {
		return nil, err
	}
	if typed, err := mgr.GetScheme().New(kind); err == nil {
		return typed.(client.Object), nil
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object, nil
}
