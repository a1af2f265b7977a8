package drill_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// sample is a controller with a bug, and what the drill has to say of it.
type sample struct {
	// name is that of a controller in the package flawed, or of a Python file.
	name            string
	workload        []string
	fault, resource string
	effect, object  string
	// lacked is part of what the story says that the cache lacked at a write.
	lacked string
}

func TestEachFaultFindsItsBugAndSparesTheTwin(t *testing.T) {
	t.Parallel()
	for _, s := range []sample{
		{
			name: "replicas", workload: []string{createWidget, awaitReady},
			fault: "lag", resource: "configmaps",
			effect: "extra_create", object: "configmaps default/one-", lacked: "the creation of configmaps default/one-",
		},
		{
			name: "mirror", workload: []string{createWidget, awaitReady, deleteWidget},
			fault: "skip", resource: "widgets.example.com",
			effect: "end_state", object: "configmaps default/one",
		},
		{
			name: "storage", workload: []string{createWidget, awaitReady, deleteWidget, createWidget, awaitReady},
			fault: "rewind", resource: "widgets.example.com",
			effect: "extra_delete", object: "configmaps default/one", lacked: "the deletion of widgets default/one",
		},
		{
			name: "pair", workload: []string{createWidget, awaitReady},
			fault: "crash", resource: "configmaps",
			effect: "end_state", object: "secrets default/one",
		},
		{
			name: "greeter.py", workload: []string{createWidget},
			fault: "definition", resource: "widgets.example.com",
			effect: "end_state", object: "widgets.example.com default/one",
		},
	} {
		s.play(t)
	}
}

func (s sample) play(t *testing.T) {
	for n := range *repeats {
		t.Run(fmt.Sprintf("%s/flawed/%d", s.fault, n+1), func(t *testing.T) {
			t.Parallel()
			s.check(t, drill(t, s.args(t, "")...).expectFinding(t, s.effect))
		})
		t.Run(fmt.Sprintf("%s/corrected/%d", s.fault, n+1), func(t *testing.T) {
			t.Parallel()
			drill(t, s.args(t, "--corrected")...).expectNothingFound(t, s.fault)
		})
	}
}

func (s sample) args(t *testing.T, controllerFlag string) []string {
	var controller []string
	if filepath.Ext(s.name) == ".py" {
		controller = []string{rig.Program(t, "/usr/bin/python3"), s.name, controllerFlag}
	} else {
		controller = []string{rig.Helper(t, "sample-flawed"), controllerFlag, s.name}
	}
	return []string{
		"--setup", installCRD, "--controller", strings.Join(controller, " "), "--workload", strings.Join(s.workload, " && "),
		"--fault", s.fault, "--resource", s.resource, "--moments=1", "--patience=5s",
	}
}

func (s sample) check(t *testing.T, f finding) {
	t.Helper()
	if resource, group, _ := strings.Cut(s.resource, "."); f.Fault != s.fault || f.Resource != resource || f.Group != group {
		t.Errorf("the finding is for %s on %q in %q", f.Fault, f.Resource, f.Group)
	}
	if !slices.ContainsFunc(f.Objects, func(object string) bool { return strings.HasPrefix(object, s.object) }) {
		t.Errorf("the finding names %q, want %s", f.Objects, s.object)
	}
	if !strings.Contains(fmt.Sprint(f.Writes), s.lacked) {
		t.Errorf("the cache is said to have lacked %q, want %s", f.Writes, s.lacked)
	}
	if want := "--fault " + s.fault + " --resource " + s.resource; !strings.Contains(f.Replay, want) {
		t.Errorf("the replay command %q lacks %q", f.Replay, want)
	}
}

// suiteArgs drills an envtest suite, which is the controller and the workload at once.
func suiteArgs(t *testing.T, flags string) []string {
	suite := filepath.Join(t.TempDir(), "suite.test")
	build := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", suite, "./testdata/suite")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the suite: %v\n%s", err, output)
	}
	return []string{"--workload", suite + " -crd=crd.yaml " + flags, "--fault=lag", "--resource=configmaps"}
}

func TestAnEnvtestSuiteIsControllerAndWorkload(t *testing.T) {
	t.Parallel()
	drill(t, suiteArgs(t, "")...).expectFinding(t, "extra_create")
}
