package node

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// IP is the node's address, as sandbox.sh sets it.
const IP = "10.244.0.1"

const (
	configDir = "/run/node"
	socket    = "/run/containerd/containerd.sock"
)

//go:embed config
var configFiles embed.FS

// Node is a cluster that runs pods. It has no cluster DNS.
type Node struct {
	*cluster.Cluster
	// Controllers is kube-controller-manager. It holds its Lease through a pause of a minute.
	Controllers *rig.Process
}

// Start returns when the node takes pods.
func Start(t rig.T) *Node {
	t.Helper()
	if bridge, _ := net.InterfaceByName("cni0"); !Inside() || bridge == nil || os.Getppid() != 1 {
		t.Fatalf("a node starts only in a process that node.Reenter started")
	}
	files, err := fs.Sub(configFiles, "config")
	rig.Check(t, err)
	rig.Check(t, os.CopyFS(configDir, files))
	rig.Check(t, os.Symlink(cniDir(t), configDir+"/cni-bin"))
	containerd := rig.Start(t, rig.Command{Path: rig.Program(t, "containerd"), Args: []string{"--config", configDir + "/containerd.toml"}})

	n := &Node{Cluster: cluster.Start(t, cluster.Options{
		IPs: []net.IP{net.ParseIP(IP), net.ParseIP("10.96.0.1")},
		Flags: []string{
			"--bind-address=0.0.0.0", "--advertise-address=" + IP, "--endpoint-reconciler-type=master-count",
			"--kubelet-preferred-address-types=InternalIP",
		},
	})}
	containerd.Await("to listen", func() error { _, err := os.Stat(socket); return err })
	n.Load(t, Archive(t, Image{
		Name: "localhost/pause:test", User: "65535", Entrypoint: []string{"/bin/busybox", "sleep", "86400"}, Files: Shell(t),
	}))

	kubeconfig := "--kubeconfig=" + n.Admin.Kubeconfig(t)
	component := func(name string, args ...string) *rig.Process {
		return rig.Start(t, rig.Command{Path: rig.Kubernetes(t, "", name), Args: args})
	}
	rig.Check(t, os.Symlink(strings.TrimPrefix(kubeconfig, "--kubeconfig="), configDir+"/kubeconfig"))
	kubelet := component("kubelet", kubeconfig, "--config="+configDir+"/kubelet.yaml", "--node-ip="+IP)
	component("kube-scheduler", kubeconfig, "--secure-port=0", "--leader-elect=false")
	component("kube-proxy", "--config="+configDir+"/kube-proxy.yaml")
	n.Controllers = n.ControllerManager(t, n.Admin, "--kube-api-qps=200", "--kube-api-burst=200", "--node-monitor-period=1s",
		"--node-monitor-grace-period=5m", "--leader-elect=true", "--leader-elect-lease-duration=5m", "--leader-elect-renew-deadline=4m")
	kubelet.Await("to take pods", n.schedulable)
	return n
}

func (n *Node) schedulable() error {
	node, err := n.Kube.CoreV1().Nodes().Get(context.Background(), "node", metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue && len(node.Spec.Taints) == 0 {
			return nil
		}
	}
	return fmt.Errorf("the node has the taints %v and the conditions %v", node.Spec.Taints, node.Status.Conditions)
}

func cniDir(t rig.T) string {
	t.Helper()
	for _, dir := range []string{"/usr/lib/cni", "/opt/cni/bin", "/usr/libexec/cni"} {
		if _, err := os.Stat(filepath.Join(dir, "bridge")); err == nil {
			return dir
		}
	}
	rig.Missing(t, "the CNI bridge plugin", "run `make tools`")
	return ""
}

// Output runs a command that must succeed, and returns its standard output.
func Output(t rig.T, c rig.Command) string {
	t.Helper()
	stdout, stderr, code := rig.Run(t, c)
	if code != 0 {
		t.Fatalf("%s %s: exit code %d\n%s%s", c.Path, strings.Join(c.Args, " "), code, stdout, stderr)
	}
	return stdout
}

func (n *Node) ctr(t rig.T, args ...string) {
	t.Helper()
	Output(t, rig.Command{Path: rig.Program(t, "ctr"), Args: append([]string{"--address", socket, "--namespace", "k8s.io"}, args...)})
}

// Load gives the node the image in an archive.
func (n *Node) Load(t rig.T, archive string) {
	t.Helper()
	n.ctr(t, "images", "import", archive)
}

// Kill ends a container as a crash would.
func (n *Node) Kill(t rig.T, container corev1.ContainerStatus) {
	t.Helper()
	n.ctr(t, "tasks", "kill", "--signal", "SIGKILL", strings.TrimPrefix(container.ContainerID, "containerd://"))
}

// Expose lets pods reach a server that listens on loopback, and returns its port at IP.
func (n *Node) Expose(t rig.T, address string) int {
	t.Helper()
	listener, err := net.Listen("tcp", IP+":0")
	rig.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil {
				go relay(client, address)
			}
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // however it ends, the other direction ends too
	}()
	_, _ = io.Copy(client, server)
}
