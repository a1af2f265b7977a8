package crd

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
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

// pod has what we read of a Pod. The API's own type would add 4 MB to the binary.
type pod struct {
	Metadata struct {
		Annotations struct {
			DefaultContainer string `json:"kubectl.kubernetes.io/default-container"`
		} `json:"annotations"`
	} `json:"metadata"`
	Status struct {
		Containers []container `json:"containerStatuses"`
	} `json:"status"`
}

type container struct {
	Name  string `json:"name"`
	State struct {
		Running struct {
			StartedAt time.Time `json:"startedAt"`
		} `json:"running"`
	} `json:"state"`
}

// start bounds the start of the replica that has run longest.
func (q *podQuery) start(ctx context.Context, client *kube.Client) drift.Start {
	pods, err := q.fetch(ctx, client)
	if err != nil {
		return drift.Start{Unknown: "its pods cannot be read: " + err.Error()}
	}
	return oldestStart(pods, time.Now())
}

func (q *podQuery) fetch(ctx context.Context, client *kube.Client) ([]pod, error) {
	path := q.scope().Path()
	if q.name != "" {
		one, err := kube.JSON[pod](ctx, client, kube.Request{Path: path + "/" + q.name})
		return []pod{one}, err
	}
	list, err := kube.JSON[struct {
		Metadata struct {
			Continue string `json:"continue"`
		} `json:"metadata"`
		Items []pod `json:"items"`
	}](ctx, client, kube.Request{Path: path, Query: url.Values{"labelSelector": {q.selector}, "limit": {fmt.Sprint(maxPods)}}})
	if err == nil && list.Metadata.Continue != "" {
		err = fmt.Errorf("the selector matches more than %d", maxPods)
	}
	return list.Items, err
}

func oldestStart(pods []pod, now time.Time) drift.Start {
	oldest := drift.Start{Unknown: "none of its pods is running"}
	for _, p := range pods {
		switch start := p.start(now); {
		case start.Earliest.IsZero():
		case oldest.Earliest.IsZero():
			oldest = start
		default:
			oldest.Earliest = pace.Earlier(oldest.Earliest, start.Earliest)
			oldest.Latest = pace.Earlier(oldest.Latest, start.Latest)
		}
	}
	return oldest
}

// start spans the starts of all containers that may be the subject. It is zero if none of them runs.
func (p pod) start(now time.Time) drift.Start {
	candidates := slices.DeleteFunc(slices.Clone(p.Status.Containers), func(c container) bool { return c.Name == ownContainer })
	named := p.Metadata.Annotations.DefaultContainer
	if at := slices.IndexFunc(candidates, func(c container) bool { return c.Name == named }); at >= 0 {
		candidates = candidates[at : at+1]
	}
	var start drift.Start
	for _, c := range candidates {
		started := c.State.Running.StartedAt
		if started.IsZero() {
			start.Latest = now // it is between two runs
			continue
		}
		start.Earliest = pace.EarliestSet(start.Earliest, started)
		start.Latest = pace.Later(start.Latest, started.Add(precision))
	}
	return start
}
