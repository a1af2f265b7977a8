// Package sample runs the sample controllers in e2e/cmd.
package sample

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample/held"
)

// The sample controllers. Each one's User-Agent starts with its name.
const (
	ClientGo = "sample-clientgo"
	Runtime  = "sample-runtime"
)

// Options configures a sample controller.
type Options struct {
	// Program is ClientGo by default. Any helper in e2e/cmd with the same flags and pages will do.
	Program string
	// Watch lists what it caches. The first entry's namespace limits them all.
	Watch []*cluster.Objects
	// WriteStatus keeps status.observedGeneration up to date.
	WriteStatus bool
	// TLS serves its pages over HTTPS, with this cluster's certificate. It is for ClientGo only.
	TLS *cluster.Cluster
	// Address is where it serves them. By default a free port is chosen.
	Address string
	// Unsynced returns as soon as it serves, without waiting for its caches.
	Unsynced bool
	// Flags are the program's other flags, such as --selector and --lease.
	Flags []string
	// Env could hold KUBE_FEATURE_WatchListClient=false, for paged lists.
	Env []string
}

// Controller is a running sample controller.
type Controller struct {
	*rig.Process
	// URL is the base of /metrics, /healthz, /readyz and /cache.
	URL string

	t       rig.T
	client  *http.Client
	awaited string
}

// Start runs a controller as the given user, and returns when its caches have synced.
func Start(t rig.T, as cluster.Access, o Options) *Controller {
	t.Helper()
	address := o.Address
	if address == "" {
		address = rig.Address(t)
	}
	c := &Controller{t: t, URL: "http://" + address, awaited: "/readyz", client: &http.Client{Timeout: rig.Patience}}
	args := []string{"--kubeconfig=" + as.Kubeconfig(t), "--listen=" + address, "--namespace=" + o.Watch[0].Namespace}
	for _, w := range o.Watch {
		args = append(args, fmt.Sprintf("--resource=%s.%s.%s", w.Resource, w.Version, w.Group))
	}
	if o.WriteStatus {
		args = append(args, "--write-status")
	}
	if o.TLS != nil {
		args = append(args, "--tls-cert="+o.TLS.CertFile, "--tls-key="+o.TLS.KeyFile)
		var err error
		c.URL = "https://" + address
		c.client, err = rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: o.TLS.Admin.CAFile}})
		rig.Check(t, err)
	}
	if o.Unsynced {
		c.awaited = "/healthz"
	}
	c.Process = rig.Start(t, rig.Command{Path: rig.Helper(t, cmp.Or(o.Program, ClientGo)), Args: append(args, o.Flags...), Env: o.Env})
	c.awaitReady()
	return c
}

func (c *Controller) awaitReady() {
	c.t.Helper()
	c.Await("to be ready", rig.Answers(c.client, c.URL+c.awaited))
}

// Restart kills the controller if it runs, and starts it again on the same port.
func (c *Controller) Restart() {
	c.t.Helper()
	c.Process.Restart()
	c.awaitReady()
}

// MetricsFlag is the flag that turns on stalewatch's metrics witness for this controller.
func (c *Controller) MetricsFlag() string { return "--controller.metrics-url=" + c.URL + "/metrics" }

// Cache returns what the controller truly holds of one resource, by "namespace/name".
func (c *Controller) Cache(of *cluster.Objects) map[string]held.Object {
	c.t.Helper()
	page, err := rig.Page(c.client, c.URL+"/cache")
	rig.Check(c.t, err)
	var contents held.Cache
	rig.Check(c.t, json.Unmarshal([]byte(page), &contents))
	return contents[of.Resource]
}

// AwaitCurrent waits until the controller holds exactly what the API server lists.
func (c *Controller) AwaitCurrent(of *cluster.Objects) {
	c.t.Helper()
	c.Await("to catch up", func() error {
		list, err := of.Client.List(context.Background(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		truth := held.Cache{}
		for i := range list.Items {
			truth.Add(of.Resource, &list.Items[i])
		}
		if got := c.Cache(of); !maps.Equal(got, truth[of.Resource]) {
			return fmt.Errorf("its %d objects differ from the cluster's %d", len(got), len(list.Items))
		}
		return nil
	})
}

// Resign makes a ClientGo controller stop reconciling and renewing its Lease, yet live on.
func (c *Controller) Resign() {
	c.t.Helper()
	resp, err := c.client.Post(c.URL+"/resign", "", nil)
	rig.Check(c.t, err)
	rig.Check(c.t, resp.Body.Close())
}
