package discover

import (
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// A controller that was uninstalled leaves its objects as reconciled as an idle one does. These rules tell
// the two apart from the cluster alone, so that they also hold after a restart of stalewatch.

// recallWorkload gives a controller back the Deployment that was deleted under it, if its lapsed Lease still
// names one of the pods. The controller then has the name, the namespace and the gap that it had before.
func (s *surroundings) recallWorkload(c *Controller, now time.Time) {
	l := s.lease(c.Lease)
	// Controllers of any namespace keep their Leases in kube-system.
	if l == nil || l.namespace == "kube-system" || s.isPartial() || !slices.Contains(c.Managers, l.manager) {
		return
	}
	isAbandoned := now.After(l.lapses) && !c.wroteAfter(l.lapses.Add(shutdownSlack))
	// A workload that is left beside the Lease, such as a webhook with the same account, only passes for it.
	runsElsewhere := c.Workload.isSure() && c.Workload.Namespace != l.namespace
	if !isAbandoned || runsElsewhere || slices.ContainsFunc(s.workloads, l.isHeldBy) {
		return
	}
	// Only a Deployment's pods have two generated suffixes. A name with one could be that of a node.
	pod := kube.PodOfHolder(l.holder)
	name := kube.WorkloadOf(pod)
	if strings.Count(strings.TrimPrefix(pod, name), "-") == 2 {
		c.Workload = &Link{Kind: spec.Deployment, Namespace: l.namespace, Name: name, Evidence: "it is gone, and its pod was the last to hold the Lease"}
	}
}

// isUnattended is true of a controller of custom kinds that nothing in the cluster seems to run. It is gone, or
// it runs outside the cluster. A workload or a Lease that is no guess is followed, and speaks for itself.
func (s *surroundings) isUnattended(c *Controller, now time.Time) bool {
	// isBuiltIn would also pass over the add-ons that have a group under k8s.io.
	hasCustomKind := slices.ContainsFunc(c.judged(), func(k Kind) bool { return strings.Contains(k.sample.Group, ".") })
	if !hasCustomKind || c.Unanswered || c.showsLife() || s.isPartial() {
		return false
	}
	if l := s.lease(c.Lease); l != nil && l.lapses.After(now) {
		return false
	}
	likely := s.workload(c.Workload)
	return !slices.ContainsFunc(s.workloads, func(w workload) bool {
		isLikely := likely != nil && w.namespace == likely.namespace && w.name == likely.name
		runsAsItsAccount := c.Account != nil && w.account == c.Account.account()
		return w.ready > 0 && (isLikely || runsAsItsAccount)
	})
}

// noteUnattended gives each unattended controller the time after which a write proves that it runs elsewhere.
// before is the earlier discovery.
func (s *surroundings) noteUnattended(controllers []*Controller, before *Cluster, now time.Time) {
	for _, c := range controllers {
		i := slices.IndexFunc(before.Controllers, func(old *Controller) bool { return old.isContinuedBy(c) })
		switch {
		case i >= 0 && s.isPartial():
			c.unattendedSince = before.Controllers[i].unattendedSince
		case !s.isUnattended(c, now):
			c.unattendedSince = time.Time{}
		case i >= 0 && !before.Controllers[i].unattendedSince.IsZero():
			c.unattendedSince = before.Controllers[i].unattendedSince
		case i < 0 && !before.began.IsZero():
			c.unattendedSince = before.began.Add(-time.Second) // managedFields cut their times to the second
		default:
			c.unattendedSince = now.Add(shutdownSlack)
		}
	}
}

// noteUnattendedOnce is for a single check, which cannot wait for the next write. It accepts one of the last day.
func (s *surroundings) noteUnattendedOnce(controllers []*Controller, now time.Time) {
	for _, c := range controllers {
		if s.isUnattended(c, now) {
			c.unattendedSince = now.Add(-24 * time.Hour)
		}
	}
}
