package wire

import (
	"errors"
	"sync/atomic"
)

// ErrBuffersFull says that a watch has stopped in the middle of a large event, since too many others are in the
// middle of one. The stream is sound, and can be resumed from the event before.
var ErrBuffersFull = errors.New("too many large events are arriving at once")

// Allowance bounds the buffers that a number of watches hold together. Waiting for a buffer would save
// nothing, since the bytes would pile up in the HTTP client instead.
type Allowance struct {
	// Limit is in bytes.
	Limit int64
	used  atomic.Int64
}

func (a *Allowance) take(size int) bool {
	if a.used.Add(int64(size)) > a.Limit {
		a.giveBack(size)
		return false
	}
	return true
}

func (a *Allowance) giveBack(size int) { a.used.Add(-int64(size)) }

// Within makes Next fail with ErrBuffersFull where it would exceed the allowance. The caller must then call
// Release when it is done with the watch.
func (w *Watch) Within(allowance *Allowance) { w.in.allowance = allowance }

// Release gives back the watch's buffer. The last event is then invalid, and Next must not be called again.
func (w *Watch) Release() { w.in.release() }
