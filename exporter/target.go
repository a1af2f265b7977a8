package exporter

import (
	"cmp"
	"net/http"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/version"
	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// clusterFlags say which cluster to talk to.
type clusterFlags struct{ kubeconfig, context string }

func (f *clusterFlags) register(cmd *kingpin.CmdClause) {
	cmd.Flag("kubeconfig", "Kubeconfig file. Defaults to $KUBECONFIG, then ~/.kube/config, then the pod's service account.").
		PlaceHolder("FILE").StringVar(&f.kubeconfig)
	cmd.Flag("context", "Context in the kubeconfig. Defaults to the current one.").PlaceHolder("NAME").StringVar(&f.context)
}

// targetFlags also say which subjects to watch. run and check share them.
type targetFlags struct {
	clusterFlags
	allFlags
	config.Flags
}

func (f *targetFlags) register(cmd *kingpin.CmdClause) {
	f.clusterFlags.register(cmd)
	f.allFlags.register(cmd)
	f.Register(cmd)
}

// target is what the flags come to.
type target struct {
	client   *kube.Client
	env      config.Environment
	shard    spec.Shard
	file     []byte // the config file's content
	subjects []spec.Subject
}

// read checks the settings, and needs no cluster. namespace is the default one.
func (f *targetFlags) read(namespace string) (*target, error) {
	t := &target{env: config.ReadEnvironment(namespace)}
	var err error
	if t.shard, err = f.Shard(); err != nil {
		return nil, err
	}
	if f.File != "" {
		if t.file, err = config.ReadFile(f.File); err != nil {
			return nil, err
		}
	}
	if !f.all {
		t.subjects, err = f.Subjects(t.file, t.env)
		return t, err
	}
	refined, err := f.Refine(t.file, nil, t.env)
	t.subjects, _ = f.withoutIgnored(refined.Subjects)
	return t, err
}

// load contacts nothing. wrap, if not nil, wraps the transport to the API server.
func (f *targetFlags) load(wrap func(http.RoundTripper) http.RoundTripper) (*target, error) {
	access, namespace, noCluster := kube.Load(f.kubeconfig, f.context)
	t, err := f.read(namespace)
	// A fault in the settings is told before a missing cluster.
	if err != nil || noCluster != nil {
		return nil, cmp.Or(err, noCluster)
	}
	t.client, err = newClient(access, wrap)
	return t, err
}

func newClient(access *rest.Config, wrap func(http.RoundTripper) http.RoundTripper) (*kube.Client, error) {
	access.UserAgent = "stalewatch/" + version.Version
	access.Wrap(wrap)
	return kube.New(access)
}
