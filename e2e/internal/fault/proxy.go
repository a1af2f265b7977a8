// Package fault puts the project's fault proxy, or a faulty network, in front of a test's cluster.
package fault

import (
	"errors"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/internal/testbed/fault"
)

type (
	// Match selects requests.
	Match = fault.Match
	// Request describes a request that reached the proxy.
	Request = fault.Request
	// Event identifies one watch event.
	Event = fault.Event
)

// Deletion is for Drop: it loses the DELETED events of the named objects.
func Deletion(names ...string) func(Event) bool { return fault.Deletion(names...) }

// Proxy is a running fault proxy. It serves the cluster's own certificate.
type Proxy struct {
	*fault.Proxy
	caFile string
}

// Start starts a proxy that speaks HTTP/2 and HTTP/1.1, and ends with t.
func Start(t rig.T, c *cluster.Cluster) *Proxy {
	t.Helper()
	return start(t, c, false)
}

// StartHTTP1 starts a proxy that speaks only HTTP/1.1, so that clients have no pings to save them.
func StartHTTP1(t rig.T, c *cluster.Cluster) *Proxy {
	t.Helper()
	return start(t, c, true)
}

func start(t rig.T, c *cluster.Cluster, onlyHTTP1 bool) *Proxy {
	t.Helper()
	trust, err := rest.TLSConfigFor(c.Admin.Config())
	rig.Check(t, err)
	proxy, err := fault.Start(fault.Options{Upstream: c.Admin.Server, Trust: trust, Certificate: c.Certificate(t), OnlyHTTP1: onlyHTTP1})
	rig.Check(t, err)
	t.Cleanup(proxy.Close)
	return &Proxy{Proxy: proxy, caFile: c.Admin.CAFile}
}

// For returns the same identity, through the proxy.
func (p *Proxy) For(a cluster.Access) cluster.Access { return a.Via(p.URL, p.caFile) }

// AwaitWatch waits until a matching watch is open.
func (p *Proxy) AwaitWatch(t rig.T, m Match) {
	t.Helper()
	rig.Eventually(t, "a watch through the proxy", func() error {
		if p.Watches(m) == 0 {
			return errors.New("none is open")
		}
		return nil
	})
}
