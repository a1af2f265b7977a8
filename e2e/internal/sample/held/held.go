// Package held is the format in which sample controllers show their true cache at /cache.
package held

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Cache maps a resource's plural, and then "namespace/name", to what is held.
type Cache map[string]map[string]Object

// Object identifies one version of one object.
type Object struct{ UID, Version string }

// Add records one object.
func (c Cache) Add(resource string, o metav1.Object) {
	if c[resource] == nil {
		c[resource] = map[string]Object{}
	}
	c[resource][o.GetNamespace()+"/"+o.GetName()] = Object{UID: string(o.GetUID()), Version: o.GetResourceVersion()}
}
