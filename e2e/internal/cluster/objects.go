package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Unique returns prefix with a random ending, fit for a name or a DNS label.
func Unique(prefix string) string { return prefix + "-" + rand.String(6) }

// Namespace makes a new namespace. The embedded server needs none made, and gets only a name.
func (c *Cluster) Namespace(t rig.T) string {
	t.Helper()
	name := Unique("ns")
	if !c.options.Embedded {
		_, err := c.Kube.CoreV1().Namespaces().Create(context.Background(),
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		rig.Check(t, err)
	}
	return name
}

// Objects writes the objects of one resource in one namespace, as the admin. Its methods stop the
// test on an error; from another goroutine, use Client.
type Objects struct {
	schema.GroupVersionResource
	Kind      string
	Namespace string
	Client    dynamic.ResourceInterface

	t       rig.T
	change  string // a merge patch that takes a number
	changes atomic.Int64
}

// Objects returns the writer for any resource. Its Update changes an annotation.
func (c *Cluster) Objects(t rig.T, resource schema.GroupVersionResource, kind, namespace string) *Objects {
	return &Objects{
		GroupVersionResource: resource, Kind: kind, Namespace: namespace,
		Client: c.Dynamic.Resource(resource).Namespace(namespace),
		t:      t, change: `{"metadata":{"annotations":{"change":"%d"}}}`,
	}
}

// ConfigMaps returns the writer for a namespace's ConfigMaps.
func (c *Cluster) ConfigMaps(t rig.T, namespace string) *Objects {
	return c.Objects(t, corev1.SchemeGroupVersion.WithResource("configmaps"), "ConfigMap", namespace)
}

// Secrets returns the writer for a namespace's Secrets.
func (c *Cluster) Secrets(t rig.T, namespace string) *Objects {
	return c.Objects(t, corev1.SchemeGroupVersion.WithResource("secrets"), "Secret", namespace)
}

// Name spells the resource as kubectl and --resource take it.
func (o *Objects) Name() string { return o.GroupResource().String() }

// Key returns "namespace/name".
func (o *Objects) Key(name string) string { return o.Namespace + "/" + name }

// Create makes an empty object of each name.
func (o *Objects) Create(names ...string) {
	o.t.Helper()
	for _, name := range names {
		o.CreateFrom(name, "{}")
	}
}

// CreateFrom makes an object from YAML or JSON, which needs no apiVersion, kind or name.
func (o *Objects) CreateFrom(name, manifest string) *unstructured.Unstructured {
	o.t.Helper()
	object := &unstructured.Unstructured{}
	rig.Check(o.t, yaml.Unmarshal([]byte(manifest), &object.Object))
	object.SetGroupVersionKind(o.GroupVersion().WithKind(o.Kind))
	object.SetName(name)
	object, err := o.Client.Create(context.Background(), object, metav1.CreateOptions{})
	rig.Check(o.t, err)
	return object
}

// Update changes each object. A Widget's spec changes, so its generation rises.
func (o *Objects) Update(names ...string) {
	o.t.Helper()
	for _, name := range names {
		rig.Check(o.t, o.TryUpdate(name))
	}
}

// TryUpdate is Update for one object, from any goroutine.
func (o *Objects) TryUpdate(name string) error {
	patch := fmt.Appendf(nil, o.change, o.changes.Add(1))
	_, err := o.Client.Patch(context.Background(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// Patch applies a merge patch, written in YAML or JSON, to an object or its subresource.
func (o *Objects) Patch(name, patch string, subresource ...string) *unstructured.Unstructured {
	o.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(patch))
	rig.Check(o.t, err)
	object, err := o.Client.Patch(context.Background(), name, types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
	rig.Check(o.t, err)
	return object
}

// Delete deletes each object.
func (o *Objects) Delete(names ...string) {
	o.t.Helper()
	for _, name := range names {
		rig.Check(o.t, o.Client.Delete(context.Background(), name, metav1.DeleteOptions{}))
	}
}

// AwaitGone waits until a deleted object has lost its finalizers, and no longer exists.
func (o *Objects) AwaitGone(name string) {
	o.t.Helper()
	rig.Eventually(o.t, name+" to be gone", func() error {
		_, err := o.Client.Get(context.Background(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return cmp.Or(err, errors.New("it still exists"))
	})
}

// Get reads one object.
func (o *Objects) Get(name string) *unstructured.Unstructured {
	o.t.Helper()
	object, err := o.Client.Get(context.Background(), name, metav1.GetOptions{})
	rig.Check(o.t, err)
	return object
}

// ListVersion returns the resource version of a list made now.
func (o *Objects) ListVersion() string {
	o.t.Helper()
	list, err := o.Client.List(context.Background(), metav1.ListOptions{Limit: 1})
	rig.Check(o.t, err)
	return list.GetResourceVersion()
}
