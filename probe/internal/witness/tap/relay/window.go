package relay

import (
	"sync"
	"time"
)

const (
	// Go's client makes room for every 4 KiB that it reads, in two frames. We pass that on once it adds up
	// to enoughRoom, or to a sixteenth of a smaller window, and after roomDelay at the latest.
	enoughRoom = 64 << 10
	roomDelay  = 20 * time.Millisecond
)

// windowUpdates joins a client's small window updates on their way to the server.
type windowUpdates struct {
	server *peer

	mu sync.Mutex
	// held is by stream, with 0 for the connection. It is nil while no timer runs.
	held map[uint32]uint32
}

// add returns the increment to pass on now, which is 0 if it is held back.
func (w *windowUpdates) add(stream, increment uint32, window int64) uint32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	total := w.held[stream] + increment
	if int64(total) >= min(enoughRoom, window/16) {
		delete(w.held, stream)
		return total
	}
	if w.held == nil {
		w.held = map[uint32]uint32{}
		time.AfterFunc(roomDelay, w.flush)
	}
	w.held[stream] = total
	return 0
}

func (w *windowUpdates) flush() {
	w.mu.Lock()
	held := w.held
	w.held = nil
	w.mu.Unlock()
	for stream, increment := range held {
		w.server.send(func() error { return w.server.WriteWindowUpdate(stream, increment) })
	}
}
