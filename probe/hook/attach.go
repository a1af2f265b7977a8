package hook

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

func (r *reporter) newInformer(lw cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	t := newTracker(r)
	// The store keeps the map that it is given, and callers share one among informers.
	all := t.indexers()
	maps.Copy(all, indexers)
	t.informer = cache.NewSharedIndexInformer(newListWatch(lw, t), example, resync, all)
	return &hookedInformer{SharedIndexInformer: t.informer, tracker: t}
}

func (r *reporter) attach(informer cache.SharedIndexInformer) (cache.SharedIndexInformer, error) {
	if _, ok := informer.(*hookedInformer); ok || informer == nil {
		return informer, nil
	}
	fields, err := findFields(reflect.ValueOf(informer))
	if err != nil {
		return nil, err
	}
	fields.startedLock.Lock()
	defer fields.startedLock.Unlock()
	if lw, ok := (*fields.listerWatcher).(*listWatch); ok {
		return &hookedInformer{SharedIndexInformer: informer, tracker: lw.tracker}, nil
	}
	if *fields.started {
		return nil, errors.New("it has already started; call Attach before starting the factory")
	}
	if (*fields.indexer).GetIndexers() == nil {
		// Adding to a nil map of indexers would panic.
		return nil, errors.New("it was made with nil Indexers; pass cache.Indexers{} instead")
	}
	t := newTracker(r)
	t.informer = informer
	if err := (*fields.indexer).AddIndexers(t.indexers()); err != nil {
		return nil, fmt.Errorf("observe its store: %w", err)
	}
	*fields.listerWatcher = newListWatch(*fields.listerWatcher, t)
	return &hookedInformer{SharedIndexInformer: informer, tracker: t}, nil
}

// privateFields point into client-go's sharedIndexInformer. Factories offer no way to wrap the
// lister-watcher that they build, and without that a request cannot be traced to its informer.
type privateFields struct {
	listerWatcher *cache.ListerWatcher
	indexer       *cache.Indexer
	started       *bool
	startedLock   *sync.Mutex
}

// maxWrappers bounds the descent through types that embed an informer.
const maxWrappers = 8

func findFields(informer reflect.Value) (privateFields, error) {
	v := informer
	for range maxWrappers {
		for v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			break
		}
		f := privateFields{
			listerWatcher: field[cache.ListerWatcher](v, "listerWatcher"),
			indexer:       field[cache.Indexer](v, "indexer"),
			started:       field[bool](v, "started"),
			startedLock:   field[sync.Mutex](v, "startedLock"),
		}
		if f.listerWatcher != nil && f.indexer != nil && f.started != nil && f.startedLock != nil {
			return f, nil
		}
		v = ownField(v, "SharedIndexInformer")
	}
	return privateFields{}, fmt.Errorf("%v is not an informer of a known client-go release; make it with hook.NewInformer", informer.Type())
}

// field returns nil unless the struct has a field of exactly that name and type.
func field[T any](v reflect.Value, name string) *T {
	f := ownField(v, name)
	if !f.IsValid() || !f.CanAddr() || f.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(f.Addr().UnsafePointer())
}

// ownField ignores promoted fields, which could lie behind a nil pointer.
func ownField(v reflect.Value, name string) reflect.Value {
	if f, ok := v.Type().FieldByName(name); ok && len(f.Index) == 1 {
		return v.Field(f.Index[0])
	}
	return reflect.Value{}
}
