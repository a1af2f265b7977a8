package main

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/stalewatch/stalewatch/probe/hook"
)

const maxRetries = 5

// startWorkQueue runs a client-go controller of Secrets. After Attach it takes its typed handler and
// its lister from the factory, as it would without the hook.
func (c *controller) startWorkQueue(ctx context.Context, config *rest.Config, namespace string) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactoryWithOptions(client, 2*time.Second, informers.WithNamespace(namespace))
	secrets := coreinformers.ToTypedSecretInformer(factory.Core().V1().Secrets())
	c.keep(hook.Attach(secrets.Informer()))

	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())
	queue = hook.Queue(queue)
	context.AfterFunc(ctx, queue.ShutDown)
	enqueue := func(secret *corev1.Secret) {
		if secret.Labels[dropLabel] == "" {
			queue.Add(cache.MetaObjectToName(secret))
		}
	}
	_, err = secrets.TypedInformer().AddTypedEventHandler(coreinformers.SecretHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, secret *corev1.Secret) { enqueue(secret) },
	})
	if err != nil {
		return err
	}
	w := &worker{queue: queue, secrets: secrets.Lister(), work: newWork(c.mux)}
	factory.Start(ctx.Done())
	go w.run()
	return nil
}

type worker struct {
	queue   workqueue.TypedRateLimitingInterface[cache.ObjectName]
	secrets corelisters.SecretLister
	work    *work
}

func (w *worker) run() {
	for {
		key, shutdown := w.queue.Get()
		if shutdown {
			return
		}
		err := w.reconcile(key)
		if err != nil && w.queue.NumRequeues(key) < maxRetries {
			w.queue.AddRateLimited(key)
		} else {
			w.queue.Forget(key)
		}
		w.queue.Done(key)
	}
}

func (w *worker) reconcile(key cache.ObjectName) error {
	secret, err := w.secrets.Secrets(key.Namespace).Get(key.Name)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if secret.Labels[doLabel] == "poll" {
		w.queue.AddAfter(key, time.Second)
	}
	return w.work.do(secret)
}

// serveUnhooked lets a test start an informer of ServiceAccounts that the hook does not follow, from
// a config with the hook's transport or from one without.
func (c *controller) serveUnhooked(ctx context.Context, plain, wrapped *rest.Config, namespace string) {
	c.handle("POST /unhooked", func(request *http.Request) error {
		if request.FormValue("wrapped") == "true" {
			return startUnhooked(ctx, wrapped, namespace)
		}
		return startUnhooked(ctx, plain, namespace)
	})
}

func startUnhooked(ctx context.Context, config *rest.Config, namespace string) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	go coreinformers.NewServiceAccountInformer(client, namespace, 0, cache.Indexers{}).RunWithContext(ctx)
	return nil
}
