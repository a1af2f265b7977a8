package tap_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/load"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// These take both processors, so they must not run beside other tests. Their server is synthetic, since a real
// one would need gigabytes.

func TestThousandsOfWatchesChangeAtOnceWithinTheLimit(t *testing.T) {
	const watches, objectBytes = 2500, 60_000
	server := load.StartTenants(t, load.TenantOptions{Resources: 1, ObjectBytes: objectBytes})
	s := startSidecarAs(t, server.Access, inContainer, "--max-scopes=5000")
	client := load.NewClient(t, s.subject.Config())
	client.Watch(watches, "/api/v1/namespaces/tenant-%d/things0"+load.StreamingList)
	// Those beyond the cap on calls are counted too.
	s.Eventually(sw.Equals("scopes_dropped", nil, watches-512), sw.Cause(sw.View("things0", "delivered"), "scope_cap"))
	server.Change()
	rig.Eventually(t, "the change to pass", func() error {
		if client.Bytes.Load() < 2*watches*objectBytes {
			return errors.New("some watches lack it")
		}
		return nil
	})
	if ended := client.Ended.Load(); ended > 0 {
		t.Errorf("%d watches were cut", ended)
	}
	s.requireWithinLimit(t)
}

func TestThousandsOfNamedScopesAreJudgedAsFarAsTheyFit(t *testing.T) {
	server := load.StartTenants(t, load.TenantOptions{Resources: 100, ObjectBytes: 20_000, Status: true})
	var resources []string
	for i := range 100 {
		resources = append(resources, fmt.Sprint("things", i))
	}
	s := sw.Start(t, server.Access, inContainer, "--config.file="+rig.File(t, "config.yaml", fmt.Sprintf(
		"{version: 1, subjects: [{name: subject, resources: [%s], namespaces: [%s], status: {observedGeneration: [status.observedGeneration]}}]}",
		strings.Join(resources, ", "), strings.Join(names("tenant", 50), ", "))))
	s.Eventually(sw.Fresh(sw.View("things10", "reconciled")), sw.Cause(sw.View("things99", "reconciled"), "memory_limit"))
	server.Change()
	s.Always(pastLimit/4, sw.Fresh(sw.View("things10", "reconciled")))
	(&sidecar{Stalewatch: s}).requireWithinLimit(t)
}
