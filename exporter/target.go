package exporter

import (
	"net/http"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/version"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// targetFlags say which cluster and which subjects to watch. run and check share them.
type targetFlags struct {
	kubeconfig, context string
	config.Flags
}

func (f *targetFlags) register(cmd *kingpin.CmdClause) {
	cmd.Flag("kubeconfig", "Kubeconfig file. Defaults to $KUBECONFIG, then ~/.kube/config, then the pod's service account.").
		PlaceHolder("FILE").StringVar(&f.kubeconfig)
	cmd.Flag("context", "Context in the kubeconfig. Defaults to the current one.").PlaceHolder("NAME").StringVar(&f.context)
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

// load contacts nothing. wrap, if not nil, wraps the transport to the API server.
func (f *targetFlags) load(wrap func(http.RoundTripper) http.RoundTripper) (*target, error) {
	var t target
	var err error
	if t.shard, err = f.Shard(); err != nil {
		return nil, err
	}
	if f.File != "" {
		if t.file, err = config.ReadFile(f.File); err != nil {
			return nil, err
		}
	}
	// A fault in the settings is told before a missing cluster, so that they can be checked without one.
	rest, namespace, noCluster := kube.Load(f.kubeconfig, f.context)
	t.env = config.ReadEnvironment(namespace)
	if t.subjects, err = f.Subjects(t.file, t.env); err != nil {
		return nil, err
	}
	if noCluster != nil {
		return nil, noCluster
	}
	rest.UserAgent = "stalewatch/" + version.Version
	rest.Wrap(wrap)
	t.client, err = kube.New(rest)
	return &t, err
}
