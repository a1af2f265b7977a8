package hook

import (
	"reflect"
	"strings"
	"time"

	"k8s.io/client-go/tools/cache"
)

// hookedInformer wraps every handler that is added to it. Adding one handler of our own would not do:
// each handler has its own buffer, so ours would keep up while the controller's was blocked.
type hookedInformer struct {
	cache.SharedIndexInformer
	tracker *tracker
}

type registration = cache.ResourceEventHandlerRegistration

func (i *hookedInformer) AddEventHandler(h cache.ResourceEventHandler) (registration, error) {
	return i.tracker.addHandler(h, i.SharedIndexInformer.AddEventHandler)
}

func (i *hookedInformer) AddEventHandlerWithResyncPeriod(h cache.ResourceEventHandler, period time.Duration) (registration, error) {
	return i.tracker.addHandler(h, func(h cache.ResourceEventHandler) (registration, error) {
		return i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(h, period)
	})
}

func (i *hookedInformer) AddEventHandlerWithOptions(h cache.ResourceEventHandler, options cache.HandlerOptions) (registration, error) {
	return i.tracker.addHandler(h, func(h cache.ResourceEventHandler) (registration, error) {
		return i.SharedIndexInformer.AddEventHandlerWithOptions(h, options)
	})
}

func (i *hookedInformer) RemoveEventHandler(handle registration) error {
	if err := i.SharedIndexInformer.RemoveEventHandler(handle); err != nil {
		return err
	}
	i.tracker.removeHandler(handle)
	return nil
}

func (i *hookedInformer) GetStore() cache.Store { return i.GetIndexer() }

func (i *hookedInformer) GetIndexer() cache.Indexer {
	return &countingIndexer{Indexer: i.SharedIndexInformer.GetIndexer(), reads: i.tracker.startCountingReads()}
}

// handler records each event once the real handler has returned from it. It reads the object's
// identity before the call, because afterwards a worker may be changing the object.
type handler struct {
	next cache.ResourceEventHandler
	view *view
	work *work

	// These belong to the one goroutine on which the informer calls the handler.
	event   event
	pending *pendingChange // nil until the event has been enqueued
}

// event is what a handler is being told.
type event struct {
	identity
	gone bool
	// isChange is false for a resync, and for an object that has no identity.
	isChange    bool
	inFirstList bool
	// namedAfterOwner is true if one of the object's owners has the same name.
	namedAfterOwner bool
}

func (h *handler) OnAdd(obj any, isInInitialList bool) {
	id, ok := identify(obj)
	e := event{identity: id, isChange: ok, inFirstList: isInInitialList, namedAfterOwner: hasOwnerNamed(obj, id.key.name)}
	h.handle(e, func() { h.next.OnAdd(obj, isInInitialList) })
}

func (h *handler) OnUpdate(oldObj, newObj any) {
	id, ok := identify(newObj)
	// A resync passes the same object twice.
	isResync := ok && reflect.TypeOf(newObj).Kind() == reflect.Pointer && oldObj == newObj
	e := event{identity: id, isChange: ok && !isResync, namedAfterOwner: hasOwnerNamed(newObj, id.key.name)}
	h.handle(e, func() { h.next.OnUpdate(oldObj, newObj) })
}

func (h *handler) OnDelete(obj any) {
	id, ok := identify(obj)
	if missed, isMissed := obj.(cache.DeletedFinalStateUnknown); isMissed {
		id = identity{key: splitKey(missed.Key)}
		ok = true
	}
	id.uid = ""
	h.handle(event{identity: id, gone: true, isChange: ok}, func() { h.next.OnDelete(obj) })
}

func (h *handler) handle(e event, deliver func()) {
	h.view.calls.Add(1)
	defer h.leave(e)
	if h.work.hasQueues.Load() {
		h.event = e
		h.work.calls.run(h, deliver)
	} else {
		deliver()
	}

	switch {
	case !e.isChange:
		return
	case e.gone:
		h.view.table.delete(e.key, e.version)
	default:
		h.view.table.put(e.identity)
	}
	if h.view.reconciled.Load() != nil {
		h.work.handlerReturned(h, e)
	}
}

// leave also runs after a panic, which some controllers recover from.
func (h *handler) leave(e event) {
	h.view.calls.Add(1)
	if h.pending != nil {
		h.work.handlerReturned(h, e)
	}
}

// servesReads is true of the handler that controller-runtime's client adds to every informer that it
// reads from, if it is to read its own writes.
func servesReads(h cache.ResourceEventHandler) bool {
	v := dereference(reflect.ValueOf(h))
	return v.IsValid() && strings.HasPrefix(v.Type().PkgPath(), "sigs.k8s.io/controller-runtime/pkg/client/")
}
