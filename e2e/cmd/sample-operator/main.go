// Command sample-operator needs rights that never show as requests. For each Widget it applies a
// ConfigMap, and creates a Role that lets an application read pods, with its binding. The Widget owns
// all three. It elects a leader, and removes the ConfigMap when the Widget's spec says "retired".
package main

import (
	"context"
	"flag"
	"log"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	pflag.CommandLine.AddGoFlagSet(flag.CommandLine) // --kubeconfig
	group := pflag.String("group", "", "API group of the Widgets")
	lease := pflag.String("lease", "", "namespace/name of the Lease for leader election")
	pflag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(ctrl.SetupSignalHandler(), *group, *lease); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, group, lease string) error {
	settings := ctrl.Options{Metrics: server.Options{BindAddress: "0"}, LeaderElectionReleaseOnCancel: true}
	settings.LeaderElectionNamespace, settings.LeaderElectionID, settings.LeaderElection = strings.Cut(lease, "/")
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), settings)
	if err != nil {
		return err
	}
	o := &operator{manager: manager, kind: schema.GroupVersionKind{Group: group, Version: "v1", Kind: "Widget"}}
	if err := ctrl.NewControllerManagedBy(manager).For(o.newWidget()).Owns(&corev1.ConfigMap{}).Complete(o); err != nil {
		return err
	}
	return manager.Start(ctx)
}

type operator struct {
	manager ctrl.Manager
	kind    schema.GroupVersionKind
}

func (o *operator) newWidget() *unstructured.Unstructured {
	widget := &unstructured.Unstructured{}
	widget.SetGroupVersionKind(o.kind)
	return widget
}

func (o *operator) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	widget := o.newWidget()
	if err := o.manager.GetCache().Get(ctx, request.NamespacedName, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := o.keepSettings(ctx, widget); err != nil {
		return ctrl.Result{}, err
	}
	if err := o.grantAccess(ctx, widget); err != nil {
		return ctrl.Result{}, err
	}
	done := client.RawPatch(types.MergePatchType, []byte(`{"status":{"ready":true}}`))
	return ctrl.Result{}, o.manager.GetClient().Status().Patch(ctx, widget, done)
}

func (o *operator) keepSettings(ctx context.Context, widget *unstructured.Unstructured) error {
	if retired, _, _ := unstructured.NestedBool(widget.Object, "spec", "retired"); retired {
		settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: widget.GetNamespace(), Name: widget.GetName()}}
		return client.IgnoreNotFound(o.manager.GetClient().Delete(ctx, settings))
	}
	owner := applymeta.OwnerReference().WithAPIVersion(widget.GetAPIVersion()).WithKind(widget.GetKind()).
		WithName(widget.GetName()).WithUID(widget.GetUID()).WithController(true).WithBlockOwnerDeletion(true)
	settings := applycore.ConfigMap(widget.GetName(), widget.GetNamespace()).WithOwnerReferences(owner).WithData(map[string]string{"mode": "on"})
	return o.manager.GetClient().Apply(ctx, settings, client.FieldOwner("sample-operator"))
}

func (o *operator) grantAccess(ctx context.Context, widget *unstructured.Unstructured) error {
	meta := metav1.ObjectMeta{
		Namespace: widget.GetNamespace(), Name: widget.GetName(),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(widget, o.kind)},
	}
	role := &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list"}},
	}}
	if err := o.manager.GetClient().Create(ctx, role); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	return client.IgnoreAlreadyExists(o.manager.GetClient().Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: role.Namespace, Name: "application"}},
	}))
}
