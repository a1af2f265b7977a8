package hook_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/stalewatch/stalewatch/probe/hook"
)

// A controller-runtime manager needs no more than the first line and
//
//	options.Cache.NewInformer = hook.NewInformer
func ExampleNewInformer() {
	ctx, config, stop := exampleCluster()
	defer stop()

	config.Wrap(hook.Transport)
	informer := hook.NewInformer(configMaps(config), &unstructured.Unstructured{}, 0, cache.Indexers{})

	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	fmt.Println(informer.GetStore().ListKeys())
	// Output: [default/settings]
}

// The informer would usually come from a factory, as in factory.Core().V1().ConfigMaps().Informer()
// or factory.ForResource(resource).Informer(), and be started by factory.Start.
func ExampleAttach() {
	ctx, config, stop := exampleCluster()
	defer stop()

	config.Wrap(hook.Transport)
	informer := cache.NewSharedIndexInformer(configMaps(config), &unstructured.Unstructured{}, 0, cache.Indexers{})
	handler, err := hook.Attach(informer).AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { fmt.Println("added", obj.(metav1.Object).GetName()) },
	})
	if err != nil {
		fmt.Println(err)
		return
	}

	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), handler.HasSynced)
	// Output: added settings
}

// configMaps passes each context on to the client, which is how the hook learns the scope.
func configMaps(config *rest.Config) cache.ListerWatcher {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		log.Fatal(err)
	}
	resource := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"})
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return resource.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return resource.Watch(ctx, options)
		},
	}
}

// exampleCluster stands in for an API server that holds one ConfigMap.
func exampleCluster() (ctx context.Context, config *rest.Config, stop func()) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusUnprocessableEntity)
		case query.Has("watch"):
			<-r.Context().Done()
		default:
			fmt.Fprint(w, `{"apiVersion":"v1","kind":"ConfigMapList","metadata":{"resourceVersion":"7"},
				"items":[{"metadata":{"namespace":"default","name":"settings","uid":"a1","resourceVersion":"7"}}]}`)
		}
	}))
	ctx, cancel := context.WithCancel(context.Background())
	return ctx, &rest.Config{Host: server.URL}, func() {
		cancel()
		server.Close()
	}
}
