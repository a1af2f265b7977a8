package writes_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestAWriteFromACopyOlderThanTheSubjectsOwnWriteIsStale(t *testing.T) {
	t.Parallel()
	widgets := shared.Get(t).Widgets(t)
	names := []string{"patched", "deleted", "read-live", "locked", "one-reconcile", "repeated"}
	widgets.Create(names...)
	s := startSidecar(t, shared.Get(t), neverStale, "--grace-period=2s")
	s.inform(widgets)
	s.stall()

	ctx, client, step := t.Context(), s.client(widgets), 0
	setStatus := func(name string) (version string) {
		step++
		patch := fmt.Appendf(nil, `{"status":{"observedGeneration":%d}}`, step)
		answer, err := client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		rig.Check(t, err)
		return answer.GetResourceVersion()
	}
	label := func() {
		must(t)(client.Patch(ctx, "repeated", types.MergePatchType, []byte(`{"metadata":{"labels":{"seen":"yes"}}}`), metav1.PatchOptions{}))
	}
	versions := map[string]string{}
	for _, name := range names {
		versions[name] = setStatus(name)
	}
	setStatus("one-reconcile")
	label()
	// An object is divergent once the write that it lacks is older than the grace period.
	s.Eventually(sw.Divergent(delivered(widgets), 0, 6, 0, 0), sw.AtLeast("staleness_seconds", delivered(widgets), 3),
		requests("patch", "ok", 8), kinds("stale_writes_total", nil), kinds("racing_writes_total", nil))

	lastWrites := time.Now()
	setStatus("patched")
	setStatus("patched") // this one follows an answer again
	label()              // a no-op, which only a copy without the label calls for
	setStatus("repeated")
	rig.Check(t, client.Delete(ctx, "deleted", metav1.DeleteOptions{}))
	must(t)(client.Get(ctx, "read-live", metav1.GetOptions{}))
	setStatus("read-live")
	rig.Check(t, client.Delete(ctx, "locked", *metav1.NewRVDeletionPrecondition(versions["locked"])))

	s.Eventually(requests("patch", "ok", 12), requests("delete", "ok", 2),
		kinds("stale_writes_total", map[string]float64{"overwrote": 3}), kinds("racing_writes_total", nil))
	if diff := cmp.Diff(map[string]string{"patched": "patch overwrote", "repeated": "patch overwrote", "deleted": "delete overwrote"}, s.named()); diff != "" {
		t.Error(diff)
	}
	s.Eventually(sw.AtLeast("last_sign_of_life_timestamp_seconds", nil, float64(lastWrites.Unix())))
}
