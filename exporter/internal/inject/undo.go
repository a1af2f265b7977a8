package inject

import (
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
)

func isInjected(c container) bool {
	return isSidecar(c) && slices.ContainsFunc(c.Env, func(v envVar) bool { return v.Name == injectedVariable })
}

// undo returns the edits that take an injection out of the pod at base, or none if it has had none.
func undo(pod *Pod, base splice.Path) []splice.Edit {
	all := pod.Spec.allContainers()
	position := slices.IndexFunc(all, isInjected)
	if position < 0 {
		return nil
	}
	sidecar := all[position]
	spec := base.Key("spec")
	edits := slices.Concat(undoEviction(pod, base), undoPodMemory(pod.Spec.Resources, sidecar, spec))
	edits = removeItems(edits, spec.Key("initContainers"), pod.Spec.InitContainers, isInjected)
	edits = removeItems(edits, spec.Key("containers"), pod.Spec.Containers, isInjected)
	edits = removeItems(edits, spec.Key("volumes"), pod.Spec.Volumes, func(v podVolume) bool { return isOurVolume(v.Name) })
	for i, c := range pod.Spec.Containers {
		if !isSidecar(c) {
			edits = append(edits, unwire(c, sidecar, spec.Key("containers").Index(i))...)
		}
	}
	return edits
}

func recorded(sidecar container, variable string) string {
	if i := lastVariable(sidecar.Env, variable); i >= 0 {
		return sidecar.Env[i].Value
	}
	return ""
}

// undoPodMemory leaves a value alone that somebody has changed since.
func undoPodMemory(own resources, sidecar container, spec splice.Path) []splice.Edit {
	before, raised, found := strings.Cut(recorded(sidecar, podMemoryVariable), " to ")
	if !found || raised == "" {
		return nil
	}
	var restored resources
	if unquote(own.Requests[memory]) == raised {
		restored.Requests = quantities{memory: splice.Encode(before)}
	}
	if unquote(own.Limits[memory]) == raised {
		restored.Limits = quantities{memory: splice.Encode(before)}
	}
	return replaceMemory(own, restored, spec)
}

func unwire(c, sidecar container, at splice.Path) []splice.Edit {
	mounts := func(volume string) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m volumeMount) bool { return m.Name == volume })
	}
	ours := map[string]bool{hookVariable: mounts(hookVolume)}
	var edits []splice.Edit
	if mounts(tapVolume) {
		for _, v := range tapVariables("") {
			ours[v.Name] = true
		}
		for _, name := range splitList(recorded(sidecar, addedVariable)) {
			ours[name] = true
		}
		edits = shortenExceptions(c, splitList(recorded(sidecar, extendedVariable)), at)
	}
	edits = removeItems(edits, at.Key("env"), c.Env, func(v envVar) bool { return ours[v.Name] })
	edits = removeItems(edits, at.Key("volumeMounts"), c.VolumeMounts, func(m volumeMount) bool { return isOurVolume(m.Name) })
	for i, v := range c.Env {
		if name, kept := strings.CutPrefix(v.Name, keptVariable); kept && ours[name] {
			edits = append(edits, splice.Edit{Path: at.Key("env").Index(i).Key("name"), Old: v.Name, New: name})
		}
	}
	for i, m := range c.VolumeMounts {
		if dir, kept := strings.CutPrefix(m.MountPath, keptDir); kept && !isOurVolume(m.Name) {
			edits = append(edits, splice.Edit{Path: at.Key("volumeMounts").Index(i).Key("mountPath"), Old: m.MountPath, New: dir})
		}
	}
	return edits
}

func shortenExceptions(c container, names []string, at splice.Path) []splice.Edit {
	var edits []splice.Edit
	for i, v := range c.Env {
		own, extended := strings.CutSuffix(v.Value, exception)
		if extended && slices.Contains(names, v.Name) && i == lastVariable(c.Env, v.Name) {
			edits = append(edits, splice.Edit{Path: at.Key("env").Index(i).Key("value"), Old: v.Value, New: own})
		}
	}
	return edits
}

func removeItems[T any](edits []splice.Edit, list splice.Path, items []T, isOurs func(T) bool) []splice.Edit {
	edit := splice.Edit{Path: list, Len: len(items)}
	for i, item := range items {
		if isOurs(item) {
			edit.Remove = append(edit.Remove, i)
		}
	}
	if edit.Remove == nil {
		return edits
	}
	return append(edits, edit)
}
