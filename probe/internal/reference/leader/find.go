package leader

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
)

// maxListed bounds the Leases that one search reads.
const maxListed = "200"

// find looks in a sidecar's namespace for the Lease that a pod of its workload renewed last, and makes
// that the one to poll. It fails with the status 404 if there is none.
func (f *Follower) find(ctx context.Context, client *kube.Client) (record, error) {
	scope := f.object.Scope
	query := scope.Query()
	query.Set("limit", maxListed)
	list, err := kube.JSON[struct{ Items []lease }](ctx, client, kube.Request{Path: scope.Path(), Query: query, Optional: true})
	if err != nil {
		return record{}, err
	}
	own := slices.DeleteFunc(list.Items, func(l lease) bool { return !f.isOfOurWorkload(l.Spec.Holder) })
	if len(own) == 0 {
		return record{}, &kube.StatusError{Code: http.StatusNotFound}
	}
	latest := slices.MaxFunc(own, func(a, b lease) int { return a.Spec.renewTime().Compare(b.Spec.renewTime()) })
	if latest.Metadata.Name != f.object.Name {
		f.object.Name = latest.Metadata.Name
		f.mu.Lock()
		f.term = term{}
		f.mu.Unlock()
	}
	return latest.Spec, nil
}

// isOfOurWorkload also accepts the pods of an earlier rollout: after a bad upgrade, theirs is the only
// trace of the Lease.
func (f *Follower) isOfOurWorkload(holder string) bool {
	workload := kube.WorkloadOf(kube.PodOfHolder(holder))
	return f.isOurs(holder) || slices.ContainsFunc(f.identities, func(pod string) bool {
		return kube.WorkloadOf(pod) != pod && kube.WorkloadOf(pod) == workload
	})
}

// searchPause doubles while there is nothing to find, since many controllers elect no leader.
func searchPause(last time.Duration, err error, limit time.Duration) time.Duration {
	longest := 10 * limit
	if kube.Code(err) == http.StatusForbidden {
		return longest
	}
	return min(max(2*last, limit/6), longest)
}
