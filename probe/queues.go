package probe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// stallLinger is how long the view of the work queues outlasts a stall, so that its end is seen and scraped.
const stallLinger = 2 * time.Minute

// addQueues sets the subject's work-queue metrics against what the other witnesses have observed. The
// queues get a view only when work stands still in them: calm queues do not prove that changes arrive,
// so they earn no fresh verdict by themselves.
func (s *subject) addQueues(r *round) {
	if r.queues == nil {
		return
	}
	rules := judge.QueueRules{
		Duty: s.duty(r), LastStandby: r.LastStandby, StopsQueues: s.spec.StopsInformers, Resources: slices.Collect(maps.Keys(r.observed)),
	}
	for resource := range r.observed {
		s.explainByQueues(r, resource, rules)
	}

	limit := max(s.spec.Defaults.Limits.MaxReconcileLag, r.longestLimit)
	for _, t := range s.targets {
		limit = max(limit, t.Target.Resource.Limits.MaxReconcileLag)
	}
	stall := r.queues.Stall(limit, rules)
	if stall.InDoubt {
		r.result.Gaps = append(r.result.Gaps, view.Gap{
			Cause: view.CauseNoSignOfLife, Witness: view.WitnessMetrics,
			Detail: stall.Detail + ". This replica has never served it, which is normal only for a standby",
		})
		return
	}
	if !stall.Since.IsZero() {
		s.lastStall = r.Now
	} else if r.Now.Sub(s.lastStall) > stallLinger || len(r.observed) == 0 {
		return
	}
	r.observed.Add(judge.Observation{
		ID:        view.ID{Subject: s.name, Resource: view.WorkQueues, Stage: view.StageReconciled, Witness: view.WitnessMetrics},
		Limit:     limit,
		Facts:     judge.Facts{Workers: stall.Workers, Detail: stall.Detail},
		Evidence:  ledger.Evidence{AsOf: r.queues.AsOf, Oldest: stall.Since, Proven: true},
		Reference: r.outage(),
	})
}

func (s *subject) workersReturn(r *round) bool {
	if !s.hasCurrentQueues(r) || r.Standby() || !r.queues.AnyServed() {
		return false
	}
	return r.queues.Stall(s.spec.Defaults.Limits.MaxReconcileLag/2, judge.QueueRules{Duty: judge.OnDuty}).Since.IsZero()
}

func (s *subject) hasCurrentQueues(r *round) bool {
	return r.queues != nil && r.Now.Sub(r.queues.AsOf) <= s.spec.Defaults.Limits.MaxStaleness
}

// explainByQueues tells the status witness's late views of a resource what the queues did meanwhile.
func (s *subject) explainByQueues(r *round, resource view.Resource, rules judge.QueueRules) {
	observations := r.observed[resource]
	// A witness of the cache knows better whether the watch is deaf.
	seesCache := slices.ContainsFunc(observations, func(o judge.Observation) bool { return o.Stage.IsCache() && !o.Facts.Unobservable() })
	for i := range observations {
		o := &observations[i]
		if o.Witness != view.WitnessStatus || o.Evidence.Age() <= o.Limit || !s.hasCurrentQueues(r) {
			continue
		}
		workers, detail := r.queues.Explain(resource, o.Evidence.Oldest, rules)
		workers.NothingEnqueued = workers.NothingEnqueued && !seesCache
		o.Facts.Workers = workers
		o.Facts.Detail = cmp.Or(o.Facts.Detail, detail)
	}
}

// duty says whether the replica whose page we read should be serving its queues.
func (s *subject) duty(r *round) judge.Duty {
	switch {
	case r.Standby():
		return judge.OffDuty
	case r.leads || r.tenure.Ours || len(s.spec.LeaderPages) > 0:
		return judge.OnDuty
	case r.tenure.HeldByOther:
		return judge.MayStandBy
	case s.isOnlyReplica():
		return judge.OnDuty
	case r.workload.CountsReplicas() || r.Leader != nil && r.Leader.Live:
		return judge.MayStandBy
	default:
		return judge.DutyUnknown
	}
}

// outage gives the queues, which have no reference of their own, what the references know of the API
// server. A reconcile that waits for a server that is away is not the subject's fault.
func (r *round) outage() ledger.Trust {
	trust := ledger.Trust{Verified: r.Now, Limit: time.Hour}
	unobservable, seeing := false, false
	for _, observations := range r.observed {
		for _, o := range observations {
			if o.Shadow == nil {
				continue
			}
			trust.Recovered = pace.Later(trust.Recovered, o.Reference.Recovered)
			unobservable = unobservable || o.Reference.Fault == view.CauseReferenceBlind
			seeing = seeing || o.Reference.Fault == ""
		}
	}
	if unobservable && !seeing {
		trust.Fault = view.CauseReferenceBlind
	}
	return trust
}
