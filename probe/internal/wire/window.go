package wire

import (
	"errors"
	"io"
	"sync"
)

const (
	smallBuffer  = 2 << 10
	mediumBuffer = 8 << 10
	largeBuffer  = 64 << 10
)

var (
	mediumBuffers = sync.Pool{New: func() any { return new([mediumBuffer]byte) }}
	largeBuffers  = sync.Pool{New: func() any { return new([largeBuffer]byte) }}
)

// window is a read buffer that grows to hold one whole object. Unlike a bufio.Reader it can shrink
// again, so that hundreds of idle watches cost little.
type window struct {
	source     io.Reader
	buf, small []byte
	start, end int
	err        error
	read       uint64 // in all
	// skim lets large objects pass without holding them whole.
	skim bool
	// allowance, if set, has to grant every buffer beyond mediumBuffer. granted is what it has.
	allowance *Allowance
	granted   int
}

// offset is the number of bytes consumed.
func (w *window) offset() uint64 { return w.read - uint64(w.end-w.start) }

func (w *window) bytes() []byte { return w.buf[w.start:w.end] }

// take consumes n buffered bytes, which stay valid until the next fill.
func (w *window) take(n int) []byte {
	w.start += n
	return w.buf[w.start-n : w.start]
}

// fill reads at least one more byte.
func (w *window) fill() error {
	if w.start == w.end {
		w.start, w.end = 0, 0
	}
	if w.end == len(w.buf) {
		if w.start >= len(w.buf)/2 && w.start > 0 {
			w.start, w.end = 0, copy(w.buf, w.bytes())
		} else if err := w.grow(); err != nil {
			return err
		}
	}
	for range 100 {
		if w.err != nil {
			return w.err
		}
		var n int
		n, w.err = w.source.Read(w.buf[w.end:])
		w.end += n
		w.read += uint64(n)
		if n > 0 {
			return nil
		}
	}
	return io.ErrNoProgress
}

// more is fill where the input may not end.
func (w *window) more() error { return cut(w.fill()) }

func cut(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// await is fill between two events, when nothing is buffered.
func (w *window) await() error {
	w.release()
	if w.small == nil {
		w.small = make([]byte, smallBuffer)
	}
	w.buf = w.small
	return w.fill()
}

// next consumes exactly n bytes.
func (w *window) next(n uint64) ([]byte, error) {
	if n > MaxObject {
		return nil, ErrTooLarge
	}
	for w.end-w.start < int(n) {
		if err := w.more(); err != nil {
			return nil, err
		}
	}
	return w.take(int(n)), nil
}

func (w *window) grow() error {
	size := 2 * len(w.buf)
	switch {
	case len(w.buf) < mediumBuffer:
		size = mediumBuffer
	case len(w.buf) < largeBuffer:
		size = largeBuffer
	}
	granted := 0
	if w.allowance != nil && size > mediumBuffer {
		if !w.allowance.take(size) {
			return ErrBuffersFull
		}
		granted = size
	}
	w.resize(size)
	w.granted = granted
	return nil
}

func (w *window) resize(size int) {
	var next []byte
	switch size {
	case mediumBuffer:
		next = mediumBuffers.Get().(*[mediumBuffer]byte)[:]
	case largeBuffer:
		next = largeBuffers.Get().(*[largeBuffer]byte)[:]
	default:
		next = make([]byte, size)
	}
	n := copy(next, w.bytes())
	w.release()
	w.buf, w.end = next, n
}

func (w *window) release() {
	switch len(w.buf) {
	case mediumBuffer:
		mediumBuffers.Put((*[mediumBuffer]byte)(w.buf))
	case largeBuffer:
		largeBuffers.Put((*[largeBuffer]byte)(w.buf))
	}
	if w.granted > 0 {
		w.allowance.giveBack(w.granted)
	}
	w.buf, w.start, w.end, w.granted = nil, 0, 0, 0
}
