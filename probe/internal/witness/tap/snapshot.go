package tap

import (
	"cmp"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/wire"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/proxy"
)

// Some watches begin with every object: a snapshot. This file collects one, and gives it to an informer
// once the client has read it and kept it.

const (
	// resettle replaces informer.Settle when an informer relists, whose old contents are judged meanwhile.
	resettle = 500 * time.Millisecond
	// An unmarked snapshot is taken to be complete after this pause, or this long in all.
	snapshotPause   = 500 * time.Millisecond
	longestSnapshot = 4 * time.Second
	// A client decodes decodingBatch objects in quickestDecoding if it is idle, and in slowestDecoding at worst.
	decodingBatch    = 100
	quickestDecoding = 10 * time.Millisecond
	slowestDecoding  = 200 * time.Millisecond
	// maxLaterEvents bounds the events that are kept apart from a complete snapshot. More are merged into it.
	maxLaterEvents = 256
	// readPoll is how often the tap asks whether a client has read the snapshot of a watch that has ended.
	readPoll = 10 * time.Millisecond
)

// sentEvent is an event, and the piece of the reply that it came in.
type sentEvent struct {
	wire.Event
	sent proxy.Sent
}

// collect takes an event of a watch that has no informer yet.
func (w *watcher) collect(event *wire.Event) {
	sent := w.call.queue.sent
	if w.complete {
		w.keepForLater(sentEvent{*event, sent})
		return
	}
	w.addToSnapshot(event, sent)
	switch {
	case event.Object.InitialEventsEnd, !w.call.streaming && event.Type != wire.Added:
		w.complete = true
		w.completedAt = sent.At
		// Initial events come in name order, so until now no version spoke for the whole.
		w.snapshot.Version = w.version
		w.adoptAt(sent.At.Add(w.settleTime(w.call)))
	case !w.call.streaming && sent.At.Sub(w.call.began) < longestSnapshot:
		w.adoptAt(sent.At.Add(snapshotPause))
	}
}

func (w *watcher) addToSnapshot(event *wire.Event, sent proxy.Sent) {
	w.snapshot.At = sent.At
	w.snapshotEnd = sent
	switch event.Type {
	case wire.Bookmark:
	case wire.Deleted:
		w.collectInto(w.snapshot, w.call.scope, &event.Object, ledger.State{})
	default:
		w.collectInto(w.snapshot, w.call.scope, &event.Object, stateOf(&event.Object))
	}
}

// keepForLater keeps an event apart, since a client can accept the snapshot and then stop reading.
func (w *watcher) keepForLater(event sentEvent) {
	if len(w.later) == maxLaterEvents {
		w.mergeLaterEvents()
	}
	event.Object.Raw = nil // these two point into the parser's buffer
	event.Object.Metadata = nil
	w.later = append(w.later, event)
}

func (w *watcher) mergeLaterEvents() {
	for _, event := range w.later {
		w.addToSnapshot(&event.Event, event.sent)
		w.snapshot.Version = cmp.Or(event.Object.Version, w.snapshot.Version)
	}
	w.later = nil
}

func (w *watcher) adoptAt(when time.Time) {
	w.call.queue.alarm = when
	w.call.queue.onAlarm = w.adoptIfReading
}

// adoptIfReading waits with a snapshot for as long as the client has stopped short of its end.
func (w *watcher) adoptIfReading() {
	now := w.progressOf(w.call)
	moving := w.progress != progress{} && w.progress != now
	if now.covers(w.snapshotEnd) || moving {
		w.adopt()
		return
	}
	w.progress = now
	w.adoptAt(time.Now().Add(reviewInterval))
}

func (w *watcher) adopt() {
	w.catchUp(w.call)
	w.informer = w.attachSnapshot(w.call, w.snapshot)
	w.snapshot = nil
	for _, event := range w.later {
		w.deliver(&event.Event, event.sent)
	}
	w.later = nil
	w.saver.hurry()
}

// endSnapshot is called when a watch ends before its snapshot was adopted. dropped is true if the client closed it.
func (w *watcher) endSnapshot(dropped bool) {
	c := w.call
	if dropped {
		w.mergeLaterEvents()
	}
	switch {
	case !dropped && (w.complete || !c.streaming && c.whole):
		// The client keeps a complete snapshot however the server ends the watch, even with an error.
		if !w.readsSnapshotSoon() {
			w.snapshot.Contents = nil // it has stopped, and nothing will tell when it reads the rest
		}
		w.adopt()
	case dropped && w.keptForAWhile():
		if c.endedAt.Sub(w.snapshot.At) < rejectWindow {
			// Both have the last event, which the client may have failed to decode.
			w.snapshot.Contents = nil
			w.snapshot.Version = ""
		}
		w.adopt()
	case w.complete:
		w.listed(c, w.snapshot) // the client may yet resume from it
	case dropped && c.streaming:
		w.cutShort(c)
	}
}

// readsSnapshotSoon waits until the client has read the snapshot, and reports false if it counts as stuck first.
func (w *watcher) readsSnapshotSoon() bool {
	deadline := time.Now().Add(stuckAfter)
	for !w.progressOf(w.call).covers(w.snapshotEnd) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(readPoll)
	}
	return true
}

// keptForAWhile reports whether the client closed a streaming list later than it would have on failing to decode
// it, or only after a further event.
func (w *watcher) keptForAWhile() bool {
	if !w.call.streaming || !w.complete || w.snapshot.Contents == nil {
		return false
	}
	batches := time.Duration(1 + w.snapshot.Contents.Len()/decodingBatch)
	closedLate := w.call.endedAt.Sub(w.completedAt) > batches*slowestDecoding
	gotFurtherEvent := w.snapshot.At.Sub(w.completedAt) > batches*quickestDecoding
	return closedLate || gotFurtherEvent
}
