package main

import (
	"context"
	"log"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// startOnceLeading makes no informer until this replica holds the Lease, which is given as NAMESPACE/NAME.
func (c *controller) startOnceLeading(ctx context.Context, config *rest.Config, lease string) {
	namespace, name, _ := strings.Cut(lease, "/")
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name},
			Client:     coordinationv1.NewForConfigOrDie(config),
			LockConfig: resourcelock.ResourceLockConfig{Identity: "hooked"},
		},
		LeaseDuration: 15 * time.Second,
		RenewDeadline: 10 * time.Second,
		RetryPeriod:   time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) {
				if err := c.startInformers(ctx); err != nil {
					log.Fatal(err)
				}
			},
			OnStoppedLeading: func() {},
		},
	})
}
