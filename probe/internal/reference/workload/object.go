package workload

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// sidecarName is the name of our own container, whose state says nothing of the subject.
const sidecarName = "stalewatch"

// object has the fields that we need of any kind of workload, and of a pod.
type object struct {
	Metadata struct{ CreationTimestamp time.Time }
	Spec     struct {
		podSpec
		Replicas *int
		Template struct{ Spec podSpec }
	}
	Status struct {
		ObservedGeneration                  int64
		ReadyReplicas                       int
		DesiredNumberScheduled, NumberReady int
		Conditions                          []struct {
			Type, Status       string
			LastTransitionTime time.Time
		}
		ContainerStatuses []containerStatus
	}
}

type podSpec struct{ Containers []container }

type container struct {
	Name                          string
	ReadinessProbe, LivenessProbe *struct{}
}

type containerStatus struct {
	Name  string
	Ready bool
}

// reading is what one object says of the subject.
type reading struct {
	wanted, ready int
	// probed is true if the kubelet keeps testing that the subject answers.
	probed bool
	// downSince is since when the object itself says that it is unavailable, or zero.
	downSince time.Time
}

func (o object) reading(kind string) reading {
	r := reading{wanted: ptr.Deref(o.Spec.Replicas, 1), ready: o.Status.ReadyReplicas, probed: o.Spec.Template.Spec.isProbed()}
	switch kind {
	case spec.DaemonSet:
		r.ready = o.Status.NumberReady
		if o.Status.ObservedGeneration > 0 || r.ready > 0 {
			r.wanted = o.Status.DesiredNumberScheduled
		}
	case spec.BarePod:
		r.probed = o.Spec.isProbed()
		statuses := o.Status.ContainerStatuses
		if len(statuses) > 0 && !slices.ContainsFunc(statuses, func(c containerStatus) bool { return c.Name != sidecarName && !c.Ready }) {
			r.ready = 1
		}
	}
	if kind != spec.BarePod && o.Status.ObservedGeneration == 0 && len(o.Status.Conditions) == 0 {
		r.downSince = o.Metadata.CreationTimestamp // nothing has ever been started for it
	}
	for _, condition := range o.Status.Conditions {
		if condition.Type == "Available" && condition.Status == "False" {
			r.downSince = condition.LastTransitionTime
		}
	}
	return r
}

func (p podSpec) isProbed() bool {
	return slices.ContainsFunc(p.Containers, func(c container) bool {
		return c.Name != sidecarName && (c.ReadinessProbe != nil || c.LivenessProbe != nil)
	})
}
