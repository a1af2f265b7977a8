package core

import (
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestTheMetricsSayWhoseASubjectIs(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	w := c.Widgets(t)
	lease := "--lease=" + w.Key("lock")
	sample.Start(t, c.Admin, sample.Options{Watch: []*cluster.Objects{w}, Flags: []string{lease, "--identity=shop-0_6f1c"}})

	standalone := sw.Start(t, c.Admin, "--subject=shop", "--team=payments", "--resource="+w.Name(), lease, "--workload="+w.Namespace+"/deployment/web")
	sidecar := sw.StartEnv(t, c.Admin, []string{"POD_NAME=shop-0", "POD_NAMESPACE=" + w.Namespace}, "--resource="+w.Name())
	standalone.Eventually(
		sw.Equals("subject_info", sw.Labels{"subject": "shop", "team": "payments", "workload_namespace": w.Namespace, "workload": "web"}, 1),
		sw.Equals("leader_info", sw.Labels{"lease_namespace": w.Namespace, "lease": "lock"}, 1))
	sidecar.Eventually(sw.Equals("subject_info", sw.Labels{"subject": "shop", "team": "", "workload_namespace": w.Namespace, "workload": "shop"}, 1))
}
