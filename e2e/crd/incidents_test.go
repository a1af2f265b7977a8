package crd

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/incident"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var (
	dangling    = sw.Equals("dangling_informers", widgets, 1)
	notDangling = sw.Equals("dangling_informers", widgets, 0)
)

func TestIncident13EditStrandsTheWatch(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.widgets.Create("a")
		controller := sample.Start(t, w.startTap(), sample.Options{Watch: []*cluster.Objects{w.widgets}, WriteStatus: true})
		rig.Eventually(t, "the status", func() error {
			if w.widgets.Get("a").Object["status"] == nil {
				return errors.New("there is none")
			}
			return nil
		})
		controller.AwaitCurrent(w.widgets)
		w.Eventually(sw.Fresh(delivered), noDrift, notDangling)
		w.awaitPoll()
		in := incident.Play(t, "13")
		in.Controller(controller.URL)
		in.Default(incident.Pod{Cluster: w.cluster, Watches: w.widgets, URL: controller.URL})

		// The edit ends the watch upstream, and the stall keeps that from the controller.
		lift := w.proxy.StallAll(fault.Match{Agent: sample.ClientGo})
		w.edit("upgrade", "{op: add, path: "+specSchema+"/properties/colour, value: {type: string}}")
		w.Eventually(changes("schema", 1))
		in.Begin()
		w.widgets.Patch("a", "spec: {replicas: 2}")
		in.Stale(w.Stalewatch, delivered, incident.Expected{
			Cause: "definition_changed", Objects: map[string]string{w.widgets.Key("a"): "outdated"},
		})
		lift()
		w.Eventually(sw.Fresh(delivered))
	})
}

func TestIncident14InformerOutlivesItsCRD(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.widgets.Create("a")
		controller := w.startWithTap()
		in := incident.Play(t, "14")
		in.Controller(controller.URL)
		in.Default(incident.Pod{Cluster: w.cluster, Watches: w.widgets, URL: controller.URL})

		in.Begin()
		w.uninstall()
		w.Eventually(dangling, drifting, changes("deleted", 1), sw.NotVerdict(delivered, "fresh"))
		in.Found("tap", "dangling informer; drift")
		w.awaitWatches(fault.Match{Client: w.user, Resource: "widgets"}, 0)

		w.install()
		w.cluster.AwaitServed(t, w.widgets.GroupVersionResource)
		w.widgets.Create("b")
		w.Eventually(sw.Fresh(delivered), notDangling, drifting, changes("recreated", 1), sw.Equals("shadow_objects", widgets, 1))
		controller.Restart()
		w.Eventually(sw.Fresh(delivered), noDrift)
	})
}

func TestIncident14WithTheHook(t *testing.T) {
	t.Parallel()
	w := newWorld(t, shared.Get(t), true)
	socket := rig.File(t, "s", "") + "ock"
	w.start(nil, "--hook.socket="+socket)
	w.widgets.Create("a")
	controller := sample.Start(t, w.cluster.Admin, sample.Options{
		Program: "hooked", Watch: []*cluster.Objects{w.widgets}, Env: []string{"STALEWATCH_HOOK_SOCKET=" + socket},
	})
	w.Eventually(sw.Fresh(cached), notDangling, noDrift)
	in := incident.Play(t, "14")
	in.Controller(controller.URL)
	in.Default(incident.Pod{Cluster: w.cluster, Watches: w.widgets, URL: controller.URL})
	in.Begin()
	w.uninstall()
	w.Eventually(dangling, drifting)
	in.Found("hook", "dangling informer; drift")
}

func TestIncident15VersionNoLongerServed(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.widgets.Create("a")
		controller := w.startWithTap()
		in := incident.Play(t, "15")
		in.Controller(controller.URL)
		in.Default(incident.Pod{Cluster: w.cluster, Watches: w.widgets, URL: controller.URL})

		in.Begin()
		w.edit("upgrade", "{op: replace, path: /spec/versions/0/served, value: false}")
		w.Eventually(dangling, drifting, changes("versions", 1), changes("deleted", 0), sw.NotVerdict(delivered, "fresh"))
		in.Found("tap", "dangling informer; drift")
		if got, want := w.definition().Changes[0].Fields, (field{Version: "v1", What: "version no longer served"}); !slices.Equal(got, []field{want}) {
			t.Errorf("got %+v, want %+v", got, want)
		}

		w.edit("rollback", "{op: replace, path: /spec/versions/0/served, value: true}")
		w.Eventually(sw.Fresh(delivered), notDangling, noDrift)
	})
}

func TestIncident16SchemaLoosened(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		controller := w.startWithMetrics()
		in := incident.Play(t, "16")
		in.Controller(controller.URL)
		in.Default(incident.Pod{Cluster: w.cluster, Watches: w.widgets, URL: controller.URL})

		in.Begin()
		w.edit("intruder", loosen)
		w.Eventually(drifting, changes("schema", 1), sw.Equals("crd_loosened", widgets, 1), sw.Equals("crd_loosenings_total", widgets, 1))
		finding, writer := "drift and loosening, with the field and its writer", "intruder"
		if !w.rights {
			finding, writer = "drift and loosening, with the field", ""
		}
		in.Found("definitions", finding)

		d := w.definition()
		if got := d.Changes[0]; got.Manager != writer || !slices.Equal(got.Fields, []field{maximumRemoved}) {
			t.Errorf("got %+v, want %+v by %q", got, maximumRemoved, writer)
		}
		if strings.Contains(d.Detail, "cannot be seen") == w.rights {
			t.Errorf("the report must tell of its blind spots only without rights, and says %q", d.Detail)
		}
		w.Eventually(sw.AtLeast("crd_drift_seconds", widgets, 3), sw.NoEpisode(cached))
		controller.Restart()
		w.Eventually(noDrift)
	})
}

func TestIncidentH7UpgradeWithNewCRDs(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.widgets.Create("a")
		controller := w.startWithTap()
		in := incident.Play(t, "H7")

		w.edit("helm", loosen+", {op: add, path: "+specSchema+"/properties/colour, value: {type: string, default: red}}")
		w.Eventually(sw.AtLeast("crd_drift_seconds", widgets, 2))
		controller.Restart()
		w.widgets.Update("a")
		w.Eventually(sw.Fresh(delivered), noDrift)
		// The new default changes what a read returns, but no resource version.
		w.Always(12*time.Second, noDrift, sw.NoEpisode(delivered))

		w.Restart()
		w.Eventually(noDrift, changes("schema", 0), sw.NoEpisode(delivered))
		in.Quiet("definitions", "drift ends with the restart; no episode")
	})
}

func TestIncidentH8HarmlessEdits(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.startWithMetrics()
		in := incident.Play(t, "H8")

		w.edit("docs", "{op: add, path: "+specSchema+"/description, value: What a widget should be.}")
		w.edit("docs", "{op: replace, path: "+specSchema+"/x-kubernetes-validations/0/message, value: never as root}")
		w.edit("docs", "{op: add, path: /spec/versions/0/additionalPrinterColumns, value: [{name: Mode, type: string, jsonPath: .spec.mode}]}")
		w.edit("docs", "{op: add, path: /metadata/labels, value: {team: a}}, {op: add, path: /spec/names/shortNames, value: [wd]}")
		sibling := strings.NewReplacer("widget", "gadget", "Widget", "Gadget", "v1beta1", "v2").Replace(w.manifest())
		w.cluster.Definitions(t).CreateFrom("gadgets."+w.widgets.Group, sibling)
		w.cluster.AwaitServed(t, w.widgets.GroupVersion().WithResource("gadgets"))
		w.Always(5*time.Second, noDrift, sw.Equals("crd_changes_total", widgets, 0))

		// A material edit shows that the harmless ones before it have all been read.
		w.edit("intruder", loosen)
		w.Eventually(drifting, sw.Equals("crd_changes_total", widgets, 1), sw.NoEpisode(cached))
		if got := w.definition().Changes[0].Fields; !slices.Equal(got, []field{maximumRemoved}) {
			t.Errorf("got %+v, want only %+v", got, maximumRemoved)
		}
		in.Quiet("definitions", "no drift")
	})
}

func TestStallAfterASurvivedEditIsNotBlamedOnIt(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.widgets.Create("a")
		controller := w.startWithTap()
		w.edit("upgrade", "{op: add, path: "+specSchema+"/properties/colour, value: {type: string}}")
		w.Eventually(changes("schema", 1))
		subject := fault.Match{Agent: sample.ClientGo}
		w.proxy.AwaitWatch(t, subject)
		w.proxy.Expire(subject)
		w.widgets.Update("a")
		controller.AwaitCurrent(w.widgets)
		w.Eventually(sw.Fresh(delivered), sw.AtLeast("relists_total", nil, 1), sw.Equals("staleness_seconds", delivered, 0))

		w.proxy.StallAll(subject)
		w.widgets.Update("a")
		w.AwaitReport(delivered, "stale", "watch_silent", nil)
	})
}
