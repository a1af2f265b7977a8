package tap_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// scene is a fresh controller that holds the Widgets a and b.
type scene struct {
	*sidecar
	widgets    *cluster.Objects
	view       sw.Labels
	controller *sample.Controller
}

func newScene(t *testing.T, c *cluster.Cluster, o sample.Options, flags ...string) *scene {
	t.Helper()
	w := c.Widgets(t)
	w.Create("a", "b")
	s := startSidecar(t, c, flags...)
	return &scene{s, w, delivered(w), s.controller(t, w, o)}
}

func (s *scene) play(t *testing.T, id string) *incident.Case {
	t.Helper()
	in := incident.Play(t, id)
	in.Controller(s.controller.URL)
	return in
}

// playFault is play for a controller that writes status, with the default set-up beside it.
func (s *scene) playFault(t *testing.T, id string) *incident.Case {
	t.Helper()
	in := s.play(t, id)
	awaitStatus(t, s.widgets)
	s.controller.AwaitCurrent(s.widgets)
	s.Eventually(sw.Equals("staleness_seconds", s.view, 0))
	pod := incident.Pod{Cluster: shared.Get(t), Watches: s.widgets, URL: s.controller.URL}
	if id == "8" {
		pod.Via = s.faults // this fault hits every watcher
	}
	in.Default(pod)
	return in
}

// writesStatus makes the sample an ordinary operator, which the default set-up can judge too.
var writesStatus = sample.Options{WriteStatus: true}

func awaitStatus(t *testing.T, of *cluster.Objects) {
	t.Helper()
	rig.Eventually(t, "every status", func() error {
		list, err := of.Client.List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, object := range list.Items {
			if object.Object["status"] == nil {
				return fmt.Errorf("%s has none", object.GetName())
			}
		}
		return nil
	})
}

func (s *scene) only(name, reason, cause string) incident.Expected {
	return incident.Expected{Cause: cause, Objects: map[string]string{s.widgets.Key(name): reason}}
}

func TestIncident1HalfOpenConnection(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t), sample.Options{WriteStatus: true, Env: []string{"DISABLE_HTTP2=true"}})
	in := s.playFault(t, "1")
	s.faults.Blackhole(subjectOnly)
	s.Always(limit/4, sw.Fresh(s.view)) // nothing has been missed yet
	in.Begin()
	s.widgets.Update("a")
	in.Stale(s.Stalewatch, s.view, s.only("a", "outdated", "watch_silent"))
}

func TestIncident2LiveConnectionNoEvents(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t), writesStatus)
	in := s.playFault(t, "2")
	lift := s.faults.Stall(subjectOnly)
	in.Begin()
	s.widgets.Create("c")
	in.Stale(s.Stalewatch, s.view, s.only("c", "missing", "watch_silent"))
	lift()
	s.Eventually(sw.Fresh(s.view))

	s.faults.StallAll(fault.Match{})
	s.widgets.Create("d")
	s.Eventually(sw.Unknown(s.view))
	s.Never(limit/2, s.view, "fresh")
	in.Also("`unknown` when the shadow is stalled too")
}

func TestIncident3PythonHangsInARead(t *testing.T) {
	t.Parallel()
	c, in := shared.Get(t), incident.Play(t, "3")
	maps := c.ConfigMaps(t, c.Namespace(t))
	s := startSidecar(t, c)
	python("list")(t, s.subject, maps)
	s.Eventually(sw.Fresh(delivered(maps)))
	in.Default(incident.Pod{Cluster: c, Watches: maps})
	s.faults.Blackhole(subjectOnly)
	in.Begin()
	maps.Create("a")
	in.Stale(s.Stalewatch, delivered(maps), incident.Expected{Cause: "watch_silent", Objects: map[string]string{maps.Key("a"): "missing"}})
}

func TestIncident4WatchNeverReopened(t *testing.T) {
	t.Parallel()
	c, in := shared.Get(t), incident.Play(t, "4")
	maps := c.ConfigMaps(t, c.Namespace(t))
	s := startSidecar(t, c)
	output := python("once")(t, s.subject, maps)
	s.Eventually(sw.Fresh(delivered(maps)))
	in.Default(incident.Pod{Cluster: c, Watches: maps})
	s.faults.Expire(subjectOnly)
	awaitText(t, "ERROR 410\n", output)
	in.Begin()
	maps.Create("a")
	in.Stale(s.Stalewatch, delivered(maps), incident.Expected{Cause: "watch_not_reopened", Objects: map[string]string{maps.Key("a"): "missing"}})
	s.Now(sw.Equals("watch_errors_total", resource(maps).With("reason", "expired"), 1))
}

func TestIncident5RelistGoesBackInTime(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t), writesStatus)
	in := s.playFault(t, "5")
	old := s.widgets.ListVersion()
	s.widgets.Delete("a")
	s.controller.AwaitCurrent(s.widgets)
	s.faults.ReplayList(subjectOnly, old)
	s.faults.StallAll(subjectOnly)
	in.Begin()
	s.faults.Expire(subjectOnly)
	s.Eventually(sw.Equals("version_regressions_total", resource(s.widgets), 1))
	in.Stale(s.Stalewatch, s.view, s.only("a", "ghost", "version_regression"))
	s.Now(sw.Equals("relists_total", resource(s.widgets), 1))
	if _, held := s.controller.Cache(s.widgets)[s.widgets.Key("a")]; !held {
		t.Error("the controller does not hold the ghost that it is blamed for")
	}
}

func TestIncident6EtcdRestored(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	w := c.Widgets(t)
	w.Create("a")
	in, address := incident.Play(t, "6"), rig.Address(t)
	in.Default(incident.Pod{Cluster: c, Watches: w, URL: "http://" + address}) // its account must be in the backup
	backup := c.Backup()
	// Far enough that the server's own writes do not catch up with the old version.
	for range 300 {
		w.Update("a")
	}
	w.Create("lost")
	s, view := startSidecar(t, c), delivered(w)
	controller := s.controller(t, w, sample.Options{Address: address})
	in.Controller(controller.URL)
	// Paused, it meets no error that would make it relist, like one whose retry comes late enough.
	controller.Pause()
	s.faults.Cut(subjectOnly)
	c.Restore(backup)
	in.Begin() // the restored server is up
	c.AwaitServed(t, w.GroupVersionResource)
	controller.Resume()
	s.Eventually(sw.Equals("shadow_objects", resource(w), 1), sw.Equals("shadow_up", resource(w), 1))
	in.Stale(s.Stalewatch, view, incident.Expected{
		Cause: "version_regression", Objects: map[string]string{w.Key("a"): "outdated", w.Key("lost"): "ghost"},
	})
	s.faults.Expire(subjectOnly)
	controller.AwaitCurrent(w)
	s.Eventually(sw.Fresh(view))
	in.Also("fresh after a relist")
}

func TestIncident7LostDelete(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t), writesStatus)
	in := s.playFault(t, "7")
	s.faults.Drop(subjectOnly, fault.Deletion("a"))
	in.Begin()
	s.widgets.Delete("a")
	s.widgets.Update("b")
	in.Stale(s.Stalewatch, s.view, s.only("a", "ghost", "event_lost"))
	s.Now(sw.Equals("heals_total", resource(s.widgets), 0))
}

func TestIncident8DeleteLostForEveryone(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t), writesStatus, "--audit-interval=1s")
	in := s.playFault(t, "8")
	s.faults.Drop(fault.Match{}, fault.Deletion("a"))
	in.Begin()
	s.widgets.Delete("a")
	s.widgets.Update("b")
	s.Eventually(sw.Equals("shadow_objects", resource(s.widgets), 1))
	in.Stale(s.Stalewatch, s.view, s.only("a", "ghost", "event_lost"))
	s.Now(sw.AtLeast("shadow_repairs_total", resource(s.widgets), 1))
}

func TestIncident20UnseenRecreation(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t), writesStatus)
	in := s.playFault(t, "20")
	s.faults.Stall(subjectOnly)
	in.Begin()
	s.widgets.Delete("a")
	s.widgets.Create("a")
	in.Stale(s.Stalewatch, s.view, s.only("a", "replaced", "watch_silent"))
}

func TestDivergenceCountsAreExact(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	updated, deleted, recreated := names("updated", 5), names("deleted", 3), names("recreated", 2)
	for _, group := range [][]string{updated, deleted, recreated} {
		maps.Create(group...)
	}
	// These make the server compress the list, and the client take it in pages.
	for _, name := range names("bystander", 510) {
		maps.CreateFrom(name, `{metadata: {annotations: {a: `+strings.Repeat("x", 300)+`}}}`)
	}
	s, view := startSidecar(t, c), delivered(maps)
	// A first list is from version 0, for which the server ignores the page size.
	pages := fault.Match{Agent: "kubectl", Where: func(r fault.Request) bool { return r.URL.Query().Has("continue") }}
	kubectl(t, s.subject, maps)
	s.faults.AwaitWatch(t, fault.Match{Agent: "kubectl"})
	s.controller(t, maps, sample.Options{Flags: []string{"--metadata"}, Env: pagedLists})
	s.Eventually(sw.Fresh(view), sw.AtLeast("cache_objects", view, 520))
	if len(s.faults.Requests(pages)) == 0 {
		t.Fatal("no list was paged")
	}

	lift := s.faults.Stall(subjectOnly)
	maps.Create(names("created", 7)...)
	maps.Update(updated...)
	maps.Delete(deleted...)
	maps.Delete(recreated...)
	maps.Create(recreated...)
	s.Eventually(sw.Stale(view), sw.Divergent(view, 7, 5, 3, 2))
	lift()
	s.Eventually(sw.Fresh(view), sw.Divergent(view, 0, 0, 0, 0))
}
