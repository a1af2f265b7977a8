package tap_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var seed = flag.Uint64("transparency.seed", 1, "seed of the workload that runs directly and through the tap")

// subject is a client with an informer on ConfigMaps, which also writes one on request.
type subject struct {
	write  func(timeout time.Duration) bool
	lists  func() int
	saw    func(name string) bool
	failed atomic.Int64
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func goSubject(t *testing.T, as cluster.Access, of *cluster.Objects, target string) *subject {
	var lists, writes atomic.Int64
	config := as.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(r)
			query := r.URL.Query()
			if err == nil && resp.StatusCode == http.StatusOK && r.Method == http.MethodGet && query.Has("watch") == query.Has("sendInitialEvents") {
				lists.Add(1)
			}
			return resp, err
		})
	})
	core := kubernetes.NewForConfigOrDie(config).CoreV1()
	informer := cache.NewSharedInformer(cache.NewListWatchFromClient(core.RESTClient(), "configmaps", of.Namespace, fields.Everything()), &corev1.ConfigMap{}, 0)
	go informer.RunWithContext(t.Context())
	return &subject{
		write: func(timeout time.Duration) bool {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			patch := fmt.Appendf(nil, `{"data":{"n":"%d"}}`, writes.Add(1))
			_, err := core.ConfigMaps(of.Namespace).Patch(ctx, target, types.MergePatchType, patch, metav1.PatchOptions{})
			return err == nil
		},
		lists: func() int { return int(lists.Load()) },
		saw: func(name string) bool {
			_, found, _ := informer.GetStore().GetByKey(of.Key(name))
			return found
		},
	}
}

func pythonSubject(t *testing.T, as cluster.Access, of *cluster.Objects, target string) *subject {
	interpreter := rig.Program(t, "/usr/bin/python3")
	checkPython(t, interpreter)
	input, orders, err := os.Pipe()
	rig.Check(t, err)
	t.Cleanup(func() {
		_ = input.Close()
		_ = orders.Close()
	})
	p := rig.Start(t, rig.Command{
		Path: interpreter, Args: []string{filepath.Join(rig.Root(t), "e2e", "tap", "testdata", "resumer.py"), of.Namespace, target},
		Env: []string{"KUBECONFIG=" + as.Kubeconfig(t)}, Stdin: input,
	})
	count := func(line string) int { return strings.Count(p.Stdout(), line+"\n") }
	return &subject{
		write: func(timeout time.Duration) bool {
			wrote, failed := count("wrote"), count("failed")
			fmt.Fprintln(orders, timeout.Seconds())
			for p.Running() && count("wrote")+count("failed") == wrote+failed {
				time.Sleep(10 * time.Millisecond)
			}
			return count("wrote") > wrote
		},
		lists: func() int { return count("list") },
		saw:   func(name string) bool { return count("saw "+name) > 0 },
	}
}

// comparison runs each kind of client twice over one wire: directly, and through a tap of its own.
type comparison struct {
	t        *testing.T
	random   *rand.Rand
	maps     *cluster.Objects
	wire     *fault.Wire
	pairs    map[string][2]*subject
	sidecars []*sidecar
}

func compare(t *testing.T, c *cluster.Cluster) *comparison {
	d := &comparison{
		t: t, random: rand.New(rand.NewPCG(*seed, uint64(len(t.Name())))), maps: c.ConfigMaps(t, c.Namespace(t)),
		wire: fault.StartWire(t, c.Admin, 0), pairs: map[string][2]*subject{},
	}
	for name, start := range map[string]func(*testing.T, cluster.Access, *cluster.Objects, string) *subject{"go": goSubject, "python": pythonSubject} {
		s := startSidecarAs(t, d.wire.For(c.Admin))
		d.maps.Create(name+"-direct", name+"-tapped")
		d.pairs[name] = [2]*subject{start(t, d.wire.For(c.Admin), d.maps, name+"-direct"), start(t, s.subject, d.maps, name+"-tapped")}
		d.sidecars = append(d.sidecars, s)
	}
	d.converge()
	d.work(rig.Patience)
	return d
}

// converge waits until every informer has a watch that works, and the sidecars know it.
func (d *comparison) converge() {
	for range 2 { // the first can come with a list
		marker := cluster.Unique("marker")
		d.maps.Create(marker)
		for name, pair := range d.pairs {
			rig.Eventually(d.t, name+" to see a new object", func() error {
				if !pair[0].saw(marker) || !pair[1].saw(marker) {
					return fmt.Errorf("directly %v, tapped %v", pair[0].saw(marker), pair[1].saw(marker))
				}
				return nil
			})
		}
	}
	for _, s := range d.sidecars {
		s.Eventually(sw.Fresh(delivered(d.maps)))
	}
}

// work has every client make the same few writes, at the same moments.
func (d *comparison) work(timeout time.Duration) {
	for range 2 + d.random.IntN(3) {
		time.Sleep(time.Duration(d.random.IntN(500)) * time.Millisecond)
		var writing sync.WaitGroup
		for _, pair := range d.pairs {
			for _, s := range pair {
				writing.Go(func() { s.try(timeout) })
			}
		}
		writing.Wait()
	}
}

func (s *subject) try(timeout time.Duration) {
	if !s.write(timeout) {
		s.failed.Add(1)
	}
}

// conclude goes on with the workload after a fault, and compares what the clients have met.
func (d *comparison) conclude(writesFail bool) {
	d.converge()
	d.work(rig.Patience)
	for name, pair := range d.pairs {
		direct, tapped := pair[0], pair[1]
		d.t.Logf("%s: %d failed writes and %d lists directly, %d and %d tapped",
			name, direct.failed.Load(), direct.lists(), tapped.failed.Load(), tapped.lists())
		if tapped.failed.Load() != direct.failed.Load() || tapped.lists() > direct.lists() {
			d.t.Errorf("%s fares differently through the tap", name)
		}
		if (direct.failed.Load() > 0) != writesFail {
			d.t.Errorf("%s: the fault was not the intended one", name)
		}
	}
}

func TestClientsMeetNetworkFaultsAsWithoutTheTap(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		begin      func(*testing.T, *cluster.Cluster, *fault.Wire) (lift func())
		writesFail bool
	}{
		"refusal": {func(_ *testing.T, _ *cluster.Cluster, w *fault.Wire) func() { return w.Refuse() }, true},
		"timeout": {func(_ *testing.T, _ *cluster.Cluster, w *fault.Wire) func() { return w.Freeze() }, true},
		"reset":   {func(_ *testing.T, _ *cluster.Cluster, w *fault.Wire) func() { return w.Reset }, false},
		"429": {func(t *testing.T, c *cluster.Cluster, w *fault.Wire) func() {
			busy := fault.Start(t, c)
			lift := busy.Refuse(fault.Match{}, http.StatusTooManyRequests)
			w.Redirect(busy.URL)
			return lift
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			d := compare(t, c)
			lift := tc.begin(t, c, d.wire)
			if tc.writesFail {
				d.work(500 * time.Millisecond)
			}
			lift()
			d.conclude(tc.writesFail)
			for _, pair := range d.pairs {
				if lists := pair[1].lists(); lists != 1 {
					t.Errorf("an informer behind the tap listed %d times", lists)
				}
			}
		})
	}
}

func TestClientsMeetGoAwayAndARestartAsWithoutTheTap(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Flags: []string{"--goaway-chance=0.02"}})
	d := compare(t, c)
	var writers sync.WaitGroup
	for _, s := range d.pairs["go"] {
		for range 10 {
			writers.Go(func() {
				for range 40 {
					s.try(rig.Patience)
				}
			})
		}
	}
	writers.Wait()
	d.conclude(false)

	// Whether a watch can be resumed after a restart depends on who wrote last. This way none can.
	lift := d.wire.Refuse()
	d.maps.Create("missed")
	c.Restart()
	lift()
	d.conclude(false)
}
