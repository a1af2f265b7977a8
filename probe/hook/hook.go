// Package hook lets a stalewatch sidecar see inside a controller's informers: what each store
// holds, who reads it, and how far each event handler and reconciler has come.
//
// With controller-runtime, add two lines before making the manager:
//
//	config.Wrap(hook.Transport)
//	options.Cache.NewInformer = hook.NewInformer
//
// With a typed, dynamic or metadata informer factory of client-go, wrap the config in the same way
// and pass each informer through [Attach] before starting the factory.
//
// To follow each change to the end of its reconcile, add [Controller] or [Queue] for each controller.
//
// The hook reports to the Unix socket named by the environment variable STALEWATCH_HOOK_SOCKET. If
// that is unset, nothing is wrapped and nothing runs. Only keys, UIDs, resource versions, sizes,
// times, counts and the names of functions leave the process. Nothing ever waits for the sidecar.
package hook

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const socketVariable = "STALEWATCH_HOOK_SOCKET"

// processStart is the zero of the clock that reports carry.
var processStart = time.Now()

// processReporter is shared by all informers, because the sidecar tells a restart from a
// reconnection by the reporter's identity. It is nil if the hook is off.
var processReporter = sync.OnceValue(func() *reporter {
	socket := os.Getenv(socketVariable)
	if socket == "" {
		return nil
	}
	r := newReporter(processStart)
	if len(os.Args) > 0 {
		r.program = filepath.Base(os.Args[0])
	}
	go r.run(context.Background(), socket)
	return r
})

// Transport learns the resource, namespace and selectors of each informer from the requests
// that it makes. It changes no request. Pass it to rest.Config.Wrap before making clients from the
// config, and only for the cluster that the sidecar watches. Other wrappers may come before or after it,
// as long as they are added with Wrap too: setting the field WrapTransport removes the earlier ones.
func Transport(next http.RoundTripper) http.RoundTripper {
	r := processReporter()
	if r == nil {
		return next
	}
	return transport{next: next, reporter: r}
}

// NewInformer is [cache.NewSharedIndexInformer] with the hook attached. It fits the NewInformer
// field of controller-runtime's cache.Options. The lister-watcher must use a client whose config was
// wrapped with [Transport].
func NewInformer(lw cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	r := processReporter()
	if r == nil {
		return cache.NewSharedIndexInformer(lw, example, resync, indexers)
	}
	return r.newInformer(lw, example, resync, indexers)
}

// Attach hooks an informer that client-go made and that has not started. Its client's config must
// have been wrapped with [Transport]. The result shares the informer's store, so listers and the
// factory work as before. Add and remove event handlers through the result, and make listers from
// its indexer to have their reads counted. From client-go 0.37 on, a typed factory hands out the
// hooked informer itself after this call, for typed handlers and listers alike; no other goroutine
// may be using that informer during the call.
//
// Attaching an informer again is harmless. If it cannot be hooked, Attach says why through
// client-go's error log and returns it unchanged.
func Attach(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
	r := processReporter()
	if r == nil {
		return informer
	}
	hooked, err := r.attach(informer)
	if err != nil {
		utilruntime.HandleError(fmt.Errorf("stalewatch hook: this informer will not be reported: %w", err))
		return informer
	}
	return hooked
}

// Controller follows the reconciles of a controller-runtime controller that has not started. It
// takes the results of Builder.Build or controller.New, and returns err as it is:
//
//	c, err := ctrl.NewControllerManagedBy(mgr).For(&appsv1.Deployment{}).Build(r)
//	return hook.Controller[priorityqueue.AddOpts](c, err)
//
// AddOpts must be that type of controller-runtime's priorityqueue package. With it the hook keeps
// the queue's priorities without importing controller-runtime. The controller's options stay as they
// are. If it cannot be hooked, Controller says why through client-go's error log.
func Controller[AddOpts any, Request comparable, Result any](controller interface {
	Reconcile(context.Context, Request) (Result, error)
}, err error) error {
	r := processReporter()
	if r == nil || err != nil {
		return err
	}
	if problem := hookController[AddOpts](r.work, reconciler[Request, Result](controller)); problem != nil {
		utilruntime.HandleError(fmt.Errorf("stalewatch hook: this controller will not be reported: %w", problem))
	}
	return nil
}

// Queue follows the reconciles of a client-go work queue. Use the result in its place, in the
// handlers of hooked informers and in the workers.
//
// A reconcile runs from Get to Done. It has failed if the worker calls AddRateLimited for the key,
// or drops the key after checking NumRequeues.
func Queue[T comparable](queue workqueue.TypedRateLimitingInterface[T]) workqueue.TypedRateLimitingInterface[T] {
	r := processReporter()
	if _, hooked := queue.(*workQueue[T]); r == nil || hooked {
		return queue
	}
	return newWorkQueue(r.work, queue)
}
