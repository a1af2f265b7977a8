// Package discover tests discover and check --all. They look at a whole cluster, so the tests that
// change what is found take turns on one.
package discover

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// found is the JSON of discover.
type found struct {
	Controllers []controller
	NotJudged   []struct{ Resource, Reason string }
	Warnings    []string
}

type controller struct {
	Name, Profile, ReadsSecrets, ChangesRBAC, Sidecar, Risk, NextStep string
	Kinds                                                             []struct {
		Resource           string
		ObservedGeneration bool
	}
	Lease, Workload, Account *link
}

type link struct {
	Namespace, Name string
	Guess           bool
}

func (l *link) String() string {
	if l == nil {
		return "none"
	}
	return fmt.Sprintf("%s/%s guess=%t", l.Namespace, l.Name, l.Guess)
}

func (f found) controller(t *testing.T, name string) controller {
	t.Helper()
	i := slices.IndexFunc(f.Controllers, func(c controller) bool { return c.Name == name })
	if i < 0 {
		t.Fatalf("%s is not among %+v", name, f.Controllers)
	}
	return f.Controllers[i]
}

func (c controller) judged() (kinds []string) {
	for _, k := range c.Kinds {
		if k.ObservedGeneration {
			kinds = append(kinds, k.Resource)
		}
	}
	return kinds
}

func run(t *testing.T, as cluster.Access, wantCode int, args ...string) string {
	t.Helper()
	stdout, stderr, code := sw.Command(t, append(args, "--kubeconfig="+as.Kubeconfig(t))...)
	if code != wantCode {
		t.Fatalf("%v: exit code %d, want %d\n%s\n%s", args, code, wantCode, stderr, stdout)
	}
	return stdout
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	rig.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

// verdictsOf spells a report's subjects in their order.
func verdictsOf(t *testing.T, report string) string {
	t.Helper()
	var all []string
	for _, s := range decode[struct {
		Subjects []struct{ Name, Verdict string }
	}](t, report).Subjects {
		all = append(all, s.Name+"="+s.Verdict)
	}
	return strings.Join(all, " ")
}

func expect(t *testing.T, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s: %v, want %s", what, got, want)
	}
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

// renamed gives a program another name. client-go makes a program's name its field manager.
func renamed(t *testing.T, program, name string) string {
	path := filepath.Join(t.TempDir(), name)
	rig.Check(t, os.Symlink(program, path))
	return path
}

// withSpec gives an object a field. One that is made with none never gets managedFields.
const withSpec = "spec: {size: 0}"

// operator is a sample controller with an account and an API group of its own, and one object.
type operator struct {
	*rig.Process
	objects *cluster.Objects
	account cluster.Access
}

func startOperator(t *testing.T, c *cluster.Cluster, manager, group string, flags ...string) operator {
	t.Helper()
	namespace := c.Namespace(t)
	o := operator{objects: c.WidgetsIn(t, group, namespace)}
	o.account = c.ServiceAccount(t, namespace, "operator", cluster.Rule(group, "widgets"), cluster.Rule(group, "widgets/status", "patch"),
		cluster.Rule("coordination.k8s.io", "leases", "*"))
	o.Process = rig.Start(t, rig.Command{Path: renamed(t, rig.Helper(t, sample.ClientGo), manager), Args: append([]string{
		"--kubeconfig=" + o.account.Kubeconfig(t), "--listen=" + rig.Address(t), "--resource=widgets.v1." + group, "--write-status",
	}, flags...)})
	o.objects.CreateFrom("one", withSpec)
	return o
}

func awaitStatus(t *testing.T, objects *cluster.Objects, name string) {
	t.Helper()
	rig.Eventually(t, "the status of "+objects.Name(), func() error {
		object := objects.Get(name)
		if status, _ := object.Object["status"].(map[string]any); status["observedGeneration"] != object.GetGeneration() {
			return fmt.Errorf("it is %v", status)
		}
		return nil
	})
}

func deployments(t *testing.T, c *cluster.Cluster, namespace string) *cluster.Objects {
	return c.Objects(t, schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}, "Deployment", namespace)
}
