// Package flawed has small controllers for Widgets. Each has a common bug that one fault of the drill brings
// out, and a switch that corrects it.
package flawed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const finalizer = "example.com/storage"

// NewWidget returns an empty Widget.
func NewWidget() *unstructured.Unstructured {
	widget := &unstructured.Unstructured{}
	widget.SetAPIVersion("example.com/v1")
	widget.SetKind("Widget")
	return widget
}

type controller struct {
	// The client reads from the cache, and live from the API server.
	client.Client
	live      client.Reader
	corrected bool
}

// Run runs the named controller until ctx ends.
func Run(ctx context.Context, config *rest.Config, name string, corrected bool) error {
	ctrl.SetLogger(klog.Background())
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics: server.Options{BindAddress: "0"},
		Client:  client.Options{Cache: &client.CacheOptions{Unstructured: true}},

		LeaderElection: true, LeaderElectionNamespace: "default", LeaderElectionID: name,
	})
	if err != nil {
		return err
	}
	c := &controller{Client: manager.GetClient(), live: manager.GetAPIReader(), corrected: corrected}
	reconciler := map[string]reconcile.Func{"replicas": c.replicas, "mirror": c.mirror, "storage": c.storage, "pair": c.pair, "phases": c.phases}[name]
	if reconciler == nil {
		return fmt.Errorf("there is no controller %q", name)
	}
	var filter predicate.Funcs
	if name == "mirror" && !corrected {
		filter.DeleteFunc = func(e event.DeleteEvent) bool { return !e.DeleteStateUnknown }
	}
	err = ctrl.NewControllerManagedBy(manager).For(NewWidget(), builder.WithPredicates(filter)).Owns(&corev1.ConfigMap{}).Complete(reconciler)
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

// reader is live once corrected.
func (c *controller) reader() client.Reader {
	if c.corrected {
		return c.live
	}
	return c.Client
}

func (c *controller) setPhase(ctx context.Context, widget client.Object, phase string) error {
	patch := fmt.Appendf(nil, `{"status":{"phase":%q}}`, phase)
	return c.Status().Patch(ctx, widget, client.RawPatch(types.MergePatchType, patch))
}

func namedAfter(r ctrl.Request) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name}
}

// replicas keeps one ConfigMap with a generated name. The bug: it looks for it in a cache that may be late.
func (c *controller) replicas(ctx context.Context, r ctrl.Request) (ctrl.Result, error) {
	widget := NewWidget()
	if err := c.Get(ctx, r.NamespacedName, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	labels := map[string]string{"widget": r.Name}
	var children corev1.ConfigMapList
	if err := c.reader().List(ctx, &children, client.InNamespace(r.Namespace), client.MatchingLabels(labels)); err != nil {
		return ctrl.Result{}, err
	}
	switch len(children.Items) {
	case 0:
		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Namespace, GenerateName: r.Name + "-", Labels: labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(widget, widget.GroupVersionKind())},
		}}
		return ctrl.Result{RequeueAfter: 500 * time.Millisecond}, c.Create(ctx, child)
	case 1:
		return ctrl.Result{}, c.setPhase(ctx, widget, "Ready")
	default:
		slices.SortFunc(children.Items, func(a, b corev1.ConfigMap) int { return strings.Compare(a.Name, b.Name) })
		var errs []error
		for _, surplus := range children.Items[1:] {
			errs = append(errs, client.IgnoreNotFound(c.Delete(ctx, &surplus)))
		}
		return ctrl.Result{}, errors.Join(errs...)
	}
}

// mirror keeps a ConfigMap for as long as the Widget exists. The bug, in Run: it drops tombstones.
func (c *controller) mirror(ctx context.Context, r ctrl.Request) (ctrl.Result, error) {
	widget := NewWidget()
	child := &corev1.ConfigMap{ObjectMeta: namedAfter(r)}
	if err := c.Get(ctx, r.NamespacedName, widget); err != nil {
		if client.IgnoreNotFound(err) == nil {
			err = c.Delete(ctx, child)
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := c.Create(ctx, child); client.IgnoreAlreadyExists(err) != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, c.setPhase(ctx, widget, "Ready")
}

// storage keeps a ConfigMap, and deletes it by a finalizer. The bug: it believes the cache that the Widget is
// being deleted, and so may delete what belongs to a later Widget of that name.
func (c *controller) storage(ctx context.Context, r ctrl.Request) (ctrl.Result, error) {
	widget := NewWidget()
	if err := c.reader().Get(ctx, r.NamespacedName, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	child := &corev1.ConfigMap{ObjectMeta: namedAfter(r)}
	if widget.GetDeletionTimestamp() != nil {
		if err := c.Delete(ctx, child); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
		controllerutil.RemoveFinalizer(widget, finalizer)
		return ctrl.Result{}, client.IgnoreNotFound(c.Update(ctx, widget))
	}
	if controllerutil.AddFinalizer(widget, finalizer) {
		return ctrl.Result{}, c.Update(ctx, widget)
	}
	if err := c.Create(ctx, child); client.IgnoreAlreadyExists(err) != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, c.setPhase(ctx, widget, "Ready")
}

// pair makes a ConfigMap and then a Secret. The bug: it takes the first as proof of the second.
func (c *controller) pair(ctx context.Context, r ctrl.Request) (ctrl.Result, error) {
	widget := NewWidget()
	if err := c.Get(ctx, r.NamespacedName, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	err := c.Create(ctx, &corev1.ConfigMap{ObjectMeta: namedAfter(r)})
	if client.IgnoreAlreadyExists(err) != nil {
		return ctrl.Result{}, err
	}
	if isNew := err == nil; isNew || c.corrected {
		// The password differs in every run, which the drill has to put down to chance.
		secret := &corev1.Secret{ObjectMeta: namedAfter(r), StringData: map[string]string{"password": rand.Text()}}
		if err := c.Create(ctx, secret); client.IgnoreAlreadyExists(err) != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, c.setPhase(ctx, widget, "Ready")
}

// phases takes a Widget through Starting and Running to Ready, in two reconciles. The bug: it patches the status
// from a cached copy with no precondition, so a late event takes the phase backwards for a while.
func (c *controller) phases(ctx context.Context, r ctrl.Request) (ctrl.Result, error) {
	widget := NewWidget()
	if err := c.reader().Get(ctx, r.NamespacedName, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	switch phase, _, _ := unstructured.NestedString(widget.Object, "status", "phase"); phase {
	case "":
		err := errors.Join(c.setPhase(ctx, widget, "Starting"), c.setPhase(ctx, widget, "Running"))
		return ctrl.Result{RequeueAfter: 1500 * time.Millisecond}, err
	case "Running":
		return ctrl.Result{}, c.setPhase(ctx, widget, "Ready")
	default:
		return ctrl.Result{}, nil
	}
}
