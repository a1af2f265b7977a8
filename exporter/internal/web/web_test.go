package web

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	loopback = "127.0.0.1:50000"
	remote   = "192.0.2.1:50000"
)

func get(o Options, s *view.Snapshot, path, from string, change func(*http.Request)) *httptest.ResponseRecorder {
	o.Snapshot, o.History = func() *view.Snapshot { return s }, report.NewHistory(fixture.Now)
	o.Gatherer, o.Logger = prometheus.NewRegistry(), slog.New(slog.DiscardHandler)
	request := httptest.NewRequest(http.MethodGet, "http://localhost:9976"+path, nil)
	request.RemoteAddr = from
	if change != nil {
		change(request)
	}
	recorder := httptest.NewRecorder()
	NewServer(o).Handler.ServeHTTP(recorder, request)
	return recorder
}

func TestFreshzFailsOnlyOnThisPodsStaleCache(t *testing.T) {
	for _, local := range []bool{true, false} {
		for _, stage := range []view.Stage{view.StageNone, view.StageDelivered, view.StageCached, view.StageHandled, view.StageReconciled} {
			for _, verdict := range view.Verdicts() {
				s := fixture.Of(view.Result{ID: view.ID{Stage: stage}, Verdict: verdict})
				s.Subjects[0].Local = local
				want := http.StatusOK
				if local && verdict == view.Stale && stage != view.StageNone && stage != view.StageReconciled {
					want = http.StatusServiceUnavailable
				}
				if got := get(Options{}, s, "/freshz", remote, nil).Code; got != want {
					t.Errorf("local=%v %s %s: status %d, want %d", local, stage, verdict, got, want)
				}
			}
		}
	}
}

func TestStatusCodesWhileStale(t *testing.T) {
	for path, want := range map[string]int{
		"/": 200, "/metrics": 200, "/-/healthy": 200, "/-/ready": 200, ReportPath: 200, "/other": 404, "/debug/pprof/heap": 404,
	} {
		if got := get(Options{}, fixture.Snapshot("a"), path, loopback, nil).Code; got != want {
			t.Errorf("%s: status %d, want %d", path, got, want)
		}
	}
	for from, want := range map[string]int{loopback: 200, remote: 403} {
		if got := get(Options{Profiling: true}, nil, "/debug/pprof/heap", from, nil).Code; got != want {
			t.Errorf("a profile from %s: status %d, want %d", from, got, want)
		}
	}
}

func TestWhoSeesNames(t *testing.T) {
	webConfig := func(content string) Privacy {
		path := filepath.Join(t.TempDir(), "web.yaml")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return Privacy{ConfigFile: path}
	}
	password := func(r *http.Request) { r.SetBasicAuth("sre", "x") }
	for name, c := range map[string]struct {
		from    string
		privacy Privacy
		change  func(*http.Request)
		sees    bool
	}{
		"loopback":                  {from: loopback, sees: true},
		"IPv6 loopback":             {from: "[::1]:1", change: func(r *http.Request) { r.Host = "[::1]:9976" }, sees: true},
		"remote":                    {from: remote},
		"remote with the flag":      {from: remote, privacy: Privacy{ShowAll: true}, sees: true},
		"service mesh":              {from: "127.0.0.6:1"},
		"another mesh":              {from: "127.0.0.7:1"},
		"mesh to the pod's address": {from: loopback, change: arrivingAt("192.0.2.2:9976")},
		"Linkerd":                   {from: loopback, change: func(r *http.Request) { r.Header.Set("l5d-client-id", "web") }},
		"Envoy":                     {from: loopback, change: func(r *http.Request) { r.Header.Set("x-envoy-attempt-count", "1") }},
		"shared loopback":           {from: loopback, privacy: Privacy{Loopback: Loopback{Shared: true}}},
		"proxy in the pod":          {from: loopback, change: func(r *http.Request) { r.Header.Set("X-Forwarded-For", "192.0.2.1") }},
		"another site's name":       {from: loopback, change: func(r *http.Request) { r.Host = "example.com:9976" }},
		"checked password":          {from: remote, privacy: webConfig("basic_auth_users: {sre: hash}"), change: password, sees: true},
		"password, no users":        {from: remote, privacy: webConfig("http_server_config: {http2: false}"), change: password},
		"password, no file":         {from: remote, change: password},
		"TLS alone":                 {from: remote, change: func(r *http.Request) { r.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{}}} }},
		"verified certificate":      {from: remote, change: func(r *http.Request) { r.TLS = &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{}}} }, sees: true},
	} {
		for _, path := range []string{"/", ReportPath} {
			body := get(Options{Privacy: c.privacy}, fixture.Snapshot("private-name"), path, c.from, c.change).Body.String()
			if sees := strings.Contains(body, "private-name"); sees != c.sees {
				t.Errorf("%s at %s: sees names is %v", name, path, sees)
			}
		}
	}
}
