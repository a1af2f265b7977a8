package collector

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	subjectLabels  = []string{"subject"}
	resourceLabels = []string{"subject", "group", "resource"}
	viewLabels     = []string{"subject", "group", "resource", "stage", "witness"}
)

type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

type families struct {
	all []*prometheus.Desc

	verdict, verdictSeconds, cause, episodes, staleness, maxStaleness                   family
	divergent, exempt, cacheObjects, cacheBytes                                         family
	witnessUp, leaderLive, scopesDropped, watchesDefinitions                            family
	shadowUp, shadowObjects, shadowVerified, shadowRelists, shadowRepairs               family
	watchErrors, relists, regressions, heals, dangling                                  family
	crdUp, crdChanges, crdDrift, crdDriftKnown, crdLoosened, crdLoosenings, crdPinDrift family
}

func newFamilies() families {
	var f families
	add := func(name, help string, labels []string, more ...string) family {
		desc := prometheus.NewDesc(prefix+name, help, slices.Concat(labels, more), nil)
		f.all = append(f.all, desc)
		if strings.HasSuffix(name, "_total") {
			return family{desc, prometheus.CounterValue}
		}
		return family{desc, prometheus.GaugeValue}
	}

	f.verdict = add("verdict", "1 for the view's verdict, and 0 for the other three.", viewLabels, "verdict")
	f.verdictSeconds = add("verdict_seconds_total", "Time that the view has spent in each verdict.", viewLabels, "verdict")
	f.cause = add("cause", "1 for the likeliest cause, only while the verdict is stale or unknown.", viewLabels, "cause")
	f.episodes = add("episodes_total", "Times that the view turned stale.", viewLabels)
	f.staleness = add("staleness_seconds", "Age of the oldest change that has not reached the stage; 0 if none. Absent unless the verdict is fresh or stale.", viewLabels)
	f.maxStaleness = add("max_staleness_seconds", "The limit beyond which the view is stale.", viewLabels)
	f.divergent = add("divergent_objects", "Objects that have differed from the reference for the grace period. Absent unless measured object by object.", viewLabels, "reason")
	f.exempt = add("exempt_objects", "Suspended and terminating objects, which the reconciled stage does not judge.", viewLabels)
	f.cacheObjects = add("cache_objects", "Objects in the subject's caches.", viewLabels)
	f.cacheBytes = add("cache_bytes", "Estimated size of the objects in the subject's caches.", viewLabels)

	f.witnessUp = add("witness_up", "Whether the witness works. 0 also for a tap that has seen no traffic.", subjectLabels, "witness")
	f.leaderLive = add("leader_live", "Whether some replica holds the subject's Lease and renews it. Absent if unknown.", subjectLabels)
	f.scopesDropped = add("scopes_dropped", "Scopes that are not judged because of the cap.", subjectLabels)
	f.watchesDefinitions = add("watches_definitions", "Whether the subject watches CRDs itself. Absent if no witness can tell.", subjectLabels)

	f.shadowUp = add("shadow_up", "Whether the reference is trusted.", resourceLabels)
	f.shadowObjects = add("shadow_objects", "Objects in the reference. Absent until it is first verified.", resourceLabels)
	f.shadowVerified = add("shadow_last_verified_timestamp_seconds", "When the reference was last proven current. Absent if never.", resourceLabels)
	f.shadowRelists = add("shadow_relists_total", "Full lists that the shadow made after its first.", resourceLabels)
	f.shadowRepairs = add("shadow_repairs_total", "Objects that a direct read showed the shadow to have wrong.", resourceLabels)

	f.watchErrors = add("watch_errors_total", "The subject's failed lists and watches.", resourceLabels, "reason")
	f.relists = add("relists_total", "Full lists that the subject made after its first.", resourceLabels)
	f.regressions = add("version_regressions_total", "Times that the subject's view moved backwards.", resourceLabels)
	f.heals = add("heals_total", "Relists that the tap forced on the subject.", resourceLabels)
	f.dangling = add("dangling_informers", "Informers that still watch, or hold objects of, something no longer served.", resourceLabels)

	f.crdUp = add("crd_up", "Whether the resource's definition can be read.", resourceLabels, "source")
	f.crdChanges = add("crd_changes_total", "Material changes to the resource's definition.", resourceLabels, "change")
	f.crdDrift = add("crd_drift_seconds", "Age of a material definition change that was neither reverted nor followed by the subject; 0 if none. Absent if unknown.", resourceLabels)
	f.crdDriftKnown = add("crd_drift_known", "Whether it can be told if the subject has followed a definition change.", resourceLabels)
	f.crdLoosened = add("crd_loosened", "Whether the definition is looser than the one that the subject last followed, or than its pin.", resourceLabels)
	f.crdLoosenings = add("crd_loosenings_total", "Definition changes that admit something that was refused before.", resourceLabels)
	f.crdPinDrift = add("crd_pin_drift", "Material differences between the definition and its pinned manifest. Absent without a pin.", resourceLabels)
	return f
}
