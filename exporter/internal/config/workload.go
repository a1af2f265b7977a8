package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// workload names what runs the subject's pods.
type workload struct {
	Enabled   *boolean     `key:"enabled"`
	Kind      workloadKind `key:"kind"`
	Namespace namespace    `key:"namespace"`
	Name      workloadName `key:"name"`
}

type (
	workloadKind string
	workloadName string
)

func (v *workloadKind) Set(s string) error {
	switch strings.TrimSuffix(strings.ToLower(s), ".apps") {
	case "deployment", "deployments", "deploy":
		*v = spec.Deployment
	case "statefulset", "statefulsets", "sts":
		*v = spec.StatefulSet
	case "daemonset", "daemonsets", "ds":
		*v = spec.DaemonSet
	default:
		return fmt.Errorf("%q is not a kind of workload: use Deployment, StatefulSet or DaemonSet", s)
	}
	return nil
}

func (v *workloadName) Set(s string) error {
	return setValid(v, s, validation.IsDNS1123Subdomain, "a workload's name: see kubectl get deployments --all-namespaces")
}

func (w *workload) setFromFlag(s string) error {
	if s == "none" {
		w.Enabled = new(boolean(false))
		return nil
	}
	switch parts := strings.Split(s, "/"); len(parts) {
	case 2:
		return cmp.Or(w.Kind.Set(parts[0]), w.Name.Set(parts[1]))
	case 3:
		return cmp.Or(w.Namespace.Set(parts[0]), w.Kind.Set(parts[1]), w.Name.Set(parts[2]))
	}
	return fmt.Errorf("%q is not a workload: write it like deployment/web or shop/deployment/web", s)
}

// resolve prefers what the user names, then what our own pod's name implies, then the profile's usual name.
func (w workload) resolve(fromProfile workload, pod *spec.Pod, env Environment) (*spec.Workload, error) {
	if !ptr.Deref(cmp.Or(w.Enabled, fromProfile.Enabled), true) {
		return nil, nil
	}
	switch {
	case w.Name != "":
		return &spec.Workload{
			Kind: cmp.Or(string(w.Kind), spec.Deployment), Namespace: cmp.Or(string(w.Namespace), env.Namespace), Name: string(w.Name),
		}, nil
	case fromProfile.Name == "" && (w.Kind != "" || w.Namespace != ""):
		return nil, errors.New("the workload has settings but no name: add workload.name")
	case pod != nil:
		return workloadOfPod(*pod), nil
	case fromProfile.Name != "":
		return &spec.Workload{
			Kind:      cmp.Or(string(w.Kind), string(fromProfile.Kind), spec.Deployment),
			Namespace: string(cmp.Or(w.Namespace, fromProfile.Namespace)),
			Name:      string(fromProfile.Name),
			Guessed:   true,
		}, nil
	}
	return nil, nil
}

var (
	deploymentSuffix  = regexp.MustCompile(`^-\w+-\w+$`)
	statefulSetSuffix = regexp.MustCompile(`^-\d+$`)
)

// workloadOfPod goes by the suffix of the pod's name. A pod without a generated suffix stands for itself.
func workloadOfPod(pod spec.Pod) *spec.Workload {
	guess := &spec.Workload{Kind: spec.DaemonSet, Namespace: pod.Namespace, Name: kube.WorkloadOf(pod.Name), Guessed: true}
	switch suffix := strings.TrimPrefix(pod.Name, guess.Name); {
	case suffix == "":
		guess.Kind = spec.BarePod
	case deploymentSuffix.MatchString(suffix):
		guess.Kind = spec.Deployment
	case statefulSetSuffix.MatchString(suffix):
		guess.Kind = spec.StatefulSet
	}
	return guess
}
