package config

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// Environment is where stalewatch runs.
type Environment struct {
	Namespace string // our own, or the kubeconfig's
	PodName   string // set only in a subject's pod
	// Hostname is what leader election calls this replica: the pod's name, but the node's under
	// hostNetwork. It is empty outside a cluster.
	Hostname string
}

// ReadEnvironment reads POD_NAME and POD_NAMESPACE. namespace stands in for the latter.
func ReadEnvironment(namespace string) Environment {
	env := Environment{Namespace: cmp.Or(os.Getenv("POD_NAMESPACE"), namespace), PodName: os.Getenv("POD_NAME")}
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		env.Hostname, _ = os.Hostname() // the pod's name is the fallback
	}
	return env
}

// Shard returns the share of the scopes that the flags give to this process.
func (f *Flags) Shard() (spec.Shard, error) {
	shard := spec.Shard{Index: f.shardIndex, Total: f.shardTotal}
	if f.shardPod != "" {
		ordinal, err := strconv.Atoi(f.shardPod[strings.LastIndex(f.shardPod, "-")+1:])
		if err != nil {
			return shard, fmt.Errorf("--shard.pod-name: %q does not end in an ordinal, as a StatefulSet's pods do", f.shardPod)
		}
		shard.Index = ordinal
	}
	if shard.Index < 0 || shard.Index >= shard.Total {
		return shard, fmt.Errorf("there is no shard %d of %d: the index starts at 0 and must be below --shard.total",
			shard.Index, shard.Total)
	}
	if shard.Total == 1 {
		return spec.Shard{}, nil
	}
	return shard, nil
}
