// Package logqueue keeps a log that nobody reads from holding up those who write to it.
package logqueue

import (
	"io"
	"log/slog"
	"sync"
	"time"
)

const (
	// maxWaiting bounds the bytes that wait, and again those that are being written.
	maxWaiting = 512 << 10
	// flushTimeout is how long an exit waits for the last lines.
	flushTimeout = time.Second
)

// Writer passes lines on in the background, and drops them while too many wait.
type Writer struct {
	to io.Writer

	mu      sync.Mutex
	waiting []byte
	dropped int
	// done is closed when the background writer has caught up. It is nil if none runs.
	done chan struct{}
}

// New makes a writer.
func New(to io.Writer) *Writer { return &Writer{to: to} }

// Write takes one line, and never waits.
func (w *Writer) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) > maxWaiting {
		w.dropped++
		return len(line), nil
	}
	w.waiting = append(w.waiting, line...)
	if w.done == nil {
		w.done = make(chan struct{})
		go w.drain()
	}
	return len(line), nil
}

func (w *Writer) drain() {
	for {
		lines, dropped := w.take()
		if lines == nil {
			return
		}
		if dropped > 0 {
			slog.Warn("Dropped log lines, because the log was not read", "lines", dropped)
		}
		_, _ = w.to.Write(lines) // there is nowhere to report a failure
	}
}

func (w *Writer) take() (lines []byte, dropped int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	lines = w.waiting
	dropped = w.dropped
	w.waiting = nil
	w.dropped = 0
	if lines == nil {
		close(w.done)
		w.done = nil
	}
	return lines, dropped
}

// Flush waits a moment for the lines that are left.
func (w *Writer) Flush() {
	w.mu.Lock()
	done := w.done
	w.mu.Unlock()
	if done == nil {
		return
	}
	select {
	case <-done:
	case <-time.After(flushTimeout):
	}
}
