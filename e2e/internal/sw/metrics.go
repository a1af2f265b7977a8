package sw

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Labels selects the series that have all of these labels.
type Labels map[string]string

// View selects one resource at one stage.
func View(resource, stage string) Labels { return Labels{"resource": resource, "stage": stage} }

// Resource selects one resource, by its plural without the group.
func Resource(resource string) Labels { return Labels{"resource": resource} }

// With returns a copy with one more label.
func (l Labels) With(name, value string) Labels {
	with := Labels{name: value}
	for k, v := range l {
		if k != name {
			with[k] = v
		}
	}
	return with
}

func (l Labels) within(all Labels) bool {
	for name, value := range l {
		if all[name] != value {
			return false
		}
	}
	return true
}

// Sample is one series of a scrape. A histogram appears as its _bucket, _sum and _count series.
type Sample struct {
	Name   string
	Labels Labels
	Value  float64
}

func (s Sample) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		pairs = append(pairs, fmt.Sprintf("%s=%q", name, s.Labels[name]))
	}
	return fmt.Sprintf("%s{%s} %g", s.Name, strings.Join(pairs, ","), s.Value)
}

// Metrics is one scrape. Its methods take a name with or without the prefix "stalewatch_".
type Metrics []Sample

// Scrape reads any program's metrics page. The client may be nil.
func Scrape(client *http.Client, url string) (Metrics, error) {
	page, err := rig.Page(client, url)
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page))
	if err != nil {
		return nil, fmt.Errorf("parsing %s: %w", url, err)
	}
	var metrics Metrics
	for _, name := range slices.Sorted(maps.Keys(families)) {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, families[name])
		if err != nil {
			return nil, fmt.Errorf("parsing %s: %w", url, err)
		}
		for _, s := range samples {
			labels := Labels{}
			for k, v := range s.Metric {
				labels[string(k)] = string(v)
			}
			delete(labels, model.MetricNameLabel)
			metrics = append(metrics, Sample{string(s.Metric[model.MetricNameLabel]), labels, float64(s.Value)})
		}
	}
	return metrics, nil
}

// Select returns the matching series.
func (m Metrics) Select(name string, labels Labels) Metrics {
	return slices.DeleteFunc(slices.Clone(m), func(s Sample) bool {
		return s.Name != name && s.Name != "stalewatch_"+name || !labels.within(s.Labels)
	})
}

// Value returns the sum of the matching series, and whether there is any.
func (m Metrics) Value(name string, labels Labels) (sum float64, found bool) {
	for _, s := range m.Select(name, labels) {
		sum, found = sum+s.Value, true
	}
	return sum, found
}

// Sum is Value, with 0 for none.
func (m Metrics) Sum(name string, labels Labels) float64 {
	sum, _ := m.Value(name, labels)
	return sum
}

// Verdict returns the verdict of the matching views: "" if there are none, and several joined by
// "+" if they differ.
func (m Metrics) Verdict(view Labels) string { return m.raised("verdict", view) }

// Cause does the same for the cause.
func (m Metrics) Cause(view Labels) string { return m.raised("cause", view) }

func (m Metrics) raised(name string, view Labels) string {
	var values []string
	for _, s := range m.Select(name, view) {
		if s.Value == 1 {
			values = append(values, s.Labels[name])
		}
	}
	slices.Sort(values)
	return strings.Join(slices.Compact(values), "+")
}
