// Package hook lets a stalewatch sidecar see inside a controller's informers: what each store
// holds, and how far each event handler has come.
//
// With controller-runtime, add two lines before making the manager:
//
//	config.Wrap(hook.Transport)
//	options.Cache.NewInformer = hook.NewInformer
//
// With a typed, dynamic or metadata informer factory of client-go, wrap the config in the same way
// and pass each informer through [Attach] before starting the factory.
//
// The hook reports to the Unix socket named by the environment variable STALEWATCH_HOOK_SOCKET. If
// that is unset, nothing is wrapped and nothing runs. Only keys, UIDs, resource versions, sizes and
// times leave the process. No informer or handler ever waits for the sidecar.
package hook

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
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
	go r.run(context.Background(), socket)
	return r
})

// Transport learns the resource, namespace and selectors of each hooked informer from the requests
// that it makes. It changes no request. Pass it to rest.Config.Wrap before making clients from the
// config, and only for the cluster that the sidecar watches.
func Transport(next http.RoundTripper) http.RoundTripper {
	if processReporter() == nil {
		return next
	}
	return transport{next}
}

// NewInformer is [cache.NewSharedIndexInformer] with the hook attached. It fits the NewInformer
// field of controller-runtime's cache.Options. The lister-watcher must pass its context on to a
// client whose config was wrapped with [Transport].
func NewInformer(lw cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	r := processReporter()
	if r == nil {
		return cache.NewSharedIndexInformer(lw, example, resync, indexers)
	}
	return r.newInformer(lw, example, resync, indexers)
}

// Attach hooks an informer that client-go made and that has not started. Its client's config must
// have been wrapped with [Transport]. The result shares the informer's store, so listers and the
// factory work as before. Add and remove event handlers through the result: the hook does not see
// the others.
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
