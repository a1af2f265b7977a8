package render

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/node"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// The binaries are left out: each platform is a cold build, and the image is built by the same script.
func TestDistPackagesTheChartUnderItsVersion(t *testing.T) {
	dist, helm := t.TempDir(), rig.Program(t, "helm")
	node.Output(t, rig.Command{
		Path: filepath.Join(rig.Root(t), "hack", "dist.sh"), Env: []string{"VERSION=v1.2.3", "PLATFORMS= ", "DIST=" + dist, "HELM=" + helm},
	})
	const name = "stalewatch-1.2.3.tgz"
	chart, err := os.ReadFile(filepath.Join(dist, name))
	rig.Check(t, err)
	sums, err := os.ReadFile(filepath.Join(dist, "SHA256SUMS"))
	if want := fmt.Sprintf("%x  %s\n", sha256.Sum256(chart), name); err != nil || string(sums) != want {
		t.Errorf("SHA256SUMS holds %q (%v), want %q", sums, err, want)
	}
	manifests := node.Output(t, rig.Command{Path: helm, Args: []string{"template", filepath.Join(dist, name), "--set=standalone.enabled=true"}})
	if !strings.Contains(manifests, `image: "stalewatch:1.2.3"`) {
		t.Errorf("the packaged chart does not use the image of its version:\n%s", manifests)
	}
}
