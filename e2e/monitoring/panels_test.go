package monitoring

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// startHookedPod starts a healthy replica of "shop" with the hook, which the panels on reads need.
func startHookedPod(t *testing.T, as cluster.Access, watch *cluster.Objects, place model.LabelSet) target {
	t.Helper()
	// The path of t.TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("", "hook")
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, os.RemoveAll(dir)) })
	socket := filepath.Join(dir, "hook.sock")
	sidecar := sw.Start(t, as, "--subject=shop", "--hook.socket="+socket, "--resource="+watch.Name(), "--namespace="+watch.Namespace)
	sample.Start(t, as, sample.Options{Program: "hooked", Watch: []*cluster.Objects{watch}, Env: []string{"STALEWATCH_HOOK_SOCKET=" + socket}})
	sidecar.Eventually(sw.Fresh(sw.View(watch.Resource, "handled")))
	return target{sidecar.URL, place.Merge(model.LabelSet{"pod": "shop-hooked", "container": "stalewatch"})}
}

// keepListing lists a resource that nothing watches, which one panel shows.
func keepListing(t *testing.T, as cluster.Access, namespace string) {
	services := kubernetes.NewForConfigOrDie(as.Config()).CoreV1().Services(namespace)
	repeat(t, func(ctx context.Context) { _, _ = services.List(ctx, metav1.ListOptions{}) }) // the panel shows whether it worked
}
