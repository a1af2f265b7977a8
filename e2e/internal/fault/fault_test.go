package fault_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
)

// Every other test trusts the proxy to inject the fault that it names, and only that.

var shared = cluster.NewShared(cluster.Options{Embedded: true})

func TestMain(m *testing.M) { shared.Main(m) }

type stage struct {
	*testing.T
	proxy   *fault.Proxy
	widgets *cluster.Objects
	open    func(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// onEveryWire runs f with JSON over HTTP/1.1, and with protobuf over HTTP/2.
func onEveryWire(t *testing.T, f func(stage)) {
	t.Parallel()
	c := shared.Get(t)
	t.Run("json", func(t *testing.T) {
		t.Parallel()
		p, w := fault.StartHTTP1(t, c), c.Widgets(t)
		f(stage{t, p, w, dynamic.NewForConfigOrDie(p.For(c.Admin).Config()).Resource(w.GroupVersionResource).Watch})
	})
	t.Run("protobuf", func(t *testing.T) {
		t.Parallel()
		p, w := fault.Start(t, c), c.Widgets(t)
		f(stage{t, p, w, metadata.NewForConfigOrDie(p.For(c.Admin).Config()).Resource(w.GroupVersionResource).Watch})
	})
}

func (s stage) watch() <-chan watch.Event {
	w, err := s.open(s.Context(), metav1.ListOptions{ResourceVersion: s.widgets.ListVersion()})
	rig.Check(s, err)
	return w.ResultChan()
}

func (s stage) next(events <-chan watch.Event) watch.Event {
	s.Helper()
	select {
	case e := <-events:
		return e
	case <-time.After(rig.Patience):
		s.Fatal("no event came")
		return watch.Event{}
	}
}

func (s stage) expect(events <-chan watch.Event, kind watch.EventType, name string) {
	s.Helper()
	e := s.next(events)
	if object, ok := e.Object.(metav1.Object); !ok || e.Type != kind || object.GetName() != name {
		s.Fatalf("got %+v, want %s of %s", e, kind, name)
	}
}

func (s stage) expectSilence(events <-chan watch.Event) {
	s.Helper()
	select {
	case e, open := <-events:
		s.Fatalf("got %+v (open: %t), want silence", e, open)
	case <-time.After(time.Second):
	}
}

func TestStall(t *testing.T) {
	onEveryWire(t, func(s stage) {
		old := s.watch()
		lift := s.proxy.Stall(fault.Match{Resource: "widgets"})
		s.proxy.StallAll(fault.Match{Resource: "secrets"})
		s.proxy.StallAll(fault.Match{Agent: "another"})
		later := s.watch()
		s.widgets.Create("a")
		s.expect(later, watch.Added, "a")
		s.expectSilence(old)
		lift()
		s.expect(old, watch.Added, "a")

		s.proxy.StallAll(fault.Match{})
		last := s.watch()
		s.widgets.Create("b")
		s.expectSilence(last)
	})
}

func TestDelay(t *testing.T) {
	onEveryWire(t, func(s stage) {
		events := s.watch()
		s.proxy.Delay(fault.Match{}, 2*time.Second)
		start := time.Now()
		s.widgets.Create("a")
		for range 60 {
			s.widgets.Update("a")
		}
		s.expect(events, watch.Added, "a")
		if early := time.Since(start); early < 2*time.Second {
			s.Fatalf("the first event came after %s", early)
		}
		for range 60 {
			s.expect(events, watch.Modified, "a")
		}
		if late := time.Since(start); late > time.Minute {
			s.Fatalf("delays added up to %s", late)
		}
	})
}

func TestDropAndExpire(t *testing.T) {
	onEveryWire(t, func(s stage) {
		s.widgets.Create("lost", "seen")
		events := s.watch()
		s.proxy.Drop(fault.Match{}, fault.Deletion("lost"))
		s.widgets.Delete("lost", "seen")
		s.expect(events, watch.Deleted, "seen")

		s.proxy.Expire(fault.Match{})
		if e := s.next(events); e.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(e.Object)) {
			s.Fatalf("got %+v, want a 410", e)
		}
	})
}

func TestRefuse(t *testing.T) {
	onEveryWire(t, func(s stage) {
		s.proxy.Refuse(fault.Match{Verb: "watch"}, http.StatusForbidden)
		if _, err := s.open(s.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			s.Fatalf("got %v, want a 403", err)
		}
	})
}

func TestBlackhole(t *testing.T) {
	onEveryWire(t, func(s stage) {
		events := s.watch()
		lift := s.proxy.Blackhole(fault.Match{Verb: "watch"})
		s.widgets.Create("a")
		s.expectSilence(events)
		lift()
		if e := s.next(events); e.Type == watch.Added {
			s.Fatal("an event came through a dead connection")
		}
	})
}

func TestReplayList(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	for _, program := range []string{sample.ClientGo, sample.Runtime} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			p, widgets := fault.Start(t, c), c.Widgets(t)
			widgets.Create("gone")
			p.ReplayList(fault.Match{}, widgets.ListVersion())
			lift := p.StallAll(fault.Match{})
			widgets.Delete("gone")
			widgets.Create("new")

			controller := sample.Start(t, p.For(c.Admin), sample.Options{Program: program, Watch: []*cluster.Objects{widgets}, WriteStatus: true})
			if held := controller.Cache(widgets); len(held) != 1 || held[widgets.Key("gone")].UID == "" {
				t.Fatalf("the controller holds %v, want only the deleted object", held)
			}
			lift()
			controller.AwaitCurrent(widgets)
		})
	}
}
