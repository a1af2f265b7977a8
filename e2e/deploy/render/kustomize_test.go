package render

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/node"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

func TestKustomizePatchGivesWhatInjectDoes(t *testing.T) {
	base, err := os.ReadFile("testdata/controllers.yaml")
	rig.Check(t, err)
	inject := func(flags ...string) string {
		return node.Output(t, rig.Command{Path: rig.Stalewatch(t), Args: append([]string{"inject", "--image=stalewatch:test", "testdata/controllers.yaml"}, flags...)})
	}
	dir := t.TempDir()
	for name, text := range map[string]string{
		"base.yaml": string(base), "stalewatch.yaml": inject("--kustomize"),
		"kustomization.yaml": "resources: [base.yaml]\npatches: [{path: stalewatch.yaml}]\n",
	} {
		rig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	built := node.Output(t, rig.Command{Path: rig.Program(t, "kustomize"), Args: []string{"build", dir}})

	// The order of containers counts, and that of the other lists does not. A patch replaces a variable
	// that inject would keep under another name, since its base still has it.
	if diff := cmp.Diff(decode[appsv1.Deployment](t, inject()), decode[appsv1.Deployment](t, built),
		cmp.Transformer("variables", func(env []corev1.EnvVar) map[string]corev1.EnvVar {
			byName := map[string]corev1.EnvVar{}
			for _, v := range env {
				if !strings.HasPrefix(v.Name, "STALEWATCH_ORIGINAL_") {
					byName[v.Name] = v
				}
			}
			return byName
		}),
		cmpopts.SortSlices(func(a, b corev1.Volume) bool { return a.Name < b.Name }),
		cmpopts.SortSlices(func(a, b corev1.VolumeMount) bool { return a.MountPath < b.MountPath }),
	); diff != "" || strings.Count(built, "image: stalewatch:") != 4 {
		t.Errorf("want four sidecars, as from inject (-inject +kustomize):\n%s", diff)
	}

	// But a variable can refer only to those before it.
	for _, deployment := range decode[appsv1.Deployment](t, built) {
		for _, c := range deployment.Spec.Template.Spec.Containers {
			defined := map[string]bool{}
			for _, v := range c.Env {
				for _, reference := range regexp.MustCompile(`\$\((\w+)\)`).FindAllStringSubmatch(v.Value, -1) {
					if !defined[reference[1]] {
						t.Errorf("in %s, %s refers to %s, which does not come before it", deployment.Name, v.Name, reference[1])
					}
				}
				defined[v.Name] = true
			}
		}
	}
}
