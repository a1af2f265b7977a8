package collector

import (
	"slices"

	"k8s.io/component-base/metrics"

	"github.com/stalewatch/stalewatch/internal/view"
)

func (c *Collector) declareIdentity() {
	declareInfo := func(name, help string, labels ...string) {
		c.descs[name] = metrics.NewDesc(prefix+name, help, slices.Concat(subjectLabels, labels), nil, metrics.ALPHA, "")
	}
	declareInfo("subject_info", "Always 1. Its labels say whose the subject is and what runs it, and are empty where that is not known.",
		"team", "workload_namespace", "workload")
	declareInfo("leader_info", "Always 1. Its labels name the subject's own leader election Lease. Absent if none is known.",
		"lease_namespace", "lease")
}

func (out scrape) identity(subject string, id view.Identity) {
	if out.wants("subject_info") {
		out.series("subject_info", 1, []string{subject, id.Team, id.WorkloadNamespace, id.Workload})
	}
	if out.wants("leader_info") && id.Lease != "" {
		out.series("leader_info", 1, []string{subject, id.LeaseNamespace, id.Lease})
	}
}
