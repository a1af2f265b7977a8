package drill

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/testbed/controlplane"
	"github.com/stalewatch/stalewatch/internal/testbed/fault"
)

// actor is a user of a run's cluster. Each has a token of its own, by which the proxy tells them apart.
type actor string

const (
	byDrill      actor = "drill" // the drill itself, and --setup
	byController actor = "controller"
	byWorkload   actor = "workload"
	byKubernetes actor = "kube-controller-manager"
)

var apiServerFlags = []string{
	// Without kube-controller-manager no namespace has a service account, and every Pod would be refused.
	"--disable-admission-plugins=ServiceAccount",
	"--allow-privileged",
	"--etcd-compaction-interval=0", // a rewind lists from the past
	"--enable-priority-and-fairness=false",
}

// managerControllers are those that work with no nodes.
const managerControllers = "garbagecollector,namespace,serviceaccount,serviceaccount-token,deployment,replicaset," +
	"statefulset,daemonset,job,cronjob,disruption,pvc-protection,pv-protection,clusterrole-aggregation"

// testbed is what all runs share.
type testbed struct {
	dir  string
	keys controlplane.Keys
	// programs has the path of each program, by name.
	programs map[string]string
	remove   func()
}

func newTestbed(withManager bool) (*testbed, error) {
	t := &testbed{programs: map[string]string{}}
	names := []string{"kube-apiserver", "etcd"}
	if withManager {
		names = append(names, "kube-controller-manager")
	}
	var err error
	for _, name := range names {
		if t.programs[name], err = findProgram(name); err != nil {
			return nil, err
		}
	}
	if t.dir, err = os.MkdirTemp("", "stalewatch-drill-"); err != nil {
		return nil, err
	}
	// After a SIGKILL, the servers may still be writing when the first try begins.
	if _, t.remove, err = startGuard(`rm -rf "$1" || { sleep 1; chmod -R u+w "$1"; rm -rf "$1"; }`, t.dir); err != nil {
		return nil, err
	}
	if t.keys, err = controlplane.WriteKeys(t.dir, nil); err != nil {
		t.remove()
		return nil, err
	}
	return t, nil
}

// cluster is one run's control plane, with all that was started beside it.
type cluster struct {
	*testbed
	dir   string
	plane *controlplane.ControlPlane
	// client goes straight to the API server.
	client   *kube.Client
	cleanups []func()
}

func (t *testbed) startCluster(ctx context.Context) (*cluster, error) {
	for try := 1; ; try++ {
		c := &cluster{testbed: t}
		err := c.start(ctx)
		if err == nil {
			return c, nil
		}
		c.close()
		// Another program can take a port between our choice of it and the server's start.
		if try == 3 || !strings.Contains(err.Error(), "address already in use") {
			return nil, err
		}
	}
}

func (c *cluster) start(ctx context.Context) (err error) {
	if c.dir, err = os.MkdirTemp(c.testbed.dir, "run-"); err != nil {
		return err
	}
	c.onClose(func() { _ = os.RemoveAll(c.dir) }) // what stays goes with the testbed
	var users []controlplane.User
	for _, user := range []actor{byDrill, byController, byWorkload, byKubernetes} {
		users = append(users, controlplane.User{Name: string(user), Admin: true})
	}
	c.plane, err = controlplane.Start(ctx, controlplane.Options{
		Dir: c.dir, Keys: c.keys, Users: users, Flags: apiServerFlags, Port: freePort,
		StartEtcd:      func(args []string) (controlplane.Process, error) { return c.startServer("etcd", args) },
		StartAPIServer: func(args []string) (controlplane.Process, error) { return c.startServer("kube-apiserver", args) },
	})
	if err != nil {
		return err
	}
	c.client, err = kube.New(c.plane.AdminConfig())
	return err
}

func (c *cluster) startServer(name string, args []string) (*process, error) {
	// These servers live for seconds, and collecting garbage would be a quarter of their work.
	env := []string{"GOGC=off", "GOMEMLIMIT=600MiB", "HOME=" + c.dir}
	server, err := startProcess(filepath.Join(c.dir, name+".log"), env, c.programs[name], args...)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	c.onClose(server.kill)
	return server, nil
}

func (c *cluster) startManager(proxyURL string) (*process, error) {
	_, kubeconfig, err := commandEnvironment(filepath.Join(c.dir, "manager"), c.access(byKubernetes, proxyURL))
	if err != nil {
		return nil, err
	}
	flags := append(c.plane.ControllerManagerFlags(kubeconfig), "--controllers="+managerControllers, "--kube-api-qps=500", "--kube-api-burst=500")
	return c.startServer("kube-controller-manager", flags)
}

func (c *cluster) startProxy(wrap func(http.RoundTripper) http.RoundTripper) (*fault.Proxy, error) {
	trust, err := rest.TLSConfigFor(c.plane.AdminConfig())
	if err != nil {
		return nil, err
	}
	certificate, err := tls.LoadX509KeyPair(c.keys.CertFile, c.keys.KeyFile)
	if err != nil {
		return nil, err
	}
	proxy, err := fault.Start(fault.Options{Upstream: c.plane.URL, Trust: trust, Certificate: certificate, WrapTransport: wrap})
	if err != nil {
		return nil, err
	}
	c.onClose(proxy.Close)
	return proxy, nil
}

// access leads through the API server's own URL, or the proxy's.
func (c *cluster) access(as actor, server string) access {
	return access{server: server, caFile: c.keys.CAFile, token: c.plane.Tokens[string(as)]}
}

// BearerToken lets a fault.Match select the requests that are made with this access.
func (a access) BearerToken() string { return a.token }

func (c *cluster) onClose(cleanup func()) { c.cleanups = append(c.cleanups, cleanup) }

func (c *cluster) close() {
	for _, cleanup := range slices.Backward(c.cleanups) {
		cleanup()
	}
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
