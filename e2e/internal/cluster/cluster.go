// Package cluster runs a control plane on loopback: etcd with either the real kube-apiserver, or an
// API server for custom resources that is built from Go modules alone.
package cluster

import (
	"context"
	"crypto/tls"
	"net"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/internal/testbed/controlplane"
)

// Options configures a cluster. The zero value gives the real kube-apiserver with RBAC.
type Options struct {
	// Embedded picks the server that needs nothing but Go. It has no built-in kinds and no RBAC.
	Embedded bool
	// Version is as for rig.Kubernetes.
	Version string
	// Users get a token each, and no rights until granted some.
	Users []string
	// Audit logs every request, for AuditLog.
	Audit bool
	// Flags are added to the API server's own, and override them.
	Flags []string
	// IPs are added to the serving certificate.
	IPs []net.IP
}

// Cluster is a running control plane.
type Cluster struct {
	// Admin may do anything. Kube and Dynamic use it, with no rate limit.
	Admin   Access
	Kube    kubernetes.Interface
	Dynamic dynamic.Interface
	// CertFile and KeyFile are valid for 127.0.0.1 and localhost under Admin.CAFile, so any
	// server of a test may use them.
	CertFile, KeyFile string
	// SigningKeyFile signs service account tokens.
	SigningKeyFile string
	APIServer      *rig.Process

	t         rig.T
	options   Options
	plane     *controlplane.ControlPlane
	etcd      *rig.Process
	auditFile string
}

// Start starts a cluster that ends with t.
func Start(t rig.T, o Options) *Cluster {
	t.Helper()
	var server string
	if o.Embedded {
		server = rig.Helper(t, "apiserver")
	} else {
		server = rig.Kubernetes(t, o.Version, "kube-apiserver")
	}
	keys, err := controlplane.WriteKeys(t.TempDir(), o.IPs)
	rig.Check(t, err)
	c := &Cluster{CertFile: keys.CertFile, KeyFile: keys.KeyFile, SigningKeyFile: keys.SigningKeyFile, t: t, options: o}
	users := []controlplane.User{{Name: "admin", Admin: true}}
	for _, name := range o.Users {
		users = append(users, controlplane.User{Name: name})
	}
	flags := o.Flags
	if o.Audit {
		flags = append(c.auditFlags(), flags...)
	}
	c.plane, err = controlplane.Start(context.Background(), controlplane.Options{
		Dir: t.TempDir(), Keys: keys, Users: users, Flags: flags, OnlyCustomResources: o.Embedded,
		Port: func() (int, error) { return rig.Port(t), nil },
		StartEtcd: func(args []string) (controlplane.Process, error) {
			c.etcd = rig.Start(t, rig.Command{Path: rig.Helper(t, "etcd"), Args: args})
			return c.etcd, nil
		},
		StartAPIServer: func(args []string) (controlplane.Process, error) {
			c.APIServer = rig.Start(t, rig.Command{Path: server, Args: args})
			return c.APIServer, nil
		},
	})
	rig.Check(t, err)
	c.Admin = Access{Name: "admin", Server: c.plane.URL, CAFile: keys.CAFile, Token: c.plane.Tokens["admin"]}

	c.Kube, err = kubernetes.NewForConfig(c.Admin.Config())
	rig.Check(t, err)
	c.Dynamic, err = dynamic.NewForConfig(c.Admin.Config())
	rig.Check(t, err)
	return c
}

// Certificate returns CertFile and KeyFile, loaded.
func (c *Cluster) Certificate(t rig.T) tls.Certificate {
	t.Helper()
	pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	rig.Check(t, err)
	return pair
}

// Stop kills the API server. Like Restart, Compact and Restore, it is for a cluster of the test's own.
func (c *Cluster) Stop() { c.APIServer.Kill() }

// Restart kills the API server if it runs, and returns when a new one is ready on the same port. Its
// watch cache starts empty, so a watch from before the latest write gets 410.
func (c *Cluster) Restart() {
	c.t.Helper()
	c.APIServer.Restart()
	rig.Check(c.t, c.plane.AwaitAPIServer(context.Background()))
}

// ControllerManager runs the real kube-controller-manager until t ends. By default it runs every
// controller, with no leader election and no port; flags override that.
func (c *Cluster) ControllerManager(t rig.T, as Access, flags ...string) *rig.Process {
	t.Helper()
	return rig.Start(t, rig.Command{
		Path: rig.Kubernetes(t, c.options.Version, "kube-controller-manager"),
		Args: append(c.plane.ControllerManagerFlags(as.Kubeconfig(t)), flags...),
	})
}
