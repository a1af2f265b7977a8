package writes_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// content is in every body, and must be in no output.
const content = "a-private-value"

var setContent = []byte(`{"data":{"key":"` + content + `"}}`)

func configMap(name, version string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}, Data: map[string]string{"key": content}}
}

// changeUnseen stalls the subject's watch, and then changes all of five objects but one.
func changeUnseen(s *sidecar, maps *cluster.Objects) (oldVersion string, lift func()) {
	maps.Create("refused", "replaced", "deleted", "changed", "unchanged")
	oldVersion = maps.Get("refused").GetResourceVersion()
	s.inform(maps)
	lift = s.stall()
	maps.Update("refused", "changed")
	maps.Delete("replaced", "deleted")
	maps.Create("replaced")
	return oldVersion, lift
}

func writeWithClientGo(t *testing.T, s *sidecar, namespace, oldVersion string) {
	t.Helper()
	ctx, client := t.Context(), s.protobuf().CoreV1().ConfigMaps(namespace)
	if _, err := client.Update(ctx, configMap("refused", oldVersion), metav1.UpdateOptions{}); !errors.IsConflict(err) {
		t.Fatalf("the update from an old version gave %v", err)
	}
	rig.Check(t, client.Delete(ctx, "replaced", metav1.DeleteOptions{}))
	_, err := client.Create(ctx, configMap("deleted", ""), metav1.CreateOptions{})
	rig.Check(t, err)
	for _, name := range []string{"changed", "unchanged"} {
		_, err = client.Patch(ctx, name, types.StrategicMergePatchType, setContent, metav1.PatchOptions{})
		rig.Check(t, err)
	}
}

func writeWithPython(t *testing.T, s *sidecar, namespace, oldVersion string) {
	t.Helper()
	_, stderr, code := rig.Run(t, rig.Command{
		Path: rig.Program(t, "/usr/bin/python3"),
		Args: []string{filepath.Join(rig.Root(t), "e2e", "writes", "testdata", "writer.py"), namespace, oldVersion, content},
		Env:  []string{"KUBECONFIG=" + s.subject.Kubeconfig(t)},
	})
	if strings.Contains(stderr, "No module named 'kubernetes'") {
		rig.Missing(t, "the Python client", "run `make tools`")
	}
	if code != 0 {
		t.Fatal(stderr)
	}
}

func TestEachKindIsCountedOnceAndNamedEverywhere(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(*testing.T, *sidecar, string, string){"protobuf": writeWithClientGo, "python": writeWithPython} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			maps := c.ConfigMaps(t, c.Namespace(t))
			s := startSidecar(t, c, soonStale, "--evidence.object-names", "--log.level=debug")
			began := time.Now()
			oldVersion, lift := changeUnseen(s, maps)
			// The last change, too, is to be as old as the limit.
			s.Eventually(sw.Stale(delivered(maps)), sw.AtLeast("staleness_seconds", delivered(maps), 10+time.Since(began).Seconds()),
				kinds("stale_writes_total", nil))

			write(t, s, maps.Namespace, oldVersion)
			once := kinds("stale_writes_total", map[string]float64{"refused": 1, "hit_replacement": 1, "revived": 1, "overwrote": 1, "while_stale": 1})
			s.Eventually(once, kinds("racing_writes_total", nil), sw.Equals("skipped_requests_total", nil, 0),
				requests("update", "conflict", 1), requests("delete", "ok", 1), requests("create", "ok", 1), requests("patch", "ok", 2),
				requests("list", "ok", 1), requests("watch", "ok", 1))
			want := map[string]string{
				"refused": "update refused", "replaced": "delete hit_replacement", "deleted": "create revived",
				"changed": "patch overwrote", "unchanged": "patch while_stale",
			}
			if diff := cmp.Diff(want, s.named()); diff != "" {
				t.Error(diff)
			}
			for _, w := range s.report().Subjects[0].StaleWrites {
				if w.Namespace != maps.Namespace || w.Resource != "configmaps" || w.BehindSeconds < 9 {
					t.Errorf("the report has %+v", w)
				}
			}
			awaitBlastRadius(s, false)
			lift()
			awaitBlastRadius(s, true)
			s.Now(once)
			checkOutputs(s, maps.Key("unchanged"))
		})
	}
}

func awaitBlastRadius(s *sidecar, ended bool) {
	s.t.Helper()
	const want = "[{configmaps delete 1 [{replaced}]} {configmaps create 1 [{deleted}]} {configmaps patch 2 [{changed} {unchanged}]}]"
	rig.Eventually(s.t, "the episode's blast radius", func() error {
		episodes := s.report().Episodes
		if len(episodes) != 1 || fmt.Sprint(episodes[0].Writes) != want || len(episodes[0].Objects) != 4 || (episodes[0].End != "") != ended {
			return fmt.Errorf("the episodes are %+v", episodes)
		}
		return nil
	})
}

// checkOutputs looks for a written object's key wherever it belongs, and for its content everywhere.
func checkOutputs(s *sidecar, key string) {
	s.t.Helper()
	outputs := map[string]string{}
	for _, path := range []string{"/", "/metrics", "/api/v1/report"} {
		_, outputs[path] = s.Get(path)
	}
	outputs["check"], _, _ = sw.Command(s.t, "check", "--url="+s.URL)
	s.Interrupt()
	outputs["log"] = s.Stderr()
	outputs["evidence"] = s.Stdout()
	outputs["evidence report"], _, _ = sw.Command(s.t, "evidence", rig.File(s.t, "evidence.jsonl", s.Stdout()))
	for name, output := range outputs {
		if strings.Contains(output, content) {
			s.t.Errorf("%s shows a field's value", name)
		}
		if named := name != "/metrics" && name != "log"; strings.Contains(output, key) != named {
			s.t.Errorf("%s should name %s: %t, and reads:\n%s", name, key, named, output)
		}
	}
}

func TestWritesWithinTheGracePeriodAreCountedApart(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	s := startSidecar(t, c, neverStale, "--grace-period=5m")
	oldVersion, _ := changeUnseen(s, maps)
	maps.Create("later", "last")
	s.Eventually(sw.Equals("shadow_objects", nil, 6)) // which only the last event makes

	writeWithClientGo(t, s, maps.Namespace, oldVersion)
	s.Eventually(requests("patch", "ok", 2), kinds("stale_writes_total", nil),
		kinds("racing_writes_total", map[string]float64{"refused": 1, "hit_replacement": 1, "revived": 1, "overwrote": 1}))
}

func TestTheGateTurnsItAllOff(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	s := startSidecar(t, c, neverStale, "--grace-period=1s", "--feature-gates=Writes=false")
	oldVersion, lift := changeUnseen(s, maps)
	s.Eventually(sw.Divergent(delivered(maps), 0, 2, 1, 1))
	writeWithClientGo(t, s, maps.Namespace, oldVersion)
	lift()
	s.Eventually(sw.Divergent(delivered(maps), 0, 0, 0, 0))
	s.Now(sw.Absent("requests_total", nil), sw.Absent("stale_writes_total", nil), sw.Absent("looping_objects", nil))
}
