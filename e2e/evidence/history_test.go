package evidence_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

type countedView struct {
	Resource, Stage     string
	Changes, Deletions  int
	UnfinishedChanges   int `json:"unfinished_changes"`
	UnfinishedDeletions int `json:"unfinished_deletions"`
	Breaches            []struct {
		Recovered bool
		Writes    []struct{ Count int }
	}
}

func counted(t *testing.T, log, stage string, flags ...string) countedView {
	t.Helper()
	var r struct{ Views []countedView }
	rig.Check(t, json.Unmarshal([]byte(evidence(t, log, append(flags, "--output=json")...)), &r))
	for _, v := range r.Views {
		if v.Resource == "widgets" && v.Stage == stage {
			return v
		}
	}
	t.Fatalf("no %s view in %+v", stage, r)
	return countedView{}
}

func TestChangesInStallsThatEndAreCountedOnce(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	p, address, dir := fault.Start(t, c), rig.Address(t), t.TempDir()
	s := sw.Start(t, p.For(c.Admin), "--subject=ctl", "--max-staleness=10s", "--grace-period=1s", "--evidence.interval=2s",
		"--tap.listen-address="+address, "--tap.dir="+dir)
	sample.Start(t, c.Admin.Via("https://"+address, dir+"/ca.crt"), sample.Options{Watch: []*cluster.Objects{w}})
	s.Eventually(sw.Fresh(delivered))

	// In each stall a deletion comes to be the oldest change, and an object comes and goes.
	const stalls = 3
	for stall := range stalls {
		name := func(i int) string { return fmt.Sprint("w", stall, "-", i) }
		for i := range 8 {
			w.CreateFrom(name(i), "{}")
		}
		s.Eventually(sw.Equals("cache_objects", delivered, float64(7*stall+8)))
		lift := p.StallAll(subject)
		w.CreateFrom(name(8), "{}")
		w.Delete(name(0))
		for i := range 7 {
			w.Update(name(1 + i))
		}
		s.Eventually(sw.AtLeast("staleness_seconds", delivered, 3))
		w.Delete(name(8))
		w.Update(name(1))
		w.Update(name(1))
		s.Eventually(sw.AtLeast("staleness_seconds", delivered, 4))
		lift()
		s.Eventually(sw.Equals("cache_objects", delivered, float64(7*(stall+1))), sw.Equals("staleness_seconds", delivered, 0))
	}
	s.Interrupt()
	v := counted(t, s.Stdout(), "delivered")
	if v.Changes != 18*stalls || v.Deletions != 2*stalls || v.UnfinishedChanges+v.UnfinishedDeletions != 0 {
		t.Errorf("60 changes were made and all arrived, but the report has %+v", v)
	}
}

func TestAnEpisodeThatARelistEndsHasCaughtUp(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"expiry": nil, "heal": {"--tap.heal-after=11s"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shared.Get(t)
			w := c.Widgets(t)
			w.Create("ghost", "kept")
			s, p := tapped(t, c, w, nil, flags...)
			p.Drop(subject, fault.Deletion("ghost"))
			w.Delete("ghost")
			awaitRecord(t, s, `"type":"episode_start"`)
			if flags == nil {
				p.Expire(subject)
			}
			awaitRecord(t, s, `"type":"episode_end"`)
			s.Eventually(sw.Fresh(delivered))
			if _, page := s.Get("/"); !strings.Contains(page, "then caught up") || strings.Contains(page, "not seen to catch up") {
				t.Errorf("the page does not say that it caught up:\n%s", s.Stdout())
			}
			s.Interrupt()
			v := counted(t, s.Stdout(), "delivered")
			if len(v.Breaches) != 1 || !v.Breaches[0].Recovered || v.Deletions != 1 || v.UnfinishedDeletions != 0 {
				t.Errorf("the report has %+v:\n%s", v, s.Stdout())
			}
		})
	}
}

func TestWritesAfterThePeriodAreLeftOut(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	w.Create("missed", "early", "late")
	p, address, dir := fault.Start(t, c), rig.Address(t), t.TempDir()
	s := sw.Start(t, p.For(c.Admin), "--subject=ctl", "--max-staleness=10s", "--evidence.object-names", "--tap.listen-address="+address, "--tap.dir="+dir)
	through := c.Admin.Via("https://"+address, dir+"/ca.crt")
	sample.Start(t, through, sample.Options{Watch: []*cluster.Objects{w}})
	s.Eventually(sw.Fresh(delivered))
	client, err := dynamic.NewForConfig(through.Config())
	rig.Check(t, err)
	written := 0
	write := func(name string, times int) {
		for range times {
			written++
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{"n":"%d"}}}`, written)
			_, err := client.Resource(w.GroupVersionResource).Namespace(w.Namespace).Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
			rig.Check(t, err)
		}
		s.Eventually(sw.AtLeast("stale_writes_total", nil, float64(written)))
	}

	lift := p.StallAll(subject)
	w.Update("missed")
	s.Eventually(sw.Stale(delivered))
	write("early", 2)
	cut := time.Now().Format(time.RFC3339Nano)
	s.Eventually(sw.AtLeast("staleness_seconds", delivered, 12))
	write("late", 3)
	lift()
	s.Eventually(sw.Fresh(delivered))
	s.Interrupt()

	for flag, want := range map[string]int{"--to=" + cut: 2, "--from=" + cut: 3, "--subject=ctl": 5} {
		v := counted(t, s.Stdout(), "delivered", flag)
		if len(v.Breaches) != 1 || len(v.Breaches[0].Writes) != 1 || v.Breaches[0].Writes[0].Count != want {
			t.Errorf("with %s: %+v, want %d writes", flag, v, want)
		}
		if text := evidence(t, s.Stdout(), flag); !strings.Contains(text, fmt.Sprint(want, " stale writes")) {
			t.Errorf("with %s, want %d stale writes:\n%s", flag, want, text)
		}
	}
	if text := evidence(t, s.Stdout(), "--to="+cut); strings.Contains(text, w.Key("late")) {
		t.Errorf("an object from after the period is named:\n%s", text)
	}
}

func TestAnEpisodeThatARestartEndsHasCaughtUp(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	w.Create("missed")
	p := fault.Start(t, c)
	controller := sample.Start(t, p.For(c.Admin), sample.Options{Watch: []*cluster.Objects{w}})
	s := sw.Start(t, c.Admin, "--subject=ctl", "--max-staleness=10s", "--resource="+w.Name(), controller.MetricsFlag())
	cached := sw.View("widgets", "cached")
	s.Eventually(sw.Fresh(cached))
	p.AwaitWatch(t, subject)
	p.Stall(subject)
	w.Update("missed")
	s.Eventually(sw.Stale(cached))
	controller.Restart()
	s.Eventually(sw.Fresh(cached))
	rig.Eventually(t, "the page to say that it caught up", func() error {
		if _, page := s.Get("/"); !strings.Contains(page, "then caught up") || strings.Contains(page, "not seen to catch up") {
			return errors.New(page)
		}
		return nil
	})
}
