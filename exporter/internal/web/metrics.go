package web

import (
	"net/http"

	"github.com/NYTimes/gziphandler"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
)

// metricsHandler compresses the page for callers that accept gzip.
func (o Options) metricsHandler() http.Handler {
	return gziphandler.GzipHandler(http.HandlerFunc(o.serveMetrics))
}

// serveMetrics sends each part before it gathers the next, where promhttp would hold them all at once.
func (o Options) serveMetrics(w http.ResponseWriter, r *http.Request) {
	parts := []prometheus.Gatherer{o.Gatherer}
	if o.MetricParts != nil {
		parts = append(parts, o.MetricParts()...)
	}
	format := expfmt.NegotiateAccept(r.Header, expfmt.DefaultAcceptedFormats()...)
	w.Header().Set("Content-Type", string(format))
	encoder := expfmt.NewEncoder(w, format)
	for _, part := range parts {
		families, err := part.Gather()
		if err != nil {
			o.Logger.Error("Some metrics could not be gathered", "err", err) // the others are still sent
		}
		for _, family := range families {
			if err := encoder.Encode(family); err != nil {
				o.Logger.Debug("Could not send the metrics", "err", err)
				return
			}
		}
	}
}
