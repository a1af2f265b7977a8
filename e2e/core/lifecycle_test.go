package core

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestConfigReload(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	proxy, objects := fault.Start(t, c), c.Widgets(t)
	objects.Create("a")
	objects.Patch("a", `status: {observedGeneration: 1}`, "status")
	first := fmt.Sprintf("version: 1\ndefaults: {namespaces: [%s], maxReconcileLag: 10s}\nsubjects:\n- {name: first, resources: [%s]}\n", objects.Namespace, objects.Name())
	path := rig.File(t, "config.yaml", first)
	rewrite := func(config string) {
		// As the kubelet does, so that half a file is never seen.
		rig.Check(t, os.WriteFile(path+".new", []byte(config), 0o600))
		rig.Check(t, os.Rename(path+".new", path))
	}
	s := sw.Start(t, proxy.For(c.Admin), "--config.file="+path)
	s.Eventually(sw.Fresh(reconciled))
	objects.Update("a")
	s.Eventually(sw.Stale(reconciled))
	stillStale := sw.All(sw.Stale(reconciled), sw.Equals("episodes_total", reconciled, 1))

	second := sw.Labels{"subject": "second"}
	rewrite(first + "- {name: second, resources: [configmaps]}\n")
	s.Eventually(sw.Equals("shadow_up", second, 1))
	s.Now(stillStale)

	rewrite(first + "- {name: second, resorces: [secrets]}\n")
	s.Signal(syscall.SIGHUP)
	s.Eventually(sw.Equals("config_last_reload_successful", nil, 0))
	s.Now(stillStale, shadowed("configmaps", "widgets"))
	s.Await("to log the mistake", func() error {
		if log := s.Stderr(); !strings.Contains(log, "config.yaml:5") || !strings.Contains(log, "resorces") {
			return fmt.Errorf("no file, line and key in:\n%s", log)
		}
		return nil
	})

	rewrite(first)
	s.Eventually(sw.Equals("config_last_reload_successful", nil, 1), sw.Absent("verdict", second), stillStale)
	rig.Eventually(t, "the removed subject's watch to end", func() error {
		if n := proxy.Watches(fault.Match{Resource: "configmaps"}); n > 0 {
			return fmt.Errorf("%d are open", n)
		}
		return nil
	})
}

func TestSIGTERMWhileTheAPIServerHangs(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t))
	s.proxy.Hang(fault.Match{})
	if code := s.Terminate(); code != 0 {
		t.Errorf("exit code %d, want 0", code)
	}
}

func TestReadOnlyByDefault(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t))
	s.widgets.Update("a")
	s.settle()
	s.Terminate()
	for _, r := range s.proxy.Requests(shadowsTraffic) {
		// A review of our own rights is a POST, but stores nothing.
		if r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" && !strings.HasPrefix(r.Resource, "selfsubject") {
			t.Errorf("stalewatch sent %s %s", r.Verb, r.URL)
		}
	}
}
