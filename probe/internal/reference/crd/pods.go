package crd

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/drift"
)

const (
	ownContainer = "stalewatch"
	maxPods      = 500
)

// podQuery selects the subject's pods, by name or by labels.
type podQuery struct{ namespace, name, selector string }

func (q *podQuery) scope() kube.Scope {
	return kube.Scope{Version: "v1", Resource: "pods", Namespace: q.namespace}
}

// start bounds the start of the replica that has run longest.
func (q *podQuery) start(ctx context.Context, client *kube.Client) drift.Start {
	pods, err := q.fetch(ctx, client)
	if err != nil {
		return drift.Start{Unknown: "its pods cannot be read: " + err.Error()}
	}
	return oldestStart(pods, time.Now())
}

func (q *podQuery) fetch(ctx context.Context, client *kube.Client) ([]corev1.Pod, error) {
	path := q.scope().Path()
	if q.name != "" {
		one, err := kube.JSON[corev1.Pod](ctx, client, kube.Request{Path: path + "/" + q.name})
		return []corev1.Pod{one}, err
	}
	list, err := kube.JSON[corev1.PodList](ctx, client, kube.Request{Path: path, Query: url.Values{"labelSelector": {q.selector}, "limit": {fmt.Sprint(maxPods)}}})
	if err == nil && list.Continue != "" {
		err = fmt.Errorf("the selector matches more than %d", maxPods)
	}
	return list.Items, err
}

func oldestStart(pods []corev1.Pod, now time.Time) drift.Start {
	oldest := drift.Start{Unknown: "none of its pods is running"}
	for i := range pods {
		switch start := podStart(&pods[i], now); {
		case start.Earliest.IsZero():
		case oldest.Earliest.IsZero():
			oldest = start
		default:
			oldest.Earliest = earlier(oldest.Earliest, start.Earliest)
			oldest.Latest = earlier(oldest.Latest, start.Latest)
		}
	}
	return oldest
}

// podStart spans the starts of all containers that may be the subject. It is zero if none of them runs.
func podStart(pod *corev1.Pod, now time.Time) drift.Start {
	candidates := slices.DeleteFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == ownContainer })
	named := pod.Annotations["kubectl.kubernetes.io/default-container"]
	if at := slices.IndexFunc(candidates, func(c corev1.ContainerStatus) bool { return c.Name == named }); at >= 0 {
		candidates = candidates[at : at+1]
	}
	var start drift.Start
	for _, c := range candidates {
		if c.State.Running == nil {
			start.Latest = now // it is between two runs
			continue
		}
		started := c.State.Running.StartedAt.Time
		if start.Earliest.IsZero() || started.Before(start.Earliest) {
			start.Earliest = started
		}
		start.Latest = later(start.Latest, started.Add(precision))
	}
	return start
}
