package inject

import (
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
)

// evictableVolumes lists the volumes on disk that do not keep the cluster autoscaler from draining the
// pod's node. Of ours only the tap's is on disk.
const evictableVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"

// evictableWithTap is the new value of that annotation, or empty if it needs none.
func (in *Injection) evictableWithTap() string {
	listed, isSet := in.pod.Metadata.Annotations[evictableVolumes]
	hasTap := slices.ContainsFunc(in.volumes, func(v volume) bool { return v.Name == tapVolume })
	switch {
	case !hasTap, slices.Contains(strings.Split(listed, ","), tapVolume):
		return ""
	case isSet:
		return listed + "," + tapVolume
	default:
		return tapVolume
	}
}

func (in *Injection) evictionEdits(base splice.Path) []splice.Edit {
	value := in.evictableWithTap()
	if value == "" {
		return nil
	}
	annotations := map[string]string{evictableVolumes: value}
	listed, isSet := in.pod.Metadata.Annotations[evictableVolumes]
	at := base.Key("metadata", "annotations")
	switch {
	case isSet:
		return []splice.Edit{{Path: at.Key(evictableVolumes), Old: listed, New: value}}
	case len(in.pod.Metadata.Annotations) > 0:
		return []splice.Edit{{Path: at.Key(evictableVolumes), Put: splice.Encode(value)}}
	case in.pod.hasNoMetadata:
		return []splice.Edit{{Path: base.Key("metadata"), Put: splice.Encode(map[string]map[string]string{"annotations": annotations})}}
	default:
		return []splice.Edit{{Path: at, Put: splice.Encode(annotations)}}
	}
}

func undoEviction(pod *Pod, base splice.Path) []splice.Edit {
	listed := pod.Metadata.Annotations[evictableVolumes]
	at := base.Key("metadata", "annotations")
	if own, extended := strings.CutSuffix(listed, ","+tapVolume); extended {
		return []splice.Edit{{Path: at.Key(evictableVolumes), Old: listed, New: own}}
	}
	switch {
	case listed != tapVolume:
		return nil
	case len(pod.Metadata.Annotations) > 1:
		return []splice.Edit{{Path: at.Key(evictableVolumes), Delete: true}}
	case pod.hasOnlyAnnotations:
		return []splice.Edit{{Path: base.Key("metadata"), Delete: true}}
	default:
		return []splice.Edit{{Path: at, Delete: true}}
	}
}
