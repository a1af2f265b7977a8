package writes_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const window = 10 * time.Second

var windowFlag = "--churn.window=" + window.String()

// stamp writes the time into an object, as a controller does that sets a "last updated" field.
// Tests check by the counters that such writes went through.
func stamp(ctx context.Context, client dynamic.ResourceInterface, name string) {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"updated":"%d"}}}`, time.Now().UnixNano())
	_, _ = client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
}

// every calls do on a timer, until stop is called or the test ends.
func every(t *testing.T, period time.Duration, do func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(period); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				do(ctx)
			}
		}
	})
	t.Cleanup(running.Wait)
	return cancel
}

func nameOf(event watch.Event) string {
	if object, ok := event.Object.(metav1.Object); ok {
		return object.GetName()
	}
	return ""
}

func looping(of *cluster.Objects, want float64) sw.Condition {
	return sw.Equals("looping_objects", sw.Resource(of.Resource), want)
}

func TestALoopIsFoundAndAHeartbeatIsNot(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	widgets := c.Widgets(t)
	widgets.Create("loop", "every-second", "every-five")
	s := startSidecar(t, c, windowFlag)
	client := s.client(widgets)
	var fixed atomic.Bool
	limiter := rate.NewLimiter(5, 1)
	s.inform(widgets, func(event watch.Event) {
		if nameOf(event) == "loop" && !fixed.Load() && limiter.Wait(t.Context()) == nil {
			stamp(t.Context(), client, "loop")
		}
	})
	every(t, time.Second, func(ctx context.Context) { stamp(ctx, client, "every-second") })
	every(t, 5*time.Second, func(ctx context.Context) { stamp(ctx, client, "every-five") })

	began := time.Now()
	widgets.Update("loop")
	s.Eventually(looping(widgets, 1))
	if took := time.Since(began); took < window {
		t.Errorf("the loop was reported after %s, before a whole window", took)
	}
	if _, page := s.Get("/api/v1/report"); !strings.Contains(page, widgets.Key("loop")) || strings.Contains(page, "every-") {
		t.Errorf("the report does not name just the loop:\n%s", page)
	}
	fixed.Store(true)
	s.Eventually(looping(widgets, 0), kinds("stale_writes_total", nil))
}

func TestALoopThatSharesAWorkerIsFoundAndTimersAreNot(t *testing.T) {
	t.Parallel()
	const objects, spacing = 20, 100 * time.Millisecond
	c := shared.Get(t)
	s := startSidecar(t, c, windowFlag)
	// Each pattern has its own resource and namespace, so that none excuses another.
	start := func(resource, kind string) (*cluster.Objects, []string) {
		of := c.Define(t, schema.GroupVersionResource{Group: cluster.Unique("g") + ".example.com", Version: "v1", Resource: resource}, kind, c.Namespace(t))
		var names []string
		for n := range objects {
			names = append(names, fmt.Sprint("o", n))
		}
		of.Create(names...)
		return of, names
	}
	queued, names := start("loopers", "Looper")
	ticked, _ := start("tickers", "Ticker")
	staggered, _ := start("staggerers", "Staggerer")
	s.inform(ticked)
	s.inform(staggered)
	// The handler is the one worker, and the watch is its queue.
	loopers, tickers, staggerers := s.client(queued), s.client(ticked), s.client(staggered)
	s.inform(queued, func(event watch.Event) {
		time.Sleep(spacing)
		stamp(t.Context(), loopers, nameOf(event))
	})

	// The timer starts when a pass has ended, so its worker rests however slow the API server is.
	var timer sync.WaitGroup
	timer.Go(func() {
		wait.UntilWithContext(t.Context(), func(ctx context.Context) {
			for _, name := range names {
				stamp(ctx, tickers, name)
			}
		}, objects*spacing)
	})
	t.Cleanup(timer.Wait)
	for _, name := range names {
		queued.Update(name)
		every(t, objects*spacing, func(ctx context.Context) { stamp(ctx, staggerers, name) })
		time.Sleep(spacing)
	}
	noTimerLoops := sw.All(looping(ticked, 0), looping(staggered, 0))
	s.Eventually(noTimerLoops)
	s.Always(window*3/2, noTimerLoops)
	s.Eventually(sw.AtLeast("looping_objects", sw.Resource(queued.Resource), objects*3/4), noTimerLoops)
	if check, _, _ := sw.Command(t, "check", "--url="+s.URL); !strings.Contains(check, "each change prompts the next") {
		t.Errorf("check does not tell of the loop:\n%s", check)
	}
}

func TestCountingDeletionsIsNoLoop(t *testing.T) {
	t.Parallel()
	const children = 80
	c := shared.Get(t)
	widgets := c.Widgets(t)
	maps := c.ConfigMaps(t, widgets.Namespace)
	widgets.Create("parent")
	for n := range children {
		maps.Create(fmt.Sprint("child-", n))
	}
	s := startSidecar(t, c, windowFlag)
	parents, deleter := s.client(widgets), s.client(maps)
	s.inform(widgets)
	s.inform(maps, func(watch.Event) { stamp(t.Context(), parents, "parent") })
	deleted := 0
	every(t, 200*time.Millisecond, func(ctx context.Context) {
		_ = deleter.Delete(ctx, fmt.Sprint("child-", deleted), metav1.DeleteOptions{})
		deleted++
	})
	s.Eventually(sw.AtLeast("requests_total", sw.Labels{"verb": "patch", "result": "ok"}, 1))
	s.Always(window*3/2, looping(widgets, 0))
	s.Eventually(requests("patch", "ok", children))
}

func TestFailingFromOneVersionIsALoop(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	widgets := c.Widgets(t)
	outdated := widgets.CreateFrom("stuck", "{}")
	widgets.Update("stuck")
	s := startSidecar(t, c, windowFlag)
	s.inform(widgets)
	client := s.client(widgets)
	stop := every(t, time.Second, func(ctx context.Context) { _, _ = client.Update(ctx, outdated, metav1.UpdateOptions{}) })
	s.Eventually(looping(widgets, 1), sw.Fresh(delivered(widgets)), kinds("stale_writes_total", nil))
	stop()
	must(t)(client.Update(t.Context(), widgets.Get("stuck"), metav1.UpdateOptions{}))
	s.Eventually(looping(widgets, 0))
}
