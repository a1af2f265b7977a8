// Command sample-runtime is a stock controller-runtime controller. Built-in kinds are cached typed,
// over protobuf, and others unstructured. It shows its true cache at /cache.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

type options struct {
	listen, namespace, selector, lease string
	resources                          []string
	writeStatus                        bool
}

func main() {
	var o options
	pflag.CommandLine.AddGoFlagSet(flag.CommandLine) // --kubeconfig
	pflag.StringVar(&o.listen, "listen", "127.0.0.1:8080", "address of /metrics, /healthz, /readyz and /cache")
	pflag.StringArrayVar(&o.resources, "resource", nil, "resource.version.group to reconcile, such as secrets.v1.")
	pflag.StringVar(&o.namespace, "namespace", "", "default: all")
	pflag.StringVar(&o.selector, "selector", "", "label selector")
	pflag.StringVar(&o.lease, "lease", "", "namespace/name of the Lease for leader election")
	pflag.BoolVar(&o.writeStatus, "write-status", false, "keep status.observedGeneration of custom resources up to date")
	pflag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(ctrl.SetupSignalHandler(), o); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	settings := ctrl.Options{Metrics: server.Options{BindAddress: o.listen}}
	settings.LeaderElectionNamespace, settings.LeaderElectionID, settings.LeaderElection = strings.Cut(o.lease, "/")
	if o.namespace != "" {
		settings.Cache.DefaultNamespaces = map[string]cache.Config{o.namespace: {}}
	}
	var err error
	if settings.Cache.DefaultLabelSelector, err = labels.Parse(o.selector); err != nil {
		return err
	}
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), settings)
	if err != nil {
		return err
	}

	var all reconcilers
	for _, spelling := range o.resources {
		resource, _ := schema.ParseResourceArg(spelling)
		if resource == nil {
			return fmt.Errorf("--resource %q is not resource.version.group", spelling)
		}
		kind, err := manager.GetRESTMapper().KindFor(*resource)
		if err != nil {
			return err
		}
		r := &reconciler{manager: manager, resource: resource.Resource, kind: kind, writeStatus: o.writeStatus}
		if err := ctrl.NewControllerManagedBy(manager).For(r.newObject()).Complete(r); err != nil {
			return err
		}
		all = append(all, r)
	}
	// Listing waits for the caches, so /cache serves as the readiness check too.
	for path, handler := range map[string]http.Handler{"/healthz": healthz.CheckHandler{Checker: healthz.Ping}, "/readyz": all, "/cache": all} {
		if err := manager.AddMetricsServerExtraHandler(path, handler); err != nil {
			return err
		}
	}
	return manager.Start(ctx)
}
