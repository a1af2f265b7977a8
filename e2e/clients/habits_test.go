package clients_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var anyDelivered = sw.Labels{"stage": "delivered"}

// informer runs a stock informer of a namespace's ConfigMaps in this process, until stop.
func (l *lane) informer(api cache.Getter, namespace string) (stop func()) {
	l.t.Helper()
	informer := cache.NewSharedInformer(cache.NewListWatchFromClient(api, "configmaps", namespace, fields.Everything()), &corev1.ConfigMap{}, 0)
	rig.Check(l.t, informer.SetWatchErrorHandler(func(*cache.Reflector, error) {}))
	ctx, stop := context.WithCancel(l.t.Context())
	go informer.RunWithContext(ctx)
	return stop
}

func TestAHealDoesNotEndAnEpisodeThatItCannotCure(t *testing.T) {
	t.Parallel()
	l := newLane(t, "--tap.heal-after=11s")
	c := l.run(python("bare"))
	loseDeletion(l, c)
	l.Eventually(sw.Equals("heals_total", sw.Resource("configmaps"), 1))
	l.AwaitReport(l.view, "stale", "deletion_not_sent", c.wrong())
	l.Always(limit/2, sw.Stale(l.view), sw.Equals("episodes_total", l.view, 1))
}

func TestTheCauseStaysThroughAHeal(t *testing.T) {
	t.Parallel()
	l := newLane(t, "--tap.heal-after=11s")
	c := l.run(columns[0].start)
	loseDeletion(l, c)
	l.Eventually(sw.Stale(l.view))
	l.Eventually(func(m sw.Metrics) error {
		if m.Verdict(l.view) == "stale" && m.Cause(l.view) != "event_lost" {
			t.Fatalf("the cause changed to %s", m.Cause(l.view))
		}
		return nil
	}, sw.Fresh(l.view))
	c.awaitCurrent()
}

func TestSettingsDecideWhatTrafficCannot(t *testing.T) {
	t.Parallel()
	for flag, tc := range map[string]struct {
		start library
		play  func(*lane, *client)
		want  outcome
	}{
		"--tap.plain-lists=refill": {fluent("2"), loseDeletion, fresh},
		"--tap.plain-lists=read":   {python("list"), listAndLoseDeletion, stale("event_lost")},
		"--tap.bare-watches=clear": {python("bare"), restartAndDelete, fresh},
	} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			l := newLane(t, flag)
			c := l.run(tc.start)
			tc.play(l, c)
			l.expect(c, tc.want)
		})
	}
}

func TestABlockedReaderTurnsStale(t *testing.T) {
	t.Parallel()
	t.Run("over HTTP/1", func(t *testing.T) {
		t.Parallel()
		l := newLane(t)
		c := l.run(python("list"))
		l.maps.Create("block")
		c.awaitCurrent()
		l.maps.Delete("a")
		l.expect(c, stale("not_reading"))
	})
	t.Run("over HTTP/2, whose socket the library drains", func(t *testing.T) {
		t.Parallel()
		l := newLane(t)
		config := l.subject.Config()
		api := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(l.maps.Namespace)
		list, err := api.List(t.Context(), metav1.ListOptions{})
		rig.Check(t, err)
		watch, err := api.Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
		rig.Check(t, err)
		defer watch.Stop()
		l.Eventually(sw.Fresh(l.view))
		l.maps.Update("b") // the library decodes one event ahead of the program
		l.maps.CreateFrom("large", "{data: {a: "+strings.Repeat("x", 32<<10)+"}}")
		l.AwaitReport(l.view, "stale", "not_reading", l.only("large", "missing"))
		<-watch.ResultChan()
		<-watch.ResultChan()
		l.Eventually(sw.Fresh(l.view))
	})
}

func TestAResourceThatIsListedAndNeverWatchedIsNamed(t *testing.T) {
	t.Parallel()
	mentioned := sw.Equals("listed_unwatched_scopes", sw.Resource("configmaps"), 1)
	poll := func(t *testing.T, flags ...string) *lane {
		l := newLane(t, flags...)
		api := l.api().ConfigMaps(l.maps.Namespace)
		l.every(time.Second, func() { _, _ = api.List(t.Context(), metav1.ListOptions{Limit: 500}) })
		return l
	}
	t.Run("discovered", func(t *testing.T) {
		t.Parallel()
		l := poll(t)
		l.Eventually(mentioned, sw.Absent("verdict", anyDelivered))
		var report struct {
			Subjects []struct {
				Coverage struct{ ListedNotWatched []string }
			}
		}
		l.DecodeReport(&report)
		if got := fmt.Sprint(report.Subjects[0].Coverage.ListedNotWatched); got != "[configmaps]" {
			t.Errorf("the report's coverage names %s", got)
		}
	})
	t.Run("named", func(t *testing.T) {
		t.Parallel()
		l := poll(t, "--resource=configmaps")
		l.AwaitReport(l.view, "unknown", "listed_not_watched", map[string]string{l.maps.Key("a"): "missing", l.maps.Key("b"): "missing"})
		l.Always(pastLimit, mentioned, sw.NoEpisode(l.view))
	})
	t.Run("known to fill a cache", func(t *testing.T) {
		t.Parallel()
		l := poll(t, "--tap.plain-lists=refill")
		l.Eventually(sw.Fresh(l.view))
		l.maps.Delete("a")
		l.staysFresh()
	})
	t.Run("known to start an informer", func(t *testing.T) {
		t.Parallel()
		l := poll(t, "--tap.plain-lists=start")
		l.AwaitReport(l.view, "stale", "never_synced", nil)
	})
}

func TestListsInATenantsNameMakeNoView(t *testing.T) {
	t.Parallel()
	l := newLane(t)
	l.cluster.Secrets(t, l.maps.Namespace).Create("password")
	config := l.subject.Config()
	config.Impersonate.UserName = "tenant"
	secrets := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets(l.maps.Namespace)
	rig.Always(t, pastLimit+3*time.Second, "no view, and no shadow", func() error {
		if _, err := secrets.List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			return fmt.Errorf("the tenant's list got %w", err)
		}
		return sw.All(sw.Absent("verdict", anyDelivered), sw.Absent("shadow_up", sw.Resource("secrets")))(l.Metrics())
	})
	if status, _ := l.Get("/freshz"); status != http.StatusOK {
		t.Errorf("/freshz answers %d", status)
	}
}

func TestOneOfSeveralInformersIsRetired(t *testing.T) {
	t.Parallel()
	retire := func(t *testing.T, flags ...string) *lane {
		l := newLane(t, append(flags, "--resource=configmaps")...)
		api := l.api().RESTClient()
		l.informer(api, l.cluster.Namespace(t))
		stop := l.informer(api, l.maps.Namespace)
		l.Eventually(sw.Fresh(l.view), sw.Equals("cache_objects", l.view, 2), l.hasScopes(2))
		stop()
		l.awaitWatches(1)
		l.maps.Delete("a")
		return l
	}
	t.Run("on purpose", func(t *testing.T) {
		t.Parallel()
		l := retire(t, "--stops-informers")
		l.staysFresh()
	})
	t.Run("for all we know by mistake", func(t *testing.T) {
		t.Parallel()
		l := retire(t)
		l.AwaitReport(l.view, "unknown", "informer_closed", l.only("a", "ghost"))
		l.Now(sw.NoEpisode(l.view))
	})
}

func TestAWatchOfOtherObjectsThanWereListed(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		list, watch string
		flags       []string
		atRisk      string
	}{
		"the list is wider":            {watch: "team=red", atRisk: "ghost"},
		"the list is narrower":         {list: "team=red", atRisk: "missing"},
		"the list only gave a version": {list: "team=red", flags: []string{"--tap.plain-lists=read"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLane(t, tc.flags...)
			l.maps.Patch("b", "{metadata: {labels: {team: red}}}")
			api := l.api().ConfigMaps(l.maps.Namespace)
			list, err := api.List(t.Context(), metav1.ListOptions{LabelSelector: tc.list})
			rig.Check(t, err)
			watch, err := api.Watch(t.Context(), metav1.ListOptions{LabelSelector: tc.watch, ResourceVersion: list.ResourceVersion})
			rig.Check(t, err)
			defer watch.Stop()
			if tc.atRisk == "" {
				l.Eventually(sw.Fresh(l.view))
			} else {
				l.AwaitReport(l.view, "unknown", "scopes_differ", l.only("a", tc.atRisk))
			}
			// What both cover is judged as ever.
			l.faults.Stall(subjectOnly)
			l.maps.Update("b")
			l.AwaitReport(l.view, "stale", "watch_silent", l.only("b", "outdated"))
		})
	}
}

func (l *lane) hasScopes(want int) sw.Condition {
	return func(sw.Metrics) error {
		v, err := l.Report().View(l.view)
		if err == nil && len(v.Scopes) != want {
			return fmt.Errorf("the scopes are %v, want %d", v.Scopes, want)
		}
		return err
	}
}

func (l *lane) awaitWatches(want int) {
	l.t.Helper()
	rig.Eventually(l.t, "the subject's watches", func() error {
		if open := l.faults.Watches(subjectOnly); open != want {
			return fmt.Errorf("%d are open, want %d", open, want)
		}
		return nil
	})
}

func TestARefusedListOfTheProgramsOwnIsOnlyAMissingRight(t *testing.T) {
	t.Parallel()
	l := newLane(t)
	account := l.cluster.ServiceAccount(t, l.maps.Namespace, "controller", cluster.Rule("", "configmaps"))
	api := kubernetes.NewForConfigOrDie(account.Via(l.subject.Server, l.subject.CAFile).Config()).CoreV1()
	list, err := api.ConfigMaps(l.maps.Namespace).List(t.Context(), metav1.ListOptions{Limit: 500})
	rig.Check(t, err)
	watch, err := api.ConfigMaps(l.maps.Namespace).Watch(t.Context(), metav1.ListOptions{
		ResourceVersion: list.ResourceVersion, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(290)),
	})
	rig.Check(t, err)
	defer watch.Stop()
	l.Eventually(sw.Fresh(l.view))

	secrets := api.Secrets(l.maps.Namespace)
	l.every(time.Second, func() { _, _ = secrets.List(t.Context(), metav1.ListOptions{}) })
	l.Eventually(sw.AtLeast("rights_refusals_total", nil, 4))
	l.Always(limit/2, sw.Absent("verdict", sw.View("secrets", "delivered")), sw.Absent("watch_errors_total", sw.Resource("secrets")))
	l.Eventually(sw.Fresh(anyDelivered), sw.AtLeast("rights", sw.Labels{"state": "missing"}, 1))

	// An informer of the same library that is refused is still found.
	l.every(time.Second, func() { _, _ = api.Pods(l.maps.Namespace).List(t.Context(), metav1.ListOptions{Limit: 500}) })
	l.Eventually(sw.Cause(sw.View("pods", "delivered"), "forbidden"))
}

func TestAClosedWatchOfOneNamedSecretPutsItAtRisk(t *testing.T) {
	t.Parallel()
	l := newLane(t, "--resource=secrets")
	secrets, view := l.cluster.Secrets(t, l.maps.Namespace), sw.View("secrets", "delivered")
	secrets.Create("token", "other")
	open := func(name string) (stop func()) {
		watch, err := l.api().Secrets(secrets.Namespace).Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name})
		rig.Check(t, err)
		t.Cleanup(watch.Stop)
		go func() {
			for range watch.ResultChan() { //nolint:revive // the client only has to read
			}
		}()
		return watch.Stop
	}
	stop := open("token")
	open("other")
	l.Eventually(sw.Fresh(view), sw.Equals("cache_objects", view, 2))
	stop()
	l.awaitWatches(1)
	secrets.Delete("token")
	secrets.Create("token")
	l.AwaitReport(view, "unknown", "informer_closed", map[string]string{secrets.Key("token"): "replaced"})
	open("token")
	l.Eventually(sw.Fresh(view), sw.NoEpisode(view))
}

func TestAOneOffWatchThatTimesOutIsNotBlamed(t *testing.T) {
	t.Parallel()
	l := newLane(t)
	watch, err := l.api().ConfigMaps(l.maps.Namespace).Watch(t.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(3))})
	rig.Check(t, err)
	for range watch.ResultChan() { //nolint:revive // the client only has to read
	}
	l.maps.Delete("a")
	l.AwaitReport(l.view, "unknown", "informer_closed", l.only("a", "ghost"))
	l.Now(sw.NoEpisode(l.view))
}
