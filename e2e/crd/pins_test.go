package crd

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestAPinShowsDriftOlderThanTheSidecar(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.edit("intruder", loosen)
		w.start(nil, "--crd.pin="+rig.File(t, "crds.yaml", w.manifest()))
		w.Eventually(sw.Equals("crd_pin_drift", widgets, 1), sw.Equals("crd_loosened", widgets, 1))
		if d := w.definition(); !d.Pinned || !slices.Equal(d.PinDrift, []field{maximumRemoved}) {
			t.Errorf("got %+v, want %+v", d, maximumRemoved)
		}
		w.edit("helm", restore)
		w.Eventually(sw.Equals("crd_pin_drift", widgets, 0), noDrift)
	})
}

func TestABadPinStopsTheStart(t *testing.T) {
	t.Parallel()
	path := rig.File(t, "crds.yaml", "kind: Service\n---\nkind: a: b\n")
	_, stderr, code := sw.Command(t, "check", "--kubeconfig="+shared.Get(t).Admin.Kubeconfig(t), "--subject=a", "--resource=pods", "--crd.pin="+path)
	if code != 3 || !strings.Contains(stderr, path+": line 3") {
		t.Errorf("exit code %d, and: %s", code, stderr)
	}
}

// gatewayAPI returns the folder of Gateway API's manifests, from its Go module.
func gatewayAPI(t *testing.T) string {
	const module, sum = "sigs.k8s.io/gateway-api@v1.6.3", "h1:lKpJa5bGlraC/QeACvCpsHLdmO6y0iKfzVl6gzaFEYc="
	command := exec.CommandContext(t.Context(), "go", "mod", "download", "-json", module)
	command.Dir = t.TempDir() // outside our module, whose go.sum it would add to
	output, err := command.Output()
	var downloaded struct{ Dir, Sum string }
	if err != nil || json.Unmarshal(output, &downloaded) != nil {
		rig.Missing(t, module, "go mod download failed: "+string(output))
	}
	if downloaded.Sum != sum {
		t.Fatalf("%s has the checksum %s, want %s", module, downloaded.Sum, sum)
	}
	return filepath.Join(downloaded.Dir, "config", "crd")
}

func TestGatewayAPIPinnedAgainstItself(t *testing.T) {
	t.Parallel()
	const group = "gateway.networking.k8s.io"
	c, dir := shared.Get(t), gatewayAPI(t)
	files, err := filepath.Glob(filepath.Join(dir, "experimental", "gateway.networking.*s.yaml"))
	rig.Check(t, err)
	var resources []string
	for _, file := range files {
		group, plural, _ := strings.Cut(strings.TrimSuffix(filepath.Base(file), ".yaml"), "_")
		if strings.HasPrefix(plural, "vap_") { // an admission policy, which the pins must pass over
			continue
		}
		content, err := os.ReadFile(file)
		rig.Check(t, err)
		c.Definitions(t).CreateFrom(plural+"."+group, string(content))
		t.Cleanup(func() { c.Uninstall(t, plural+"."+group) })
		resources = append(resources, plural+"."+group)
	}
	if len(resources) != 13 {
		t.Fatalf("found %d CRDs, want 13", len(resources))
	}
	followed := func(m sw.Metrics) error {
		if up, pinned := m.Sum("crd_up", nil), len(m.Select("crd_pin_drift", nil)); up != 13 || pinned != 13 {
			return fmt.Errorf("%v definitions are read, and %d pinned", up, pinned)
		}
		return nil
	}
	flags := []string{"--subject=gateway", "--crd.poll-interval=5s", "--resource=" + strings.Join(resources, ",")}
	limited := c.ServiceAccount(t, c.Namespace(t), "gateway", cluster.Rule(group, "*"), cluster.Rule("gateway.networking.x-k8s.io", "*"))
	for source, user := range map[string]cluster.Access{"crd": c.Admin, "openapi": limited} {
		s := sw.Start(t, user, append(flags, "--crd.pin="+filepath.Join(dir, "experimental"))...)
		s.Eventually(followed)
		s.Now(sw.Equals("crd_up", sw.Labels{"source": source}, 13), sw.Equals("crd_pin_drift", nil, 0), sw.Equals("crd_loosened", nil, 0))
		s.Terminate()
	}
	// The standard channel lacks the experimental fields, so the comparison must find those.
	s := sw.Start(t, limited, append(flags, "--crd.pin="+filepath.Join(dir, "standard"))...)
	s.Eventually(sw.AtLeast("crd_pin_drift", sw.Resource("httproutes"), 1))
}
