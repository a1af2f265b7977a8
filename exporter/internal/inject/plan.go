// Package inject adds the stalewatch sidecar to pods. Plan decides what a pod gets, for the
// `inject` command here and for the admission webhook alike.
package inject

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
)

const (
	sidecarName = "stalewatch"
	// injectedVariable tells our sidecar from one written by hand, which is never changed or removed.
	injectedVariable = "STALEWATCH_INJECTED"
	// These variables of the sidecar tell undo what it could not see otherwise: which proxy variables
	// of the controller were added or extended, and how the pod's own memory was raised.
	addedVariable     = "STALEWATCH_ADDED"
	extendedVariable  = "STALEWATCH_EXTENDED"
	podMemoryVariable = "STALEWATCH_POD_MEMORY"
)

// Injection is what one pod gets. It removes nothing: a variable or mount that is in the way is kept under
// a longer name, so that undo can bring it back.
type Injection struct {
	// Notes are what the pod's owner should know about it.
	Notes []string

	pod     *Pod
	sidecar container
	native  bool
	volumes []volume
	// podResources are those of the pod's own resources that change.
	podResources resources

	// controller is the position of the subject's container, which gets env and mounts.
	controller int
	// certain is false if the controller is only the first of several containers that could be it.
	certain bool
	env     []envVar
	mounts  []volumeMount
	// extended are the positions of the controller's variables that get the tap's address as an exception.
	extended []int
}

// Plan returns what to add to a pod, or nil if it has a sidecar. An error names the annotation or
// field that stands in the way.
func Plan(pod *Pod, options Options) (*Injection, error) {
	if pod.HasSidecar() {
		return nil, nil
	}
	s, err := readSettings(options.Defaults, pod.Metadata.Annotations)
	if err != nil {
		return nil, err
	}
	in := &Injection{pod: pod, native: s["native-sidecar"] != "false"}
	if err := in.checkPod(s); err != nil {
		return nil, err
	}
	if in.controller, in.certain, err = findController(pod, s); err != nil {
		return nil, err
	}
	subject := cmp.Or(s["subject"], workloadName(pod.Metadata), in.subject().Name)
	port, tapPort, err := in.choosePorts(options, s, subject)
	if err != nil {
		return nil, err
	}
	if err := in.buildSidecar(options, s, subject, port); err != nil {
		return nil, err
	}
	if in.certain && s["metrics-url"] == "" && s["metrics-guess"] != "false" {
		for _, url := range guessMetricsPages(pod, in.controller, port) {
			in.sidecar.Args = append(in.sidecar.Args, "--controller.metrics-guess="+url)
		}
	}
	in.mountToken()
	if s.on("tap") {
		if err := in.wireTap(port, tapPort, options.Admitted); err != nil {
			return nil, fmt.Errorf("annotation %stap: %w", prefix, err)
		}
	}
	if s.on("hook") {
		in.wireHook()
	}
	if usesKubeconfig(in.subject()) {
		in.Notes = append(in.Notes, "the controller has a kubeconfig, and the sidecar judges the pod's own cluster: "+
			"if that is another, use standalone mode")
	}
	for i, arg := range in.sidecar.Args {
		in.sidecar.Args[i] = strings.ReplaceAll(arg, "$", "$$") // or the kubelet would expand $(NAME)
	}
	return in, nil
}

func (in *Injection) subject() container { return in.pod.Spec.Containers[in.controller] }

func (in *Injection) record(variable, value string) {
	if value != "" {
		in.sidecar.Env = append(in.sidecar.Env, envVar{Name: variable, Value: value})
	}
}

func (in *Injection) checkPod(s settings) error {
	spec := in.pod.Spec
	switch {
	case len(spec.Containers) == 0:
		return errors.New("the pod has no containers")
	case spec.needsWindows():
		return errors.New("the sidecar does not run on Windows: use standalone mode")
	case !in.native && s.on("tap"):
		return errors.New("the tap must listen before the controller starts, so it needs a native sidecar: " +
			"remove " + prefix + "native-sidecar")
	case !in.native && cmp.Or(spec.RestartPolicy, "Always") != "Always":
		return errors.New("a plain container would keep this pod from completing: remove " + prefix + "native-sidecar")
	}
	for _, v := range spec.Volumes {
		if isOurVolume(v.Name) {
			return fmt.Errorf("the volume name %s is needed for the sidecar: rename that volume", v.Name)
		}
	}
	for _, c := range spec.allContainers() {
		if slices.ContainsFunc(c.Ports, func(p containerPort) bool { return p.Name == sidecarName }) {
			return fmt.Errorf("the port name %s is needed for the sidecar: rename that port", sidecarName)
		}
		isOurVariable := func(v envVar) bool { return strings.HasPrefix(v.Name, keptVariable) }
		isOurMount := func(m volumeMount) bool { return isOurVolume(m.Name) || strings.HasPrefix(m.MountPath, runDir+"/") }
		if slices.ContainsFunc(c.Env, isOurVariable) || slices.ContainsFunc(c.VolumeMounts, isOurMount) {
			return fmt.Errorf("container %.63q has variables or mounts of an earlier injection: remove them", c.Name)
		}
	}
	return nil
}

// Edits returns the injection as edits, for the pod that lies at base in its document.
func (in *Injection) Edits(base splice.Path) []splice.Edit {
	spec := base.Key("spec")
	subject := in.subject()
	at := spec.Key("containers").Index(in.controller)
	edits := slices.Concat(in.evictionEdits(base), replaceMemory(in.pod.Spec.Resources, in.podResources, spec))
	for _, i := range in.extended {
		value := subject.Env[i].Value
		edits = append(edits, splice.Edit{Path: at.Key("env").Index(i).Key("value"), Old: value, New: value + exception})
	}
	for i, v := range subject.Env {
		if in.displacesVariable(v) {
			edits = append(edits, splice.Edit{Path: at.Key("env").Index(i).Key("name"), Old: v.Name, New: keptVariable + v.Name})
		}
	}
	for i, m := range subject.VolumeMounts {
		if in.displacesMount(m) {
			edits = append(edits, splice.Edit{
				Path: at.Key("volumeMounts").Index(i).Key("mountPath"), Old: m.MountPath, New: keptDir + m.MountPath,
			})
		}
	}
	edits = appendItems(edits, at.Key("env"), len(subject.Env), in.env)
	edits = appendItems(edits, at.Key("volumeMounts"), len(subject.VolumeMounts), in.mounts)
	// Last of the init containers, so that those of a service mesh have set up the network.
	if in.native {
		edits = appendItems(edits, spec.Key("initContainers"), len(in.pod.Spec.InitContainers), []container{in.sidecar})
	} else {
		edits = appendItems(edits, spec.Key("containers"), len(in.pod.Spec.Containers), []container{in.sidecar})
	}
	return appendItems(edits, spec.Key("volumes"), len(in.pod.Spec.Volumes), in.volumes)
}

// replaceMemory returns the edits that change the pod's own memory.
func replaceMemory(own, changed resources, spec splice.Path) []splice.Edit {
	var edits []splice.Edit
	replace := func(key string, from, to quantities) {
		if to[memory] != nil {
			edits = append(edits, splice.Edit{Path: spec.Key("resources", key, memory), Old: unquote(from[memory]), New: unquote(to[memory])})
		}
	}
	replace("requests", own.Requests, changed.Requests)
	replace("limits", own.Limits, changed.Limits)
	return edits
}

func appendItems[T any](edits []splice.Edit, list splice.Path, length int, items []T) []splice.Edit {
	if len(items) == 0 {
		return edits
	}
	edit := splice.Edit{Path: list, Len: length}
	for _, item := range items {
		edit.Append = append(edit.Append, splice.Encode(item))
	}
	return append(edits, edit)
}

func fieldVariable(name, field string) envVar {
	return envVar{Name: name, ValueFrom: json.RawMessage(`{"fieldRef":{"fieldPath":` + strconv.Quote(field) + `}}`)}
}
