package inject

import (
	"fmt"
	"regexp"
	"slices"
)

// isHelper knows the containers that meshes and other platforms put beside an application, some of them first.
func isHelper(c container) bool {
	return slices.Contains([]string{
		"istio-proxy", "linkerd-proxy", "linkerd-debug", "kuma-sidecar", "consul-dataplane", "envoy-sidecar", "envoy",
		"daprd", "vault-agent", "kube-rbac-proxy", "oauth-proxy", "cloud-sql-proxy", "cloudsql-proxy",
	}, c.Name)
}

// findController returns the position of the controller's container. Where several could be it, and
// nothing has to be wired into it, it returns the first of them and reports that it is not certain.
func findController(pod *Pod, s settings) (position int, certain bool, err error) {
	find := func(name string) int {
		return slices.IndexFunc(pod.Spec.Containers, func(c container) bool { return name != "" && c.Name == name })
	}
	if name, set := s["container"]; set {
		if find(name) < 0 {
			return 0, false, fmt.Errorf("annotation %scontainer: the pod has no container %q", prefix, name)
		}
		return find(name), true, nil
	}
	likelyNames := []string{
		pod.Metadata.Annotations["kubectl.kubernetes.io/default-container"], "manager", "controller",
	}
	for _, name := range likelyNames {
		if i := find(name); i >= 0 && !isHelper(pod.Spec.Containers[i]) {
			return i, true, nil
		}
	}

	var candidates []int
	for i, c := range pod.Spec.Containers {
		if !isHelper(c) || len(pod.Spec.Containers) == 1 {
			candidates = append(candidates, i)
		}
	}
	switch {
	case len(candidates) == 1:
		return candidates[0], true, nil
	case s.on("tap") || s.on("hook"):
		return 0, false, fmt.Errorf("the pod has several containers: name the controller's in the annotation %scontainer", prefix)
	case len(candidates) == 0:
		return 0, false, nil
	default:
		return candidates[0], false, nil
	}
}

// copyingOperator matches the operators of Calico and of OpenShift's network, also in a mirror that
// spells the image's path with dashes.
var copyingOperator = regexp.MustCompile(`(^|[/-])((tigera|calico)[/-]operator|cluster-network-operator)($|[:@])`)

// CopiesServerAddress reports whether a container runs an operator that is known to hand its own address
// for the API server to the pods that it deploys. Behind the tap it would give 127.0.0.1 to every node.
func CopiesServerAddress(containerName, image string) bool {
	return copyingOperator.MatchString(containerName) || copyingOperator.MatchString(image)
}

func usesKubeconfig(c container) bool {
	return slices.ContainsFunc(optionsOf(c), func(o option) bool {
		return o.value != "" && slices.Equal(o.words, []string{"kubeconfig"})
	})
}
