package wire

import (
	"errors"
	"io"
	"sync"
)

const (
	smallBuffer = 2 << 10
	largeBuffer = 64 << 10
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}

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
		} else {
			w.grow()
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

func (w *window) grow() {
	var bigger []byte
	if len(w.buf) < largeBuffer {
		bigger = largeBuffers.Get().(*[largeBuffer]byte)[:]
	} else {
		bigger = make([]byte, 2*len(w.buf))
	}
	n := copy(bigger, w.bytes())
	w.release()
	w.buf, w.end = bigger, n
}

func (w *window) release() {
	if len(w.buf) == largeBuffer {
		largeBuffers.Put((*[largeBuffer]byte)(w.buf))
	}
	w.buf, w.start, w.end = nil, 0, 0
}
