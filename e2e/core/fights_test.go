package core

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const churnWindow = "--churn.window=10s"

type fight struct {
	Namespace, Name  string
	Fields, Managers []string
	ChangesPerMinute float64
}

func fightsOf(s *sw.Stalewatch) (all []fight) {
	var report struct {
		Subjects []struct{ Resources []struct{ Fights []fight } }
	}
	s.DecodeReport(&report)
	for _, r := range report.Subjects[0].Resources {
		all = append(all, r.Fights...)
	}
	return all
}

func contested(objects *cluster.Objects, count float64) sw.Condition {
	return sw.Equals("contested_objects", sw.Resource(objects.Resource), count)
}

func patchAs(t *testing.T, manager string, objects *cluster.Objects, name, patch string, subresource ...string) {
	t.Helper()
	_, err := objects.Client.Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager}, subresource...)
	rig.Check(t, err)
}

func applyAs(t *testing.T, manager string, objects *cluster.Objects, name, annotation string) {
	t.Helper()
	manifest := fmt.Appendf(nil, "{apiVersion: %q, kind: %s, metadata: {name: %s, annotations: {%s}}}", objects.GroupVersion(), objects.Kind, name, annotation)
	_, err := objects.Client.Patch(t.Context(), name, types.ApplyPatchType, manifest, metav1.PatchOptions{FieldManager: manager, Force: new(true)})
	rig.Check(t, err)
}

func watchForFights(t *testing.T, objects *cluster.Objects, flags ...string) *sw.Stalewatch {
	t.Helper()
	s := watch(t, shared.Get(t).Admin, append(flags, churnWindow, "--resource="+objects.Name(), "--namespace="+objects.Namespace)...)
	s.Eventually(sw.Equals("shadow_up", sw.Resource(objects.Resource), 1))
	return s
}

func TestAFightIsNamedAndClears(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	const value = "value-that-must-not-show"
	// A Secret's shadow reads protobuf metadata, and a Widget's whole JSON.
	for _, objects := range []*cluster.Objects{c.Secrets(t, c.Namespace(t)), c.Widgets(t)} {
		t.Run(objects.Resource, func(t *testing.T) {
			t.Parallel()
			objects.Create("x", "bystander")
			s := watchForFights(t, objects, "--evidence.object-names", "--evidence.interval=1s")
			off := watchForFights(t, objects, "--feature-gates=Fights=false")
			s.Now(contested(objects, 0))
			for range 3 {
				applyAs(t, "operator", objects, "x", "example.com/mode: "+value+"-1")
				patchAs(t, "enforcer", objects, "x", `{"metadata":{"annotations":{"example.com/mode":"`+value+`-2"}}}`)
			}
			// The field had no owner at first, so this is where it comes back for the third time.
			applyAs(t, "operator", objects, "x", "example.com/mode: "+value+"-1")
			s.Eventually(contested(objects, 1))
			got := fightsOf(s)
			if len(got) != 1 || got[0].Name != "x" || got[0].Namespace != objects.Namespace || got[0].ChangesPerMinute < 20 ||
				!slices.Equal(got[0].Fields, []string{"metadata.annotations.example.com/mode"}) ||
				!slices.Equal(got[0].Managers, []string{"enforcer", "operator"}) {
				t.Errorf("got %+v", got)
			}
			_, page := s.Get("/")
			_, report := s.Get("/api/v1/report")
			off.Now(sw.Absent("contested_objects", nil))
			s.Eventually(contested(objects, 0))
			for where, text := range map[string]string{"page": page, "report": report, "evidence": s.Stdout()} {
				if !strings.Contains(text, "example.com/mode") || !strings.Contains(text, "enforcer") || strings.Contains(text, value) {
					t.Errorf("the %s must name the field and the manager, and no value:\n%s", where, text)
				}
			}
		})
	}
}

func TestAFightOverManyObjectsInWholePassesIsFound(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	// Few objects with long managedFields stand for several hundred Deployments, in fewer writes.
	const objects = 30
	var keys []string
	for i := range 400 {
		keys = append(keys, fmt.Sprintf("%s-%d: a", strings.Repeat("k", 40), i))
	}
	for i := range objects {
		maps.CreateFrom(fmt.Sprint("o", i), "{data: {"+strings.Join(keys, ", ")+"}}")
	}
	s := watch(t, c.Admin, "--resource="+maps.Name(), "--namespace="+maps.Namespace)
	s.Eventually(contested(maps, 0))
	for pass := range 7 {
		for i := range objects {
			patchAs(t, fmt.Sprint("manager-", pass%2), maps, fmt.Sprint("o", i), fmt.Sprintf(`{"data":{"replicas":"%d"}}`, pass%2))
		}
	}
	s.Eventually(contested(maps, objects), sw.Equals("fight_changes_skipped_total", nil, 0))
}

func TestDeletingWhatAnotherCreatesIsAFight(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	s := watchForFights(t, maps)
	for range 4 {
		applyAs(t, "maker", maps, "x", "a: b")
		maps.Delete("x")
	}
	s.Eventually(contested(maps, 1))
	if got := fightsOf(s); len(got) != 1 || !slices.Equal(got[0].Managers, []string{"maker"}) {
		t.Errorf("got %+v", got)
	}
}

func TestHealthyWritersAreNoFight(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	objects := c.Widgets(t)
	leases := c.Objects(t, schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}, "Lease", objects.Namespace)
	objects.Create("shared", "handed-over", "drifting", "selected", "last")
	leases.Create("lease")
	s := watchForFights(t, objects, "--resource="+leases.Name(), "--selector=!hidden")
	s.Eventually(contested(leases, 0))
	for i := range 6 {
		size := fmt.Sprintf(`{"spec":{"size":%d}}`, i)
		patchAs(t, "user", objects, "shared", size)
		patchAs(t, "scaler", objects, "shared", fmt.Sprintf(`{"spec":{"replicas":%d}}`, i))
		patchAs(t, "controller", objects, "shared", fmt.Sprintf(`{"status":{"heartbeat":%d}}`, i), "status")
		applyAs(t, fmt.Sprint("agrees-", i%2), objects, "shared", "colour: red")
		patchAs(t, []string{"old", "new"}[i/3], objects, "handed-over", size)
		patchAs(t, []string{"gitops", "gitops", "admin", "gitops", "admin", "gitops"}[i], objects, "drifting", size)
		patchAs(t, "user", objects, "selected", `{"metadata":{"labels":{"hidden":"yes"}}}`)
		patchAs(t, "user", objects, "selected", `{"metadata":{"labels":null}}`)
		for _, holder := range []string{"a", "b"} {
			patchAs(t, holder, leases, "lease", `{"spec":{"holderIdentity":"`+holder+`"}}`)
		}
	}
	objects.Delete("last")
	s.Eventually(sw.Equals("shadow_objects", widgets, 4))
	s.Always(time.Second, contested(objects, 0), contested(leases, 0), sw.Equals("fight_changes_skipped_total", nil, 0))
}
