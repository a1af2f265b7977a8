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

// lead runs work while this replica leads, with Kubernetes' default timings. A replica that loses
// the Lease exits, unless ctx ended: then it lives on without contending, as buggy controllers do.
func lead(ctx context.Context, config *rest.Config, o options, work func(context.Context)) {
	if o.lease == "" {
		work(ctx)
		return
	}
	namespace, name, _ := strings.Cut(o.lease, "/")
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Name: name,
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name},
			Client:     coordinationv1.NewForConfigOrDie(config),
			LockConfig: resourcelock.ResourceLockConfig{Identity: o.identity},
		},
		LeaseDuration: 15 * time.Second,
		RenewDeadline: 10 * time.Second,
		RetryPeriod:   2 * time.Second,
		Callbacks:     leaderelection.LeaderCallbacks{OnStartedLeading: work, OnStoppedLeading: func() {}},
	})
	if ctx.Err() == nil {
		log.Fatal("leader election lost")
	}
}
