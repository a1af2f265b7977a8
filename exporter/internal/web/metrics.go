package web

import (
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
)

var gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// serveMetrics sends each part before it gathers the next, where promhttp would hold them all at once.
func (o Options) serveMetrics(w http.ResponseWriter, r *http.Request) {
	parts := []prometheus.Gatherer{o.Gatherer}
	if o.MetricParts != nil {
		parts = append(parts, o.MetricParts()...)
	}
	format := expfmt.NegotiateAccept(r.Header, expfmt.DefaultAcceptedFormats()...)
	w.Header().Set("Content-Type", string(format))
	var body io.Writer = w
	if acceptsGzip(r) {
		w.Header().Set("Content-Encoding", "gzip")
		compressor := gzipWriters.Get().(*gzip.Writer)
		defer gzipWriters.Put(compressor)
		compressor.Reset(w)
		defer func() { _ = compressor.Close() }() // it fails only if the caller has left
		body = compressor
	}
	encoder := expfmt.NewEncoder(body, format)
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

func acceptsGzip(r *http.Request) bool {
	for offer := range strings.SplitSeq(r.Header.Get("Accept-Encoding"), ",") {
		name, parameter, _ := strings.Cut(offer, ";")
		if strings.TrimSpace(name) == "gzip" {
			quality, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(parameter), "q="), 64)
			return err != nil || quality > 0
		}
	}
	return false
}
