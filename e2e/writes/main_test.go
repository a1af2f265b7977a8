// Package writes_test has real clients write through the tap, and checks what stalewatch says they did.
package writes_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

var shared = cluster.NewShared(cluster.Options{})

func TestMain(m *testing.M) { shared.Main(m) }

// With soonStale a stall makes the verdict stale. With neverStale it only outlasts the grace period.
const soonStale, neverStale = "--max-staleness=10s", "--max-staleness=10m"

// sidecar is stalewatch with its tap on, and a fault proxy between it and the API server.
type sidecar struct {
	*sw.Stalewatch
	t      testing.TB
	faults *fault.Proxy
	// subject is the admin, by way of the tap.
	subject cluster.Access
}

func startSidecar(t testing.TB, c *cluster.Cluster, flags ...string) *sidecar {
	t.Helper()
	faults := fault.Start(t, c)
	s := startSidecarAs(t, faults.For(c.Admin), flags...)
	s.faults = faults
	return s
}

func startSidecarAs(t testing.TB, as cluster.Access, flags ...string) *sidecar {
	t.Helper()
	address, dir := rig.Address(t), t.TempDir()
	return &sidecar{
		Stalewatch: sw.Start(t, as, append([]string{"--subject=subject", "--tap.listen-address=" + address, "--tap.dir=" + dir}, flags...)...),
		t:          t,
		subject:    as.Via("https://"+address, filepath.Join(dir, "ca.crt")),
	}
}

func typedClient(as cluster.Access, contentType string) *kubernetes.Clientset {
	config := as.Config()
	config.ContentType = contentType
	return kubernetes.NewForConfigOrDie(config)
}

// protobuf is the subject's client for built-in kinds.
func (s *sidecar) protobuf() *kubernetes.Clientset {
	return typedClient(s.subject, runtime.ContentTypeProtobuf)
}

// client is the subject's JSON client.
func (s *sidecar) client(of *cluster.Objects) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(s.subject.Config()).Resource(of.GroupVersionResource).Namespace(of.Namespace)
}

// inform has the subject list and watch, and passes each event to the handlers. It waits for a fresh view.
func (s *sidecar) inform(of *cluster.Objects, handlers ...func(watch.Event)) {
	s.t.Helper()
	client := s.client(of)
	list, err := client.List(s.t.Context(), metav1.ListOptions{})
	rig.Check(s.t, err)
	events, err := client.Watch(s.t.Context(), metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
	rig.Check(s.t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for event := range events.ResultChan() {
			for _, handle := range handlers {
				handle(event)
			}
		}
	}()
	s.t.Cleanup(func() {
		events.Stop()
		<-done
	})
	s.Eventually(sw.Fresh(delivered(of)))
}

var subjectOnly = fault.Match{Where: func(r fault.Request) bool { return !strings.HasPrefix(r.Agent, "stalewatch") }}

// stall holds up the subject's watches, and not stalewatch's own.
func (s *sidecar) stall() (lift func()) { return s.faults.StallAll(subjectOnly) }

func (s *sidecar) awaitNoWatch() {
	s.t.Helper()
	rig.Eventually(s.t, "the subject's watches to end", func() error {
		if open := s.faults.Watches(subjectOnly); open > 0 {
			return fmt.Errorf("%d are open", open)
		}
		return nil
	})
}

func delivered(of *cluster.Objects) sw.Labels { return sw.View(of.Resource, "delivered") }

func requests(verb, result string, want float64) sw.Condition {
	return sw.Equals("requests_total", sw.Labels{"verb": verb, "result": result}, want)
}

// kinds holds if a counter of writes has exactly these values, and 0 for every other kind.
func kinds(metric string, want map[string]float64) sw.Condition {
	var all []sw.Condition
	total := 0.0
	for kind, n := range want {
		all = append(all, sw.Equals(metric, sw.Labels{"kind": kind}, n))
		total += n
	}
	return sw.All(append(all, sw.Equals(metric, nil, total))...)
}

// report holds the parts of /api/v1/report that are about writes.
type report struct {
	Subjects []struct {
		StaleWrites []struct {
			Verb, Resource, Namespace, Name, Kind string
			BehindSeconds                         float64
		}
	}
	Episodes []struct {
		End     string
		Objects []struct{ Name, Reason string }
		Writes  []struct {
			Resource, Verb string
			Count          int
			Objects        []struct{ Name string }
		}
	}
}

func (s *sidecar) report() *report {
	s.t.Helper()
	var r report
	s.DecodeReport(&r)
	return &r
}

// named maps the name of each stale write in the report to its verb and kind.
func (s *sidecar) named() map[string]string {
	s.t.Helper()
	found := map[string]string{}
	for _, w := range s.report().Subjects[0].StaleWrites {
		found[w.Name] = strings.TrimSpace(found[w.Name] + " " + w.Verb + " " + w.Kind)
	}
	return found
}
