package clients_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// watchLoop is a client in this process that outlives every restart of the sidecar.
type watchLoop struct {
	lane  *lane
	mu    sync.Mutex
	names map[string]bool
	// version is where its next watch starts. It stays empty in a loop of bare watches.
	version string
}

func (l *lane) watchFromNoVersion() *watchLoop {
	loop := &watchLoop{lane: l, names: map[string]bool{}}
	loop.start()
	return loop
}

// listOnceAndWatch never lists again, so it keeps whatever it has wrong.
func (l *lane) listOnceAndWatch() *watchLoop {
	list, err := l.api().ConfigMaps(l.maps.Namespace).List(l.t.Context(), metav1.ListOptions{})
	rig.Check(l.t, err)
	loop := &watchLoop{lane: l, names: map[string]bool{}, version: list.ResourceVersion}
	for _, item := range list.Items {
		loop.names[item.Name] = true
	}
	loop.start()
	return loop
}

func (w *watchLoop) start() {
	l := w.lane
	api := l.api().ConfigMaps(l.maps.Namespace)
	l.every(200*time.Millisecond, func() {
		events, err := api.Watch(l.t.Context(), metav1.ListOptions{ResourceVersion: w.version})
		if err != nil {
			return
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			if object, ok := event.Object.(metav1.Object); ok {
				w.apply(event.Type, object)
			}
		}
	})
}

func (w *watchLoop) apply(kind watch.EventType, object metav1.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.version != "" {
		w.version = object.GetResourceVersion()
	}
	if kind == watch.Deleted {
		delete(w.names, object.GetName())
	} else {
		w.names[object.GetName()] = true
	}
}

func (w *watchLoop) awaitHolding(objects int) {
	w.lane.t.Helper()
	rig.Eventually(w.lane.t, "the client's cache", func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(w.names) != objects {
			return fmt.Errorf("it has %d objects, want %d", len(w.names), objects)
		}
		return nil
	})
}

func TestAKillJustAfterDeletionsBlamesNoBareWatch(t *testing.T) {
	t.Parallel()
	const objects, deleted, writers = 3000, 20, 4
	l := newLane(t)
	var creating sync.WaitGroup
	for first := range writers {
		creating.Go(func() {
			for n := 2 + first; n < objects; n += writers {
				l.maps.Create("m" + strconv.Itoa(n))
			}
		})
	}
	creating.Wait()
	client := l.watchFromNoVersion()
	client.awaitHolding(objects)
	l.awaitSaved(objects)
	for n := range deleted {
		l.maps.Delete("m" + strconv.Itoa(2+n))
	}
	client.awaitHolding(objects - deleted)
	l.Restart()
	l.Eventually(sw.Between("cache_objects", l.view, objects-deleted, objects), sw.Equals("witness_up", nil, 1))
	l.Never(pastLimit+5*time.Second, l.view, "stale")
	if status, _ := l.Get("/freshz"); status != http.StatusOK {
		t.Errorf("/freshz answers %d", status)
	}
}

func TestNoStateFolderGivesABareWatchAFalseVerdict(t *testing.T) {
	t.Parallel()
	change := func(edit func([]byte) []byte) func(*lane) {
		return func(l *lane) {
			path := l.savedFiles()[0]
			content, err := os.ReadFile(path)
			rig.Check(l.t, err)
			rig.Check(l.t, os.WriteFile(path, edit(content), 0o600))
		}
	}
	// Whatever the client missed while the sidecar was down cannot be known then.
	for name, damage := range map[string]func(*lane){
		"missing":   func(l *lane) { rig.Check(l.t, os.RemoveAll(filepath.Join(l.dir, "caches"))) },
		"truncated": change(func(content []byte) []byte { return content[:len(content)/2] }),
		"corrupt":   change(func(content []byte) []byte { return bytes.Replace(content, []byte(`/a"`), []byte(`/x"`), 1) }),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLane(t)
			l.watchFromNoVersion()
			l.awaitSaved(2)
			l.Kill()
			l.maps.Delete("a")
			damage(l)
			l.Restart()
			l.AwaitReport(l.view, "unknown", "resumed_without_list", nil)
			l.Always(pastLimit, sw.Unknown(l.view))
		})
	}
	t.Run("old", func(t *testing.T) {
		t.Parallel()
		l := newLane(t)
		client := l.watchFromNoVersion()
		l.awaitSaved(2)
		path := l.savedFiles()[0]
		old, err := os.ReadFile(path)
		rig.Check(t, err)
		l.maps.Delete("a")
		client.awaitHolding(1)
		l.Kill()
		rig.Check(t, os.WriteFile(path, old, 0o600))
		l.Restart()
		l.AwaitReport(l.view, "unknown", "watch_restarted", l.only("a", "ghost"))
		l.Always(pastLimit, sw.NoEpisode(l.view))

		// The doubt excuses no later deletion.
		l.faults.Drop(subjectOnly, fault.Deletion("b"))
		l.maps.Delete("b")
		l.AwaitReport(l.view, "stale", "watch_silent", l.only("b", "ghost"))
	})
}

// awaitSavedAsSkipped waits until the tap has saved that the client skipped a change of the object.
func (l *lane) awaitSavedAsSkipped(name string) {
	l.t.Helper()
	rig.Eventually(l.t, "the skipped change to be saved", func() error {
		for _, path := range l.savedFiles() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, fmt.Appendf(nil, `"skipped":[%q]`, l.maps.Key(name))) {
				return nil
			}
		}
		return fmt.Errorf("no saved cache names %s", name)
	})
}

func TestALostDeletionKeepsItsCauseAcrossRestarts(t *testing.T) {
	t.Parallel()
	lose := func(l *lane) {
		l.Eventually(sw.Fresh(l.view))
		loseDeletion(l, nil)
		l.AwaitReport(l.view, "stale", "event_lost", l.only("a", "ghost"))
		l.awaitSavedAsSkipped("a")
	}
	t.Run("while other changes flow", func(t *testing.T) {
		t.Parallel()
		l := newLane(t)
		l.listOnceAndWatch()
		lose(l)
		l.Restart()
		l.Restart()
		l.every(time.Second, func() { _ = l.maps.TryUpdate("b") })
		l.Eventually(sw.Stale(l.view))
		l.Always(3*time.Second, sw.Cause(l.view, "event_lost"))
	})
	t.Run("in a bare watch that keeps its objects", func(t *testing.T) {
		t.Parallel()
		l := newLane(t, "--tap.bare-watches=keep")
		l.watchFromNoVersion()
		lose(l)
		l.Restart()
		l.AwaitReport(l.view, "stale", "deletion_not_sent", l.only("a", "ghost"))
	})
}
