package clients_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func (l *lane) savedFiles() []string {
	files, err := filepath.Glob(filepath.Join(l.dir, "caches", "*.json"))
	rig.Check(l.t, err)
	return files
}

// awaitSaved waits until the tap has saved a cache with this many objects.
func (l *lane) awaitSaved(objects int) {
	l.t.Helper()
	rig.Eventually(l.t, "a saved cache", func() error {
		for _, file := range l.savedFiles() {
			var saved struct{ Objects map[string]json.RawMessage }
			content, err := os.ReadFile(file)
			if err == nil && json.Unmarshal(content, &saved) == nil && len(saved.Objects) == objects {
				return nil
			}
		}
		return errors.New("there is none of that size")
	})
}

// killAndForget ends the sidecar, as if its caches had been too large or too busy to save.
func (l *lane) killAndForget() {
	l.Kill()
	for _, file := range l.savedFiles() {
		rig.Check(l.t, os.Remove(file))
	}
}

func TestViewsAreKnownAgainAfterARestart(t *testing.T) {
	t.Parallel()
	// This client resumes its watch whatever happened to the connection.
	resumes := node("informer.mjs", "@kubernetes/client-node")
	t.Run("from the saved cache, with no relist", func(t *testing.T) {
		t.Parallel()
		l := newLane(t)
		c := l.run(resumes)
		l.faults.Drop(subjectOnly, fault.Deletion("a"))
		l.maps.Delete("a")
		l.maps.Create("c")
		l.awaitSaved(3)
		l.Restart()
		l.expect(c, stale("event_lost"))
		if lists := l.lists("configmaps"); lists != 1 {
			t.Errorf("the client has listed %d times", lists)
		}
	})
	for name, start := range map[string]library{"client-go": columns[0].start, "JavaScript": resumes} {
		t.Run("by one relist, of "+name, func(t *testing.T) {
			t.Parallel()
			l := newLane(t)
			c := l.run(start)
			l.maps.Update("b") // client-go relists by itself if a watch that ends has had no event
			c.awaitCurrent()
			l.killAndForget()
			l.Restart()
			rig.Within(t, time.Minute, "a known verdict", func() error { return sw.Fresh(l.view)(l.Metrics()) })
			l.Now(sw.NoEpisode(l.view), sw.Equals("cache_objects", l.view, 2))
		})
	}
}

func TestARestartDuringAStallClaimsOnlyWhatIsKnown(t *testing.T) {
	t.Parallel()
	for name, reason := range map[string]string{"with the saved cache": "outdated", "without it": "behind"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLane(t, "--tap.relist-resumed=false")
			l.run(node("informer.mjs", "@kubernetes/client-node"))
			l.awaitSaved(2)
			l.faults.StallAll(subjectOnly)
			l.maps.Update("a")
			if reason == "behind" {
				l.killAndForget()
			}
			l.Restart()
			l.AwaitReport(l.view, "stale", "watch_silent", l.only("a", reason))
			var report struct {
				Subjects []struct {
					Resources []struct {
						Views []struct {
							StalenessAtLeast bool
							Objects          []struct{ AgeAtLeast bool }
						}
					}
				}
			}
			l.DecodeReport(&report)
			if v := report.Subjects[0].Resources[0].Views[0]; !v.StalenessAtLeast || !v.Objects[0].AgeAtLeast {
				t.Errorf("the ages pass for exact: %+v", v)
			}
		})
	}
}

func TestTheCapOnScopesLetsGoOfClosedWatches(t *testing.T) {
	t.Parallel()
	l := newLane(t, "--max-scopes=5")
	api := l.api()
	var waits []watch.Interface
	for n := range 8 {
		wait, err := api.ConfigMaps(l.maps.Namespace).Watch(t.Context(), metav1.ListOptions{FieldSelector: fmt.Sprintf("metadata.name=m%d", n)})
		rig.Check(t, err)
		waits = append(waits, wait)
	}
	l.Eventually(sw.Equals("scopes_dropped", nil, 3))
	l.informer(api.RESTClient(), l.maps.Namespace) // it finds no room either
	l.Eventually(sw.Equals("scopes_dropped", nil, 4), sw.Cause(l.view, "scope_cap"))
	for _, wait := range waits {
		wait.Stop()
	}
	l.Eventually(sw.Equals("scopes_dropped", nil, 0), sw.Fresh(l.view), sw.Equals("cache_objects", l.view, 2), l.hasScopes(1))
}

func TestOneHealRescuesEveryWatchOfADeadConnection(t *testing.T) {
	t.Parallel()
	l := newLane(t, "--tap.heal-after=11s")
	secrets := l.cluster.Secrets(t, l.maps.Namespace)
	controller := sample.Start(t, l.subject, sample.Options{Watch: []*cluster.Objects{l.maps, secrets}})
	secretView := sw.View("secrets", "delivered")
	l.Eventually(sw.Fresh(l.view), sw.Fresh(secretView))

	l.faults.Stall(subjectOnly)
	l.maps.Delete("a")
	l.Eventually(sw.Equals("heals_total", sw.Resource("configmaps"), 1))
	secrets.Create("later")
	controller.AwaitCurrent(secrets)
	controller.AwaitCurrent(l.maps)
	l.Eventually(sw.Fresh(anyDelivered))
	l.Now(sw.NoEpisode(secretView), sw.Equals("heals_total", sw.Resource("secrets"), 0))
	if lists := l.lists("secrets"); lists != 1 {
		t.Errorf("Secrets were listed %d times", lists)
	}
}
