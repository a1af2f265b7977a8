// Package collector renders snapshots as Prometheus metrics. Every series is built at scrape time
// from one snapshot, so a view that is gone leaves nothing behind and a scrape is consistent.
package collector

import (
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/component-base/metrics"

	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

const prefix = "stalewatch_"

// Collector is a prometheus.Collector of the probe's state.
type Collector struct {
	metrics.BaseStableCollector
	snapshot func() *view.Snapshot
	lags     *Lags
	descs    map[string]*metrics.Desc // by name, without the prefix
}

// New returns a collector of what snapshot returns, and of the histograms in lags.
func New(snapshot func() *view.Snapshot, lags *Lags) *Collector {
	c := &Collector{snapshot: snapshot, lags: lags, descs: map[string]*metrics.Desc{}}
	declare(c, nil, snapshotFamilies)
	declare(c, subjectLabels, subjectFamilies)
	c.declareIdentity()
	declare(c, resourceLabels, shadowFamilies)
	declare(c, resourceLabels, definitionFamilies)
	declare(c, viewLabels, viewFamilies)
	for _, d := range view.Descriptors() {
		c.declareFinding(d)
	}
	c.Create(nil, c) // no version, since no metric is deprecated
	return c
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	c.BaseStableCollector.Describe(ch)
	c.lags.freshness.vec.Describe(ch)
	c.lags.canary.vec.Describe(ch)
}

// DescribeWithStability implements metrics.StableCollector.
func (c *Collector) DescribeWithStability(ch chan<- *metrics.Desc) {
	for _, desc := range c.descs {
		ch <- desc
	}
}

// CollectWithStability implements metrics.StableCollector.
func (c *Collector) CollectWithStability(ch chan<- metrics.Metric) {
	c.collectSnapshot(c.snapshot(), allFamilies, func(m metrics.Metric) { ch <- m })
}

func (c *Collector) collectSnapshot(snapshot *view.Snapshot, family string, send func(metrics.Metric)) {
	out := scrape{send, c.descs, family}
	collect(out, snapshotFamilies, snapshot, nil)
	for i := range snapshot.Subjects {
		out.subject(&snapshot.Subjects[i])
	}
	if wantsAny(out, viewFamilies) {
		for r := range snapshot.Results() {
			collect(out, viewFamilies, r, labelsOf(r.ID))
		}
	}
	if out.wants(lagHistograms) {
		for _, histogram := range c.lags.of(snapshot) {
			send(histogram)
		}
	}
}

// scrape is where the series of one scrape go.
type scrape struct {
	send  func(metrics.Metric)
	descs map[string]*metrics.Desc
	// family is the only one that is wanted, or allFamilies.
	family string
}

func (out scrape) wants(family string) bool { return out.family == allFamilies || out.family == family }

func (out scrape) subject(s *view.Subject) {
	collect(out, subjectFamilies, s, []string{s.Name})
	out.identity(s.Name, s.Identity)
	for _, r := range s.Resources {
		labels := []string{s.Name, r.Resource.Group, r.Resource.Name}
		if r.Resource != view.WorkQueues {
			collect(out, shadowFamilies, r.Shadow, labels)
		}
		if r.Definition != nil {
			collect(out, definitionFamilies, r.Definition, labels)
		}
	}
	for _, f := range s.FindingsOf(func(kind view.FindingKind) bool { return out.wants(string(kind)) }) {
		out.finding(s.Name, f)
	}
	// A profile's resources are not known until the API server answers, and the subject must not
	// drop out of the verdicts meanwhile.
	if len(s.Resources) == 0 && len(s.Problems) > 0 && out.wants("verdict") {
		id := view.ID{Subject: s.Name, Stage: view.StageNone, Witness: view.WitnessNone}
		out.samples("verdict", verdictSamples(view.Unknown), labelsOf(id))
	}
}

func (out scrape) samples(name string, values samples, labels []string) {
	for label, value := range values {
		if label == noLabel {
			out.series(name, value, labels)
		} else {
			out.series(name, value, slices.Concat(labels, []string{label}))
		}
	}
}

func (out scrape) series(name string, value float64, labels []string) {
	kind := metrics.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = metrics.CounterValue
	}
	out.send(metrics.NewLazyConstMetric(out.descs[name], kind, value, validLabels(labels)...))
}

func (c *Collector) declareFinding(d view.Descriptor) {
	labels := slices.Clone(resourceLabels)
	if d.PerSubject {
		labels = slices.Clone(subjectLabels)
	}
	for _, label := range d.Labels {
		labels = append(labels, label.Name)
	}
	stability := metrics.ALPHA
	if d.Stable {
		stability = metrics.STABLE
	}
	c.descs[string(d.Kind)] = metrics.NewDesc(prefix+string(d.Kind), d.Help, labels, nil, stability, "")
}

func (out scrape) finding(subject string, f view.Finding) {
	d := f.Kind.Descriptor()
	labels := []string{subject, f.Resource.Group, f.Resource.Name}
	if d.PerSubject {
		labels = labels[:1]
	}
	counts := d.ZeroCounts()
	maps.Copy(counts, f.Counts)
	for own, n := range counts {
		out.series(string(f.Kind), float64(n), slices.Concat(labels, own[:len(d.Labels)]))
	}
}

func labelsOf(id view.ID) []string {
	return validLabels([]string{id.Subject, id.Resource.Group, id.Resource.Name, string(id.Stage), string(id.Witness)})
}

// validLabels mends text that is not UTF-8, on which the client library panics, and spells out control
// characters. A resource's name can come from a URL that the subject asked for.
func validLabels(values []string) []string {
	for i, v := range values {
		values[i] = printable.Text(strings.ToValidUTF8(v, "\uFFFD"))
	}
	return values
}
