package crd

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const (
	rounds = 100
	// spareGoroutines allows for idle connections and requests under way. A leak of one for every
	// few rounds is more than this.
	spareGoroutines = 20
	// spareWatches allows for the shadow's and the definition's being between two watches at the first count.
	spareWatches = 2
)

// tiny is a CRD that costs the API server little to make.
const tiny = `spec: {group: %s, scope: Namespaced, names: {plural: %s, kind: %s},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`

func (w *world) awaitWatches(m fault.Match, most int) {
	w.t.Helper()
	rig.Eventually(w.t, "our watches to end", func() error {
		if open := w.proxy.Watches(m); open > most {
			return fmt.Errorf("%d are open, want at most %d", open, most)
		}
		return nil
	})
}

// footprint returns a function that waits until stalewatch holds no more than it does now.
func (w *world) footprint() (awaitReturn func()) {
	ours := fault.Match{Client: w.user}
	before, watches := w.Metrics(), w.proxy.Watches(ours)
	resources := func(m sw.Metrics) map[string]bool {
		names := map[string]bool{}
		for _, sample := range m {
			names[sample.Labels["resource"]] = true
		}
		return names
	}
	return func() {
		w.t.Helper()
		w.Eventually(sw.Between("go_goroutines", nil, 1, before.Sum("go_goroutines", nil)+spareGoroutines), func(m sw.Metrics) error {
			if was, is := resources(before), resources(m); len(is) > len(was) {
				return fmt.Errorf("there are series for %d resources, and there were for %d", len(is), len(was))
			}
			return nil
		})
		w.awaitWatches(ours, watches+spareWatches)
	}
}

func TestIncidentH9OneCRDComesAndGoes(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		controller := w.startWithTap()
		in := incident.Play(t, "H9")
		awaitReturn := w.footprint()
		for range rounds {
			w.uninstall()
			w.cluster.Definitions(t).CreateFrom(w.widgets.Name(), fmt.Sprintf(tiny, w.widgets.Group, "widgets", "Widget"))
		}
		w.cluster.AwaitServed(t, w.widgets.GroupVersionResource)
		if w.rights {
			w.Eventually(changes("deleted", rounds), changes("recreated", rounds))
		}
		w.widgets.Create("a")
		controller.Restart() // its own back-off has grown long
		w.Eventually(sw.Fresh(delivered), notDangling, sw.Equals("shadow_objects", widgets, 1))
		awaitReturn()
		in.Quiet("definitions", "no leaked watch, goroutine or series")
	})
}

// The subject here is one that makes CRDs, watches each for a while, and deletes them again.
func TestIncidentH9ManyCRDsComeAndGo(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		address, dir := rig.Address(t), t.TempDir()
		w.Stalewatch = sw.Start(t, w.proxy.For(w.user), "--subject=maker", "--max-staleness=10s", "--crd.poll-interval=2s",
			"--max-scopes=200", "--tap.listen-address="+address, "--tap.dir="+dir)
		subject, err := dynamic.NewForConfig(w.cluster.Admin.Via("https://"+address, dir+"/ca.crt").Config())
		rig.Check(t, err)
		// The first list of a new CRD is told to wait a second, so the informers start side by side.
		inform := func(ctx context.Context, plurals ...string) {
			var informers errgroup.Group
			for _, plural := range plurals {
				client := subject.Resource(w.widgets.GroupVersion().WithResource(plural))
				informers.Go(func() error {
					return wait.PollUntilContextTimeout(ctx, time.Second, rig.Patience, true, func(context.Context) (bool, error) {
						list, err := client.List(ctx, metav1.ListOptions{})
						if err == nil {
							_, err = client.Watch(ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
						}
						return err == nil, nil
					})
				})
			}
			rig.Check(t, informers.Wait())
		}
		inform(t.Context(), "widgets")
		w.Eventually(sw.Fresh(delivered), noDrift)
		in := incident.Play(t, "H9")
		awaitReturn := w.footprint()

		const batch = 25
		for first := 0; first < rounds; first += batch {
			ctx, stop := context.WithCancel(t.Context())
			var plurals []string
			for i := first; i < first+batch; i++ {
				plural := fmt.Sprintf("thing%ds", i)
				plurals = append(plurals, plural)
				w.cluster.Definitions(t).CreateFrom(plural+"."+w.widgets.Group, fmt.Sprintf(tiny, w.widgets.Group, plural, fmt.Sprint("Thing", i)))
			}
			inform(ctx, plurals...)
			var followed []sw.Condition
			for _, plural := range plurals {
				followed = append(followed, sw.Equals("crd_up", sw.Resource(plural), 1))
			}
			w.Eventually(followed...)
			stop()
			for _, plural := range plurals {
				w.cluster.Definitions(t).Delete(plural + "." + w.widgets.Group)
			}
		}
		awaitReturn()
		in.Quiet("definitions", "no leaked watch, goroutine or series")
	})
}
