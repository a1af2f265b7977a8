// Package footprint_test drafts roles from what controllers do behind the tap, and then has a real API
// server hold the controllers to them.
package footprint_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var shared = cluster.NewShared(cluster.Options{
	Audit: true, Flags: []string{"--enable-admission-plugins=OwnerReferencesPermissionEnforcement", "--audit-policy-file=testdata/audit.yaml"},
})

func TestMain(m *testing.M) { shared.Main(m) }

// sidecar is stalewatch with its tap on.
type sidecar struct {
	*sw.Stalewatch
	t            *testing.T
	address, dir string
}

func startSidecar(t *testing.T, as cluster.Access, flags ...string) *sidecar {
	t.Helper()
	s := &sidecar{t: t, address: rig.Address(t), dir: t.TempDir()}
	s.Stalewatch = sw.Start(t, as, append([]string{
		"--subject=" + as.Namespace, "--tap.listen-address=" + s.address, "--tap.dir=" + s.dir, "--evidence.interval=1s",
	}, flags...)...)
	return s
}

// via leads an identity through the tap.
func (s *sidecar) via(as cluster.Access) cluster.Access {
	return as.Via("https://"+s.address, filepath.Join(s.dir, "ca.crt"))
}

func (s *sidecar) client(as cluster.Access) kubernetes.Interface {
	client, err := kubernetes.NewForConfig(s.via(as).Config())
	rig.Check(s.t, err)
	return client
}

// summary is one subject in the output of `stalewatch footprint --output=json`.
type summary struct {
	RulesKnown bool
	Granted    int
	Caveats    []string
	Rights     []struct {
		Group, Resource, Verb, State, Risk, Reason string
		OnlyUsedIn                                 []string
	}
}

// states has keys such as "get pods/log".
func (s summary) states() map[string]string {
	states := map[string]string{}
	for _, r := range s.Rights {
		states[r.Verb+" "+r.Resource] = r.State
	}
	return states
}

func footprint(t *testing.T, args ...string) (summary, error) {
	t.Helper()
	stdout, stderr, code := sw.Command(t, append([]string{"footprint", "--output=json"}, args...)...)
	if code != 0 {
		return summary{}, fmt.Errorf("exit code %d: %s", code, stderr)
	}
	var document struct{ Subjects []summary }
	rig.Check(t, json.Unmarshal([]byte(stdout), &document))
	if len(document.Subjects) != 1 {
		t.Fatalf("want one subject, got %s", stdout)
	}
	return document.Subjects[0], nil
}

// await waits until the rights have these states. "" stands for a right that is not listed.
func (s *sidecar) await(want map[string]string) summary {
	s.t.Helper()
	var got summary
	rig.Eventually(s.t, "the footprint", func() (err error) {
		if got, err = footprint(s.t, "--url="+s.URL); err != nil {
			return err
		}
		states := got.states()
		for right, state := range want {
			if states[right] != state {
				return fmt.Errorf("%q is %q, want %q; all are %v", right, states[right], state, states)
			}
		}
		return nil
	})
	return got
}

// stop ends the sidecar in good order, and returns the path of its log.
func (s *sidecar) stop() string {
	s.t.Helper()
	s.Interrupt()
	return rig.File(s.t, "evidence.log", s.Stdout())
}

// draft needs --force, since no test watches for an hour.
func draft(t *testing.T, args ...string) string {
	t.Helper()
	args = append([]string{"footprint", "--output=role", "--force", "--kubeconfig=" + shared.Get(t).Admin.Kubeconfig(t)}, args...)
	role, stderr, code := sw.Command(t, args...)
	if code != 0 || stderr != "" {
		t.Fatalf("exit code %d: %s", code, stderr)
	}
	return role
}

// apply hands a draft to kubectl, as it is.
func apply(t *testing.T, c *cluster.Cluster, role string) {
	t.Helper()
	_, stderr, code := rig.Run(t, rig.Command{
		Path: rig.Kubernetes(t, "", "kubectl"), Args: []string{"--kubeconfig=" + c.Admin.Kubeconfig(t), "apply", "-f", "-"},
		Stdin: strings.NewReader(role),
	})
	if code != 0 {
		t.Fatalf("kubectl apply: %s\n%s", stderr, role)
	}
}
