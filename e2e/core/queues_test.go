package core

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const lastSign = "last_sign_of_life_timestamp_seconds"

var (
	workQueues = sw.Resource("work-queues")
	metricsUp  = sw.Equals("witness_up", metricsWitness, 1)
	noGap      = sw.Absent("coverage_gaps", nil)
)

func signAfter(moment time.Time) sw.Condition {
	return sw.AtLeast(lastSign, nil, float64(moment.UnixMilli())/1000)
}

func guess(url string) string { return "--controller.metrics-guess=" + url + "/metrics" }

// Only Widgets are judged, so nothing but the page tells of the reconciler of Gadgets.
func TestWorkQueuesShowAHungReconcile(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	proxy, w := fault.Start(t, c), c.Widgets(t)
	gadgets := c.Define(t, w.GroupVersion().WithResource("gadgets"), "Gadget", w.Namespace)
	statusOf := func(name string) fault.Match {
		return fault.Match{Verb: "patch", Where: func(r fault.Request) bool { return r.Name == name }}
	}
	proxy.Refuse(statusOf("always-fails"), http.StatusInternalServerError)
	w.Create("a")
	gadgets.Create("always-fails")
	controller := sample.Start(t, proxy.For(c.Admin), sample.Options{Program: sample.Runtime, Watch: []*cluster.Objects{w, gadgets}, WriteStatus: true})
	s := watch(t, c.Admin, "--resource="+w.Name(), controller.MetricsFlag())
	s.Eventually(subjectIs("fresh"), metricsUp)
	controller.Restart()
	s.Eventually(subjectIs("fresh"), signAfter(time.Now()))
	s.Always(limit+2*time.Second, sw.Absent("verdict", workQueues), sw.Fresh(reconciled))

	lift := proxy.Hang(statusOf("hangs"))
	gadgets.Create("hangs")
	hung := s.AwaitReport(workQueues, "stale", "reconcile_hanging", nil)
	if !strings.Contains(hung.Detail, `"gadget"`) {
		t.Errorf("the queue is not named: %s", hung.Detail)
	}
	s.Now(subjectIs("stale"), sw.Fresh(reconciled), sw.AtLeast("staleness_seconds", workQueues, limit.Seconds()), sw.Absent("shadow_up", workQueues))
	if status, _ := s.Get("/freshz"); status != http.StatusOK {
		t.Errorf("/freshz is %d, although no cache is stale", status)
	}
	lift()
	s.Eventually(subjectIs("fresh"), sw.Fresh(workQueues), sw.Equals("episodes_total", workQueues, 1))
}

func TestWorkQueuesShowThatNobodyServesThem(t *testing.T) {
	t.Parallel()
	s := newScene(t, shared.Get(t))
	s.controller.Resign()
	s.widgets.Update("a", "b")
	starved := s.AwaitReport(workQueues, "stale", "queue_starved", nil)
	if !strings.Contains(starved.Detail, `"sample"`) {
		t.Errorf("the queue is not named: %s", starved.Detail)
	}
	s.AwaitReport(reconciled, "stale", "queue_starved", nil)
	s.Now(sw.Fresh(cached))
}

func TestWorkQueuesTellADeafWatchFromAReconcilerThatSawTheChange(t *testing.T) {
	t.Parallel()
	for cause, breakIt := range map[string]func(*fault.Proxy){
		"watch_silent":      func(p *fault.Proxy) { p.StallAll(fault.Match{Verb: "watch"}) },
		"reconcile_hanging": func(p *fault.Proxy) { p.Hang(fault.Match{Verb: "patch"}) },
		"nobody_reconciled": func(p *fault.Proxy) { p.Refuse(fault.Match{Verb: "patch"}, http.StatusInternalServerError) },
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			proxy, w := fault.Start(t, c), c.Widgets(t)
			reconcile(w, "a")
			controller := sample.Start(t, proxy.For(c.Admin), sample.Options{Program: sample.Runtime, Watch: []*cluster.Objects{w}, WriteStatus: true})
			s := watch(t, c.Admin, "--resource="+w.Name(), guess(controller.URL))
			s.Eventually(subjectIs("fresh"), metricsUp)
			// One more reading has the adds of the start, and the next shows that the queue has gone quiet.
			for range 2 {
				s.Eventually(signAfter(time.Now().Add(time.Second)))
			}
			breakIt(proxy)
			w.Patch("a", "spec: {size: 2}")
			late := s.AwaitReport(reconciled, "stale", cause, map[string]string{w.Key("a"): "outdated"})
			if !strings.Contains(late.Detail, `"widget"`) {
				t.Errorf("the queue is not named: %s", late.Detail)
			}
		})
	}
}

func TestAStandbysFullQueueIsCalm(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	w.Create("a")
	leader := replica(t, c, w, "first")
	leader.AwaitCurrent(w)
	// Its informers run and fill its queue, and its worker waits for the Lease.
	standby := sample.Start(t, c.Admin, sample.Options{
		Watch: []*cluster.Objects{w}, WriteStatus: true, Flags: []string{"--lease=" + w.Key("lock"), "--identity=second_1"},
	})
	s := watch(t, c.Admin, "--resource="+w.Name(), guess(standby.URL))
	s.Eventually(subjectIs("standby"), sw.Fresh(reconciled))
	s.Always(limit+5*time.Second, sw.Absent("verdict", workQueues), noGap)
	own, err := sw.Scrape(nil, standby.URL+"/metrics")
	rig.Check(t, err)
	rig.Check(t, sw.AtLeast("workqueue_depth", nil, 1)(own))
}

func TestAGuessedPageThatNeverAnswersIsOnlyAHint(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	reconcile(w, "a")
	guarded := sample.Start(t, c.Admin, sample.Options{Watch: []*cluster.Objects{w}, TLS: c, Flags: []string{"--metrics-token=secret"}})
	another := watch(t, c.Admin, "--resource="+w.Name())
	s := watch(t, c.Admin, "--resource="+w.Name(), guess("http://"+rig.Address(t)), guess(another.URL), guess(guarded.URL))
	rig.Eventually(t, "the hint", func() error {
		var report struct{ Subjects []struct{ Hints []string } }
		s.DecodeReport(&report)
		hints := fmt.Sprint(report.Subjects)
		for _, want := range []string{"connection refused", "that of stalewatch", "401", "stalewatch.io/metrics-url"} {
			if !strings.Contains(hints, want) {
				return fmt.Errorf("%q is not in %s", want, hints)
			}
		}
		return nil
	})
	s.Eventually(subjectIs("fresh"), noGap, sw.Absent("witness_up", metricsWitness))
}

func TestAGuessedPageThatStopsIsAGap(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	for name, start := range map[string]func(*testing.T, *cluster.Objects) (url string, freeze, thaw func()){
		"with work queues": func(t *testing.T, w *cluster.Objects) (string, func(), func()) {
			controller := sample.Start(t, c.Admin, sample.Options{Program: sample.Runtime, Watch: []*cluster.Objects{w}})
			return controller.URL, controller.Pause, controller.Resume
		},
		"without": func(t *testing.T, _ *cluster.Objects) (string, func(), func()) {
			var frozen atomic.Bool
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if frozen.Load() {
					<-r.Context().Done()
				}
				fmt.Fprintln(w, "unseal_requests_total 3")
			}))
			t.Cleanup(server.Close)
			return server.URL, func() { frozen.Store(true) }, func() { frozen.Store(false) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := c.Widgets(t)
			reconcile(w, "a")
			url, freeze, thaw := start(t, w)
			s := watch(t, c.Admin, "--resource="+w.Name(), guess(url))
			s.Eventually(subjectIs("fresh"), metricsUp, signAfter(time.Now()))

			freeze()
			frozen := float64(time.Now().Unix() + 1)
			s.Eventually(subjectIs("unknown"), gap("witness_down"), sw.Fresh(reconciled), sw.Between(lastSign, nil, 1, frozen))
			stdout, _, code := sw.Command(t, "check", "--url="+s.URL)
			if code != 2 || !strings.Contains(stdout, "ago, when its metrics page answered") {
				t.Errorf("check exits with %d:\n%s", code, stdout)
			}
			thaw()
			s.Eventually(subjectIs("fresh"))
		})
	}
}

func TestWorkQueuesAllowForAnObjectsOwnTimeout(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	proxy, w := fault.Start(t, c), c.Widgets(t)
	gadgets := c.Define(t, w.GroupVersion().WithResource("gadgets"), "Gadget", w.Namespace)
	w.CreateFrom("slow", "spec: {timeout: 10m}")
	w.Patch("slow", `status: {observedGeneration: 1, conditions: [{type: Reconciling, status: "True", observedGeneration: 1}]}`, "status")
	// The page does not say which object a reconcile is of, so a Gadget's can stand for the slow Widget's.
	proxy.Hang(fault.Match{Verb: "patch"})
	gadgets.Create("long")
	controller := sample.Start(t, proxy.For(c.Admin), sample.Options{Program: sample.Runtime, Watch: []*cluster.Objects{w, gadgets}, WriteStatus: true})
	s := watch(t, c.Admin, "--resource="+w.Name(), controller.MetricsFlag())
	rig.Eventually(t, "the reconcile to outlast the limit", func() error {
		own, err := sw.Scrape(nil, controller.URL+"/metrics")
		if err != nil {
			return err
		}
		return sw.AtLeast("workqueue_longest_running_processor_seconds", nil, limit.Seconds()+1)(own)
	})
	s.Eventually(signAfter(time.Now()))
	s.Now(subjectIs("fresh"), sw.Absent("verdict", workQueues))

	w.Patch("slow", `status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, "status")
	s.AwaitReport(workQueues, "stale", "reconcile_hanging", nil)
}
