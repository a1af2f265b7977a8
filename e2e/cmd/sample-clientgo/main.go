// Command sample-clientgo is a plain client-go controller. It names its informers, so it exports the
// upstream informer_store_resource_version gauge, and it shows its true cache at /cache.
package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // the stock metrics
	_ "k8s.io/component-base/metrics/prometheus/clientgo/fifo"
	_ "k8s.io/component-base/metrics/prometheus/workqueue"
)

type options struct {
	kubeconfig, listen        string
	resources, selectors      []string
	namespace, fieldSelector  string
	metadata, writeStatus     bool
	lease, identity           string
	lazy                      bool
	certFile, keyFile, bearer string
}

func main() {
	var o options
	pflag.StringVar(&o.kubeconfig, "kubeconfig", "", "default: in-cluster")
	pflag.StringVar(&o.listen, "listen", "127.0.0.1:8080", "address of /metrics, /healthz, /readyz, /cache and /resign")
	pflag.StringArrayVar(&o.resources, "resource", nil, "resource.version.group to cache, such as secrets.v1. or widgets.v1.example.com")
	pflag.StringArrayVar(&o.selectors, "selector", []string{""}, "label selector; each one gets a cache of its own")
	pflag.StringVar(&o.namespace, "namespace", "", "default: all")
	pflag.StringVar(&o.fieldSelector, "field-selector", "", "field selector")
	pflag.BoolVar(&o.metadata, "metadata", false, "cache only metadata, over protobuf")
	pflag.BoolVar(&o.writeStatus, "write-status", false, "keep status.observedGeneration up to date")
	pflag.StringVar(&o.lease, "lease", "", "namespace/name of the Lease for leader election")
	pflag.StringVar(&o.identity, "identity", "sample", "this replica's name in the Lease")
	pflag.BoolVar(&o.lazy, "informers-on-leader", false, "start informers only once elected")
	pflag.StringVar(&o.certFile, "tls-cert", "", "serve HTTPS")
	pflag.StringVar(&o.keyFile, "tls-key", "", "key of --tls-cert")
	pflag.StringVar(&o.bearer, "metrics-token", "", "bearer token that /metrics asks for")
	pflag.Parse()
	log.Fatal(run(context.Background(), o))
}

func run(ctx context.Context, o options) error {
	config, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	c, err := newController(config, o)
	if err != nil {
		return err
	}
	for i, selector := range o.selectors {
		name, err := cache.NewInformerName("sample" + strings.Repeat("-next", i))
		if err != nil {
			return err
		}
		for _, spelling := range o.resources {
			resource, _ := schema.ParseResourceArg(spelling)
			if resource == nil {
				return fmt.Errorf("--resource %q is not resource.version.group", spelling)
			}
			if err := c.watch(name, *resource, selector); err != nil {
				return err
			}
		}
	}
	if !o.lazy {
		c.startInformers(ctx)
	}
	term, resign := context.WithCancel(ctx)
	defer resign()
	go lead(term, config, o, func(leading context.Context) {
		if o.lazy {
			c.startInformers(ctx)
		}
		c.reconcile(leading)
	})
	return serve(o, c, resign)
}
