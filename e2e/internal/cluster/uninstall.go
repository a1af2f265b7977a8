package cluster

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Uninstall deletes a CRD, and waits until it is gone.
func (c *Cluster) Uninstall(t rig.T, name string) {
	t.Helper()
	definitions := c.Definitions(t)
	definitions.Delete(name)
	nudged := time.Now()
	rig.Eventually(t, "the CRD to go", func() error {
		// The API server's finalizer can lose a race with its other controllers, and then sleeps until
		// the next write.
		if time.Since(nudged) > 2*time.Second {
			_ = definitions.TryUpdate(name) // it may be gone by now
			nudged = time.Now()
		}
		if _, err := definitions.Client.Get(context.Background(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("it is still there"), err)
		}
		return nil
	})
}
