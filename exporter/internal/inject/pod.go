package inject

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// Pod is the part of a pod, or of a pod template, that injection reads. It is never written back:
// changes are patches, so fields that are not listed here survive.
type Pod struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     podSpec           `json:"spec"`

	// These two say how a pod template spells its metadata, which it may leave out.
	hasNoMetadata, hasOnlyAnnotations bool
	// onePerNode is set for the template of a DaemonSet, and for a manifest of a single pod.
	onePerNode bool
}

type podSpec struct {
	InitContainers []container       `json:"initContainers"`
	Containers     []container       `json:"containers"`
	Volumes        []podVolume       `json:"volumes"`
	RestartPolicy  string            `json:"restartPolicy"`
	HostNetwork    bool              `json:"hostNetwork"`
	Automount      *bool             `json:"automountServiceAccountToken"`
	NodeSelector   map[string]string `json:"nodeSelector"`
	Resources      resources         `json:"resources"`
	Overhead       quantities        `json:"overhead"`
	PriorityClass  string            `json:"priorityClassName"`
	ActiveDeadline *int64            `json:"activeDeadlineSeconds"`
	Affinity       struct {
		Node struct {
			Required struct {
				Terms []nodeTerm `json:"nodeSelectorTerms"`
			} `json:"requiredDuringSchedulingIgnoredDuringExecution"`
		} `json:"nodeAffinity"`
	} `json:"affinity"`
	SecurityContext struct {
		Windows struct {
			HostProcess bool `json:"hostProcess"`
		} `json:"windowsOptions"`
		RunAsUser *int64 `json:"runAsUser"`
		FSGroup   *int64 `json:"fsGroup"`
	} `json:"securityContext"`
	OS struct {
		Name string `json:"name"`
	} `json:"os"`
}

type nodeTerm struct {
	Expressions []metav1.LabelSelectorRequirement `json:"matchExpressions"`
}

type podVolume struct {
	Name      string   `json:"name"`
	Projected fileMode `json:"projected"`
	Secret    fileMode `json:"secret"`
}

type fileMode struct {
	DefaultMode *int `json:"defaultMode"`
}

type container struct {
	Name            string            `json:"name"`
	Image           string            `json:"image,omitempty"`
	ImagePullPolicy string            `json:"imagePullPolicy,omitempty"`
	RestartPolicy   string            `json:"restartPolicy,omitempty"`
	Command         []string          `json:"command,omitempty"`
	Args            []string          `json:"args,omitempty"`
	EnvFrom         []json.RawMessage `json:"envFrom,omitempty"`
	Env             []envVar          `json:"env,omitempty"`
	Ports           []containerPort   `json:"ports,omitempty"`
	LivenessProbe   probe             `json:"livenessProbe,omitzero"`
	ReadinessProbe  probe             `json:"readinessProbe,omitzero"`
	StartupProbe    json.RawMessage   `json:"startupProbe,omitempty"`
	Resources       resources         `json:"resources,omitzero"`
	SecurityContext securityContext   `json:"securityContext,omitzero"`
	VolumeMounts    []volumeMount     `json:"volumeMounts,omitempty"`
}

type probe struct {
	HTTPGet struct {
		Path   string          `json:"path"`
		Port   json.RawMessage `json:"port"`
		Scheme string          `json:"scheme"`
	} `json:"httpGet"`
	GRPC struct {
		Port json.RawMessage `json:"port"`
	} `json:"grpc"`
	TCPSocket struct {
		Port json.RawMessage `json:"port"`
	} `json:"tcpSocket"`
}

type envVar struct {
	Name      string          `json:"name"`
	Value     string          `json:"value,omitempty"`
	ValueFrom json.RawMessage `json:"valueFrom,omitempty"`
}

type containerPort struct {
	Name          string `json:"name,omitempty"`
	ContainerPort int    `json:"containerPort"`
	HostPort      int    `json:"hostPort,omitempty"`
	Protocol      string `json:"protocol,omitempty"`
}

type securityContext struct {
	RunAsUser                *int64          `json:"runAsUser,omitempty"`
	RunAsNonRoot             *bool           `json:"runAsNonRoot,omitempty"`
	AllowPrivilegeEscalation *bool           `json:"allowPrivilegeEscalation,omitempty"`
	ReadOnlyRootFilesystem   *bool           `json:"readOnlyRootFilesystem,omitempty"`
	Capabilities             json.RawMessage `json:"capabilities,omitempty"`
	SeccompProfile           json.RawMessage `json:"seccompProfile,omitempty"`
}

type volumeMount struct {
	Name      string          `json:"name,omitempty"`
	MountPath string          `json:"mountPath"`
	SubPath   json.RawMessage `json:"subPath,omitempty"`
	ReadOnly  bool            `json:"readOnly,omitempty"`
	// Directive is for strategic merge patches only.
	Directive string `json:"$patch,omitempty"`
}

type volume struct {
	Name      string          `json:"name"`
	EmptyDir  json.RawMessage `json:"emptyDir,omitempty"`
	Projected json.RawMessage `json:"projected,omitempty"`
}

func (s podSpec) allContainers() []container { return slices.Concat(s.InitContainers, s.Containers) }

// needsWindows goes by every way in which a pod can ask for a Windows node.
func (s podSpec) needsWindows() bool {
	terms := s.Affinity.Node.Required.Terms
	affinityAllowsLinux := len(terms) == 0 || slices.ContainsFunc(terms, nodeTerm.allowsLinux)
	selectsWindows := s.NodeSelector[osLabel] == "windows" || s.NodeSelector["beta."+osLabel] == "windows"
	return s.OS.Name == "windows" || selectsWindows || !affinityAllowsLinux || s.SecurityContext.Windows.HostProcess
}

const osLabel = "kubernetes.io/os"

func (t nodeTerm) allowsLinux() bool {
	for _, e := range t.Expressions {
		if e.Key != osLabel && e.Key != "beta."+osLabel {
			continue
		}
		listed := slices.Contains(e.Values, "linux")
		requiresOther := e.Operator == metav1.LabelSelectorOpIn && !listed
		excludesLinux := e.Operator == metav1.LabelSelectorOpNotIn && listed
		if requiresOther || excludesLinux {
			return false
		}
	}
	return true
}

// neighbours are the containers that run beside the one at the given position.
func (s podSpec) neighbours(position int) []container {
	others := slices.Concat(s.Containers[:position], s.Containers[position+1:])
	for _, c := range s.InitContainers {
		if c.RestartPolicy == "Always" {
			others = append(others, c)
		}
	}
	return others
}

func (c container) portNumbered(number int) (containerPort, bool) {
	for _, p := range c.Ports {
		if p.ContainerPort == number {
			return p, true
		}
	}
	return containerPort{}, false
}

// resolvePort turns a probe's port, which is a number or a name, into a number. It is 0 if there is none.
func (c container) resolvePort(port json.RawMessage) int {
	text := unquote(port)
	for _, p := range c.Ports {
		if p.Name != "" && p.Name == text {
			return p.ContainerPort
		}
	}
	_, number := splitAddress(text)
	return number
}

func isSidecar(c container) bool { return c.Name == sidecarName }

// HasSidecar reports whether the pod has a stalewatch container, whoever added it.
func (p *Pod) HasSidecar() bool { return slices.ContainsFunc(p.Spec.allContainers(), isSidecar) }

// A CronJob names its Jobs after the scheduled time in minutes.
var scheduleSuffix = regexp.MustCompile(`-[0-9]{8}$`)

// workloadName stays the same from one of a workload's pods to the next.
func workloadName(m metav1.ObjectMeta) string {
	switch owner := metav1.GetControllerOfNoCopy(&m); {
	case owner == nil:
		return cmp.Or(m.Name, strings.TrimRight(m.GenerateName, "-."))
	case owner.Kind == "ReplicaSet":
		name := strings.TrimSuffix(owner.Name, "-"+m.Labels["pod-template-hash"])
		return strings.TrimSuffix(name, "-"+m.Labels["rollouts-pod-template-hash"])
	case owner.Kind == "Job":
		return scheduleSuffix.ReplaceAllString(owner.Name, "")
	default:
		return owner.Name
	}
}

// DecodePod first refuses what no real pod comes near: a container of two bytes takes hundreds in memory.
func DecodePod(text []byte) (Pod, error) {
	const maxBytes, maxValues = 4 << 20, 50_000
	if len(text) > maxBytes || bytes.Count(text, []byte("{"))+bytes.Count(text, []byte(`","`)) > maxValues {
		return Pod{}, fmt.Errorf("there are more than %d MiB or %d values", maxBytes>>20, maxValues)
	}
	return Decode[Pod](text)
}

// Decode reads JSON as the API server does, where keys that differ in case are different keys.
func Decode[T any](text []byte) (T, error) {
	var value T
	err := kubejson.Unmarshal(text, &value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		hint := ""
		if wrong.Type.Kind() == reflect.String {
			hint = ": put the value in quotes"
		}
		err = fmt.Errorf("%s cannot be of type %s%s", cmp.Or(wrong.Field, "a manifest"), wrong.Value, hint)
	}
	return value, err
}
