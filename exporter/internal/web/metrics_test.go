package web

import (
	"compress/gzip"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
)

func TestAScrapeHasEveryPartInTheFormatAskedFor(t *testing.T) {
	gauge := func(name string) prometheus.Gatherer {
		registry := prometheus.NewRegistry()
		registry.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: name, Help: strings.Repeat("Long enough to be compressed. ", 20)}))
		return registry
	}
	o := Options{
		Logger: slog.New(slog.DiscardHandler), Gatherer: gauge("first"),
		MetricParts: func() []prometheus.Gatherer { return []prometheus.Gatherer{gauge("second"), gauge("third")} },
	}
	for _, format := range []expfmt.FormatType{expfmt.TypeTextPlain, expfmt.TypeProtoDelim} {
		for encoding, compressed := range map[string]bool{"": false, "zstd, gzip": true, "gzip;q=0.5": true, "gzip; q=0": false} {
			request, answer := httptest.NewRequest(http.MethodGet, "/metrics", nil), httptest.NewRecorder()
			request.Header.Set("Accept", string(expfmt.NewFormat(format)))
			request.Header.Set("Accept-Encoding", encoding)
			o.metricsHandler().ServeHTTP(answer, request)
			var body io.Reader = answer.Body
			if compressed {
				var err error
				if body, err = gzip.NewReader(body); err != nil {
					t.Fatalf("%q: %v", encoding, err)
				}
			}
			page, err := io.ReadAll(body)
			whole := err == nil && strings.Contains(string(page), "first") && strings.Contains(string(page), "third")
			if !whole || expfmt.ResponseFormat(answer.Header()).FormatType() != format || (answer.Header().Get("Content-Encoding") == "gzip") != compressed {
				t.Errorf("%q: got %v and %q, %v", encoding, answer.Header(), page, err)
			}
		}
	}
}
