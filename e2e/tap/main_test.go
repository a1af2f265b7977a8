// Package tap_test runs real clients through the tap, against a real API server.
package tap_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// limit is the staleness limit, and pastLimit long enough for a false alarm to show.
const limit, pastLimit = 10 * time.Second, 13 * time.Second

var shared = cluster.NewShared(cluster.Options{})

func TestMain(m *testing.M) { shared.Main(m) }

// sidecar is stalewatch with its tap on, and a fault proxy between it and the API server.
type sidecar struct {
	*sw.Stalewatch
	faults  *fault.Proxy
	address string
	dir     string
	// subject is the admin, by way of the tap.
	subject cluster.Access
}

// subjectOnly spares stalewatch's own requests.
var subjectOnly = fault.Match{Where: func(r fault.Request) bool { return !strings.HasPrefix(r.Agent, "stalewatch") }}

func startSidecar(t testing.TB, c *cluster.Cluster, flags ...string) *sidecar {
	t.Helper()
	faults := fault.Start(t, c)
	s := startSidecarAs(t, faults.For(c.Admin), flags...)
	s.faults = faults
	return s
}

func startSidecarAs(t testing.TB, as cluster.Access, flags ...string) *sidecar {
	t.Helper()
	s := &sidecar{address: rig.Address(t), dir: t.TempDir()}
	s.subject = s.via(as)
	s.Stalewatch = sw.Start(t, as, append([]string{
		"--subject=subject", "--max-staleness=" + limit.String(), "--tap.listen-address=" + s.address, "--tap.dir=" + s.dir,
	}, flags...)...)
	return s
}

func (s *sidecar) via(as cluster.Access) cluster.Access {
	return as.Via("https://"+s.address, filepath.Join(s.dir, "ca.crt"))
}

// controller runs a sample controller through the tap, and waits until its view is fresh.
func (s *sidecar) controller(t testing.TB, of *cluster.Objects, o sample.Options) *sample.Controller {
	t.Helper()
	o.Watch = []*cluster.Objects{of}
	controller := sample.Start(t, s.subject, o)
	s.Eventually(sw.Fresh(delivered(of)))
	return controller
}

func delivered(of *cluster.Objects) sw.Labels { return sw.View(of.Resource, "delivered") }

func resource(of *cluster.Objects) sw.Labels { return sw.Resource(of.Resource) }

var pagedLists = []string{"KUBE_FEATURE_WatchListClient=false"}

func names(prefix string, count int) []string {
	all := make([]string, count)
	for i := range all {
		all[i] = fmt.Sprintf("%s-%d", prefix, i)
	}
	return all
}
