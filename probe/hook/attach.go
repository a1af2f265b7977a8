package hook

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

func (r *reporter) newInformer(lw cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	t := newTracker(r)
	t.startedBy = readThatStarts(captureStack(0))
	// The store keeps the map that it is given, and callers share one among informers.
	all := t.indexers()
	maps.Copy(all, indexers)
	t.informer = cache.NewSharedIndexInformer(newListWatch(lw, t), example, resync, all)
	return &hookedInformer{SharedIndexInformer: t.informer, tracker: t}
}

func (r *reporter) attach(informer cache.SharedIndexInformer) (cache.SharedIndexInformer, error) {
	if informer == nil {
		return informer, nil
	}
	fields, err := findFields(reflect.ValueOf(informer))
	if err != nil {
		return nil, err
	}
	if fields.hooked {
		return informer, nil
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
	unshareIndexers(*fields.indexer)
	t := newTracker(r)
	t.informer = informer
	if err := (*fields.indexer).AddIndexers(t.indexers()); err != nil {
		return nil, fmt.Errorf("observe its store: %w", err)
	}
	*fields.listerWatcher = newListWatch(*fields.listerWatcher, t)
	t.listeners = fields.listeners
	if fields.typed == nil {
		return &hookedInformer{SharedIndexInformer: informer, tracker: t}, nil
	}
	t.informer = *fields.typed
	*fields.typed = &hookedInformer{SharedIndexInformer: t.informer, tracker: t}
	return informer, nil
}

// unshareIndexers gives a store its own copy of the map that it was made with, which its maker may
// have passed to other informers too.
func unshareIndexers(store cache.Indexer) {
	storage := ownField(dereference(reflect.ValueOf(store)), "cacheStorage")
	index := ownField(dereference(storage), "index")
	if indexers := field[cache.Indexers](dereference(index), "indexers"); indexers != nil {
		*indexers = maps.Clone(*indexers)
	}
}

func dereference(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	return v
}

// privateFields point into client-go's sharedIndexInformer. Factories offer no way to wrap the
// lister-watcher that they build, and without that a request cannot be traced to its informer.
type privateFields struct {
	listerWatcher *cache.ListerWatcher
	indexer       *cache.Indexer
	started       *bool
	startedLock   *sync.Mutex
	listeners     listeners
	// typed is where the innermost typed wrapper of client-go 0.37 keeps the informer, if there is one.
	// A factory gives that wrapper to everyone, so what is put there sees typed handlers and listers.
	typed *cache.SharedIndexInformer
	// hooked says that the hook is already among the wrappers.
	hooked bool
}

// listeners is an informer's own list of its handlers. The zero value is one that was not found.
type listeners struct {
	lock *sync.RWMutex
	all  reflect.Value
}

func (l listeners) count() int {
	if l.lock == nil {
		return 0
	}
	l.lock.RLock()
	defer l.lock.RUnlock()
	return l.all.Len()
}

func findListeners(informer reflect.Value) listeners {
	processor := reflect.Indirect(ownField(informer, "processor"))
	all := ownField(processor, "listeners")
	if all.Kind() != reflect.Map {
		return listeners{}
	}
	return listeners{lock: field[sync.RWMutex](processor, "listenersLock"), all: all}
}

// maxWrappers bounds the descent through types that embed an informer.
const maxWrappers = 8

func findFields(informer reflect.Value) (privateFields, error) {
	v := informer
	var typed *cache.SharedIndexInformer
	for range maxWrappers {
		v = dereference(v)
		if v.Kind() != reflect.Struct {
			break
		}
		if v.Type() == reflect.TypeFor[hookedInformer]() {
			return privateFields{hooked: true}, nil
		}
		f := privateFields{
			listerWatcher: field[cache.ListerWatcher](v, "listerWatcher"),
			indexer:       field[cache.Indexer](v, "indexer"),
			started:       field[bool](v, "started"),
			startedLock:   field[sync.Mutex](v, "startedLock"),
			listeners:     findListeners(v),
			typed:         typed,
		}
		if f.listerWatcher != nil && f.indexer != nil && f.started != nil && f.startedLock != nil {
			return f, nil
		}
		if isTypedWrapper(v.Type()) {
			typed = field[cache.SharedIndexInformer](v, "SharedIndexInformer")
		}
		v = ownField(v, "SharedIndexInformer")
	}
	return privateFields{}, fmt.Errorf("%v is not an informer of a known client-go release; make it with hook.NewInformer", informer.Type())
}

func isTypedWrapper(t reflect.Type) bool {
	return t.PkgPath() == "k8s.io/client-go/tools/cache" && strings.HasPrefix(t.Name(), "typedSharedIndexInformer[")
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
	if v.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	if f, ok := v.Type().FieldByName(name); ok && len(f.Index) == 1 {
		return v.Field(f.Index[0])
	}
	return reflect.Value{}
}
