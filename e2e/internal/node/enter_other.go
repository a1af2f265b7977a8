//go:build !linux

package node

import (
	"context"
	"net"

	corev1 "k8s.io/api/core/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// DialerIn needs Linux, as the node does.
func (*Node) DialerIn(t rig.T, _ corev1.ContainerStatus) func(ctx context.Context, network, address string) (net.Conn, error) {
	t.Fatalf("the test node needs Linux")
	return nil
}
