package tap_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestIncidentH7SubjectRestarts(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t), sample.Options{})
	in := s.play(t, "H7")
	s.controller.Kill()
	s.Eventually(sw.Equals("witness_up", sw.Labels{"witness": "tap"}, 0))
	s.widgets.Delete("a")
	s.Never(pastLimit, s.view, "stale")
	s.controller.Restart()
	s.Eventually(sw.Fresh(s.view), sw.Equals("cache_objects", s.view, 1), sw.NoEpisode(s.view))
	in.Quiet("tap", "no episode across a restart of the controller")
}

func TestALeaderThatExitsInAnOutageIsNotBlamedAsAStandby(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	wire := fault.StartWire(t, c.Admin, 0)
	s, view := startSidecarAs(t, wire.For(c.Admin)), delivered(w)
	leader := s.controller(t, w, sample.Options{})
	unknown := view.With("verdict", "unknown")
	before := s.Metrics().Sum("verdict_seconds_total", unknown)
	lift := wire.Refuse()
	s.Eventually(sw.AtLeast("verdict_seconds_total", unknown, before+1))
	leader.Kill()
	lift()

	w.Create("a")
	standby := kubernetes.NewForConfigOrDie(s.subject.Config()).CoordinationV1().Leases(w.Namespace)
	if _, err := standby.Get(t.Context(), "leader", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Fatal(err)
	}
	s.Eventually(sw.Cause(view, "informer_closed"))
	s.Always(pastLimit, sw.NoEpisode(view))
	leader.Restart()
	s.Eventually(sw.Fresh(view), sw.Equals("cache_objects", view, 1))
}

func TestIncidentH7SidecarIsKilledUnderALeader(t *testing.T) {
	t.Parallel()
	for name, relist := range map[string]bool{"resumed": false, "relisted": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			namespace := c.Namespace(t)
			leases := c.Kube.CoordinationV1().Leases(namespace)
			// controller-runtime exits if it loses its Lease.
			s := newScene(t, c, sample.Options{Program: sample.Runtime, Flags: []string{"--lease=" + namespace + "/leader"}},
				fmt.Sprintf("--tap.relist-resumed=%t", relist))
			in := s.play(t, "H7")
			renewedAfter := func(moment time.Time) (holder string) {
				rig.Eventually(t, "the Lease to be renewed", func() error {
					lease, err := leases.Get(t.Context(), "leader", metav1.GetOptions{})
					if err != nil {
						return err
					}
					if lease.Spec.RenewTime == nil || !lease.Spec.RenewTime.After(moment) {
						return fmt.Errorf("it was renewed at %v", lease.Spec.RenewTime)
					}
					holder = *lease.Spec.HolderIdentity
					return nil
				})
				return holder
			}
			holder := renewedAfter(time.Time{})
			s.widgets.Update("b") // client-go relists if a watch that ends has had no event
			s.controller.AwaitCurrent(s.widgets)

			lists := fault.Match{Agent: sample.Runtime, Resource: "widgets", Where: func(r fault.Request) bool {
				return r.Verb == "list" || r.URL.Query().Has("sendInitialEvents")
			}}
			listed := len(s.faults.Requests(lists))
			s.Kill()
			rig.Check(t, os.RemoveAll(filepath.Join(s.dir, "caches"))) // as for a cache too large to save
			s.widgets.Delete("a")
			s.Restart()
			if now := renewedAfter(time.Now()); now != holder {
				t.Errorf("the Lease went from %s to %s", holder, now)
			}
			s.controller.AwaitCurrent(s.widgets)
			// A client whose next watch meets the dying process relists of its own accord.
			if relist || len(s.faults.Requests(lists)) > listed {
				s.Eventually(sw.Fresh(s.view))
			} else {
				s.Eventually(sw.Unknown(s.view), sw.Cause(s.view, "resumed_without_list"))
			}
			s.widgets.Create("c")
			s.Always(pastLimit, sw.NoEpisode(s.view))
			if !s.controller.Running() {
				t.Fatal("the controller exited")
			}
			in.Quiet("tap", "no episode, and the Lease is kept, across a kill of the sidecar")

			s.faults.Stall(fault.Match{Resource: "widgets", Where: subjectOnly.Where})
			s.widgets.Delete("b")
			s.Eventually(sw.Stale(s.view), sw.Divergent(s.view, 0, 0, 1, 0))
		})
	}
}

func TestIncidentH10PeriodicRelists(t *testing.T) {
	t.Parallel()
	c, in := shared.Get(t), incident.Play(t, "H10")
	w := c.Widgets(t)
	w.Create("a")
	s, view := startSidecar(t, c), delivered(w)
	client := dynamic.NewForConfigOrDie(s.subject.Config()).Resource(w.GroupVersionResource).Namespace(w.Namespace)
	const rounds = 5
	for round := range rounds {
		list, err := client.List(t.Context(), metav1.ListOptions{})
		rig.Check(t, err)
		watch, err := client.Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
		rig.Check(t, err)
		s.Eventually(sw.Fresh(view), sw.Equals("relists_total", resource(w), float64(round)))
		w.Update("a")
		s.Always(pastLimit/(rounds-1), sw.Fresh(view))
		watch.Stop()
		w.Update("a")
	}
	s.Now(sw.NoEpisode(view), sw.Equals("version_regressions_total", resource(w), 0), sw.Equals("watch_errors_total", resource(w), 0))
	in.Quiet("tap", "fresh through every relist")
}

func TestEachSelectedCacheIsJudged(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	for name, team := range map[string]string{"a": "red", "b": "blue", "moves": "red", "leaves": "red"} {
		w.CreateFrom(name, "{metadata: {labels: {team: "+team+"}}}")
	}
	s, view := startSidecar(t, c), delivered(w)
	s.controller(t, w, sample.Options{Flags: []string{"--selector=team=red", "--selector=team=blue"}})
	s.Eventually(sw.Equals("cache_objects", view, 4))
	w.Patch("moves", "{metadata: {labels: {team: blue}}}")
	w.Patch("leaves", "{metadata: {labels: {team: green}}}")
	w.Create("outside")
	s.Always(pastLimit, sw.Fresh(view), sw.Divergent(view, 0, 0, 0, 0))

	for team, name := range map[string]string{"red": "a", "blue": "b"} {
		lift := s.faults.Stall(fault.Match{Agent: sample.ClientGo, Where: func(r fault.Request) bool {
			return r.URL.Query().Get("labelSelector") == "team="+team
		}})
		w.Update("a", "b", "outside")
		s.AwaitReport(view, "stale", "watch_silent", map[string]string{w.Key(name): "outdated"})
		lift()
		s.Eventually(sw.Fresh(view))
	}
}

func TestRequestsThatAreNoInformerMakeNoView(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	maps.Create("a")
	s := startSidecar(t, c)
	client := kubernetes.NewForConfigOrDie(s.subject.Config()).CoreV1()
	one, err := client.ConfigMaps(maps.Namespace).Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=a", TimeoutSeconds: new(int64(1))})
	rig.Check(t, err)
	defer one.Stop()
	nobody := kubernetes.NewForConfigOrDie(s.via(c.ServiceAccount(t, maps.Namespace, "nobody")).Config())
	if _, err := nobody.CoreV1().Secrets(maps.Namespace).List(t.Context(), metav1.ListOptions{}); err == nil {
		t.Fatal("a list without rights succeeded")
	}
	rig.Always(t, limit/2, "no view of a poller", func() error {
		if _, err := client.ConfigMaps(maps.Namespace).List(t.Context(), metav1.ListOptions{}); err != nil {
			return err
		}
		return sw.Absent("verdict", sw.Labels{"stage": "delivered"})(s.Metrics())
	})
}

func TestPassingTheScopeCapIsReported(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	s := startSidecar(t, c, "--max-scopes=2")
	controller := sample.Start(t, s.subject, sample.Options{
		Watch: []*cluster.Objects{w}, Flags: []string{"--selector=!a", "--selector=!b", "--selector=!c"},
	})
	s.Eventually(sw.Equals("scopes_dropped", nil, 1), sw.Cause(delivered(w), "scope_cap"))
	w.Create("a")
	controller.AwaitCurrent(w)
}
