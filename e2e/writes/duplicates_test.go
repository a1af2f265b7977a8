package writes_test

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// parent is a controller that keeps a number of ConfigMaps for one Widget, and whose watches are 2 s late.
type parent struct {
	*sidecar
	widgets, children *cluster.Objects
	contentType       string
	template          *corev1.ConfigMap

	made, deleted atomic.Int64

	mu     sync.Mutex
	cached map[string]bool
}

func startParent(t *testing.T, contentType string) *parent {
	c := shared.Get(t)
	p := &parent{widgets: c.Widgets(t), contentType: contentType, cached: map[string]bool{}}
	p.children = c.ConfigMaps(t, p.widgets.Namespace)
	owner := p.widgets.CreateFrom("shop", "{}")
	p.template = configMap("", "")
	p.template.GenerateName = "shop-"
	p.template.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	p.sidecar = startSidecar(t, c, "--evidence.object-names")
	p.inform(p.widgets)
	p.inform(p.children, func(event watch.Event) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if event.Type == watch.Deleted {
			delete(p.cached, nameOf(event))
		} else {
			p.cached[nameOf(event)] = true
		}
	})
	p.faults.Delay(subjectOnly, 2*time.Second)
	// A real controller adds its finalizer first, and that event comes after the first children are made.
	must(t)(p.client(p.widgets).Patch(t.Context(), "shop", types.MergePatchType, []byte(`{"metadata":{"finalizers":["example.com/f"]}}`), metav1.PatchOptions{}))
	return p
}

func (p *parent) cachedNames() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.cached))
}

// reconcile makes or deletes children until those that it was told of are as many as it wants.
func (p *parent) reconcile(ctx context.Context, existing []string, want int) {
	client := typedClient(p.subject, p.contentType).CoreV1().ConfigMaps(p.children.Namespace)
	for range want - len(existing) {
		if _, err := client.Create(ctx, p.template, metav1.CreateOptions{}); err == nil {
			p.made.Add(1)
		}
	}
	for _, name := range existing[min(want, len(existing)):] {
		if client.Delete(ctx, name, metav1.DeleteOptions{}) == nil {
			p.deleted.Add(1)
		}
	}
	status := fmt.Appendf(nil, `{"status":{"children":%d}}`, len(existing))
	_, _ = p.client(p.widgets).Patch(ctx, "shop", types.MergePatchType, status, metav1.PatchOptions{}, "status")
}

// awaitCached waits until the cache has every child that exists, and they are so many.
func (p *parent) awaitCached(want int) {
	p.t.Helper()
	rig.Eventually(p.t, "the children in the cache", func() error {
		existing, cached := int(p.made.Load()-p.deleted.Load()), len(p.cachedNames())
		if existing != want || cached != want {
			return fmt.Errorf("%d exist, and %d are cached", existing, cached)
		}
		return nil
	})
}

func TestChildrenMadeAgainFromALateCacheAreDuplicates(t *testing.T) {
	t.Parallel()
	for name, contentType := range map[string]string{"json": runtime.ContentTypeJSON, "protobuf": runtime.ContentTypeProtobuf} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startParent(t, contentType)
			stop := every(t, 700*time.Millisecond, func(ctx context.Context) { p.reconcile(ctx, p.cachedNames(), 3) })
			p.Eventually(sw.AtLeast("requests_total", sw.Labels{"verb": "delete", "result": "ok"}, 1))
			p.awaitCached(3)
			stop()

			surplus := float64(p.deleted.Load())
			t.Logf("%d children were made for 3", p.made.Load())
			p.Eventually(kinds("stale_writes_total", map[string]float64{"duplicated": surplus}), sw.NoEpisode(delivered(p.children)))
			for name, write := range p.named() {
				if write != "create duplicated" || slices.Contains(p.cachedNames(), name) {
					t.Errorf("the report has %s: %s", name, write)
				}
			}
			check, _, _ := sw.Command(t, "check", "--url="+p.URL)
			if !strings.Contains(check, " too many for Widget "+p.widgets.Key("shop")) || !strings.Contains(check, "fixed names") {
				t.Errorf("check lacks the owner or the advice:\n%s", check)
			}
			checkOutputs(p.sidecar, p.widgets.Key("shop"))
		})
	}
}

func TestChildrenMadeUntilTheCacheShowsOneAreSuspect(t *testing.T) {
	t.Parallel()
	p := startParent(t, runtime.ContentTypeJSON)
	stop := every(t, 400*time.Millisecond, func(ctx context.Context) {
		if len(p.cachedNames()) == 0 {
			p.reconcile(ctx, nil, 1)
		}
	})
	p.Eventually(sw.AtLeast("suspected_duplicates_total", nil, 1))
	stop()
	p.Now(sw.Equals("suspected_duplicates_total", nil, float64(p.made.Load()-1)), kinds("stale_writes_total", nil))
	if _, report := p.Get("/api/v1/report"); !regexp.MustCompile(`; [1-9][0-9.]*s behind`).MatchString(report) {
		t.Errorf("the cache lacked the first child for over a second, and the report does not say so:\n%s", report)
	}
	checkOutputs(p.sidecar, "equal children of Widget "+p.widgets.Key("shop"))
}

func TestCarefulControllersMakeNoDuplicates(t *testing.T) {
	t.Parallel()
	for name, act := range map[string]func(context.Context, *parent){
		// The number that it wants comes from outside the cluster, so the owner does not change.
		"it waits to see its creates": func(ctx context.Context, p *parent) {
			p.reconcile(ctx, nil, 2)
			p.awaitCached(2)
			p.reconcile(ctx, p.cachedNames(), 4)
			p.awaitCached(4)
		},
		"it lists live": func(ctx context.Context, p *parent) {
			for want := 1; want <= 4; want++ {
				list, err := p.client(p.children).List(ctx, metav1.ListOptions{})
				rig.Check(p.t, err)
				p.reconcile(ctx, make([]string, len(list.Items)), want)
			}
			p.awaitCached(4)
		},
		"it counts its creates, and wants fewer": func(ctx context.Context, p *parent) {
			for have := range 4 {
				p.reconcile(ctx, make([]string, have), have+1)
			}
			p.awaitCached(4)
		},
		"it counts its creates, and is scaled down": func(ctx context.Context, p *parent) {
			for have := range 4 {
				p.reconcile(ctx, make([]string, have), have+1)
			}
			p.widgets.Update("shop")
			p.awaitCached(4)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startParent(t, runtime.ContentTypeProtobuf)
			act(t.Context(), p)
			p.reconcile(t.Context(), p.cachedNames(), 1)
			p.Eventually(requests("delete", "ok", 3))
			p.Always(4*time.Second, kinds("stale_writes_total", nil))
		})
	}
}
