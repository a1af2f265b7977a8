package hook_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

type reportedReads struct {
	Scanners []struct {
		Function, Source, Advice string
		ScannedObjects           int
	}
	StartedByRead []struct {
		Function                    string
		Objects, Bytes, ObjectsRead int
	}
}

func readsOf(s *sw.Stalewatch, resource string) reportedReads {
	var report struct {
		Subjects []struct {
			Resources []struct {
				Resource string
				Reads    reportedReads
			}
		}
	}
	s.DecodeReport(&report)
	for _, r := range report.Subjects[0].Resources {
		if r.Resource == resource {
			return r.Reads
		}
	}
	return reportedReads{}
}

func TestScansAreCountedAndTheirCallerNamed(t *testing.T) {
	o := newOperator(t)
	var creating errgroup.Group
	creating.SetLimit(8)
	for i, name := range names("settings", 500) {
		creating.Go(func() error {
			meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": fmt.Sprint(i % 50)}}
			_, err := o.cluster.Kube.CoreV1().ConfigMaps(o.objects.Namespace).Create(context.Background(), &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
			return err
		})
	}
	rig.Check(t, creating.Wait())
	s := o.run("operator")
	configMaps := sw.Resource("configmaps")
	counts := func(lists, lookups, scanned float64) sw.Condition {
		return sw.All(
			sw.Equals("cache_reads_total", configMaps.With("kind", "list"), lists),
			sw.Equals("cache_reads_total", configMaps.With("kind", "index"), lookups),
			sw.Equals("cache_scanned_objects_total", configMaps, scanned))
	}
	s.Eventually(counts(0, 0, 0))

	for range 20 {
		o.tell("/list-by-label?team=7")
	}
	s.Eventually(counts(20, 0, 10_000))
	rig.Eventually(t, "the caller", func() error {
		got := readsOf(s, "configmaps").Scanners
		if len(got) != 1 || got[0].Function != "main.(*secretReconciler).listByLabel" || got[0].ScannedObjects != 10_000 ||
			!strings.HasPrefix(got[0].Source, "operator.go:") || !strings.Contains(got[0].Advice, "index") {
			return fmt.Errorf("the scanners are %+v", got)
		}
		return nil
	})
	if _, page := s.Get("/"); !strings.Contains(page, "listByLabel") {
		t.Error("the status page does not name the caller")
	}

	for range 20 {
		o.tell("/list-by-index?team=7")
	}
	s.Eventually(counts(20, 20, 10_000+20*10))
}

func TestInformerThatAReadStarted(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--read-your-writes=false", "--read-your-writes=true"} {
		t.Run(flag, func(t *testing.T) { testInformerThatAReadStarted(t, flag) })
	}
}

func testInformerThatAReadStarted(t *testing.T, flag string) {
	o := newOperator(t)
	o.flags = []string{flag}
	accounts := o.cluster.Objects(t, corev1.SchemeGroupVersion.WithResource("serviceaccounts"), "ServiceAccount", o.objects.Namespace)
	accounts.Create(names("account", 30)...)
	s := o.run("operator")
	o.tell("/get-account?name=account-3")
	o.tell("/get-account?name=account-3")
	rig.Eventually(t, "the informer", func() error {
		got := readsOf(s, "serviceaccounts").StartedByRead
		if len(got) != 1 || got[0].Function != "main.(*secretReconciler).getAccount" || got[0].Objects != 30 || got[0].ObjectsRead != 1 || got[0].Bytes < 30*200 {
			return fmt.Errorf("got %+v", got)
		}
		return nil
	})
	s.Eventually(sw.Equals("read_started_informers", sw.Resource("serviceaccounts"), 1), sw.Equals("read_started_informers", sw.Resource("secrets"), 0))
}

func TestStaleReads(t *testing.T) {
	o := newOperator(t)
	// The reconciler never reads these, so every read is the test's.
	for _, name := range []string{"rotated", "current"} {
		o.objects.CreateFrom(name, labelled("drop: all"))
	}
	s := o.run("operator")
	secrets := sw.Resource("secrets")
	var gets float64
	staleAfter := func(names ...string) float64 {
		for _, name := range names {
			o.tell("/get-secret?name=" + name)
			gets++
		}
		return s.Eventually(sw.Equals("cache_reads_total", secrets.With("kind", "get"), gets)).Sum("stale_reads_total", secrets)
	}

	o.proxy.AwaitWatch(t, watches)
	lift := o.proxy.StallAll(watches)
	o.objects.CreateFrom("new", labelled("drop: all"))
	o.objects.Update("rotated")
	var before float64
	rig.Eventually(t, "a stale read", func() error {
		before = staleAfter("rotated")
		if before == 0 {
			return fmt.Errorf("none in %g reads", gets)
		}
		return nil
	})
	if got := staleAfter("rotated", "new", "current", "never-made") - before; got != 2 {
		t.Errorf("%g more reads are stale, want 2", got)
	}
	o.awaitFinding("stale_reads_total", "new", "rotated")
	if text, _, _ := sw.Command(t, "check", "--url="+s.URL); !regexp.MustCompile(`stale reads.*\n  ` + o.objects.Namespace + `/`).MatchString(text) {
		t.Errorf("check does not name the stale reads:\n%s", text)
	}
	lift()
	s.Eventually(o.holds(3))
	if got := staleAfter("rotated", "new") - before; got != 2 {
		t.Errorf("%g reads are stale after the cache caught up", got-2)
	}
}

func TestReadsGateTurnsCountingOff(t *testing.T) {
	o := newOperator(t)
	o.objects.Create("token")
	s := o.run("operator", "--feature-gates=Reads=false")
	s.Eventually(sw.Fresh(o.reconciled))
	s.Always(2*time.Second, sw.Absent("cache_reads_total", nil))
}

// controller-runtime passes such a watch through a filter, which drops nothing.
func TestInformerOfMetadataAloneIsJudged(t *testing.T) {
	o := newOperator(t)
	s := o.run("operator")
	o.tell("/list-service-names")
	s.Eventually(sw.Fresh(sw.Resource("services").With("stage", "cached")))
}
