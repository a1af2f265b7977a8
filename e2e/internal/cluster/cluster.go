// Package cluster runs a control plane on loopback: etcd with either the real kube-apiserver, or an
// API server for custom resources that is built from Go modules alone.
package cluster

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"strings"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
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
	etcd      *etcd
	tokens    map[string]string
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
	port := rig.Port(t)
	c := &Cluster{t: t, options: o, etcd: startEtcd(t), tokens: map[string]string{}}
	c.Admin = Access{Name: "admin", Server: fmt.Sprintf("https://127.0.0.1:%d", port), Token: rand.Text()}
	c.writeKeys()
	c.APIServer = rig.Start(t, rig.Command{Path: server, Args: c.flags(port)})

	var err error
	c.Kube, err = kubernetes.NewForConfig(c.Admin.Config())
	rig.Check(t, err)
	c.Dynamic, err = dynamic.NewForConfig(c.Admin.Config())
	rig.Check(t, err)
	c.awaitReady()
	return c
}

func (c *Cluster) writeKeys() {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", c.options.IPs, []string{"localhost"})
	rig.Check(c.t, err)
	_, ca := pem.Decode(chain) // the leaf comes first
	c.CertFile, c.KeyFile = rig.File(c.t, "tls.crt", string(chain)), rig.File(c.t, "tls.key", string(key))
	c.Admin.CAFile = rig.File(c.t, "ca.crt", string(ca))
	signing, err := keyutil.MakeEllipticPrivateKeyPEM()
	rig.Check(c.t, err)
	c.SigningKeyFile = rig.File(c.t, "sa.key", string(signing))
}

func (c *Cluster) flags(port int) []string {
	var users strings.Builder
	fmt.Fprintf(&users, "%s,admin,admin,system:masters\n", c.Admin.Token)
	for _, name := range c.options.Users {
		c.tokens[name] = rand.Text()
		fmt.Fprintf(&users, "%s,%s,%[2]s\n", c.tokens[name], name)
	}
	flags := []string{
		"--etcd-servers=" + c.etcd.url,
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		fmt.Sprintf("--secure-port=%d", port),
		"--tls-cert-file=" + c.CertFile,
		"--tls-private-key-file=" + c.KeyFile,
		"--token-auth-file=" + rig.File(c.t, "tokens.csv", users.String()),
	}
	if !c.options.Embedded {
		flags = append(flags,
			"--authorization-mode=RBAC",
			"--endpoint-reconciler-type=none",
			"--service-cluster-ip-range=10.96.0.0/16",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file="+c.SigningKeyFile,
			"--service-account-signing-key-file="+c.SigningKeyFile)
	}
	if c.options.Audit {
		flags = append(flags, c.auditFlags()...)
	}
	return append(flags, c.options.Flags...)
}

func (c *Cluster) awaitReady() {
	c.t.Helper()
	client, err := rest.HTTPClientFor(c.Admin.Config())
	rig.Check(c.t, err)
	c.APIServer.Await("to be ready", rig.Answers(client, c.Admin.Server+"/readyz"))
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
	c.awaitReady()
}

// ControllerManager runs the real kube-controller-manager until t ends. By default it runs every
// controller, with no leader election and no port; flags override that.
func (c *Cluster) ControllerManager(t rig.T, as Access, flags ...string) *rig.Process {
	t.Helper()
	return rig.Start(t, rig.Command{
		Path: rig.Kubernetes(t, c.options.Version, "kube-controller-manager"),
		Args: append([]string{
			"--kubeconfig=" + as.Kubeconfig(t),
			"--bind-address=127.0.0.1",
			"--secure-port=0",
			"--leader-elect=false",
			"--flex-volume-plugin-dir=" + t.TempDir(),
			"--root-ca-file=" + c.Admin.CAFile,
			"--service-account-private-key-file=" + c.SigningKeyFile,
		}, flags...),
	})
}
