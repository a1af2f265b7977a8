package hook_test

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestStandbyThatHasStartedNoInformer(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"no setting": nil, "a named resource": {"--resource=configmaps"}} {
		t.Run(name, func(t *testing.T) {
			p := configMaps(t)
			leases := p.cluster.Objects(t, coordinationv1.SchemeGroupVersion.WithResource("leases"), "Lease", p.objects.Namespace)
			leases.CreateFrom("lead", "spec: {holderIdentity: another, leaseDurationSeconds: 3600}")
			s := p.startSidecar(flags...)
			p.startController(sample.Options{Flags: []string{"--lease=" + leases.Key("lead")}})
			verdict := func(want string) sw.Condition { return sw.Equals("subject_verdict", sw.Labels{"verdict": want}, 1) }
			s.Eventually(verdict("standby"), sw.Equals("witness_up", sw.Labels{"witness": "hook"}, 1), sw.Absent("coverage_gaps", nil))

			leases.Delete("lead")
			s.Eventually(p.fresh(), verdict("fresh"), sw.NoEpisode(p.both))
		})
	}
}
