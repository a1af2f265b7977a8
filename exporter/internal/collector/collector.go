// Package collector renders snapshots as Prometheus metrics. Every series is built at scrape time
// from one snapshot, so a view that is gone leaves nothing behind and a scrape is consistent.
package collector

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stalewatch/stalewatch/internal/view"
)

const prefix = "stalewatch_"

// Collector is a prometheus.Collector of the probe's state.
type Collector struct {
	snapshot func() *view.Snapshot
	lags     *Lags
	families
}

// New returns a collector of what snapshot returns, and of the histograms in lags.
func New(snapshot func() *view.Snapshot, lags *Lags) *Collector {
	return &Collector{snapshot: snapshot, lags: lags, families: newFamilies()}
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range c.all {
		ch <- desc
	}
	c.lags.describe(ch)
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	snapshot := c.snapshot()
	for i := range snapshot.Subjects {
		subject := &snapshot.Subjects[i]
		c.collectSubject(series{ch, validLabels(subject.Name)}, subject)
		for j := range subject.Resources {
			resource := &subject.Resources[j]
			out := series{ch, validLabels(subject.Name, resource.Resource.Group, resource.Resource.Name)}
			c.collectShadow(out, resource.Shadow)
			c.collectTraffic(out, resource.Traffic)
			c.collectDefinition(out, resource.Definition)
			for k := range resource.Results {
				result := &resource.Results[k]
				c.collectResult(series{ch, labelsOf(result.ID)}, result)
			}
		}
	}
	for _, histogram := range c.lags.of(snapshot) {
		ch <- histogram
	}
}

func (c *Collector) collectSubject(out series, s *view.Subject) {
	for _, w := range s.Witnesses {
		out.add(c.witnessUp, bit(w.Up), string(w.Witness))
	}
	if s.Leader != nil && s.Leader.Known {
		out.add(c.leaderLive, bit(s.Leader.Live))
	}
	if s.WatchesDefinitions != nil {
		out.add(c.watchesDefinitions, bit(*s.WatchesDefinitions))
	}
	out.add(c.scopesDropped, float64(s.ScopesDropped))
	// A profile's resources are not known until the API server answers, and the subject must not
	// drop out of the verdicts meanwhile.
	if len(s.Resources) == 0 && len(s.Problems) > 0 {
		for _, verdict := range view.Verdicts() {
			out.add(c.verdict, bit(verdict == view.Unknown), "", "", string(view.StageNone), string(view.WitnessNone), string(verdict))
		}
	}
}

func (c *Collector) collectShadow(out series, s view.ShadowState) {
	out.add(c.shadowUp, bit(s.Up))
	out.add(c.shadowRelists, float64(s.Relists))
	out.add(c.shadowRepairs, float64(s.Repairs))
	if s.Up || !s.LastVerified.IsZero() {
		out.add(c.shadowObjects, float64(s.Objects))
	}
	if !s.LastVerified.IsZero() {
		out.add(c.shadowVerified, float64(s.LastVerified.UnixMilli())/1000)
	}
}

func (c *Collector) collectTraffic(out series, t *view.Traffic) {
	if t == nil {
		return
	}
	for _, reason := range view.WatchErrors() {
		out.add(c.watchErrors, float64(t.WatchErrors[reason]), string(reason))
	}
	out.add(c.relists, float64(t.Relists))
	out.add(c.regressions, float64(t.VersionRegressions))
	out.add(c.heals, float64(t.Heals))
	out.add(c.dangling, float64(t.Dangling))
}

func (c *Collector) collectDefinition(out series, d *view.Definition) {
	if d == nil {
		return
	}
	out.add(c.crdUp, bit(d.Up), string(d.Source))
	for _, kind := range view.ChangeKinds() {
		out.add(c.crdChanges, float64(d.Changes[kind]), string(kind))
	}
	out.add(c.crdLoosenings, float64(d.Loosenings))
	out.add(c.crdLoosened, bit(d.Loosened))
	out.add(c.crdDriftKnown, bit(d.DriftKnown))
	if d.DriftKnown {
		out.add(c.crdDrift, d.Drift.Seconds())
	}
	if d.Pinned {
		out.add(c.crdPinDrift, float64(len(d.PinDrift)+d.MorePinDrift))
	}
}

func (c *Collector) collectResult(out series, r *view.Result) {
	for _, verdict := range view.Verdicts() {
		out.add(c.verdict, bit(r.Verdict == verdict), string(verdict))
		out.add(c.verdictSeconds, r.Spent[verdict].Seconds(), string(verdict))
	}
	out.add(c.episodes, float64(r.Episodes))
	if r.Limit > 0 {
		out.add(c.maxStaleness, r.Limit.Seconds())
	}
	if r.Cause != "" && (r.Verdict == view.Stale || r.Verdict == view.Unknown) {
		out.add(c.cause, 1, string(r.Cause))
	}
	if r.Cost != nil {
		out.add(c.cacheObjects, float64(r.Cost.Objects))
		out.add(c.cacheBytes, float64(r.Cost.Bytes))
	}
	if !r.Measured() {
		return
	}
	out.add(c.staleness, r.Staleness.Seconds())
	if r.Divergent != nil {
		for _, reason := range view.Reasons() {
			out.add(c.divergent, float64(r.Divergent[reason]), string(reason))
		}
	}
	if r.Stage == view.StageReconciled {
		out.add(c.exempt, float64(r.Exempt))
	}
}

// series emits metrics that share their first labels.
type series struct {
	ch     chan<- prometheus.Metric
	labels []string
}

func (s series) add(f family, value float64, more ...string) {
	s.ch <- prometheus.MustNewConstMetric(f.desc, f.kind, value, slices.Concat(s.labels, validLabels(more...))...)
}

func labelsOf(id view.ID) []string {
	return validLabels(id.Subject, id.Resource.Group, id.Resource.Name, string(id.Stage), string(id.Witness))
}

// validLabels mends text that is not UTF-8, on which the client library panics. A resource's name
// can come from a URL that the subject asked for.
func validLabels(values ...string) []string {
	for i, v := range values {
		values[i] = strings.ToValidUTF8(v, "\uFFFD")
	}
	return values
}

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
