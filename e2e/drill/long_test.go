//go:build long

package drill_test

import (
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// These controllers believe a list from the past: they go back to the earlier template, make Pods for it, and end
// on a higher revision. They survive the other faults.
func TestKubeControllerManager(t *testing.T) {
	t.Parallel()
	manager := rig.Kubernetes(t, "", "kube-controller-manager") +
		` --kubeconfig="$KUBECONFIG" --controllers=deployment,replicaset --secure-port=0 --flex-volume-plugin-dir=` + t.TempDir()
	r := drill(t, "--controller", manager, "--workload", "./rollout.sh")
	for _, f := range r.Findings {
		if f.Fault != "rewind" {
			t.Errorf("unexpected finding: %+v", f)
		}
	}
}

func TestAStatusThatGoesBackwardsIsAStaleWrite(t *testing.T) {
	t.Parallel()
	sample{
		name: "phases", workload: []string{createWidget, awaitReady},
		fault: "lag", resource: "widgets.example.com",
		effect: "stale_write", object: "widgets.example.com default/one", lacked: "status.phase",
	}.play(t)
}

func TestACorrectEnvtestSuitePasses(t *testing.T) {
	t.Parallel()
	drill(t, suiteArgs(t, "-corrected")...).expectNothingFound(t, "lag")
}

// The workload ends only once the garbage collector has removed the child.
func TestControllerManagerCollectsGarbage(t *testing.T) {
	t.Parallel()
	drill(t, "--controller-manager", "--setup", installCRD, "--controller", rig.Helper(t, "sample-flawed")+" --corrected replicas",
		"--workload", createWidget+" && "+awaitReady+" && "+deleteWidget+" && kubectl wait --for=delete configmaps -l widget=one",
		"--fault=crash", "--resource=configmaps",
	).expectNothingFound(t, "crash")
}
