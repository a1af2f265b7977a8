// Package drill_test runs stalewatch-drill on controllers whose bugs are known.
package drill_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

var repeats = flag.Int("drill.repeats", 1, "how many times to drill each sample and its twin")

// drillLimit is reached only by a drill that hangs.
const drillLimit = 15 * time.Minute

// Without --validate=false, kubectl has the new API server build its OpenAPI documents, which takes long.
const (
	installCRD   = "kubectl create --validate=false -f crd.yaml"
	createWidget = "kubectl create --validate=false -f widget.yaml"
	awaitReady   = "kubectl wait --for=jsonpath={.status.phase}=Ready widget/one"
	deleteWidget = "kubectl delete widget one"
)

func TestMain(m *testing.M) {
	// A drill waits for about half of its time.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}

type report struct {
	Findings []finding
	Runs     []struct {
		Fault                 string
		Played                bool
		Seconds, FaultSeconds float64
	}
}

type finding struct {
	Fault, Group, Resource, Effect, Replay string
	Objects                                []string
	Writes                                 []struct{ CacheLacked []string }
}

// command is the drill, run in testdata, with the control plane's programs where it looks for them.
func command(t *testing.T, args ...string) rig.Command {
	t.Helper()
	assets := t.TempDir()
	rig.Check(t, os.Symlink(rig.Helper(t, "etcd"), filepath.Join(assets, "etcd")))
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kubectl"} {
		rig.Check(t, os.Symlink(rig.Kubernetes(t, "", name), filepath.Join(assets, name)))
	}
	return rig.Command{
		Path: rig.Build(t, "probe/stalewatch-drill", "stalewatch-drill"),
		Args: args,
		Env:  []string{"KUBEBUILDER_ASSETS=" + assets},
		Dir:  "testdata",
	}
}

func finish(t *testing.T, c rig.Command) (p *rig.Process, exitCode int) {
	t.Helper()
	p = rig.Start(t, c)
	for deadline := time.Now().Add(drillLimit); p.Running() && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	return p, p.Wait()
}

// drill runs a whole drill, and checks that its exit code fits its report.
func drill(t *testing.T, args ...string) report {
	t.Helper()
	p, exitCode := finish(t, command(t, append(args, "--output=json")...))
	t.Log(p.Stderr())
	var r report
	if err := json.Unmarshal([]byte(p.Stdout()), &r); err != nil {
		t.Fatalf("the drill exited with %d, and gave no report: %v", exitCode, err)
	}
	t.Logf("runs: %+v", r.Runs)
	if want := min(len(r.Findings), 1); exitCode != want {
		t.Errorf("the drill exited with %d, want %d", exitCode, want)
	}
	return r
}

func (r report) expectNothingFound(t *testing.T, fault string) {
	t.Helper()
	if len(r.Findings) > 0 {
		t.Errorf("a correct controller was blamed: %+v", r.Findings)
	}
	for _, run := range r.Runs {
		if run.Fault == fault && run.Played {
			return
		}
	}
	t.Errorf("%s was never played", fault)
}

func (r report) expectFinding(t *testing.T, effect string) finding {
	t.Helper()
	i := slices.IndexFunc(r.Findings, func(f finding) bool { return f.Effect == effect })
	if i < 0 {
		t.Fatalf("there is no %s among %+v", effect, r.Findings)
	}
	return r.Findings[i]
}
