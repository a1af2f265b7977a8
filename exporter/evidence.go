package exporter

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/model"
	"github.com/prometheus/common/version"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/kube"
)

// evidenceFlags configure what run records: the log on stdout, and Kubernetes Events.
type evidenceFlags struct {
	cluster             string
	interval            time.Duration
	objectNames, events bool
}

func (f *evidenceFlags) register(cmd *kingpin.CmdClause) {
	cmd.Flag("evidence.cluster", "The cluster's name in evidence records. Defaults to the API server's host.").
		PlaceHolder("NAME").StringVar(&f.cluster)
	cmd.Flag("evidence.interval", "Time between two summaries in the evidence log, from 1s to 1h.").
		Default(model.Duration(evidence.DefaultInterval).String()).DurationVar(&f.interval)
	cmd.Flag("evidence.object-names", "Name the divergent objects in evidence records.").BoolVar(&f.objectNames)
	cmd.Flag("events.enabled", "Post a Kubernetes Event on our pod when an episode starts and ends.").BoolVar(&f.events)
}

func (f *evidenceFlags) check() error {
	if f.interval < evidence.MinInterval || f.interval > evidence.MaxInterval {
		return fmt.Errorf("--evidence.interval: %s is not between %s and %s", f.interval,
			model.Duration(evidence.MinInterval), model.Duration(evidence.MaxInterval))
	}
	return nil
}

func (f *evidenceFlags) openLog(t *target) *evidence.Log {
	options := evidence.Options{Version: version.Version, Interval: f.interval, ObjectNames: f.objectNames}
	host := t.client.Config().Host
	if u, err := url.Parse(host); err == nil {
		host = cmp.Or(u.Host, host)
	}
	options.Cluster = cmp.Or(f.cluster, host)
	if f.cluster == "" {
		options.ClusterID = evidence.ClusterID(t.client.Config())
	}
	options.Instance = t.pod()
	return evidence.NewLog(os.Stdout, options)
}

// openEvents returns nil unless they are turned on.
func (f *evidenceFlags) openEvents(t *target, logger *slog.Logger) *evidence.Events {
	if !f.events {
		return nil
	}
	pod := evidence.Pod{Namespace: t.env.Namespace, Name: t.env.PodName, UID: os.Getenv("POD_UID")}
	return evidence.NewEvents(t.client, pod, logger)
}

// pod is "namespace/name" of the pod that we run in, or empty outside one.
func (t *target) pod() string {
	if t.env.PodName == "" {
		return ""
	}
	return kube.Key(t.env.Namespace, t.env.PodName)
}
