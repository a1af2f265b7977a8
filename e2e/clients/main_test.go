// Package clients_test sets the tap's verdicts against what real client libraries truly hold.
package clients_test

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// limit is the staleness limit, and pastLimit long enough for a false alarm to show.
const limit, pastLimit = 10 * time.Second, 13 * time.Second

var shared = cluster.NewShared(cluster.Options{})

// wide runs more tests at once than other packages do, since each of these spends its time waiting
// for the limit to pass.
type wide struct{ *testing.M }

func (m wide) Run() int {
	if err := flag.Set("test.parallel", "20"); err != nil {
		panic(err)
	}
	return m.M.Run()
}

func TestMain(m *testing.M) { shared.Main(wide{m}) }

// subjectOnly spares stalewatch's own requests.
var subjectOnly = fault.Match{Where: func(r fault.Request) bool { return !strings.HasPrefix(r.Agent, "stalewatch") }}

// lane is a namespace with the ConfigMaps a and b, and a sidecar with a fault proxy between it and the
// API server.
type lane struct {
	*sw.Stalewatch
	t       *testing.T
	cluster *cluster.Cluster
	faults  *fault.Proxy
	maps    *cluster.Objects
	view    sw.Labels
	dir     string
	// subject is the admin, by way of the tap.
	subject cluster.Access
}

func newLane(t *testing.T, flags ...string) *lane {
	t.Helper()
	c := shared.Get(t)
	l := &lane{t: t, cluster: c, faults: fault.Start(t, c), view: sw.View("configmaps", "delivered"), dir: t.TempDir()}
	l.maps = c.ConfigMaps(t, c.Namespace(t))
	l.maps.Create("a", "b")
	address := rig.Address(t)
	l.subject = c.Admin.Via("https://"+address, filepath.Join(l.dir, "ca.crt"))
	l.Stalewatch = sw.Start(t, l.faults.For(c.Admin), append([]string{
		"--subject=subject", "--max-staleness=" + limit.String(), "--tap.listen-address=" + address, "--tap.dir=" + l.dir,
	}, flags...)...)
	return l
}

// api is a client in this process that goes through the tap.
func (l *lane) api() corev1.CoreV1Interface {
	return kubernetes.NewForConfigOrDie(l.subject.Config()).CoreV1()
}

// only is what the report lists if one ConfigMap differs.
func (l *lane) only(name, reason string) map[string]string {
	return map[string]string{l.maps.Key(name): reason}
}

// staysFresh checks the view until a false alarm would have shown. With so many programs starting at
// once, our own verification can come late, which says nothing of the client.
func (l *lane) staysFresh() {
	l.t.Helper()
	l.Always(pastLimit, func(m sw.Metrics) error {
		if m.Cause(l.view) == "reference_blind" {
			return nil
		}
		return sw.Fresh(l.view)(m)
	})
	l.Eventually(sw.Fresh(l.view))
}

// every runs do in the background at an interval, until the test ends.
func (l *lane) every(interval time.Duration, do func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		for l.t.Context().Err() == nil {
			do()
			time.Sleep(interval)
		}
	}()
	l.t.Cleanup(func() { <-done })
}

// renewWatches ends the subject's watches with end, and waits for the next.
func (l *lane) renewWatches(end func(fault.Match) int) {
	l.t.Helper()
	watches := fault.Match{Verb: "watch", Where: subjectOnly.Where}
	before := len(l.faults.Requests(watches))
	end(subjectOnly)
	rig.Eventually(l.t, "another watch", func() error {
		if now := len(l.faults.Requests(watches)); now == before {
			return fmt.Errorf("there have been %d", now)
		}
		return nil
	})
}

// lists counts the subject's lists, streaming ones included.
func (l *lane) lists(resource string) int {
	return len(l.faults.Requests(fault.Match{Resource: resource, Where: func(r fault.Request) bool {
		return subjectOnly.Where(r) && (r.Verb == "list" || r.URL.Query().Has("sendInitialEvents"))
	}}))
}
