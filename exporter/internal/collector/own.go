package collector

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	versioncollector "github.com/prometheus/client_golang/prometheus/collectors/version"
)

// Own holds the metrics that describe stalewatch itself.
type Own struct {
	registry             prometheus.Registerer
	reloadOK, reloadTime prometheus.Gauge
	requests             *prometheus.CounterVec
}

// NewOwn registers the metrics.
func NewOwn(registry prometheus.Registerer) *Own {
	o := &Own{
		registry: registry,
		reloadOK: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "config_last_reload_successful",
			Help: stableHelp("Whether the last load of the configuration succeeded. After a failure the previous one stays in force."),
		}),
		reloadTime: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "config_last_reload_success_timestamp_seconds",
			Help: stableHelp("When the configuration in force was loaded."),
		}),
		// The name and labels are those of every Kubernetes component, so that existing panels show it.
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "rest_client_requests_total",
			Help: stableHelp("Requests that stalewatch itself made to the API server."),
		}, []string{"code", "method", "host"}),
	}
	registry.MustRegister(o.reloadOK, o.reloadTime, o.requests, versioncollector.NewCollector("stalewatch"))
	return o
}

// Loaded records an attempt to load the configuration.
func (o *Own) Loaded(ok bool) {
	o.reloadOK.Set(bit(ok))
	if ok {
		o.reloadTime.SetToCurrentTime()
	}
}

// CountDiscovery exports the outcome of the latest discovery, which the returned function records.
func (o *Own) CountDiscovery() func(complete bool) {
	successful := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: prefix + "discovery_successful",
		Help: stableHelp("With --all, whether the last search for controllers saw all that it asked for. If not, a new one may be missed."),
	})
	o.registry.MustRegister(successful)
	return func(complete bool) { successful.Set(bit(complete)) }
}

// CountEvidence exports the evidence log's counters.
func (o *Own) CountEvidence(records, dropped func() uint64) {
	counter := func(name, help string, value func() uint64) prometheus.Collector {
		return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: prefix + name, Help: stableHelp(help)},
			func() float64 { return float64(value()) })
	}
	o.registry.MustRegister(
		counter("evidence_records_total", "Records written to the evidence log.", records),
		counter("evidence_dropped_total", "Evidence records that were dropped.", dropped))
}

// CountRequests wraps a transport, as rest.Config.Wrap wants.
func (o *Own) CountRequests(next http.RoundTripper) http.RoundTripper {
	return countingTransport{next, o.requests}
}

type countingTransport struct {
	next     http.RoundTripper
	requests *prometheus.CounterVec
}

func (t countingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(r)
	code := "<error>"
	if err == nil {
		code = strconv.Itoa(resp.StatusCode)
	}
	t.requests.WithLabelValues(code, r.Method, r.URL.Host).Inc()
	return resp, err
}

// WrappedRoundTripper lets client-go reach the transport below, to close idle connections.
func (t countingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
