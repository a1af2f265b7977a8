package collector

import (
	"slices"

	"k8s.io/component-base/metrics"

	"github.com/stalewatch/stalewatch/internal/view"
)

// The metrics of a snapshot. Those of findings are in view.Descriptors.

var snapshotFamilies = []family[*view.Snapshot]{
	{metrics.ALPHA, "judge_round_seconds", noLabel, "Time that the judge's last round took. Absent before the first.",
		func(s *view.Snapshot) samples { return one(s.RoundTime.Seconds()).when(s.RoundTime > 0) }},
}

var subjectFamilies = []family[*view.Subject]{
	{metrics.ALPHA, "subject_verdict", "verdict", "1 for the subject's verdict, and 0 for the other three. It is that of its worst view, and unknown at best while it has a gap.",
		func(s *view.Subject) samples { return verdictSamples(s.Verdict()) }},
	{metrics.ALPHA, "coverage_gaps", "cause", "What keeps the subject from being fresh, whatever its views say. Absent if nothing does.",
		func(s *view.Subject) samples {
			gaps := samples{}
			for _, gap := range s.Gaps {
				gaps[string(gap.Cause)]++
			}
			return gaps
		}},
	{metrics.STABLE, "witness_up", "witness", "Whether the witness works. 0 also for a tap that has seen no traffic.",
		func(s *view.Subject) samples {
			up := samples{}
			for _, w := range s.Witnesses {
				up[string(w.Witness)] = bit(w.Up)
			}
			return up
		}},
	{metrics.ALPHA, "witness_queued_bytes", "witness", "What the witness has received and not yet analysed. Absent if it has no queue.",
		func(s *view.Subject) samples {
			queued := samples{}
			for _, w := range s.Witnesses {
				if w.QueuedBytes != nil {
					queued[string(w.Witness)] = float64(*w.QueuedBytes)
				}
			}
			return queued
		}},
	{metrics.STABLE, "leader_live", noLabel, "Whether some replica holds the subject's Lease and renews it. Absent if unknown.",
		func(s *view.Subject) samples {
			if s.Leader == nil {
				return nil
			}
			return one(bit(s.Leader.Live)).when(s.Leader.Known)
		}},
	{metrics.ALPHA, "last_sign_of_life_timestamp_seconds", noLabel, "When the subject last provably did something, by its Lease, its workload, its metrics page or its writes. Absent if never.",
		func(s *view.Subject) samples {
			return one(float64(s.LastSign.Time.UnixMilli()) / 1000).when(!s.LastSign.Time.IsZero())
		}},
	{metrics.ALPHA, "subject_local", noLabel, "Whether the subject runs in this pod. 0 in standalone mode.",
		func(s *view.Subject) samples { return one(bit(s.Local)) }},
	{metrics.STABLE, "scopes_dropped", noLabel, "Scopes that are not judged because of the cap.",
		func(s *view.Subject) samples { return one(s.ScopesDropped) }},
	{metrics.STABLE, "watches_definitions", noLabel, "Whether the subject watches CRDs itself. Absent if no witness can tell.",
		func(s *view.Subject) samples {
			if s.WatchesDefinitions == nil {
				return nil
			}
			return one(bit(*s.WatchesDefinitions))
		}},
}

var shadowFamilies = []family[view.ShadowState]{
	{metrics.STABLE, "shadow_up", noLabel, "Whether the reference is trusted.",
		func(s view.ShadowState) samples { return one(bit(s.Up)) }},
	{metrics.STABLE, "shadow_objects", noLabel, "Objects in the reference. Absent until it is first verified.",
		func(s view.ShadowState) samples { return one(s.Objects).when(s.Up || !s.LastVerified.IsZero()) }},
	{metrics.STABLE, "shadow_last_verified_timestamp_seconds", noLabel, "When the reference was last proven current. Absent if never.",
		func(s view.ShadowState) samples {
			return one(float64(s.LastVerified.UnixMilli()) / 1000).when(!s.LastVerified.IsZero())
		}},
	{metrics.STABLE, "shadow_relists_total", noLabel, "Full lists that the shadow made after its first.",
		func(s view.ShadowState) samples { return one(s.Relists) }},
	{metrics.STABLE, "shadow_repairs_total", noLabel, "Objects that a direct read showed the shadow to have wrong.",
		func(s view.ShadowState) samples { return one(s.Repairs) }},
}

var definitionFamilies = []family[*view.Definition]{
	{metrics.STABLE, "crd_up", "source", "Whether the resource's definition can be read.",
		func(d *view.Definition) samples { return samples{string(d.Source): bit(d.Up)} }},
	{metrics.STABLE, "crd_changes_total", "change", "Material changes to the resource's definition.",
		func(d *view.Definition) samples {
			return each(view.ChangeKinds(), func(kind view.ChangeKind) uint64 { return d.Changes[kind] })
		}},
	{metrics.STABLE, "crd_drift_seconds", noLabel, "Age of a material definition change that was neither reverted nor followed by the subject; 0 if none. Absent if unknown.",
		func(d *view.Definition) samples { return one(d.Drift.Seconds()).when(d.DriftKnown) }},
	{metrics.STABLE, "crd_drift_known", noLabel, "Whether it can be told if the subject has followed a definition change.",
		func(d *view.Definition) samples { return one(bit(d.DriftKnown)) }},
	{metrics.STABLE, "crd_loosened", noLabel, "Whether the definition is looser than the one that the subject last followed, or than its pin.",
		func(d *view.Definition) samples { return one(bit(d.Loosened)) }},
	{metrics.STABLE, "crd_loosenings_total", noLabel, "Definition changes that admit something that was refused before.",
		func(d *view.Definition) samples { return one(d.Loosenings) }},
	{metrics.STABLE, "crd_pin_drift", noLabel, "Material differences between the definition and its pinned manifest. Absent without a pin.",
		func(d *view.Definition) samples { return one(len(d.PinDrift) + d.MorePinDrift).when(d.Pinned) }},
}

var viewFamilies = []family[*view.Result]{
	{metrics.STABLE, "verdict", "verdict", "1 for the view's verdict, and 0 for the other three.",
		func(r *view.Result) samples { return verdictSamples(r.Verdict) }},
	{metrics.STABLE, "verdict_seconds_total", "verdict", "Time that the view has spent in each verdict.",
		func(r *view.Result) samples {
			return each(view.Verdicts(), func(v view.Verdict) float64 { return r.Spent.In(v).Seconds() })
		}},
	{metrics.STABLE, "cause", "cause", "1 for the likeliest cause, only while the verdict is stale or unknown.",
		func(r *view.Result) samples {
			return samples{string(r.Cause): 1}.when(r.Cause != "" && (r.Verdict == view.Stale || r.Verdict == view.Unknown))
		}},
	{metrics.STABLE, "episodes_total", noLabel, "Times that the view turned stale.",
		func(r *view.Result) samples { return one(r.Episodes) }},
	{metrics.STABLE, "staleness_seconds", noLabel, "Age of the oldest change that has not reached the stage; 0 if none. Absent unless the verdict is fresh or stale.",
		func(r *view.Result) samples { return one(r.Staleness.Seconds()).when(r.Measured()) }},
	{metrics.STABLE, "max_staleness_seconds", noLabel, "The limit beyond which the view is stale.",
		func(r *view.Result) samples { return one(r.Limit.Seconds()).when(r.Limit > 0) }},
	{metrics.STABLE, "divergent_objects", "reason", "Objects that have differed from the reference for the grace period. Absent unless measured object by object.",
		func(r *view.Result) samples {
			reasons := slices.DeleteFunc(view.AllReasons(), func(reason view.Reason) bool {
				return r.Divergent[reason] == 0 && !slices.Contains(view.Reasons(), reason)
			})
			return each(reasons, func(reason view.Reason) int { return r.Divergent[reason] }).when(r.Measured() && r.Divergent != nil)
		}},
	{metrics.STABLE, "exempt_objects", noLabel, "Suspended and terminating objects, which the reconciled stage does not judge.",
		func(r *view.Result) samples {
			return one(r.Exempt).when(r.Measured() && r.Stage == view.StageReconciled)
		}},
	{metrics.STABLE, "cache_objects", noLabel, "Objects in the subject's caches.",
		func(r *view.Result) samples {
			if r.Cost == nil {
				return nil
			}
			return one(r.Cost.Objects)
		}},
	{metrics.STABLE, "cache_bytes", noLabel, "Estimated size of the objects in the subject's caches.",
		func(r *view.Result) samples {
			if r.Cost == nil {
				return nil
			}
			return one(r.Cost.Bytes)
		}},
}

func verdictSamples(current view.Verdict) samples {
	return each(view.Verdicts(), func(v view.Verdict) float64 { return bit(v == current) })
}
