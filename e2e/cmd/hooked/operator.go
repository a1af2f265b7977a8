package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/stalewatch/stalewatch/probe/hook"
)

// Labels by which a test steers the reconciler.
const (
	// doLabel on a Secret is sleep, fail, give-up, hang, poll or requeue.
	doLabel = "do"
	// dropLabel makes the predicate drop an object's changes.
	dropLabel = "drop"
	// secretLabel on a ConfigMap names the Secret to reconcile for it.
	secretLabel = "secret"
	// teamLabel is what ConfigMaps are listed by, and also the name of the index over it.
	teamLabel = "team"
)

// work is the part of reconciling a Secret that both kinds of controller share.
type work struct {
	repaired chan struct{} // closed once no reconcile is to fail or hang any more
	repair   func()

	mu    sync.Mutex
	order []string
}

func newWork(mux *http.ServeMux) *work {
	w := &work{repaired: make(chan struct{})}
	w.repair = sync.OnceFunc(func() { close(w.repaired) })
	mux.HandleFunc("POST /repair", func(http.ResponseWriter, *http.Request) { w.repair() })
	mux.HandleFunc("GET /order", func(out http.ResponseWriter, _ *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		_ = json.NewEncoder(out).Encode(w.order) // the caller notices a short reply
	})
	return w
}

func (w *work) do(secret *corev1.Secret) error {
	w.mu.Lock()
	if len(w.order) < 1000 {
		w.order = append(w.order, secret.Name)
	}
	w.mu.Unlock()
	switch secret.Labels[doLabel] {
	case "sleep":
		time.Sleep(2 * time.Second)
	case "hang":
		<-w.repaired
	case "fail":
		select {
		case <-w.repaired:
		default:
			return errors.New("told to fail")
		}
	}
	return nil
}

type secretReconciler struct {
	client.Client
	work *work
}

// startOperator runs a controller-runtime controller of Secrets, which owns ConfigMaps and watches them too.
func (c *controller) startOperator(ctx context.Context, config *rest.Config, namespace string, readYourWrites bool) error {
	log.SetLogger(klog.Background())
	options := manager.Options{Metrics: server.Options{BindAddress: "0"}}
	options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	options.Cache.SyncPeriod = new(2 * time.Second)
	options.Cache.NewInformer = hook.NewInformer
	options.Client.Cache = &client.CacheOptions{EnableReadYourWritesConsistency: &readYourWrites}
	mgr, err := manager.New(config, options)
	if err != nil {
		return err
	}
	err = mgr.GetFieldIndexer().IndexField(ctx, &corev1.ConfigMap{}, teamLabel, func(o client.Object) []string {
		return []string{o.GetLabels()[teamLabel]}
	})
	if err != nil {
		return err
	}
	r := &secretReconciler{Client: mgr.GetClient(), work: newWork(c.mux)}
	if err := r.setUp(mgr); err != nil {
		return err
	}
	r.serveReads(c, namespace)
	go func() {
		if err := mgr.Start(ctx); err != nil {
			fmt.Fprintln(os.Stderr, "hooked: the manager ended:", err)
		}
	}()
	if !mgr.GetCache().WaitForCacheSync(ctx) {
		return ctx.Err()
	}
	return nil
}

func (r *secretReconciler) setUp(mgr manager.Manager) error {
	c, err := builder.ControllerManagedBy(mgr).
		For(&corev1.Secret{}).
		Owns(&corev1.ConfigMap{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(secretOf)).
		WithEventFilter(predicate.NewPredicateFuncs(func(o client.Object) bool { return o.GetLabels()[dropLabel] == "" })).
		Build(r)
	return hook.Controller[priorityqueue.AddOpts](c, err)
}

func secretOf(_ context.Context, configMap client.Object) []reconcile.Request {
	name := configMap.GetLabels()[secretLabel]
	if name == "" {
		return nil
	}
	return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: configMap.GetNamespace(), Name: name}}}
}

func (r *secretReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	secret := &corev1.Secret{}
	if err := r.Get(ctx, request.NamespacedName, secret); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	switch secret.Labels[doLabel] {
	case "poll":
		return reconcile.Result{RequeueAfter: time.Second}, nil
	case "requeue":
		return reconcile.Result{Requeue: true}, nil
	case "give-up":
		return reconcile.Result{}, reconcile.TerminalError(errors.New("told to give up"))
	default:
		return reconcile.Result{}, r.work.do(secret)
	}
}

// serveReads lets a test make one read of the cache at a time.
func (r *secretReconciler) serveReads(c *controller, namespace string) {
	c.handle("POST /list-by-label", func(request *http.Request) error {
		return r.listByLabel(request.Context(), namespace, request.FormValue("team"))
	})
	c.handle("POST /list-by-index", func(request *http.Request) error {
		return r.List(request.Context(), &corev1.ConfigMapList{}, client.InNamespace(namespace), client.MatchingFields{teamLabel: request.FormValue("team")})
	})
	c.handle("POST /get-secret", func(request *http.Request) error {
		key := client.ObjectKey{Namespace: namespace, Name: request.FormValue("name")}
		return client.IgnoreNotFound(r.Get(request.Context(), key, &corev1.Secret{}))
	})
	c.handle("POST /list-service-names", func(request *http.Request) error {
		services := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceList"}}
		return r.List(request.Context(), services, client.InNamespace(namespace))
	})
	c.handle("POST /get-account", func(request *http.Request) error {
		return r.getAccount(request.Context(), client.ObjectKey{Namespace: namespace, Name: request.FormValue("name")})
	})
}

func (r *secretReconciler) listByLabel(ctx context.Context, namespace, team string) error {
	return r.List(ctx, &corev1.ConfigMapList{}, client.InNamespace(namespace), client.MatchingLabels{teamLabel: team})
}

// getAccount reads a kind that nothing watches, and so starts an informer for it.
func (r *secretReconciler) getAccount(ctx context.Context, key client.ObjectKey) error {
	return r.Get(ctx, key, &corev1.ServiceAccount{})
}
