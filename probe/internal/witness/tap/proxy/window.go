package proxy

import (
	"sync"
	"time"
)

const (
	// Go's client widens its window for every 4 KiB that it reads, in two frames. We pass that on once it adds up
	// to minWindowUpdate, or to a sixteenth of a smaller window, and after maxUpdateDelay at the latest.
	minWindowUpdate = 64 << 10
	maxUpdateDelay  = 20 * time.Millisecond
)

// windowUpdates joins a client's small window updates on their way to the server, and holds back those of
// a stream that is slowed.
type windowUpdates struct {
	server *peer

	mu sync.Mutex
	// held is by stream, with 0 for the connection. It is nil while no timer runs.
	held map[uint32]heldUpdate
}

type heldUpdate struct {
	increment uint32
	notBefore time.Time
}

// add returns the increment to pass on now, which is 0 if it is held back.
func (w *windowUpdates) add(stream, increment uint32, window int64, notBefore time.Time) uint32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	total := w.held[stream].increment + increment
	isEnough := int64(total) >= min(minWindowUpdate, window/16)
	if isEnough && time.Until(notBefore) <= 0 {
		delete(w.held, stream)
		return total
	}
	w.hold(stream, heldUpdate{total, notBefore})
	return 0
}

// hold needs w.mu.
func (w *windowUpdates) hold(stream uint32, update heldUpdate) {
	if w.held == nil {
		w.held = map[uint32]heldUpdate{}
		time.AfterFunc(maxUpdateDelay, w.flush)
	}
	w.held[stream] = update
}

func (w *windowUpdates) flush() {
	w.mu.Lock()
	due := w.held
	w.held = nil
	for stream, update := range due {
		if time.Until(update.notBefore) > 0 {
			w.hold(stream, update)
			delete(due, stream)
		}
	}
	w.mu.Unlock()
	for stream, update := range due {
		w.server.send(func() error { return w.server.WriteWindowUpdate(stream, update.increment) })
	}
}
