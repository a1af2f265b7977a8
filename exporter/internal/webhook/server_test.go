package webhook

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func get(s *server, path string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	s.statusRoutes().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
	return recorder
}

func ownMetrics(s *server) string {
	var own strings.Builder
	for line := range strings.Lines(get(s, "/metrics").Body.String()) {
		if strings.Contains(line, "stalewatch_") && !strings.Contains(line, "build_info") {
			own.WriteString(line)
		}
	}
	return own.String()
}

func TestMetrics(t *testing.T) {
	const pod = `{"metadata":{"namespace":%q,"labels":{` + optIn + `}%s},"spec":{"initContainers":[{"name":%q}]}}`
	var away atomic.Bool
	s := &server{admitter: newTestAdmitter(), missed: newMissedPods(clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case away.Load():
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Query().Get("continue") == "":
			fmt.Fprintf(w, `{"metadata":{"continue":"more"},"items":[`+pod+`,`+pod+`]}`, "shop", "", "other", "fine", "", "stalewatch")
		default:
			fmt.Fprintf(w, `{"items":[`+pod+`,`+pod+`]}`, "shop", "", "other", "shop", `,"deletionTimestamp":"2026-01-01T00:00:00Z"`, "other")
		}
	})))}
	if err := s.missed.scan(t.Context()); err != nil {
		t.Fatal(err)
	}
	post(s.admitter, reviewOf("CREATE", podWith(optIn, "")))
	post(s.admitter, reviewOf("CREATE", podWith(optIn, `"stalewatch.io/tap":"maybe"`)))
	want, err := os.ReadFile("testdata/metrics.golden")
	if diff := cmp.Diff(string(want), ownMetrics(s)); err != nil || diff != "" {
		t.Errorf("testdata/metrics.golden: %v\n%s", err, diff)
	}

	away.Store(true)
	err = s.missed.scan(t.Context())
	if page := ownMetrics(s); err == nil || strings.Contains(page, "missed_pods") || !strings.Contains(page, "scan_successful 0") {
		t.Errorf("after a failed scan (%v) the counts must be absent:\n%s", err, page)
	}
}

func TestCertificateFromFiles(t *testing.T) {
	dir := t.TempDir()
	s := &server{flags: &flags{certificateDir: dir}, logger: slog.New(slog.DiscardHandler), admitter: newTestAdmitter(), missed: newMissedPods(nil)}
	s.renew = s.loadFiles
	write := func(lifetime time.Duration, damage string) {
		pair, err := newKeyPair(testHost, time.Now(), lifetime)
		for name, text := range map[string]string{"tls.crt": string(pair), "tls.key": damage + string(pair)} {
			if err != nil || os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600) != nil {
				t.Fatalf("write %s: %v", name, err)
			}
		}
	}
	for _, step := range []struct {
		what   string
		change func()
		fails  bool
		ready  int
	}{
		{"no files", func() {}, true, 503},
		{"expired", func() { write(-time.Minute, "") }, false, 503},
		{"renewed", func() { write(time.Hour, "") }, false, 200},
		{"half written", func() { write(time.Hour, "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n") }, true, 200},
	} {
		step.change()
		if err, ready := s.refreshCertificate(t.Context()), get(s, "/-/ready").Code; (err != nil) != step.fails || ready != step.ready {
			t.Errorf("%s: error %v, /-/ready %d; want failure %t and %d", step.what, err, ready, step.fails, step.ready)
		}
	}
}
