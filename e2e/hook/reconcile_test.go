package hook_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// operator is a pod whose controller reconciles Secrets, as their labels tell it to.
type operator struct {
	*pod
	configMaps *cluster.Objects
	reconciled sw.Labels
	// flags are the controller's, besides --client.
	flags []string
}

func newOperator(t *testing.T) *operator {
	t.Parallel()
	c := shared.Get(t)
	namespace := c.Namespace(t)
	p := newPod(t, c, c.Secrets(t, namespace))
	return &operator{pod: p, configMaps: c.ConfigMaps(t, namespace), reconciled: p.both.With("stage", "reconciled")}
}

func (o *operator) run(client string, sidecarFlags ...string) *sw.Stalewatch {
	o.startSidecar(append(sidecarFlags, "--max-reconcile-lag="+limit.String())...)
	o.startController(sample.Options{Flags: append(o.flags, "--client="+client)})
	o.sidecar.Eventually(o.fresh())
	return o.sidecar
}

func labelled(labels string) string { return "metadata: {labels: {" + labels + "}}" }

func forBothClients(t *testing.T, test func(t *testing.T, o *operator, client string)) {
	t.Parallel()
	for _, client := range []string{"operator", "workqueue"} {
		t.Run(client, func(t *testing.T) { test(t, newOperator(t), client) })
	}
}

func TestReconciledLagAndWhatRaisesNothing(t *testing.T) {
	forBothClients(t, func(t *testing.T, o *operator, client string) {
		o.objects.Create("slow")
		o.objects.CreateFrom("polls", labelled("do: poll"))
		o.objects.CreateFrom("requeues", labelled("do: requeue"))
		o.objects.CreateFrom("dropped", labelled("do: fail, drop: all"))
		s := o.run(client)
		s.Eventually(sw.Fresh(o.reconciled))

		o.objects.Update("polls", "requeues", "dropped")
		s.Eventually(sw.Equals("freshness_lag_seconds_count", o.reconciled, 2))
		s.Always(pastLimit, sw.NoEpisode(o.reconciled), sw.Equals("freshness_lag_seconds_count", o.reconciled, 2))
		s.Eventually(sw.Fresh(o.reconciled), sw.Equals("staleness_seconds", o.reconciled, 0), sw.AtLeast("cache_reads_total", sw.Resource("secrets").With("kind", "get"), 10))

		// A busy machine, or a resync that is ahead in the queue, adds to a true lag. So one change may not do.
		rig.Eventually(t, "a lag of 2 s", func() error {
			before := s.Metrics()
			o.objects.Patch("slow", labelled("do: sleep, round: "+cluster.Unique("r")))
			after := s.Eventually(sw.Equals("freshness_lag_seconds_count", o.reconciled, before.Sum("freshness_lag_seconds_count", o.reconciled)+1))
			lag := after.Sum("freshness_lag_seconds_sum", o.reconciled) - before.Sum("freshness_lag_seconds_sum", o.reconciled)
			t.Logf("lag %.3f s", lag)
			if lag >= 1.8 && lag <= 2.2 {
				return nil
			}
			o.objects.Patch("slow", labelled("do: nothing"))
			s.Eventually(sw.Equals("freshness_lag_seconds_count", o.reconciled, after.Sum("freshness_lag_seconds_count", o.reconciled)+1))
			return fmt.Errorf("it is %.3f s", lag)
		})
	})
}

// awaitFinding waits until a finding of the Secrets names exactly these objects.
func (o *operator) awaitFinding(kind string, names ...string) {
	o.t.Helper()
	rig.Eventually(o.t, "the objects of "+kind, func() error {
		var report struct {
			Subjects []struct {
				Findings []struct {
					Kind, Resource string
					Examples       []string
				}
			}
		}
		o.sidecar.DecodeReport(&report)
		var got, want []string
		for _, f := range report.Subjects[0].Findings {
			if f.Kind != kind {
				continue
			}
			for _, example := range f.Examples {
				key, _, _ := strings.Cut(example, ";")
				got = append(got, f.Resource+" "+key)
			}
		}
		for _, name := range names {
			want = append(want, "secrets "+o.objects.Key(name))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("they are %q, want %q", got, want)
		}
		return nil
	})
}

func failing(resource string, count float64) sw.Condition {
	return sw.Equals("failing_objects", sw.Resource(resource), count)
}

func TestOneBrokenObjectIsAFindingAndHidesNoHang(t *testing.T) {
	forBothClients(t, func(_ *testing.T, o *operator, client string) {
		o.objects.Create("token", "other", "hangs")
		s := o.run(client)
		s.Eventually(sw.Fresh(o.reconciled), failing("secrets", 0))
		o.objects.Patch("token", labelled("do: fail"))
		o.objects.Update("other")
		s.Eventually(failing("secrets", 1))
		o.awaitFinding("failing_objects", "token")
		o.objects.Update("token")
		s.Always(pastLimit, sw.NoEpisode(o.both))
		s.Eventually(sw.Fresh(o.reconciled), sw.Equals("staleness_seconds", o.reconciled, 0), failing("secrets", 1))

		o.objects.Patch("hangs", labelled("do: hang"))
		s.AwaitReport(o.reconciled, "stale", "reconcile_hanging", map[string]string{o.objects.Key("hangs"): "outdated"})
		o.tell("/repair")
		s.Eventually(sw.Fresh(o.reconciled), failing("secrets", 0))
	})
}

func TestControllerThatFailsAsAWhole(t *testing.T) {
	forBothClients(t, func(t *testing.T, o *operator, client string) {
		all := names("token", 4)
		o.objects.Create(all...)
		s := o.run(client)
		s.Eventually(sw.Fresh(o.reconciled))
		for _, name := range all {
			o.objects.Patch(name, labelled("do: fail"))
		}
		s.AwaitReport(o.reconciled, "stale", "reconcile_failing", nil)
		s.Now(sw.NoEpisode(o.cached), sw.NoEpisode(o.handled), failing("secrets", 4))
		if status, body := s.Get("/freshz"); status != http.StatusOK {
			t.Errorf("/freshz answers %d: %s", status, body)
		}
		o.tell("/repair")
		s.Eventually(sw.Fresh(o.reconciled), sw.Equals("staleness_seconds", o.reconciled, 0), failing("secrets", 0))
	})
}

func TestReconcileThatHangsStarvesTheQueue(t *testing.T) {
	o := newOperator(t)
	o.objects.Create("token", "other")
	o.configMaps.CreateFrom("mapped", labelled("secret: other"))
	s := o.run("operator")
	mapped := sw.Resource("configmaps").With("stage", "reconciled")
	s.Eventually(sw.Fresh(o.reconciled), sw.Fresh(mapped))

	o.objects.Patch("token", labelled("do: hang"))
	s.Eventually(sw.AtLeast("staleness_seconds", o.reconciled, 1))
	o.configMaps.Update("mapped")
	s.AwaitReport(o.reconciled, "stale", "reconcile_hanging", map[string]string{o.objects.Key("token"): "outdated"})
	s.AwaitReport(mapped, "stale", "queue_starved", map[string]string{o.configMaps.Key("mapped"): "outdated"})
	o.tell("/repair")
	s.Eventually(sw.Fresh(o.reconciled), sw.Fresh(mapped))
}

// startWithChildren runs a controller of the Secret "token", and of ConfigMaps that lead to it.
func (o *operator) startWithChildren() (children sw.Labels) {
	owner := o.objects.CreateFrom("token", "{}")
	owned := fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: v1, kind: Secret, name: token, uid: %s, controller: true}]}", owner.GetUID())
	o.configMaps.CreateFrom("owned", owned)
	o.configMaps.CreateFrom("token", owned)
	o.configMaps.CreateFrom("mapped", labelled("secret: token"))
	o.configMaps.Create("unrelated")
	children = sw.Resource("configmaps").With("stage", "reconciled")
	o.run("operator").Eventually(sw.Fresh(children))
	return children
}

func TestOwnedAndMappedChangesWaitForTheirSecret(t *testing.T) {
	o := newOperator(t)
	children := o.startWithChildren()
	s := o.sidecar

	o.objects.Patch("token", labelled("do: hang"))
	s.Eventually(sw.AtLeast("staleness_seconds", o.reconciled, 1))
	o.configMaps.Update("owned", "unrelated")
	o.configMaps.Delete("mapped")
	want := map[string]string{o.configMaps.Key("owned"): "outdated", o.configMaps.Key("mapped"): "ghost"}
	s.AwaitReport(children, "stale", "reconcile_hanging", want)

	// The hook remembers what a new sidecar never saw.
	s.Restart()
	s.AwaitReport(children, "stale", "reconcile_hanging", want)
}

func TestAFailingOwnerIsNamedAndItsChildrenAreNot(t *testing.T) {
	o := newOperator(t)
	children := o.startWithChildren()
	s := o.sidecar

	o.objects.Patch("token", labelled("do: give-up"))
	s.Eventually(failing("secrets", 1))
	o.configMaps.Update("owned", "token")
	o.configMaps.Delete("mapped")
	s.Always(pastLimit, sw.NoEpisode(o.reconciled), sw.NoEpisode(children), failing("configmaps", 0))
	o.awaitFinding("failing_objects", "token")

	s.Restart()
	o.awaitFinding("failing_objects", "token")
	s.Eventually(sw.Fresh(o.reconciled), sw.Fresh(children))
	o.objects.Delete("token")
	s.Eventually(failing("secrets", 0))
}

func TestPrioritiesAreKept(t *testing.T) {
	o := newOperator(t)
	for _, name := range names("listed", 5) {
		o.objects.CreateFrom(name, labelled("do: hang"))
	}
	s := o.run("operator")
	order := func(atLeast int) []string {
		var names []string
		rig.Eventually(t, "reconciles", func() error {
			page, err := rig.Page(nil, o.controller.URL+"/order")
			rig.Check(t, err)
			rig.Check(t, json.Unmarshal([]byte(page), &names))
			if len(names) < atLeast {
				return fmt.Errorf("only %q have begun", names)
			}
			return nil
		})
		return names
	}
	order(1)
	o.objects.Create("urgent")
	s.Eventually(sw.AtLeast("freshness_lag_seconds_count", o.handled, 1))
	o.tell("/repair")
	if got := order(6); slices.Index(got, "urgent") != 1 {
		t.Errorf("a new Secret did not overtake those of the first list: %q", got)
	}
}
