package hook

import (
	"reflect"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"
)

// hookedInformer wraps every handler that is added to it. Each handler has a buffer of its own, so
// an extra handler that only observed would keep up while a real one was blocked.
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

// handler records each event once the real handler has returned from it. It reads the object's
// identity before the call, because afterwards a worker may be changing the object.
type handler struct {
	next  cache.ResourceEventHandler
	table *table
	calls *atomic.Uint64
}

func (h handler) OnAdd(obj any, isInInitialList bool) {
	id, ok := identify(obj)
	h.calls.Add(1)
	h.next.OnAdd(obj, isInInitialList)
	h.calls.Add(1)
	if ok {
		h.table.put(id)
	}
}

func (h handler) OnUpdate(oldObj, newObj any) {
	id, ok := identify(newObj)
	// A resync passes the same object twice, and is no news.
	ok = ok && (reflect.TypeOf(newObj).Kind() != reflect.Pointer || oldObj != newObj)
	h.calls.Add(1)
	h.next.OnUpdate(oldObj, newObj)
	h.calls.Add(1)
	if ok {
		h.table.put(id)
	}
}

func (h handler) OnDelete(obj any) {
	id, ok := identify(obj)
	if unseen, is := obj.(cache.DeletedFinalStateUnknown); is {
		id, ok = identity{key: splitKey(unseen.Key)}, true
	}
	h.calls.Add(1)
	h.next.OnDelete(obj)
	h.calls.Add(1)
	if ok {
		h.table.delete(id.key, id.version)
	}
}
