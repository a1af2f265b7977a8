package hook

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// objectKey keeps its parts apart, so that making one allocates nothing.
type objectKey struct{ namespace, name string }

func splitKey(key string) objectKey {
	if namespace, name, ok := strings.Cut(key, "/"); ok {
		return objectKey{namespace, name}
	}
	return objectKey{name: key}
}

func (k objectKey) String() string {
	if k.namespace == "" {
		return k.name
	}
	return k.namespace + "/" + k.name
}

type identity struct {
	key          objectKey
	uid, version string
}

func identify(obj any) (identity, bool) {
	switch o := obj.(type) {
	case *unstructured.Unstructured:
		// Its getters would each look the metadata up again.
		meta, _ := o.Object["metadata"].(map[string]any)
		text := func(field string) string {
			s, _ := meta[field].(string)
			return s
		}
		return identity{objectKey{text("namespace"), text("name")}, text("uid"), text("resourceVersion")}, true
	case metav1.Object:
		return identity{objectKey{o.GetNamespace(), o.GetName()}, string(o.GetUID()), o.GetResourceVersion()}, true
	default:
		return identity{}, false
	}
}

func hasOwnerNamed(obj any, name string) bool {
	switch o := obj.(type) {
	case *unstructured.Unstructured:
		// Its getter would copy every reference.
		meta, _ := o.Object["metadata"].(map[string]any)
		owners, _ := meta["ownerReferences"].([]any)
		return slices.ContainsFunc(owners, func(owner any) bool {
			fields, _ := owner.(map[string]any)
			return fields["name"] == name
		})
	case metav1.Object:
		return slices.ContainsFunc(o.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Name == name })
	default:
		return false
	}
}
