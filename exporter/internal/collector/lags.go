package collector

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stalewatch/stalewatch/internal/view"
)

// sweepInterval is how often histograms of views that are gone are freed. They leave the scrape at
// once; the wait only spares one that was observed just before its view's first snapshot.
const sweepInterval = 5 * time.Second

// Lags is the view.Observer that keeps the histograms, the only state that a snapshot lacks.
type Lags struct {
	view.Observers // none: it ignores events

	mu                sync.Mutex
	freshness, canary histograms
	swept             time.Time
}

// NewLags returns empty histograms.
func NewLags() *Lags {
	return &Lags{
		freshness: newHistograms("freshness_lag_seconds", "Time from when the shadow saw a change until it reached the stage."),
		canary:    newHistograms("canary_lag_seconds", "Time from our own write of the canary until it reached the stage."),
	}
}

// Lag implements view.Observer.
func (l *Lags) Lag(id view.ID, lag view.Lag) {
	l.mu.Lock()
	h := l.freshness.get(id)
	l.mu.Unlock()
	seconds := max(lag.Duration, 0).Seconds()
	for range lag.Count {
		h.Observe(seconds)
	}
}

// CanaryLag implements view.Observer.
func (l *Lags) CanaryLag(id view.ID, lag time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.canary.get(id).Observe(max(lag, 0).Seconds())
}

// Judged implements view.Observer.
func (l *Lags) Judged(s *view.Snapshot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.Taken.Sub(l.swept) < sweepInterval {
		return
	}
	l.swept = s.Taken
	l.current(s)
	l.freshness.sweep()
	l.canary.sweep()
}

// of returns the histograms of the snapshot's views.
func (l *Lags) of(s *view.Snapshot) []prometheus.Metric {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current(s)
}

// current also makes the histograms that are missing, so that they start at 0, and marks all as used.
func (l *Lags) current(s *view.Snapshot) []prometheus.Metric {
	var all []prometheus.Metric
	subjects := map[string]bool{}
	for _, subject := range s.Subjects {
		subjects[subject.Name] = true
	}
	for r := range s.Results() {
		if r.Stage != view.StageNone {
			all = append(all, l.freshness.get(r.ID))
		}
		shadow := view.ID{Subject: r.Subject, Resource: r.Resource, Stage: view.StageShadow, Witness: view.WitnessNone}
		if l.canary.byView[r.ID] != nil || (l.canary.byView[shadow] != nil && r.Stage.IsCache()) {
			all = append(all, l.canary.get(r.ID))
		}
	}
	// The shadow is timed but not judged, so no snapshot has a view of it.
	for id := range l.canary.byView {
		if id.Stage == view.StageShadow && subjects[id.Subject] {
			all = append(all, l.canary.get(id))
		}
	}
	return all
}

type histograms struct {
	vec    *prometheus.HistogramVec
	byView map[view.ID]*histogram
}

type histogram struct {
	prometheus.Histogram
	used bool // since the last sweep
}

func newHistograms(name, help string) histograms {
	return histograms{
		byView: map[view.ID]*histogram{},
		vec: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + name, Help: stableHelp(help),
			Buckets:                        []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300},
			NativeHistogramBucketFactor:    1.1,
			NativeHistogramZeroThreshold:   0.001,
			NativeHistogramMaxBucketNumber: 160,
		}, viewLabels),
	}
}

func (hs histograms) get(id view.ID) prometheus.Histogram {
	h := hs.byView[id]
	if h == nil {
		h = &histogram{Histogram: hs.vec.WithLabelValues(labelsOf(id)...).(prometheus.Histogram)}
		hs.byView[id] = h
	}
	h.used = true
	return h.Histogram
}

func (hs histograms) sweep() {
	for id, h := range hs.byView {
		if !h.used {
			delete(hs.byView, id)
			hs.vec.DeleteLabelValues(labelsOf(id)...)
		}
		h.used = false
	}
}
