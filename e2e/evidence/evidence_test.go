// Package evidence_test checks the evidence log and its report on real runs.
package evidence_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var shared = cluster.NewShared(cluster.Options{})

func TestMain(m *testing.M) { shared.Main(m) }

var (
	subject   = fault.Match{Agent: sample.ClientGo}
	delivered = sw.View("widgets", "delivered")
)

type report struct {
	Period float64 `json:"period_seconds"`
	Views  []reportView
}

type reportView struct {
	Resource, Stage string
	Fresh           float64 `json:"fresh_seconds"`
	Stale           float64 `json:"stale_seconds"`
	Unproven        float64 `json:"unproven_seconds"`
	Deletions       int
	WorstDeletion   float64 `json:"worst_deletion_lag_seconds"`
	Breaches        []struct {
		Onset, End time.Time
		Duration   float64 `json:"duration_seconds"`
		Cause      string
		Objects    []string
	}
}

func evidence(t *testing.T, log string, flags ...string) string {
	t.Helper()
	stdout, stderr, code := rig.Run(t, rig.Command{
		Path: rig.Stalewatch(t), Args: append([]string{"evidence", "-"}, flags...), Stdin: strings.NewReader(log),
	})
	if code != 0 {
		t.Fatalf("evidence exited with %d: %s", code, stderr)
	}
	return stdout
}

// deliveries returns the period's length and the account of the delivered stage.
func deliveries(t *testing.T, log string, flags ...string) (float64, reportView) {
	t.Helper()
	var r report
	rig.Check(t, json.Unmarshal([]byte(evidence(t, log, append(flags, "--output=json")...)), &r))
	for _, v := range r.Views {
		if v.Resource == "widgets" && v.Stage == "delivered" {
			return r.Period, v
		}
	}
	t.Fatalf("no delivered view in %+v", r)
	return 0, reportView{}
}

// tapped runs a controller of w behind a tap, and returns once it is judged fresh.
func tapped(t *testing.T, c *cluster.Cluster, w *cluster.Objects, env []string, flags ...string) (*sw.Stalewatch, *fault.Proxy) {
	t.Helper()
	p, address, dir := fault.Start(t, c), rig.Address(t), t.TempDir()
	s := sw.StartEnv(t, p.For(c.Admin), env, append(flags, "--subject=ctl", "--max-staleness=10s", "--tap.listen-address="+address, "--tap.dir="+dir)...)
	sample.Start(t, c.Admin.Via("https://"+address, dir+"/ca.crt"), sample.Options{Watch: []*cluster.Objects{w}})
	s.Eventually(sw.Fresh(delivered))
	return s, p
}

func awaitRecord(t *testing.T, s *sw.Stalewatch, text string) {
	t.Helper()
	rig.Eventually(t, "a record with "+text, func() error {
		if !strings.Contains(s.Stdout(), text) {
			return errors.New("none yet")
		}
		return nil
	})
}

func TestAStallAndAKilledSidecar(t *testing.T) {
	t.Parallel()
	const span = 20 * time.Second
	c := shared.Get(t)
	w := c.Widgets(t)
	w.Create("kept", "payroll-key")
	s, p := tapped(t, c, w, nil)

	lift := p.StallAll(subject)
	w.Delete("payroll-key")
	onset := time.Now()
	time.Sleep(span)
	s.Eventually(sw.Stale(delivered))
	lift()
	end := time.Now()
	s.Eventually(sw.Fresh(delivered))
	// The episode's end brings a summary forward, and the deletion is counted in it.
	awaitRecord(t, s, `"deletions":1`)

	s.Kill()
	killed := time.Now()
	time.Sleep(span)
	back := time.Now()
	s.Restart()
	s.Eventually(sw.Equals("shadow_up", sw.Resource("widgets"), 1))
	s.Terminate()

	log := s.Stdout()
	t.Log(evidence(t, log))
	_, v := deliveries(t, log, "--limit=10s")
	if len(v.Breaches) != 1 {
		t.Fatalf("breaches: %+v", v.Breaches)
	}
	b, stall := v.Breaches[0], end.Sub(onset).Seconds()
	for what, off := range map[string]float64{
		"onset": b.Onset.Sub(onset).Seconds(), "end": b.End.Sub(end).Seconds(), "duration": b.Duration - stall,
		"time stale": v.Stale - (stall - 10), "worst deletion lag": v.WorstDeletion - stall,
	} {
		t.Logf("%s is off by %.2f s", what, off)
		if math.Abs(off) > 2 {
			t.Errorf("%s is off by over 2 s: %+v", what, v)
		}
	}
	if b.Cause != "watch_silent" || v.Fresh < 8 || v.Deletions != 1 {
		t.Errorf("the view is %+v", v)
	}
	period, gap := deliveries(t, log, "--from="+killed.Format(time.RFC3339Nano), "--to="+back.Format(time.RFC3339Nano))
	if gap.Unproven != period || period < span.Seconds() {
		t.Errorf("%.3f s of the gap's %.3f s are unproven", gap.Unproven, period)
	}
	if _, lenient := deliveries(t, log, "--limit=5m"); lenient.Stale != 0 || len(lenient.Breaches) != 0 {
		t.Errorf("under a limit of 5m: %+v", lenient)
	}
	if strings.Contains(log, "payroll-key") {
		t.Error("the log names an object without --evidence.object-names")
	}
}

func TestEveryKindOfRecordAndEvents(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	w.Create("ghost")
	s, p := tapped(t, c, w, []string{"POD_NAME=ctl-0", "POD_NAMESPACE=" + w.Namespace},
		"--evidence.cluster=<b>eu</b>\x1b[2J", "--evidence.object-names", "--events.enabled", "--tap.heal-after=12s")

	p.Drop(subject, fault.Deletion("ghost"))
	w.Delete("ghost")
	awaitRecord(t, s, `"type":"episode_end"`)
	c.Definitions(t).Patch(w.Name(), `{"spec":{"versions":[{"name":"v1","served":true,"storage":true,`+
		`"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}}`)
	awaitRecord(t, s, `"type":"definition_change"`)
	if code := s.Terminate(); code != 0 {
		t.Errorf("exit code %d", code)
	}

	types := map[string]bool{}
	for i, line := range strings.Split(strings.TrimSpace(s.Stdout()), "\n") {
		var r struct {
			Format         int `json:"stalewatch_evidence"`
			Type, Instance string
			Seq            int
		}
		if err := json.Unmarshal([]byte(line), &r); err != nil || r.Format != 1 || r.Seq != i+1 || r.Instance != w.Namespace+"/ctl-0" {
			t.Errorf("line %d: %v: %s", i+1, err, line)
		}
		types[r.Type] = true
	}
	for _, want := range []string{"start", "config_change", "summary", "episode_start", "heal", "episode_end", "definition_change", "stop"} {
		if !types[want] {
			t.Errorf("no %s record", want)
		}
	}
	for _, output := range []string{"text", "json", "html"} {
		page := evidence(t, s.Stdout(), "--output="+output)
		if !strings.Contains(page, w.Key("ghost")) || strings.Contains(page, "\x1b") || output == "html" && strings.Contains(page, "<b>") {
			t.Errorf("%s:\n%s", output, page)
		}
	}

	events, err := c.Kube.CoreV1().Events(w.Namespace).List(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
	reasons := map[string]string{}
	for _, e := range events.Items {
		reasons[e.Reason] = e.Type
		if e.InvolvedObject.Name != "ctl-0" || strings.Contains(e.Message, "/ghost") {
			t.Errorf("Event: %+v", e)
		}
	}
	if reasons["Stale"] != "Warning" || len(reasons) != 2 {
		t.Errorf("Events by reason: %v", reasons)
	}
}

func TestAStuckOrClosedStdoutStopsNoJudging(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	w.CreateFrom("a", "{}")
	ctl := sample.Start(t, c.Admin, sample.Options{Watch: []*cluster.Objects{w}, WriteStatus: true})

	fifo := filepath.Join(t.TempDir(), "stdout")
	rig.Check(t, syscall.Mkfifo(fifo, 0o600))
	// Close-on-exec, or the other tests' children would keep the pipe open.
	pipe, err := syscall.Open(fifo, os.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	for err == nil {
		_, err = syscall.Write(pipe, make([]byte, 1024))
	}
	if !errors.Is(err, syscall.EAGAIN) {
		t.Fatal(err)
	}
	address := rig.Address(t)
	process := rig.Start(t, rig.Command{Path: "/bin/sh", Args: []string{
		"-c", fmt.Sprintf(`exec "$@" >%q`, fifo), "sh", rig.Stalewatch(t), "run", "--kubeconfig=" + c.Admin.Kubeconfig(t),
		"--web.listen-address=" + address, "--subject=ctl", "--resource=" + w.Name(), "--max-reconcile-lag=10s", "--evidence.interval=1s",
	}})
	await := func(conditions ...sw.Condition) {
		t.Helper()
		process.Await("its metrics", func() error {
			m, err := sw.Scrape(nil, "http://"+address+"/metrics")
			if err != nil {
				return err
			}
			return sw.All(conditions...)(m)
		})
	}

	reconciled, nothingWritten := sw.View("widgets", "reconciled"), sw.Equals("evidence_records_total", nil, 0)
	await(sw.Fresh(reconciled), nothingWritten)
	ctl.Pause()
	w.Update("a")
	await(sw.Stale(reconciled), nothingWritten)
	rig.Check(t, syscall.Close(pipe))
	ctl.Resume()
	await(sw.Fresh(reconciled), sw.AtLeast("evidence_dropped_total", nil, 5))
	if code := process.Terminate(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
