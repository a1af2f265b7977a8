// Package deploy installs the image and the chart in a cluster that runs pods. It starts that cluster
// itself, unless STALEWATCH_E2E_KUBECONFIG names one: see docs/testing.md.
package deploy

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/node"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
)

const hooked = "hooked"

// noNode says why there is no node to run the tests on.
var noNode error

func TestMain(m *testing.M) {
	if os.Getenv(kubeconfigVariable) == "" && !node.Inside() {
		scope, code := rig.NewScope("node", os.Stderr), 0
		noNode = scope.Do(func() {
			rig.Stalewatch(scope)
			rig.Helper(scope, sample.ClientGo)
			rig.Helper(scope, hooked)
			code = node.Reenter(scope)
		})
		scope.Close()
		if noNode == nil {
			if scope.Failed() {
				code = 1
			}
			os.Exit(code)
		}
	}
	// The tests mostly wait.
	if err := flag.Set("test.parallel", "16"); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	m.Run()
}

func TestDeployment(t *testing.T) {
	if stop, ok := errors.AsType[*rig.Stop](noNode); ok && stop.Skipped {
		t.Skip(stop.Message)
	}
	rig.Check(t, noNode)
	s := newSite(t)
	s.install(t)

	t.Run("side by side", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"one label is enough":            s.oneLabel,
			"a Job completes":                s.job,
			"a blind sidecar gates nothing":  s.blindReference,
			"a bad annotation is a warning":  s.badAnnotation,
			"certificates rotate unnoticed":  s.certificateRotation,
			"sidecars get opt-in rights":     s.sidecarRights,
			"inject needs no webhook":        s.injectCommand,
			"two pods on the host's network": s.hostNetwork,
			"who sees names":                 s.whoSeesNames,
			"a service mesh":                 s.serviceMesh,
			"variables from a ConfigMap":     s.variablesFromConfigMap,
			"OpenShift":                      s.openShift,
			"discovered values":              s.discoveredValues,
			"three shards":                   s.shards,
			"tap across restarts":            func(t *testing.T) { s.acrossRestarts(t, tapMode) },
			"hook across restarts":           func(t *testing.T) { s.acrossRestarts(t, hookMode) },
			"tap behind a liveness probe":    func(t *testing.T) { s.liveness(t, tapMode) },
			"hook behind a liveness probe":   func(t *testing.T) { s.liveness(t, hookMode) },
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	// Each of these would disturb the others.
	t.Run("the manual's task pages", s.taskPages)
	t.Run("a sidecar under pressure", s.underPressure)
	t.Run("paused kube-controller-manager", s.pausedControllerManager)
	t.Run("webhook scaled to zero", s.webhookAway)
	t.Run("upgrade and uninstall", s.upgradeAndUninstall)
	t.Run("a fleet from one install", s.fleet)
}
