// Command hooked is a sample controller with the hook built in. It reports to the socket named by
// STALEWATCH_HOOK_SOCKET, writes nothing to the cluster, and can be made to fail in known ways.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/stalewatch/stalewatch/probe/hook"
)

// scope is what one cache or factory covers.
type scope struct {
	resources           []schema.GroupVersionResource
	namespace, selector string
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "hooked:", err)
		os.Exit(1)
	}
}

func run() error {
	var (
		flags      = flag.NewFlagSet("hooked", flag.ExitOnError)
		kubeconfig = flags.String("kubeconfig", "", "path of a kubeconfig (default: in-cluster)")
		client     = flags.String("client", "runtime", "runtime (a controller-runtime manager); a client-go factory: typed, dynamic or metadata; or a whole controller of Secrets: operator or workqueue")
		listen     = flags.String("listen", "", "address for /healthz, /readyz, /metrics, /state, /cache and the faults (default: off)")
		lease      = flags.String("lease", "", "NAMESPACE/NAME of a Lease to win before starting any informer")
		wrapper    = flags.String("wrapper", "", "add another transport wrapper after the hook's: wrap or assign")
		consistent = flags.Bool("read-your-writes", false, "turn on the operator's read-your-writes consistency")
		s          scope
		selectors  []string
	)
	flags.StringVar(&s.namespace, "namespace", "", "namespace to watch (default: all)")
	flags.Func("resource", "resource.version.group to watch; repeatable (default: configmaps.v1.)", func(arg string) error {
		resource, _ := schema.ParseResourceArg(arg)
		if resource == nil {
			return errors.New("want resource.version.group, such as secrets.v1. or deployments.v1.apps")
		}
		s.resources = append(s.resources, *resource)
		return nil
	})
	flags.Func("selector", "label selector; each one gets a cache of its own", func(arg string) error {
		selectors = append(selectors, arg)
		return nil
	})
	if err := flags.Parse(os.Args[1:]); err != nil {
		return err
	}
	if s.resources == nil {
		s.resources = []schema.GroupVersionResource{{Version: "v1", Resource: "configmaps"}}
	}
	if selectors == nil {
		selectors = []string{""}
	}

	config, err := loadConfig(*kubeconfig)
	if err != nil {
		return err
	}
	plain := rest.CopyConfig(config)
	config.Wrap(hook.Transport)
	if err := addWrapper(config, *wrapper); err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c := &controller{resources: s.resources, mux: http.NewServeMux()}
	c.serveUnhooked(ctx, plain, config, s.namespace)
	c.start = func(ctx context.Context) error {
		for _, s.selector = range selectors {
			var err error
			switch *client {
			case "runtime":
				err = c.startManager(ctx, config, s)
			case "operator":
				err = c.startOperator(ctx, config, s.namespace, *consistent)
			case "workqueue":
				err = c.startWorkQueue(ctx, config, s.namespace)
			default:
				err = c.startFactory(ctx, config, *client, s)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if *lease != "" {
		go c.startOnceLeading(ctx, config, *lease)
	} else if err := c.startInformers(ctx); err != nil {
		return err
	}
	return c.serve(ctx, *listen)
}

func loadConfig(path string) (*rest.Config, error) {
	if path == "" {
		return rest.InClusterConfig()
	}
	return clientcmd.BuildConfigFromFlags("", path)
}
