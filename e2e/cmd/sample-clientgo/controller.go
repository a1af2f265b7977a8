package main

import (
	"context"
	"fmt"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

type controller struct {
	options   options
	dynamic   dynamic.Interface
	metadata  metadata.Interface
	informers []*informer
	queue     workqueue.TypedRateLimitingInterface[item]
}

type informer struct {
	cache.SharedIndexInformer
	resource schema.GroupVersionResource
}

type item struct {
	informer *informer
	key      string
}

func newController(config *rest.Config, o options) (*controller, error) {
	c := &controller{options: o, queue: workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.DefaultTypedControllerRateLimiter[item](), workqueue.TypedRateLimitingQueueConfig[item]{Name: "sample"})}
	var err error
	if c.dynamic, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	c.metadata, err = metadata.NewForConfig(config)
	return c, err
}

// source is what the dynamic and the metadata client have in common.
type source[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func listWatch[List runtime.Object](s source[List], labels, fields string) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			o.LabelSelector, o.FieldSelector = labels, fields
			return s.List(ctx, o)
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			o.LabelSelector, o.FieldSelector = labels, fields
			return s.Watch(ctx, o)
		},
	}
}

func (c *controller) watch(name *cache.InformerName, resource schema.GroupVersionResource, selector string) error {
	o := c.options
	var example runtime.Object = &unstructured.Unstructured{}
	lw := listWatch(c.dynamic.Resource(resource).Namespace(o.namespace), selector, o.fieldSelector)
	if o.metadata {
		example = &metav1.PartialObjectMetadata{}
		lw = listWatch(c.metadata.Resource(resource).Namespace(o.namespace), selector, o.fieldSelector)
	}
	i := &informer{resource: resource, SharedIndexInformer: cache.NewSharedIndexInformerWithOptions(
		lw, example, cache.SharedIndexInformerOptions{Identifier: name.WithResource(resource)})}
	c.informers = append(c.informers, i)
	if !o.writeStatus {
		return nil
	}
	enqueue := func(object any) { c.queue.Add(item{i, cache.MetaObjectToName(object.(metav1.Object)).String()}) }
	_, err := i.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }})
	return err
}

func (c *controller) startInformers(ctx context.Context) {
	for _, i := range c.informers {
		go i.RunWithContext(ctx)
	}
}

func (c *controller) reconcile(ctx context.Context) {
	for {
		next, _ := c.queue.Get()
		if ctx.Err() != nil {
			c.queue.Done(next)
			return
		}
		if err := c.writeStatus(ctx, next); err != nil {
			log.Printf("reconciling %s: %v", next.key, err)
			c.queue.AddRateLimited(next)
		} else {
			c.queue.Forget(next)
		}
		c.queue.Done(next)
	}
}

func (c *controller) writeStatus(ctx context.Context, next item) error {
	cached, _, err := next.informer.GetStore().GetByKey(next.key)
	object, ok := cached.(*unstructured.Unstructured)
	if !ok {
		return err
	}
	observed, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	if observed == object.GetGeneration() {
		return nil
	}
	patch := fmt.Appendf(nil, `{"status":{"observedGeneration":%d}}`, object.GetGeneration())
	_, err = c.dynamic.Resource(next.informer.resource).Namespace(object.GetNamespace()).
		Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
