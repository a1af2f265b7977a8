package answers

import (
	"fmt"
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestConfigFileIsReloaded(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	reconciled(w, "a")
	subject := func(name, limit string) string {
		return fmt.Sprintf("  - name: %s\r\n    resources: [{name: %s/v1/Widget, maxReconcileLag: %s}]\r\n", name, w.Group, limit)
	}
	const head = "\ufeffversion: 1 # saved on Windows\r\nsubjects:\r\n"
	path := rig.File(t, "config.yaml", head+subject("one", "1m")+subject("two", "2m"))
	write := func(content string) { rig.Check(t, os.WriteFile(path, []byte(content), 0o600)) }
	one, two := sw.Labels{"subject": "one"}, sw.Labels{"subject": "two"}
	loaded := func(ok float64) sw.Condition { return sw.Equals("config_last_reload_successful", nil, ok) }

	s := sw.Start(t, c.Admin, "--config.file="+path)
	s.Eventually(sw.Fresh(one), sw.Fresh(two), sw.Equals("max_staleness_seconds", two, 120), loaded(1))

	write(head + subject("one", "soon"))
	s.Eventually(loaded(0), sw.Fresh(one), sw.Fresh(two))
	s.AwaitLogged("config.yaml:4: maxReconcileLag", 1)

	write(head + subject("one", "3m"))
	metrics := s.Eventually(loaded(1), sw.Fresh(one), sw.Equals("max_staleness_seconds", one, 180), sw.Absent("verdict", two))
	for _, sample := range metrics {
		if sample.Labels["subject"] == "two" {
			t.Errorf("%s outlives its subject", sample)
		}
	}

	s.Signal(syscall.SIGHUP)
	s.AwaitLogged("Reloaded the config file", 2)
	s.Now(sw.Fresh(one))
	if code := s.Terminate(); code != 0 {
		t.Errorf("exit code %d after SIGTERM", code)
	}
	contains(t, s.Stdout(), `"applied":true`, `"applied":false`)
}

func TestServesWithNoAPIServerFromTheStart(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w, proxy := c.Widgets(t), fault.Start(t, c)
	reconciled(w, "a")
	lift := proxy.Refuse(fault.Match{}, http.StatusServiceUnavailable)
	s := sw.StartEnv(t, proxy.For(c.Admin), []string{"POD_NAME=operator-7d9f8b6c5d-x2x9z"}, "--resource="+w.Name())
	subject := sw.Labels{"subject": "operator"}
	sw.Start(t, proxy.For(c.Admin), "--profile=kube-controller-manager").Eventually(sw.Unknown(sw.Labels{"subject": "kube-controller-manager"}))
	s.Eventually(sw.Unknown(subject), sw.Absent("staleness_seconds", nil), sw.AtLeast("rest_client_requests_total", sw.Labels{"code": "503"}, 1))
	s.Signal(syscall.SIGHUP) // with no config file, it must do no harm
	page(t, s, "/freshz", 200)
	contains(t, page(t, s, "/", 200), "<h1>API server away</h1>", "<title>unknown")

	lift()
	s.Eventually(sw.Fresh(subject))
}
