package collector

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/component-base/metrics"

	"github.com/stalewatch/stalewatch/internal/view"
)

// wholeUpTo is the number of resources, of all subjects together, up to which a scrape is gathered in one part.
const wholeUpTo = 100

// These stand in for the name of a family, where a part says which one it holds.
const (
	allFamilies   = ""
	lagHistograms = "(histograms)"
)

// Parts divides a scrape of the latest snapshot. No two parts share a family. A gathered series takes about
// 1 KiB, so thousands of views fit in memory only if each part is sent before the next is gathered.
func (c *Collector) Parts() []prometheus.Gatherer {
	snapshot := c.snapshot()
	resources := 0
	for i := range snapshot.Subjects {
		resources += len(snapshot.Subjects[i].Resources)
	}
	if resources <= wholeUpTo {
		return []prometheus.Gatherer{part{c, snapshot, allFamilies}}
	}
	parts := []prometheus.Gatherer{part{c, snapshot, lagHistograms}}
	for _, name := range slices.Sorted(maps.Keys(c.descs)) {
		parts = append(parts, part{c, snapshot, name})
	}
	return parts
}

// part is both the gatherer and the collector of some families.
type part struct {
	collector *Collector
	snapshot  *view.Snapshot
	family    string
}

func (p part) Gather() ([]*dto.MetricFamily, error) {
	registry := prometheus.NewRegistry()
	if err := registry.Register(p); err != nil {
		return nil, err
	}
	return registry.Gather()
}

// Describe sends nothing, which spares each scrape the checks of a registration.
func (part) Describe(chan<- *prometheus.Desc) {}

func (p part) Collect(ch chan<- prometheus.Metric) {
	p.collector.collectSnapshot(p.snapshot, p.family, func(m metrics.Metric) { ch <- m })
}
