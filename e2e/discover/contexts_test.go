package discover

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestCheckAllOverSeveralContexts(t *testing.T) {
	t.Parallel()
	east, west := cluster.Start(t, cluster.Options{}), cluster.Start(t, cluster.Options{})
	writeStatusAs(t, "till", east.WidgetsIn(t, "till.example.com", "default"), "a")
	behind := west.WidgetsIn(t, "vault.example.com", "default")
	writeStatusAs(t, "vault", behind, "a")
	behind.Update("a")
	writeStatusAs(t, "backup", west.WidgetsIn(t, "backup.example.com", "default"), "a")

	// Like Reloader, this one may watch every Secret and writes no status.
	namespace := east.Namespace(t)
	east.ServiceAccount(t, namespace, "operator", cluster.Rule("", "secrets"))
	deployments(t, east, namespace).CreateFrom("reloader", fmt.Sprintf(deployment, "proxy"))
	deployments(t, east, east.Namespace(t)).CreateFrom("web", fmt.Sprintf(deployment, "proxy"))

	config := api.NewConfig()
	for name, access := range map[string]cluster.Access{
		"east": east.Admin, "west": west.Admin, "down": east.Admin.Via("https://"+rig.Address(t), east.Admin.CAFile),
	} {
		config.Clusters[name] = &api.Cluster{Server: access.Server, CertificateAuthority: access.CAFile}
		config.AuthInfos[name] = &api.AuthInfo{Token: access.Token}
		config.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name}
	}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	rig.Check(t, clientcmd.WriteToFile(*config, kubeconfig))
	check := func(t *testing.T, wantCode int, args ...string) string {
		t.Helper()
		stdout, stderr, code := sw.Command(t, append([]string{"check", "--all", "--max-reconcile-lag=2s", "--kubeconfig=" + kubeconfig}, args...)...)
		if code != wantCode {
			t.Fatalf("%v: exit code %d, want %d\n%s\n%s", args, code, wantCode, stderr, stdout)
		}
		return stdout
	}

	t.Run("one table, worst first", func(t *testing.T) {
		text := check(t, 1, "--contexts=east,down", "--contexts=west")
		var rows []string
		for _, row := range strings.Split(text, "\n")[:5] {
			rows = append(rows, strings.Join(strings.Fields(row)[:3], " "))
		}
		expect(t, "rows", rows, "[CLUSTER CONTROLLER VERDICT west vault stale down - unknown east till fresh west backup fresh]")
		contains(t, text, "Cluster down: cannot use the cluster", "of which 1 unreachable", "no status on record: reloader")
	})
	t.Run("an unreachable cluster is not fresh", func(t *testing.T) {
		check(t, 0, "--contexts=east,west", "--ignore=vault")
		contains(t, check(t, 2, "--contexts=east,misspelt", "--output=json"), `"context": "misspelt"`, `"error": "load kubeconfig`, `"name": "till"`)
	})
	t.Run("discover lists what a user calls a controller", func(t *testing.T) {
		var all []string
		f := decode[found](t, run(t, east.Admin, 0, "discover", "--output=json"))
		for _, c := range f.Controllers {
			all = append(all, c.Name+"="+c.Risk)
		}
		expect(t, "controllers", all, "[reloader=high till=unknown]")
		contains(t, f.controller(t, "reloader").NextStep, "patch deployment reloader")
		contains(t, run(t, east.Admin, 0, "discover"), "none yet")
	})
}
