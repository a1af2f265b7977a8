package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/stalewatch/stalewatch/probe/hook"
)

// factory is what client-go's three kinds of informer factory share.
type factory struct {
	forResource func(schema.GroupVersionResource) (informers.GenericInformer, error)
	start       func(<-chan struct{})
}

// startFactory runs a client-go informer for each resource. Each has two handlers, and only the
// second can be blocked.
func (c *controller) startFactory(ctx context.Context, config *rest.Config, kind string, s scope) error {
	f, err := newFactory(config, kind, s)
	if err != nil {
		return err
	}
	for _, resource := range s.resources {
		generic, err := f.forResource(resource)
		if err != nil {
			return err
		}
		informer := c.keep(hook.Attach(generic.Informer()))
		for _, onEvent := range []func(){func() {}, c.pass} {
			_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
				AddFunc:    func(any) { onEvent() },
				UpdateFunc: func(_, _ any) { onEvent() },
				DeleteFunc: func(any) { onEvent() },
			})
			if err != nil {
				return err
			}
		}
	}
	f.start(ctx.Done())
	return nil
}

func newFactory(config *rest.Config, kind string, s scope) (factory, error) {
	selected := func(options *metav1.ListOptions) { options.LabelSelector = s.selector }
	switch kind {
	case "typed":
		client, err := kubernetes.NewForConfig(config)
		f := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(s.namespace), informers.WithTweakListOptions(selected))
		return factory{f.ForResource, f.Start}, err
	case "dynamic":
		client, err := dynamic.NewForConfig(config)
		f := dynamicinformer.NewFilteredDynamicSharedInformerFactory(client, 0, s.namespace, selected)
		return factory{infallible(f.ForResource), f.Start}, err
	case "metadata":
		client, err := metadata.NewForConfig(config)
		f := metadatainformer.NewFilteredSharedInformerFactory(client, 0, s.namespace, selected)
		return factory{infallible(f.ForResource), f.Start}, err
	default:
		return factory{}, fmt.Errorf("--client is %q; want runtime, typed, dynamic, metadata, operator or workqueue", kind)
	}
}

func infallible(f func(schema.GroupVersionResource) informers.GenericInformer) func(schema.GroupVersionResource) (informers.GenericInformer, error) {
	return func(resource schema.GroupVersionResource) (informers.GenericInformer, error) { return f(resource), nil }
}
