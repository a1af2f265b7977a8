// Package web serves the endpoints. Each renders the latest snapshot and waits for nothing, so all
// of them answer whatever the state of the API server.
package web

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/internal/view"
)

// ReportPath is where the report is served.
const ReportPath = "/api/v1/report"

// Options are what the endpoints render.
type Options struct {
	Snapshot func() *view.Snapshot
	History  *report.History
	Usage    func(*view.Snapshot) []evidence.Record
	Gatherer prometheus.Gatherer
	// MetricParts, if set, gives the rest of a scrape. No two parts may have the same family.
	MetricParts func() []prometheus.Gatherer
	Privacy     Privacy
	Logger      *slog.Logger
	// Pod is "namespace/name" of our own pod, for the commands that the page suggests. It may be empty.
	Pod string
	// Profiling serves Go's profiles to loopback callers.
	Profiling bool
}

// NewServer returns a server of all endpoints. Start it only once the taps listen: /-/ready says so.
func NewServer(o Options) *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", limitInFlight(o.metricsHandler()))
	mux.HandleFunc("GET /-/healthy", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Healthy") })
	mux.HandleFunc("GET /-/ready", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Ready") })
	mux.HandleFunc("GET /freshz", o.serveFreshz)
	mux.Handle("GET "+ReportPath, o.withReport(func(w http.ResponseWriter, r *report.Report) error {
		w.Header().Set("Content-Type", "application/json")
		return r.WriteJSON(w)
	}))
	mux.Handle("GET "+UsagePath, limitInFlight(http.HandlerFunc(o.serveUsage)))
	mux.Handle("GET /{$}", o.withReport(func(w http.ResponseWriter, r *report.Report) error {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", report.PagePolicy())
		return r.WriteHTML(w)
	}))
	if o.Profiling {
		mux.HandleFunc("GET /debug/pprof/", o.serveProfile)
	}
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "no-store")
			mux.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       20 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxInFlight},
		ConnState:         new(connections).changed,
	}
}

func (o Options) withReport(render func(http.ResponseWriter, *report.Report) error) http.Handler {
	return limitInFlight(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		built := report.Build(o.Snapshot(), o.History, o.Privacy.showsNames(r))
		built.Address = addressOf(r)
		if built.ObjectNames {
			built.Pod = o.Pod
		}
		if err := render(w, built); err != nil {
			o.Logger.Debug("Could not send the report", "err", err)
		}
	}))
}

// addressOf returns the URL by which a caller reached us. Behind a port-forward, only the caller knows it.
func addressOf(r *http.Request) string {
	if r.Host == "" {
		return ""
	}
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// serveFreshz fails only on what a restart of this pod would cure. Unknown passes, or an outage of
// the API server would restart every controller; and so does reconciled, which is not about one pod.
func (o Options) serveFreshz(w http.ResponseWriter, _ *http.Request) {
	var stale strings.Builder
	for _, subject := range o.Snapshot().Subjects {
		for _, resource := range subject.Resources {
			for i := range resource.Results {
				if r := &resource.Results[i]; subject.Local && r.Stage.IsCache() && r.Verdict == view.Stale {
					fmt.Fprintf(&stale, "stale: subject=%q resource=%q stage=%s cause=%s staleness=%s\n",
						r.Subject, r.Resource, r.Stage, r.Cause, r.Staleness.Round(time.Second))
				}
			}
		}
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if stale.Len() == 0 {
		fmt.Fprintln(w, "ok: no cache in this pod is proven stale")
		return
	}
	w.WriteHeader(http.StatusServiceUnavailable)
	fmt.Fprint(w, stale.String())
}

func (o Options) serveProfile(w http.ResponseWriter, r *http.Request) {
	allowed := o.Privacy.Loopback.isOwn(r) || fromLoopback(r) && o.Privacy.authenticated(r)
	switch {
	case !allowed:
		http.Error(w, "profiles are served to loopback callers only, who must authenticate where loopback is not the pod's own", http.StatusForbidden)
	case r.URL.Path == "/debug/pprof/profile":
		pprof.Profile(w, r)
	default:
		pprof.Index(w, r)
	}
}
