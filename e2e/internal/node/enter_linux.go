package node

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// DialerIn returns a way to connect from within a container's network, as its pod's programs do.
func (n *Node) DialerIn(t rig.T, container corev1.ContainerStatus) func(ctx context.Context, network, address string) (net.Conn, error) {
	t.Helper()
	tasks := Output(t, rig.Command{Path: rig.Program(t, "ctr"), Args: []string{"--address", socket, "--namespace", "k8s.io", "tasks", "list"}})
	_, rest, _ := strings.Cut(tasks, strings.TrimPrefix(container.ContainerID, "containerd://"))
	var pid int
	_, err := fmt.Sscan(rest, &pid)
	rig.Check(t, err)
	namespace, err := os.Open("/proc/" + strconv.Itoa(pid) + "/ns/net")
	rig.Check(t, err)
	t.Cleanup(func() { _ = namespace.Close() })

	return func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			runtime.LockOSThread() // and never unlocked, so that the thread ends with the goroutine
			if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
				conn, err = new(net.Dialer).DialContext(ctx, network, address)
			}
		}()
		<-done
		return conn, err
	}
}
