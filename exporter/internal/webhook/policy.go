package webhook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stalewatch/stalewatch/exporter/internal/inject"
	"github.com/stalewatch/stalewatch/internal/kube"
)

// policyTimeout leaves time to answer within the five seconds that the chart gives the webhook.
const policyTimeout = 2 * time.Second

// policyReader asks the API server for a namespace's LimitRanges and ResourceQuotas. It keeps no cache:
// only labelled pods come here, and what is left of a quota changes with each of them.
type policyReader struct {
	client *kube.Client
	logger *slog.Logger
}

func (p *policyReader) read(ctx context.Context, namespace string) inject.Policy {
	ctx, cancel := context.WithTimeout(ctx, policyTimeout)
	defer cancel()
	var policy inject.Policy
	var rangesErr, quotasErr error
	var both sync.WaitGroup
	both.Go(func() {
		policy.LimitRanges, rangesErr = listIn[inject.LimitRange](ctx, p.client, namespace, "limitranges")
	})
	both.Go(func() { policy.Quotas, quotasErr = listIn[inject.Quota](ctx, p.client, namespace, "resourcequotas") })
	both.Wait()
	policy.Unread = rangesErr != nil
	if err := errors.Join(rangesErr, quotasErr); err != nil {
		p.logger.Warn("sizing a sidecar without all of its namespace's limits", "workload_namespace", namespace, "err", err)
	}
	return policy
}

func listIn[T any](ctx context.Context, client *kube.Client, namespace, resource string) ([]T, error) {
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return nil, fmt.Errorf("%.70q is not the name of a namespace", namespace)
	}
	list, err := kube.JSON[struct {
		Items []T `json:"items"`
	}](ctx, client, kube.Request{Path: "/api/v1/namespaces/" + namespace + "/" + resource})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", resource, err)
	}
	return list.Items, nil
}
