package cluster

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

const looseDefinition = `
spec:
  group: %s
  scope: Namespaced
  names: {plural: %s, kind: %s}
  versions:
  - name: %s
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

// Definitions returns the writer for CustomResourceDefinitions.
func (c *Cluster) Definitions(t rig.T) *Objects {
	resource := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	return c.Objects(t, resource, "CustomResourceDefinition", "")
}

// Widgets installs the Widget kind in an API group of its own, and returns the writer for a new
// namespace. A Widget takes any spec and status.
func (c *Cluster) Widgets(t rig.T) *Objects {
	t.Helper()
	return c.WidgetsIn(t, Unique("g")+".example.com", c.Namespace(t))
}

// WidgetsIn is Widgets with a chosen group and namespace.
func (c *Cluster) WidgetsIn(t rig.T, group, namespace string) *Objects {
	t.Helper()
	return c.Define(t, schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}, "Widget", namespace)
}

// Define installs a kind that is like Widget in all but name, and returns the writer for a namespace.
func (c *Cluster) Define(t rig.T, resource schema.GroupVersionResource, kind, namespace string) *Objects {
	t.Helper()
	c.Definitions(t).CreateFrom(resource.GroupResource().String(),
		fmt.Sprintf(looseDefinition, resource.Group, resource.Resource, kind, resource.Version))
	objects := c.Objects(t, resource, kind, namespace)
	objects.change = `{"spec":{"size":%d}}`
	c.AwaitServed(t, resource)
	return objects
}

// AwaitServed waits until a resource can be listed and is in discovery.
func (c *Cluster) AwaitServed(t rig.T, resource schema.GroupVersionResource) {
	t.Helper()
	rig.Eventually(t, resource.String()+" to be served", func() error {
		if _, err := c.Dynamic.Resource(resource).List(context.Background(), metav1.ListOptions{Limit: 1}); err != nil {
			return err
		}
		// Another test's group may be half installed, so an error need not concern this one.
		_, lists, err := discovery.ServerGroupsAndResources(c.Kube.Discovery())
		served, _ := discovery.GroupVersionResources(lists)
		if _, ok := served[resource]; !ok {
			return errors.Join(errors.New("not in discovery"), err)
		}
		return nil
	})
}
