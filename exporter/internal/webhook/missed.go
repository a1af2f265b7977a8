package webhook

import (
	"context"
	"fmt"
	"net/url"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stalewatch/stalewatch/exporter/internal/inject"
	"github.com/stalewatch/stalewatch/internal/kube"
)

const podsPerPage = 100

// missedPods finds pods that asked for a sidecar and run without one. The webhook fails open, so it
// cannot count them as they pass: they are the ones that it never saw.
type missedPods struct {
	client *kube.Client
	// counts is by namespace, and nil unless the last scan succeeded.
	counts          atomic.Pointer[map[string]int]
	missed, scanned *prometheus.Desc
}

func newMissedPods(client *kube.Client) *missedPods {
	return &missedPods{
		client: client,
		missed: prometheus.NewDesc("stalewatch_injection_missed_pods",
			"Pods that carry the injection label and have no sidecar.", []string{"workload_namespace"}, nil),
		scanned: prometheus.NewDesc("stalewatch_injection_scan_successful",
			"Whether the last search for pods that missed injection succeeded.", nil, nil),
	}
}

func (m *missedPods) scan(ctx context.Context) error {
	counts, err := m.count(ctx)
	if err != nil {
		m.counts.Store(nil)
		return fmt.Errorf("look for pods that missed injection: %w", err)
	}
	m.counts.Store(&counts)
	return nil
}

func (m *missedPods) count(ctx context.Context) (map[string]int, error) {
	query := url.Values{
		"labelSelector": {inject.OptInLabel + "=true"},
		"fieldSelector": {"status.phase!=Succeeded,status.phase!=Failed"},
	}
	counts := map[string]int{}
	err := kube.Each(ctx, m.client, "/api/v1/pods", query, podsPerPage, func(pod inject.Pod) {
		if !asksForSidecar(&pod) || pod.Metadata.DeletionTimestamp != nil {
			return
		}
		counts[pod.Metadata.Namespace] += 0 // a namespace in good order shows 0
		if !pod.HasSidecar() {
			counts[pod.Metadata.Namespace]++
		}
	})
	return counts, err
}

func (m *missedPods) Describe(out chan<- *prometheus.Desc) {
	out <- m.missed
	out <- m.scanned
}

func (m *missedPods) Collect(out chan<- prometheus.Metric) {
	successful := 0.0
	if counts := m.counts.Load(); counts != nil {
		successful = 1
		for namespace, n := range *counts {
			out <- prometheus.MustNewConstMetric(m.missed, prometheus.GaugeValue, float64(n), namespace)
		}
	}
	out <- prometheus.MustNewConstMetric(m.scanned, prometheus.GaugeValue, successful)
}
