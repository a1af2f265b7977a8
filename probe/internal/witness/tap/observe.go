package tap

import (
	"compress/flate"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

// singleNameAge is how long a watch of one name must last to be more than a wait for that object.
const singleNameAge = 5 * time.Second

var errSharded = errors.New("the subject asks for one shard of the objects, which stalewatch cannot follow")

// unreadable tells a reply that we cannot follow from one that broke off for the client too.
func unreadable(err error) bool {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	return corrupt || wire.Unreadable(err) || errors.Is(err, informer.ErrOverflow) || errors.Is(err, errSharded) ||
		errors.Is(err, gzip.ErrHeader) || errors.Is(err, gzip.ErrChecksum)
}

// follow starts to observe a call, and reports false if too many are open already.
func (t *tracker) follow(c *call) bool {
	return t.traffic.begin(c, t.maxCalls(), func() {
		t.observers.Go(func() {
			t.tried(c)
			<-c.answered
			dropped := false
			switch {
			case !c.reply.accepted():
				t.refused(c)
			case c.watch:
				dropped = t.observeWatch(c)
			default:
				t.observeList(c)
			}
			c.queue.abandon()
			<-c.ended
			t.untrack(c)
			t.traffic.retire(c, dropped)
			close(c.observed)
		})
	})
}

// catchUp waits for the observers of earlier calls whose replies the client may have acted on. It
// reports whether any other is still open.
func (t *tracker) catchUp(c *call) (othersOpen bool) {
	for _, earlier := range t.traffic.before(c) {
		if earlier.watch && !earlier.received.Load() && t.progressOf(earlier).closed && !earlier.endsWithin(informer.CloseDelay) {
			earlier.finish(byNetwork) // the relay is stuck writing to a dead server, and has not seen the client go
		}
		// One whose last bytes the client does not take would hold us up for ever.
		if earlier.received.Load() && earlier.endsWithin(informer.MaxBacklog) {
			<-earlier.observed
		} else if earlier.scope == c.scope {
			othersOpen = true
		}
	}
	return othersOpen
}

func stateOf(o *wire.Object) ledger.State {
	return ledger.State{Version: o.Version, UID: ledger.Fingerprint(o.UID)}
}

func (t *tracker) observeList(c *call) {
	l := &listing{
		List:         informer.List{Contents: ledger.NewTable(), Began: c.began, Style: c.listStyle()},
		informerLike: c.informerLike(), askedFrom: c.version, library: c.library,
	}
	if c.page != "" {
		t.catchUp(c)
		l = t.takePage(c)
	}
	var meta wire.ListMeta
	content, err := c.content()
	if err == nil {
		meta, err = wire.SkimList(content, c.reply.contentType, func(o *wire.Object) error {
			t.collectInto(l, c.scope, o, stateOf(o))
			return nil
		})
	}
	c.queue.abandon()
	<-c.ended
	switch {
	case unreadable(err):
		l.Contents = nil
		l.Unreadable = err
	case err != nil:
		t.cutShort(c)
		return
	}
	l.Version = meta.Version
	l.page = meta.Continue
	l.At = c.endedAt
	l.OutOfDate = ledger.Newer(c.sentBefore, l.Version)
	l.Merged = c.mergesLists
	t.listed(c, l)
}

// watcher follows one watch. It first collects a snapshot, if the watch begins with one, and then
// feeds an informer.
type watcher struct {
	*tracker
	call     *call
	snapshot *listing
	// snapshotEnd is how far the client must read to have all that is in the snapshot.
	snapshotEnd proxy.Sent
	complete    bool // the snapshot is
	completedAt time.Time
	// later are the events after a complete snapshot, until an informer takes them.
	later    []sentEvent
	informer *tracked
	progress progress // of the client, when a snapshot was last held back
	version  string   // where the client would resume
}

// observeWatch reports whether the client closed a watch that it had accepted.
func (t *tracker) observeWatch(c *call) (dropped bool) {
	othersOpen := t.catchUp(c)
	if c.singleName && !t.expects(c) && !c.outlasts(singleNameAge) {
		t.waited(c)
		return false
	}
	w := &watcher{tracker: t, call: c, version: c.version}
	if othersOpen && !c.streaming && !t.continues(c) && !c.endsWithin(informer.CloseDelay) {
		t.catchUp(c)
	}
	w.informer = t.attach(c)
	if w.informer == nil {
		w.snapshot = &listing{List: informer.List{Contents: ledger.NewTable(), Began: c.began, At: time.Now()}, informerLike: c.streaming, library: c.library}
		w.version = ""
		if !c.streaming {
			w.adoptAt(time.Now().Add(informer.Settle))
		}
	}

	code, err := w.read()
	c.queue.abandon()
	if unreadable(err) {
		w.giveUp(err)
	}
	if code == 0 {
		<-c.ended
		dropped = c.endedBy == byClient
	}
	c.whole = errors.Is(err, io.EOF)
	if w.snapshot != nil {
		w.endSnapshot(dropped)
	}
	t.detach(c, w.informer, endingOf(c, code), w.version)
	return dropped && w.informer != nil
}

// endingOf says how a watch ended. code is that of its ERROR event, or 0 if the call has ended without one.
func endingOf(c *call, code int) informer.Ending {
	ending := informer.Ending{By: informer.ByServer, Code: code, Forced: c.expired.Load()}
	if code != 0 {
		return ending
	}
	socketBroke := c.socket != nil && c.whole && !c.socket.sawClose && !c.interrupted.Load()
	switch {
	case c.endedBy == byClient:
		ending.By = informer.ByClient
	case c.endedBy == byNetwork || socketBroke:
		ending.By = informer.ByNetwork
	case c.endedBy == byServer && !c.interrupted.Load() && c.timeout > 0 && c.endedAt.Sub(c.began) >= c.timeout:
		ending.By = informer.ByTimeout
	}
	return ending
}

// read returns at the end of the stream, or with the code of an ERROR event.
func (w *watcher) read() (code int, err error) {
	defer wire.Recover(&err)
	content, err := w.call.content()
	if err != nil {
		return 0, err
	}
	events, err := wire.SkimWatch(content, w.call.reply.contentType)
	if err != nil {
		return 0, err
	}
	for {
		event, err := events.Next()
		if err != nil {
			return 0, err
		}
		if event.Type == wire.Error {
			if event.Code <= 0 {
				return http.StatusInternalServerError, nil
			}
			return event.Code, nil
		}
		if event.Object.Version != "" {
			w.version = event.Object.Version
		}
		if w.snapshot != nil {
			w.collect(event)
		} else {
			w.deliver(event, w.call.queue.sent)
		}
	}
}

func (w *watcher) deliver(event *wire.Event, sent proxy.Sent) {
	w.informer.feed.deliver(event, piece{w.call, sent})
	if w.call.bare() {
		w.saver.noteBareEvent(event.Type == wire.Added)
	}
}

// giveUp takes a watch that we cannot follow. Its view is unknown until the client lists again.
func (w *watcher) giveUp(err error) {
	if w.snapshot != nil {
		w.snapshot.Contents = nil
		w.snapshot.Unreadable = err
		w.adopt()
	} else {
		w.markUnreadable(w.informer, err)
	}
}
