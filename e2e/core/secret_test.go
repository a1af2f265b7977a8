package core

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// The Secrets pass through the tap, are audited, and go stale, so every path that handles them runs.
func TestSecretContentAppearsNowhere(t *testing.T) {
	t.Parallel()
	const marker = "m4rk3r-0f-a-s3cr3t-v4lu3"
	encoded := base64.StdEncoding.EncodeToString([]byte(marker))
	manifest := fmt.Sprintf(`
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"password":"%s"}}'
data: {password: %s}`, marker, encoded)

	c := shared.Get(t)
	proxy, secrets := fault.Start(t, c), c.Secrets(t, c.Namespace(t))
	secrets.CreateFrom("listed", manifest)
	tap, dir := rig.Address(t), t.TempDir()
	s := watch(t, proxy.For(c.Admin), "--resource=secrets", "--namespace="+secrets.Namespace, "--log.level=debug",
		"--audit-interval=1s", "--evidence.object-names", "--tap.listen-address="+tap, "--tap.dir="+dir)
	sample.Start(t, c.Admin.Via("https://"+tap, filepath.Join(dir, "ca.crt")), sample.Options{Watch: []*cluster.Objects{secrets}})
	view := sw.View("secrets", "delivered")
	secrets.CreateFrom("watched", manifest)
	s.Eventually(sw.Fresh(view), sw.Equals("cache_objects", view, 2))

	proxy.StallAll(subjectsTraffic)
	secrets.Update("listed")
	secrets.Delete("watched")
	secrets.CreateFrom("missed", manifest)
	s.AwaitReport(view, "stale", "watch_silent", map[string]string{
		secrets.Key("listed"): "outdated", secrets.Key("watched"): "ghost", secrets.Key("missed"): "missing",
	})

	outputs := map[string]string{}
	for _, path := range []string{"/", "/metrics", "/api/v1/report", "/freshz", "/-/ready", "/-/healthy"} {
		_, outputs[path] = s.Get(path)
	}
	s.Terminate()
	outputs["the log"], outputs["the evidence log"] = s.Stderr(), s.Stdout()
	for where, output := range outputs {
		if output == "" {
			t.Errorf("%s is empty", where)
		}
		for what, secret := range map[string]string{"the value": marker, "its base64": encoded, "the token": c.Admin.Token} {
			if strings.Contains(output, secret) {
				t.Errorf("%s is in %s", what, where)
			}
		}
	}
	for _, where := range []string{"the log", "/metrics"} {
		if strings.Contains(outputs[where], secrets.Key("missed")) {
			t.Errorf("%s names an object", where)
		}
	}
}
