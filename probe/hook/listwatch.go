package hook

import (
	"context"
	"errors"
	"net/url"
	"reflect"
	goruntime "runtime"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// listWatch sees an informer's lists and watches. The informer's own error handler would not do:
// controller-runtime overwrites it, and it hears nothing of an error that ends a stream.
type listWatch struct {
	plain   cache.ListerWatcher
	next    cache.ListerWatcherWithContext
	tracker *tracker
}

func newListWatch(lw cache.ListerWatcher, t *tracker) *listWatch {
	return &listWatch{plain: lw, next: cache.ToListerWatcherWithContext(lw), tracker: t}
}

// IsWatchListSemanticsUnSupported passes on what newer reflectors ask before they stream a list.
func (l *listWatch) IsWatchListSemanticsUnSupported() bool {
	lw, ok := l.plain.(interface{ IsWatchListSemanticsUnSupported() bool })
	return ok && lw.IsWatchListSemanticsUnSupported()
}

func (l *listWatch) List(options metav1.ListOptions) (runtime.Object, error) {
	return l.ListWithContext(context.Background(), options)
}

func (l *listWatch) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return l.WatchWithContext(context.Background(), options)
}

func (l *listWatch) ListWithContext(ctx context.Context, options metav1.ListOptions) (list runtime.Object, err error) {
	l.tracker.during(ctx, func(ctx context.Context) { list, err = l.next.ListWithContext(ctx, options) })
	if err != nil {
		l.failed(ctx, err)
	} else if page, ok := list.(metav1.ListInterface); ok && page.GetContinue() == "" {
		l.tracker.listed(page.GetResourceVersion())
	}
	return list, err
}

func (l *listWatch) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	streaming := options.SendInitialEvents != nil && *options.SendInitialEvents
	var source watch.Interface
	var err error
	l.tracker.during(ctx, func(ctx context.Context) { source, err = l.next.WatchWithContext(ctx, options) })
	if err != nil {
		// A server without streaming lists refuses one, and the reflector goes on with pages.
		unsupported := streaming && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err))
		if !unsupported {
			l.failed(ctx, err)
		}
		return source, err
	}
	if mayDropEvents(source) {
		l.tracker.markUntracked(untrackedFiltered)
	}
	if !streaming {
		l.tracker.watching()
	}
	w := &watcher{source: source, events: make(chan watch.Event, watchBuffer), stopped: make(chan struct{})}
	open := &l.tracker.reporter.search.hookedWatches
	open.Add(1)
	go func() {
		defer open.Add(-1)
		w.forward(func(event watch.Event) { l.observe(ctx, event) })
	}()
	return w, nil
}

// mayDropEvents is true of a watch that the controller's own code has passed through watch.Filter. What
// the store lacks may then be lacking on purpose. controller-runtime uses the filter only to edit events.
func mayDropEvents(source watch.Interface) bool {
	v := dereference(reflect.ValueOf(source))
	if !v.IsValid() || v.Type().String() != "watch.filteredWatch" {
		return false
	}
	filter := ownField(v, "f")
	return filter.Kind() != reflect.Func || !strings.Contains(goruntime.FuncForPC(filter.Pointer()).Name(), "sigs.k8s.io/controller-runtime/")
}

// observe runs before the reflector gets the event, while the object is still ours alone.
func (l *listWatch) observe(ctx context.Context, event watch.Event) {
	if event.Type == watch.Error {
		l.failed(ctx, apierrors.FromObject(event.Object))
		return
	}
	meta, ok := event.Object.(metav1.Object)
	switch {
	case !ok:
	case event.Type == watch.Deleted:
		l.tracker.store.sawDeletion(meta)
	case event.Type == watch.Bookmark && meta.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true":
		l.tracker.listed(meta.GetResourceVersion())
		l.tracker.watching()
	}
}

func (l *listWatch) failed(ctx context.Context, err error) {
	if ctx.Err() == nil {
		l.tracker.failed(failureCode(err))
	}
}

// failureCode reduces an error to a number, because its text can quote an object.
func failureCode(err error) int {
	var status apierrors.APIStatus
	var network *url.Error
	switch {
	case apierrors.HasStatusCause(err, "ClientWatchDecoding"):
		return codeUnreadable
	case errors.As(err, &status):
		if code := int(status.Status().Code); code >= 400 && code < 600 {
			return code
		}
	case errors.As(err, &network):
		return codeNoAnswer
	}
	return codeUnreadable
}

// watchBuffer spares most events a switch between goroutines.
const watchBuffer = 32

type watcher struct {
	source  watch.Interface
	events  chan watch.Event
	stopped chan struct{}
	once    sync.Once
}

func (w *watcher) ResultChan() <-chan watch.Event { return w.events }

func (w *watcher) Stop() {
	w.once.Do(func() { close(w.stopped) })
	w.source.Stop()
}

func (w *watcher) forward(observe func(watch.Event)) {
	defer close(w.events)
	// Stop closes the source's channel, as watch.Interface requires.
	for event := range w.source.ResultChan() {
		select {
		case <-w.stopped:
			return // what follows is the noise of closing the stream
		default:
		}
		observe(event)
		select {
		case w.events <- event:
			continue
		default:
		}
		select {
		case w.events <- event:
		case <-w.stopped:
			return
		}
	}
}
