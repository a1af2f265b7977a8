package spec

import "strings"

// WaitsByDesign reports whether a finalizer holds its object for as long as something else exists, as a
// claim's protection does while a pod uses it. However long that takes, no controller is late.
func WaitsByDesign(finalizer string) bool {
	switch finalizer {
	case "foregroundDeletion", "orphan", "kubernetes",
		"batch.kubernetes.io/job-tracking",
		"customresourcecleanup.apiextensions.k8s.io",
		"networking.k8s.io/service-cidr-finalizer",
		"gateway-exists-finalizer.gateway.networking.k8s.io":
		return true
	}
	// These are the names that Kubernetes and operators give to guards, such as kubernetes.io/pvc-protection.
	return strings.Contains(finalizer, "protection") || strings.Contains(finalizer, "in-use")
}
