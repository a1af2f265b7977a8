package requests

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	// maxBody is above the 3 MiB that the API server accepts.
	maxBody = 4 << 20
	// maxHeld caps the bytes of all the bodies that wait to be read.
	maxHeld        = 8 << 20
	smallestBuffer = 4 << 10
)

// buffers has a pool for each power of two from smallestBuffer to maxBody. Fresh memory for a large
// body would cost the request more time than the copy does.
type buffers struct {
	pools [11]sync.Pool
	held  atomic.Int64
}

func sizeClass(size int) int { return bits.Len(uint(max(size, 1)-1) / smallestBuffer) }

// get returns an empty buffer with room for size bytes, or nil if too much is held already.
func (b *buffers) get(size int) *[]byte {
	class := sizeClass(size)
	capacity := smallestBuffer << class
	if b.held.Add(int64(capacity)) > maxHeld {
		b.held.Add(-int64(capacity))
		return nil
	}
	if buffer, ok := b.pools[class].Get().(*[]byte); ok {
		return buffer
	}
	return new(make([]byte, 0, capacity))
}

func (b *buffers) put(buffer *[]byte) {
	if buffer == nil {
		return
	}
	b.held.Add(-int64(cap(*buffer)))
	*buffer = (*buffer)[:0]
	b.pools[sizeClass(cap(*buffer))].Put(buffer)
}

// capture is a copy of the first bytes of a body.
type capture struct {
	buffers *buffers
	limit   int
	// expected is the Content-Length, which saves growing the buffer.
	expected int64
	buffer   *[]byte
	cut      bool
}

func (c *capture) add(p []byte) {
	if c.cut {
		return
	}
	if remaining := c.limit - len(c.bytes()); len(p) > remaining {
		p = p[:remaining]
		c.cut = true
	}
	if len(p) == 0 {
		return
	}
	if needed := len(c.bytes()) + len(p); needed > cap(c.bytes()) {
		bigger := c.buffers.get(max(needed, int(min(c.expected, int64(c.limit)))))
		if bigger == nil {
			c.cut = true
			return
		}
		*bigger = append(*bigger, c.bytes()...)
		c.release()
		c.buffer = bigger
	}
	*c.buffer = append(*c.buffer, p...)
}

// bytes are valid until release.
func (c *capture) bytes() []byte {
	if c.buffer == nil {
		return nil
	}
	return *c.buffer
}

func (c *capture) release() {
	c.buffers.put(c.buffer)
	c.buffer = nil
}
