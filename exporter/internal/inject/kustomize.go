package inject

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
)

// kustomizePatch returns the injection as a strategic merge patch. Unlike a JSON patch it goes by
// names, so it stays right when an upstream release reorders or adds containers and volumes.
func (in *Injection) kustomizePatch(w workload) ([]byte, error) {
	if w.metadata.Name == "" {
		return nil, fmt.Errorf("a Kustomize patch needs metadata.name")
	}
	var spec struct {
		InitContainers []container `json:"initContainers,omitempty"`
		Containers     []container `json:"containers,omitempty"`
		Volumes        []volume    `json:"volumes,omitempty"`
		Resources      resources   `json:"resources,omitzero"`
	}
	spec.Resources = in.podResources
	spec.Volumes = in.volumes
	// Kustomize puts the items that a patch names first, so the others are named to keep their places.
	if in.native {
		spec.InitContainers = append(namesOf(in.pod.Spec.InitContainers), in.sidecar)
	}
	if !in.native || len(in.env) > 0 {
		spec.Containers = namesOf(in.pod.Spec.Containers)
		spec.Containers[in.controller] = in.controllerPatch()
	}
	if !in.native {
		spec.Containers = append(spec.Containers, in.sidecar)
	}
	body := fmt.Appendf(nil, `"spec":%s`, splice.Encode(spec))
	type metadata struct {
		Name        string            `json:"name,omitempty"`
		Namespace   string            `json:"namespace,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	}
	identity := metadata{Name: w.metadata.Name, Namespace: w.metadata.Namespace}
	if evictable := in.evictableWithTap(); evictable != "" {
		annotations := map[string]string{evictableVolumes: evictable}
		if len(w.template) == 0 {
			identity.Annotations = annotations
		} else {
			body = fmt.Appendf(nil, `"metadata":%s,%s`, splice.Encode(metadata{Annotations: annotations}), body)
		}
	}
	for _, key := range slices.Backward(w.template) {
		body = fmt.Appendf(nil, `%q:{%s}`, key, body)
	}
	return splice.ToYAML(fmt.Appendf(nil, `{"apiVersion":%s,"kind":%s,"metadata":%s,%s}`,
		splice.Encode(w.APIVersion), splice.Encode(w.Kind), splice.Encode(identity), body))
}

func namesOf(containers []container) []container {
	var names []container
	for _, c := range containers {
		names = append(names, container{Name: c.Name})
	}
	return names
}

func (in *Injection) controllerPatch() container {
	subject := in.subject()
	patch := container{Name: subject.Name, Env: in.variablesPatch(), VolumeMounts: slices.Clone(in.mounts)}
	for _, m := range subject.VolumeMounts {
		if !in.displacesMount(m) {
			continue
		}
		// Mounts merge by path, so ours takes the place of one that is spelled the same.
		i := slices.IndexFunc(patch.VolumeMounts, func(ours volumeMount) bool { return ours.MountPath == m.MountPath })
		if i < 0 {
			patch.VolumeMounts = append(patch.VolumeMounts, volumeMount{MountPath: m.MountPath, Directive: "delete"})
		} else if m.SubPath != nil {
			patch.VolumeMounts[i].SubPath = json.RawMessage("null")
		}
		m.MountPath = keptDir + m.MountPath
		patch.VolumeMounts = append(patch.VolumeMounts, m)
	}
	return patch
}

func (in *Injection) variablesPatch() []envVar {
	own := in.subject().Env
	// Kustomize puts the variables that a patch names first, and a variable can only refer to those before it.
	keepOrder := slices.ContainsFunc(in.env, hasReference) ||
		slices.ContainsFunc(in.extended, func(i int) bool { return hasReference(own[i]) })
	var patch []envVar
	for i, v := range own {
		switch {
		case slices.Contains(in.extended, i):
			patch = append(patch, envVar{Name: v.Name, Value: v.Value + exception})
		case refersTo(in.env, keptVariable+v.Name):
			patch = append(patch, envVar{Name: keptVariable + v.Name, ValueFrom: v.ValueFrom})
		case keepOrder && !in.displacesVariable(v):
			patch = append(patch, envVar{Name: v.Name})
		}
	}
	for _, ours := range in.env {
		if slices.ContainsFunc(own, func(v envVar) bool { return v.Name == ours.Name && v.ValueFrom != nil }) {
			ours.ValueFrom = json.RawMessage("null")
		}
		patch = append(patch, ours)
	}
	return patch
}

func hasReference(v envVar) bool { return strings.Contains(v.Value, "$(") }
