package core

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestShadowCountersOutlastAScope(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	proxy := fault.Start(t, c)
	kept, closed := c.ConfigMaps(t, c.Namespace(t)), c.ConfigMaps(t, c.Namespace(t))
	kept.Create("a")
	closed.Create("a")
	config := func(namespaces string) string {
		return fmt.Sprintf("version: 1\nsubjects: [{name: sample, maxStaleness: 10s, resources: [configmaps], namespaces: [%s]}]\n", namespaces)
	}
	file := rig.File(t, "config.yaml", config(kept.Namespace+", "+closed.Namespace))
	s := sw.Start(t, proxy.For(c.Admin), "--config.file="+file)
	s.Eventually(sw.Equals("shadow_objects", nil, 2))
	s.Eventually(sw.Equals("shadow_up", nil, 1))
	for _, namespace := range []string{kept.Namespace, closed.Namespace} {
		proxy.AwaitWatch(t, fault.Match{Where: func(r fault.Request) bool { return strings.Contains(r.URL.Path, namespace) }})
	}
	proxy.Expire(shadowsTraffic)
	s.Eventually(sw.AtLeast("shadow_relists_total", nil, 2))

	rig.Check(t, os.WriteFile(file, []byte(config(kept.Namespace)), 0o600))
	s.Eventually(sw.Equals("shadow_objects", nil, 1))
	s.Now(sw.AtLeast("shadow_relists_total", nil, 2))
}
